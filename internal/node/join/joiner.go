package join

import (
	"context"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// How long a learner may hold etcd's one place: before it has started, and while it catches up.
const (
	startLimit   = 2 * time.Minute
	catchUpLimit = 10 * time.Minute
)

// prepareJoiner has kubeadm write all of a further control plane but its etcd.
func (n *Node) prepareJoiner(ctx context.Context, m *host.Machine) (Mark, error) {
	if n.Cluster.Endpoint == "" {
		return Mark{}, fault.Wait("the cluster has its control plane, and without kubernetes.endpoint it can have only one").
			Hint("terminate this instance; if the old control plane is gone, run here: agent restore")
	}
	defer func() { _ = m.Remove(briefConf) }()
	cluster, err := n.approach(ctx, m)
	if err != nil {
		return Mark{}, err
	}
	config, err := kubeadm.JoinConfig(cluster.Join, n.Node)
	if err != nil {
		return Mark{}, err
	}
	if err := n.clearUnstarted(m); err != nil {
		return Mark{}, err
	}
	engine.Progress(ctx, "kubeadm join: writing the PKI and the static pods")
	err = n.kubeadm(m, config, func(p kubeadm.Phases) error {
		if err := p.Join(ctx, "preflight"); err != nil {
			return err
		}
		return p.Join(ctx, "control-plane-prepare all")
	}, cluster.secrets()...)
	if err != nil {
		return Mark{}, err
	}
	if err := m.Write(kubelet.KubeadmFiles(cluster.kubeletConfig, n.Name, n.CRISocket)...); err != nil {
		return Mark{}, err
	}
	if err := seal(m); err != nil {
		return Mark{}, err
	}
	mark := n.newMark(Queuing)
	if mark.CAHash, err = pki.CAHash(m); err == nil && mark.CAHash != cluster.CAHash {
		err = fault.Wait("the Secret kubeadm-certs holds another CA than the cluster's")
	}
	return mark, err
}

// addLearner takes etcd's one place for a learner, which is what makes control planes join in turn.
func (n *Node) addLearner(ctx context.Context, m *host.Machine, mark Mark) (Mark, error) {
	peers, err := n.Rendezvous.Peers(ctx)
	if err != nil {
		return mark, err
	}
	mark.Peers = peers
	client, members, err := n.members(ctx, m, mark)
	if err != nil {
		return mark, err
	}
	// This machine has the address and has never started etcd. So a member there is a predecessor's,
	// whose instance is gone, or one of its own whose reply was lost.
	if stale, ok := members.At(n.Address); ok {
		engine.Progress(ctx, "removing the dead etcd member "+stale.String())
		return mark, client.Remove(ctx, stale.ID)
	}
	if learner, ok := members.Learner(); ok {
		if n.learner.overdue(learner) {
			engine.Progress(ctx, "removing the stuck etcd learner "+learner.String())
			return mark, client.Remove(ctx, learner.ID)
		}
		return mark, fault.Wait("the control plane at %s is joining etcd, and they join one at a time", learner.Address())
	}
	if err := n.Rendezvous.Register(ctx); err != nil {
		return mark, err
	}
	if members, err = client.AddLearner(ctx, n.Address); err != nil {
		return mark, err
	}
	own, ok := members.At(n.Address)
	if !ok {
		return mark, fault.Wait("etcd accepted the learner, but does not list it")
	}
	mark.MemberID, mark.Peers = own.ID, nil
	for _, member := range members {
		mark.Peers = append(mark.Peers, member.Address())
	}
	return mark.at(Admitted), nil
}

func (n *Node) writeEtcdManifest(ctx context.Context, m *host.Machine, mark Mark) (Mark, error) {
	_, members, err := n.members(ctx, m, mark)
	if err != nil {
		return mark, err
	}
	if _, ok := own(members, mark); !ok {
		return mark.at(Queuing), nil
	}
	cluster, err := configMapValue(ctx, n.Network.Kube(m.View(), kubeadm.AdminConf, ""), "kubeadm-config", "ClusterConfiguration")
	if err != nil {
		return mark, err
	}
	config, err := kubeadm.MemberConfig([]byte(cluster), kubeadm.JoinEtcd(members.InitialCluster(n.Address, n.Name)), n.Node)
	if err != nil {
		return mark, fault.Fail("%w", err).Hint("run on an old control plane: kubeadm upgrade apply, with the version that it has")
	}
	if err := m.Remove(kubeadm.Etcd.Manifest()); err != nil {
		return mark, err
	}
	engine.Progress(ctx, "kubeadm join: writing etcd's static pod")
	if err := n.kubeadm(m, config, func(p kubeadm.Phases) error { return p.Init(ctx, "etcd local") }); err != nil {
		return mark, err
	}
	if err := seal(m, kubeadm.Etcd.Manifest()); err != nil {
		return mark, err
	}
	return mark.at(Learning), m.Write(host.File{Path: thisBoot})
}

// promote starts the learner and gets it its vote. Every file is durable by now, so a member that
// loses power just after its promotion comes back by itself, and the quorum with it.
func (n *Node) promote(ctx context.Context, m *host.Machine, mark Mark) (Mark, error) {
	// The kubelet comes first: if the promotion went through, there may be no quorum without it.
	if err := n.startKubelet(ctx, m); err != nil {
		return mark, err
	}
	client, members, err := n.members(ctx, m, mark)
	if err != nil {
		return mark, err
	}
	member, ok := own(members, mark)
	switch {
	case !ok:
		engine.Progress(ctx, "etcd has dropped this node's member: setting this attempt aside")
		return mark.at(Abandoned), nil
	case !member.Learner:
		return mark.at(Voting), nil
	case !m.Exists(thisBoot), n.learner.overdue(member):
		engine.Progress(ctx, "this node's etcd learner was cut off, or is stuck: giving up its place")
		return mark, client.Remove(ctx, member.ID)
	}
	if err = await(ctx, func() error { return client.Promote(ctx, member.ID) }); err == nil {
		return mark.at(Voting), nil
	}
	if exit := n.kubelet.Check(ctx, m); exit != nil {
		return mark, exit
	}
	return mark, fault.Wait("%w", err).Hint("if this lasts, check that control planes reach each other on port 2380, and see: crictl ps -a")
}

func (n *Node) members(ctx context.Context, m *host.Machine, mark Mark) (Etcd, etcd.Members, error) {
	client, err := n.Network.Etcd(m.View(), mark.Peers...)
	if err != nil {
		return nil, nil, err
	}
	members, err := client.Members(ctx)
	return client, members, err
}

func own(members etcd.Members, mark Mark) (etcd.Member, bool) {
	if i := slices.IndexFunc(members, func(m etcd.Member) bool { return m.ID == mark.MemberID }); i >= 0 {
		return members[i], true
	}
	return etcd.Member{}, false
}

// sighting remembers since when one member has been etcd's learner.
type sighting struct {
	id    uint64
	since time.Time
}

// overdue reports whether a learner has kept others out for too long. Anybody may then remove it:
// it has no vote, and its node starts over when it notices.
func (s *sighting) overdue(learner etcd.Member) bool {
	if s.id != learner.ID {
		*s = sighting{learner.ID, time.Now()}
	}
	if learner.Name == "" {
		return time.Since(s.since) > startLimit
	}
	return time.Since(s.since) > catchUpLimit
}
