package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// etcdClient is the part of [etcd.Client] that a restart needs. It asks this node's member.
type etcdClient interface {
	Members(context.Context) (etcd.Members, error)
	Healthy(context.Context, netip.Addr) error
	ClusterVersion(context.Context) (string, error)
	Advance(ctx context.Context, entries int) error
	Versions(context.Context) ([]etcd.MemberVersion, error)
}

// InstalledEtcd returns the version in etcd's manifest, such as 3.6.5, or "" if it names none.
func InstalledEtcd(v host.View) string { return revision.Plain(state.EtcdTag(v)) }

// MayRestartEtcd returns how many members there are, or a waiting fault unless every other is healthy. It
// returns 0 if this member is in no quorum, and so may be restarted whatever the others do.
func (k *Keeper) MayRestartEtcd(ctx context.Context, v host.View) (int, error) {
	client, err := k.connect(v)
	if err != nil {
		return 0, err
	}
	members, err := client.Members(ctx)
	if err != nil {
		members, err = client.Members(ctx) // one call can be lost to an election
	}
	if err != nil {
		return 0, ctx.Err()
	}
	for _, member := range members {
		switch {
		case member.Address() == k.config.Instance.PrivateIP:
		case member.Learner:
			return 0, fault.Wait("etcd is not restarted while its member %s is joining", member)
		default:
			if err := client.Healthy(ctx, member.Address()); err != nil {
				return 0, fault.Wait("etcd is not restarted while its member %s is down: %w", member, err).
					Hint("start that control plane, or terminate it; see: agent fleet")
			}
		}
	}
	return len(members), nil
}

// takeRaftSnapshot has the member take a Raft snapshot before it goes to a new minor version of etcd. At each start, a
// member replays its log from the last snapshot, and old entries do harm there:
//
//   - 3.6 takes the entry that once set the cluster's version to 3.5 for a downgrade, and saves a snapshot in
//     mid-replay. From its next start, the member ignores the voters that joined after that point.
//   - 3.7 panics at some of the entries that 3.5 wrote.
//
// etcd has no call for a snapshot, but takes one after every snapshot-count entries.
func (k *Keeper) takeRaftSnapshot(ctx context.Context, v host.View, next manifest) error {
	if revision.MinorSteps(InstalledEtcd(v), next.tag()) <= 0 {
		return nil
	}
	have, err := readManifest(v, kubeadm.Etcd)
	if err != nil {
		return err
	}
	client, err := k.connect(v)
	if err != nil || client.Healthy(ctx, k.config.Instance.PrivateIP) != nil { // the new manifest may repair it
		return err
	}
	count, _ := strconv.Atoi(have.flag("snapshot-count"))
	engine.Progress(ctx, "having etcd take a Raft snapshot")
	if err := client.Advance(ctx, cmp.Or(count, 10_000)+1); err != nil {
		return fmt.Errorf("have etcd take a Raft snapshot: %w", err)
	}
	return nil
}

// carryOver returns want with those of etcd's flags that come from the member's past, not from the spec.
func carryOver(v host.View, have, want manifest) manifest {
	if want.component != kubeadm.Etcd {
		return want
	}
	for _, name := range []string{"initial-cluster", "initial-cluster-state"} {
		if value := have.flag(name); value != "" {
			want = want.withFlag(name, value)
		}
	}
	// A restore raises the quota for a large database. That stays for as long as the database needs it.
	had, _ := strconv.ParseInt(have.flag(kubeadm.EtcdQuotaFlag), 10, 64) // 0 stands for etcd's default
	wanted, _ := strconv.ParseInt(want.flag(kubeadm.EtcdQuotaFlag), 10, 64)
	if database, err := v.Stat(etcd.DatabasePath); err == nil && kubeadm.EtcdNeedsRoom(database.Size(), wanted) && had > wanted {
		want = want.withFlag(kubeadm.EtcdQuotaFlag, have.flag(kubeadm.EtcdQuotaFlag))
	}
	return want
}

// storedClusterVersion reads the cluster's version from the database of a member that has stopped.
func storedClusterVersion(v host.View) (string, error) {
	database, err := etcd.OpenDatabaseAt(v.Path(etcd.DatabasePath))
	if err != nil {
		return "", err
	}
	defer database.Close()
	return database.ClusterVersion()
}
