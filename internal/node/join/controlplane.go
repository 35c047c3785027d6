package join

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// prepareJoiner has kubeadm write the files of a second or later control plane, except for etcd's.
func (n *Joiner) prepareJoiner(ctx context.Context, m *host.Machine) (state.Join, error) {
	if n.Cluster.Endpoint == "" {
		return state.Join{}, n.explainOnlyOneControlPlane(ctx)
	}
	defer func() { _ = m.Remove(temporaryConf) }()
	cluster, err := n.discover(ctx, m)
	if err != nil {
		return state.Join{}, err
	}
	config, err := kubeadm.JoinConfig(cluster.Join, n.Host)
	if err != nil {
		return state.Join{}, err
	}
	if err := n.clearUnstarted(m); err != nil {
		return state.Join{}, err
	}
	engine.Progress(ctx, "kubeadm join: writing the PKI and the static pods")
	err = n.kubeadm(m, config, func(p kubeadm.Phases) error {
		if err := p.Join(ctx, "preflight"); err != nil {
			return err
		}
		return p.Join(ctx, "control-plane-prepare all")
	}, cluster.secrets()...)
	if err != nil {
		return state.Join{}, err
	}
	if err := orderFlags(m, []byte(cluster.clusterConfig), kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler); err != nil {
		return state.Join{}, err
	}
	if err := m.Write(kubelet.KubeadmFiles(cluster.kubeletConfig, n.Name, n.CRISocket)...); err != nil {
		return state.Join{}, err
	}
	if err := syncAndVerify(m); err != nil {
		return state.Join{}, err
	}
	progress := n.newState(state.Queuing)
	if progress.CAHash, err = pki.CAHash(m); err == nil && progress.CAHash != cluster.CAHash {
		err = fault.Wait("the Secret kubeadm-certs holds another CA than the cluster's")
	}
	return progress, err
}

// addLearner takes etcd's one place for a learner, which is what makes control planes join in turn.
func (n *Joiner) addLearner(ctx context.Context, m *host.Machine, progress state.Join) (state.Join, error) {
	peers, err := n.Rendezvous.Peers(ctx)
	if err != nil {
		return progress, err
	}
	progress.Peers = peers
	client, members, err := n.members(ctx, m, progress)
	if err != nil {
		return progress, err
	}
	// This machine has the address and has never started etcd. So a member at that address either
	// belongs to a terminated instance, or was added by an earlier try whose reply was lost.
	if stale, ok := members.At(n.Address); ok {
		engine.Progress(ctx, "removing the dead etcd member "+stale.String())
		return progress, client.Remove(ctx, stale.ID)
	}
	if learner, ok := members.Learner(); ok {
		if n.learner.Overdue(learner) {
			engine.Progress(ctx, "removing the stuck etcd learner "+learner.String())
			return progress, client.Remove(ctx, learner.ID)
		}
		return progress, fault.Wait("the control plane at %s is joining etcd, and they join one at a time", learner.Address())
	}
	if err := n.Rendezvous.Register(ctx); err != nil {
		return progress, err
	}
	if members, err = client.AddLearner(ctx, n.Address); err != nil {
		return progress, err
	}
	own, ok := members.At(n.Address)
	if !ok {
		return progress, fault.Wait("etcd accepted the learner, but does not list it")
	}
	progress.MemberID, progress.Peers = own.ID, nil
	for _, member := range members {
		progress.Peers = append(progress.Peers, member.Address())
	}
	return progress.At(state.Admitted), nil
}

func (n *Joiner) writeEtcdManifest(ctx context.Context, m *host.Machine, progress state.Join) (state.Join, error) {
	_, members, err := n.members(ctx, m, progress)
	if err != nil {
		return progress, err
	}
	if _, ok := own(members, progress); !ok {
		return progress.At(state.Queuing), nil
	}
	cluster, err := configMapValue(ctx, n.Network.Kube(m.View(), kubeadm.AdminConf, ""), "kubeadm-config", "ClusterConfiguration")
	if err != nil {
		return progress, err
	}
	config, err := kubeadm.MemberConfig([]byte(cluster), kubeadm.JoinEtcd(members.InitialCluster(n.Address, n.Name)), n.Host)
	if err != nil {
		return progress, fault.Fail("%w", err).Hint("run on an old control plane: kubeadm upgrade apply, with the version that it has")
	}
	if err := m.Remove(kubeadm.Etcd.Manifest()); err != nil {
		return progress, err
	}
	engine.Progress(ctx, "kubeadm join: writing etcd's static pod")
	if err := n.kubeadm(m, config, func(p kubeadm.Phases) error { return p.Init(ctx, "etcd local") }); err != nil {
		return progress, err
	}
	if err := orderFlags(m, []byte(cluster), kubeadm.Etcd); err != nil {
		return progress, err
	}
	if err := syncAndVerify(m, kubeadm.Etcd.Manifest()); err != nil {
		return progress, err
	}
	return progress.At(state.Learning), m.Write(host.File{Path: firstStartNote})
}

// promote starts the learner and gets it its vote. Every file is durable by now, so a member that
// loses power just after its promotion comes back by itself, and the quorum with it.
func (n *Joiner) promote(ctx context.Context, m *host.Machine, progress state.Join) (state.Join, error) {
	// The kubelet comes first: if the promotion went through, there may be no quorum without it.
	if err := n.startKubelet(ctx, m); err != nil {
		return progress, err
	}
	client, members, err := n.members(ctx, m, progress)
	if err != nil {
		return progress, err
	}
	member, ok := own(members, progress)
	switch {
	case !ok:
		engine.Progress(ctx, "etcd has dropped this node's member: setting this attempt aside")
		return progress.At(state.Abandoned), nil
	case !member.Learner:
		return progress.At(state.Voting), nil
	case !m.Exists(firstStartNote), n.learner.Overdue(member):
		engine.Progress(ctx, "this node's etcd learner was cut off, or is stuck: giving up its place")
		return progress, client.Remove(ctx, member.ID)
	}
	err = await(ctx, func() error {
		if err := n.Staying(ctx); err != nil {
			return err
		}
		return client.Promote(ctx, member.ID)
	})
	if err == nil {
		return progress.At(state.Voting), nil
	}
	if leaving := n.Staying(ctx); leaving != nil {
		return progress, errors.Join(leaving, n.giveUpLearner(ctx, client, progress))
	}
	if exit := n.kubelet.Check(ctx, m); exit != nil {
		return progress, exit
	}
	// Its API server can't run until the promotion, so only etcd's own trouble counts.
	if why := n.WhyNoAPI(ctx, m); why != nil && strings.HasPrefix(why.Error(), string(kubeadm.Etcd)) {
		return progress, why
	}
	return progress, fault.Wait("%w", err).Hint("if this lasts, check that control planes reach each other on port 2380, and see: crictl ps -a")
}

// giveUpLearner frees etcd's one place for a learner. It asks for the members again, because a
// promotion whose reply was lost may have made this node a voter.
func (n *Joiner) giveUpLearner(ctx context.Context, client Etcd, progress state.Join) error {
	members, err := client.Members(ctx)
	if member, ok := own(members, progress); ok && member.Learner {
		return client.Remove(ctx, member.ID)
	}
	return err
}

func (n *Joiner) members(ctx context.Context, m *host.Machine, progress state.Join) (Etcd, etcd.Members, error) {
	client, err := n.Network.Etcd(m.View(), progress.Peers...)
	if err != nil {
		return nil, nil, err
	}
	members, err := client.Members(ctx)
	return client, members, err
}

func own(members etcd.Members, progress state.Join) (etcd.Member, bool) {
	if i := slices.IndexFunc(members, func(m etcd.Member) bool { return m.ID == progress.MemberID }); i >= 0 {
		return members[i], true
	}
	return etcd.Member{}, false
}
