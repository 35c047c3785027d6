package join

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Revive makes this machine the one control plane of a cluster whose shared PKI and etcd data have
// been put in place, after [Joiner.Stop]. It only writes the join state. The join step does the rest,
// including putting the new address in cluster-info and in kube-proxy's configuration.
func (n *Joiner) Revive(m *host.Machine) error {
	if err := pki.VerifyShared(m); err != nil {
		return err
	}
	if !m.Exists(kubeadm.EtcdMemberDir) {
		return fmt.Errorf("%s holds no data to revive", kubeadm.EtcdDataDir)
	}
	if err := flush(m); err != nil {
		return err
	}
	joinState := n.newState(state.Reviving)
	var err error
	if joinState.CAHash, err = pki.CAHash(m); err != nil {
		return err
	}
	return joinState.Write(m)
}

// lastConfiguration is the ClusterConfiguration in the restored data. It is under /run, so that a
// control plane whose first start was cut off is rebuilt.
const lastConfiguration = host.RunDir + "/restored-configuration.yaml"

// rebuild has kubeadm make this node's own files again, and keeps the restored shared PKI and etcd
// data.
func (n *Joiner) rebuild(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	if err := n.Stop(ctx, m); err != nil {
		return joinState, err
	}
	// kubeadm would make a new CA in place of a missing one.
	if err := pki.VerifyShared(m); err != nil {
		return joinState, err
	}
	size, err := readRestored(ctx, m)
	if err != nil {
		return joinState, err
	}
	if err := moveAside(m, "before-restore", present(m, ownFiles())); err != nil {
		return joinState, err
	}
	revival := &state.Revival{FromSpec: joinState.Revival == nil || joinState.Revival.FromSpec, DatabaseSize: size}
	joinState.Revival, n.revivalFailing = revival, time.Time{}
	joinState.Input, err = n.prepareFounder(ctx, m, n.revived(m, *revival))
	if err == nil || ctx.Err() != nil || !n.hasChoice(m, *revival) {
		return joinState.At(state.Seeding), err
	}
	if revival.FromSpec = !revival.FromSpec; revival.FromSpec {
		return joinState, errors.Join(err, joinState.Write(m)) // the next attempt finds a corrected spec
	}
	engine.Progress(ctx, "kubeadm refuses the spec's flags: trying those that the cluster last ran with")
	return joinState, nil
}

// readRestored writes lastConfiguration, and returns the size of the restored database.
func readRestored(ctx context.Context, m *host.Machine) (int64, error) {
	db, err := etcd.OpenDatabaseAt(m.Path(etcd.DatabasePath))
	if err != nil {
		return 0, err
	}
	defer db.Close()
	configuration, err := etcd.ClusterConfiguration(ctx, db)
	if err == nil {
		err = m.Write(host.File{Path: lastConfiguration, Data: []byte(configuration), Mode: 0o600})
	}
	if err != nil {
		return 0, err
	}
	return db.Size()
}

// revived returns the settings of a restored control plane. The spec's flags come first, since any others
// would be drift. But they may never have run, so those in the backup are the fallback.
func (n *Joiner) revived(v host.View, revival state.Revival) kubeadm.Settings {
	settings := n.Cluster
	if last, err := v.ReadFile(lastConfiguration); err == nil && !revival.FromSpec {
		settings = settings.WithFlagsOf(last)
	}
	return settings.WithEtcdRoom(revival.DatabaseSize)
}

// hasChoice reports whether the spec's flags differ from those that the cluster last ran with.
func (n *Joiner) hasChoice(v host.View, revival state.Revival) bool {
	one, _ := n.revived(v, revival).Configuration()
	revival.FromSpec = !revival.FromSpec
	other, _ := n.revived(v, revival).Configuration()
	return !bytes.Equal(one, other)
}

// seedRevived starts a restored control plane. While that fails, it follows the spec, and alternates
// between the spec's flags and the cluster's last.
func (n *Joiner) seedRevived(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	revival := *joinState.Revival
	settings := n.revived(m, revival)
	config, err := n.initConfig(settings)
	if err != nil {
		return joinState, err
	}
	if !m.Exists(lastConfiguration) || engine.Hash(string(config)) != joinState.Input {
		return joinState.At(state.Reviving), nil
	}
	if err = n.startKubelet(ctx, m); err == nil {
		err = n.awaitAPIServer(ctx, m)
	}
	if err == nil {
		joinState.Revival = nil
		return joinState.At(state.Joined), n.seed(ctx, m, settings)
	}
	// etcd reads its whole database before it serves.
	patience := 90*time.Second + time.Duration(revival.DatabaseSize>>30)*time.Minute
	if n.revivalFailing = cmp.Or(n.revivalFailing, time.Now()); time.Since(n.revivalFailing) < patience || !n.hasChoice(m, revival) {
		return joinState, err
	}
	engine.Progress(ctx, "the API server doesn't start: trying the other of the spec's flags and the cluster's last")
	revival.FromSpec = !revival.FromSpec
	joinState.Revival = &revival
	return joinState.At(state.Reviving), nil
}

// evictNamesake deletes the Node that a restored cluster has under this node's name, if it is an
// earlier instance's. The kubelet has taken it over, with a provider ID that can't be changed.
func (n *Joiner) evictNamesake(ctx context.Context, m *host.Machine, client *kube.Client) error {
	node, err := client.CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && (node.Spec.ProviderID == "" || node.Spec.ProviderID == n.ProviderID) {
		return nil
	}
	if err == nil {
		err = client.CoreV1().Nodes().Delete(ctx, n.Name, *metav1.NewPreconditionDeleteOptions(string(node.UID)))
	}
	if err != nil {
		return fmt.Errorf("delete the earlier instance's Node %s: %w", n.Name, err)
	}
	return m.Units.Restart(ctx, kubelet.Unit)
}
