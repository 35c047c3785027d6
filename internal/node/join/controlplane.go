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
	// A control plane that joins an adopted cluster stays like the others.
	if err := finishPods(m, []byte(cluster.clusterConfig), !n.Adopt, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler); err != nil {
		return state.Join{}, err
	}
	if err := m.Write(kubelet.KubeadmFiles(cluster.kubeletConfig, n.Name, n.CRISocket)...); err != nil {
		return state.Join{}, err
	}
	if err := syncAndVerify(m); err != nil {
		return state.Join{}, err
	}
	joinState := n.newState(state.Queuing)
	joinState.Input = n.joinerInput(cluster.clusterConfig)
	if joinState.CAHash, err = pki.CAHash(m); err == nil && joinState.CAHash != cluster.CAHash {
		err = fault.Wait("the Secret kubeadm-certs holds another CA than the cluster's")
	}
	return joinState, err
}

// joinerInput is a hash of all that a joiner's static pods are made from.
func (n *Joiner) joinerInput(clusterConfig string) string {
	return engine.Hash(clusterConfig, n.Cluster.Version, engine.HashOf(n.patches()))
}

func (n *Joiner) clusterConfig(ctx context.Context, m *host.Machine) (string, error) {
	return configMapValue(ctx, n.Network.Kube(m.View(), kubeadm.AdminConf, ""), "kubeadm-config", "ClusterConfiguration")
}

// addLearner adds this node to etcd as a learner. etcd allows only one learner, so control planes join
// one at a time.
func (n *Joiner) addLearner(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	peers, err := n.Rendezvous.Peers(ctx)
	if err != nil {
		return joinState, err
	}
	joinState.Peers = peers
	client, members, err := n.members(ctx, m, joinState)
	if err != nil {
		return joinState, err
	}
	// This machine has the address and has never started etcd. So a member at that address either
	// belongs to a terminated instance, or was added by an earlier try whose reply was lost.
	if stale, ok := members.At(n.Address); ok {
		engine.Progress(ctx, "removing the dead etcd member "+stale.String())
		return joinState, client.Remove(ctx, stale.ID)
	}
	if learner, ok := members.Learner(); ok {
		if n.learner.Overdue(learner) {
			engine.Progress(ctx, "removing the stuck etcd learner "+learner.String())
			return joinState, client.Remove(ctx, learner.ID)
		}
		return joinState, fault.Wait("the control plane at %s is joining etcd, and they join one at a time", learner.Address())
	}
	// A rollout may have moved the cluster on while this node waited. Preparing again checks its version.
	cluster, err := n.clusterConfig(ctx, m)
	if err != nil {
		return joinState, err
	}
	if n.joinerInput(cluster) != joinState.Input {
		engine.Progress(ctx, "the cluster's configuration has changed: writing the static pods again")
		return n.newState(state.Preparing), nil
	}
	if err := n.Rendezvous.Register(ctx); err != nil {
		return joinState, err
	}
	if members, err = client.AddLearner(ctx, n.Address); err != nil {
		return joinState, err
	}
	own, ok := members.At(n.Address)
	if !ok {
		return joinState, fault.Wait("etcd accepted the learner, but does not list it")
	}
	joinState.MemberID, joinState.Peers = own.ID, members.Addresses()
	return joinState.At(state.Admitted), nil
}

func (n *Joiner) writeEtcdManifest(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	client, members, err := n.members(ctx, m, joinState)
	if err != nil {
		return joinState, err
	}
	if _, ok := members.WithID(joinState.MemberID); !ok {
		return joinState.At(state.Queuing), nil
	}
	cluster, err := n.clusterConfig(ctx, m)
	if err != nil {
		return joinState, err
	}
	parsed, err := kubeadm.ParseCluster([]byte(cluster))
	if err != nil {
		return joinState, err
	}
	member := kubeadm.EtcdJoin{InitialCluster: members.InitialCluster(n.Address, n.Name)}
	if member.Tag, err = n.EtcdTag(ctx, m); err != nil {
		return joinState, err
	}
	// The others may run with a quota that a restore has raised. One member over its own stops all writes.
	if member.DatabaseSize, err = client.DatabaseSize(ctx); err != nil {
		return joinState, err
	}
	config, err := kubeadm.MemberConfig([]byte(cluster), member.Fields(parsed), n.Host)
	if err != nil {
		return joinState, fault.Fail("%w", err).Hint("run on an old control plane: kubeadm upgrade apply, with the version that it has")
	}
	if err := m.Remove(kubeadm.Etcd.Manifest()); err != nil {
		return joinState, err
	}
	engine.Progress(ctx, "kubeadm join: writing etcd's static pod")
	if err := n.kubeadm(m, config, func(p kubeadm.Phases) error { return p.Init(ctx, "etcd local") }); err != nil {
		return joinState, err
	}
	if err := finishPods(m, []byte(cluster), !n.Adopt, kubeadm.Etcd); err != nil {
		return joinState, err
	}
	if err := syncAndVerify(m, kubeadm.Etcd.Manifest()); err != nil {
		return joinState, err
	}
	joinState.Peers = members.Addresses()
	return joinState.At(state.Learning), m.Write(host.File{Path: firstStartNote})
}

// promote starts the learner and makes it a voter. Every file is synced by now, so a member that loses
// power just after its promotion restarts by itself, which restores the quorum.
func (n *Joiner) promote(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	// Start the kubelet first. If an earlier try promoted this member, etcd may have no quorum until the
	// member runs.
	if err := n.startKubelet(ctx, m); err != nil {
		return joinState, err
	}
	client, members, err := n.members(ctx, m, joinState)
	if err != nil {
		return joinState, err
	}
	member, ok := members.WithID(joinState.MemberID)
	switch {
	case !ok:
		engine.Progress(ctx, "etcd has dropped this node's member: setting this attempt aside")
		return joinState.At(state.Abandoned), nil
	case !member.Learner:
		return joinState.At(state.Voting), nil
	case !m.Exists(firstStartNote), n.learner.Overdue(member):
		engine.Progress(ctx, "this node's etcd learner was cut off, or is stuck: giving up its place")
		return joinState, client.Remove(ctx, member.ID)
	case !m.Exists(kubeadm.EtcdLogDir) && !slices.Equal(members.Addresses(), joinState.Peers):
		// Until etcd has a log, it exits unless its manifest lists exactly the members that there are.
		engine.Progress(ctx, "etcd's members changed before this node's learner started: joining again")
		return joinState, client.Remove(ctx, member.ID)
	}
	err = await(ctx, func() error {
		if err := n.Staying(ctx); err != nil {
			return err
		}
		return client.Promote(ctx, member.ID)
	})
	if err == nil {
		return joinState.At(state.Voting), nil
	}
	if leaving := n.Staying(ctx); leaving != nil {
		return joinState, errors.Join(leaving, n.giveUpLearner(ctx, client, joinState))
	}
	if exit := n.kubelet.Check(ctx, m); exit != nil {
		return joinState, exit
	}
	// This node's API server can't run before the promotion, so only an error of the etcd pod is
	// reported.
	if why := n.WhyNoAPI(ctx, m); why != nil && strings.HasPrefix(why.Error(), string(kubeadm.Etcd)) {
		return joinState, why
	}
	return joinState, fault.Wait("%w", err).Hint("if this lasts, check that control planes reach each other on port 2380, and see: crictl ps -a")
}

// giveUpLearner removes this node's learner, so that another control plane can join. It asks for the
// members again, because a promotion whose reply was lost may have made this node a voter.
func (n *Joiner) giveUpLearner(ctx context.Context, client Etcd, joinState state.Join) error {
	members, err := client.Members(ctx)
	if member, ok := members.WithID(joinState.MemberID); ok && member.Learner {
		return client.Remove(ctx, member.ID)
	}
	return err
}

func (n *Joiner) members(ctx context.Context, m *host.Machine, joinState state.Join) (Etcd, etcd.Members, error) {
	client, err := n.Network.Etcd(m.View(), joinState.Peers...)
	if err != nil {
		return nil, nil, err
	}
	members, err := client.Members(ctx)
	return client, members, err
}
