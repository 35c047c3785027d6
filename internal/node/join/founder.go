package join

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// prepareControlPlane has kubeadm write the files for founding the cluster or for joining it, as the
// election decides.
func (n *Joiner) prepareControlPlane(ctx context.Context, m *host.Machine) (state.Join, error) {
	found, err := n.Rendezvous.Decide(ctx)
	switch {
	case err != nil:
		return state.Join{}, err
	case !found:
		return n.prepareJoiner(ctx, m)
	case n.Adopt:
		return state.Join{}, fault.Wait("an adopted control plane has yet to publish the cluster")
	}
	if err := n.clearUnstarted(m); err != nil {
		return state.Join{}, err
	}
	joinState := n.newState(state.Founding)
	if joinState.Input, err = n.prepareFounder(ctx, m, n.Cluster); err != nil {
		return state.Join{}, err
	}
	if joinState.CAHash, err = pki.CAHash(m); err != nil {
		return state.Join{}, err
	}
	return joinState, m.Write(host.File{Path: firstStartNote})
}

// prepareFounder has kubeadm write a first control plane's files. It returns a hash of the
// configuration that it used.
func (n *Joiner) prepareFounder(ctx context.Context, m *host.Machine, settings kubeadm.Settings) (string, error) {
	config, err := n.initConfig(settings)
	if err != nil {
		return "", err
	}
	// The tag stays out of the configuration that is uploaded, where it would pin etcd for good.
	tag, err := n.EtcdTag(ctx, m)
	if err != nil {
		return "", err
	}
	tagged, err := n.initConfig(settings.WithEtcdTag(tag))
	if err != nil {
		return "", err
	}
	engine.Progress(ctx, "kubeadm init: writing the PKI and the static pods")
	if err := n.kubeadm(m, tagged, func(p kubeadm.Phases) error { return p.Prepare(ctx) }); err != nil {
		return "", err
	}
	cluster, err := settings.Configuration()
	if err == nil {
		err = finishPods(m, cluster, true, kubeadm.APIServer, kubeadm.ControllerManager, kubeadm.Scheduler, kubeadm.Etcd)
	}
	if err != nil {
		return "", err
	}
	return engine.Hash(string(config)), syncAndVerify(m, kubeadm.Etcd.Manifest())
}

func (n *Joiner) initConfig(settings kubeadm.Settings) ([]byte, error) {
	config, err := kubeadm.InitConfig(settings, n.Host)
	if err != nil {
		return nil, fault.Fail("%w", err).Hint("correct the spec, and publish it again")
	}
	return config, nil
}

// startCluster starts the new cluster before it is published in SSM. A founder that can't get this far
// has published nothing, so a corrected spec or another control plane can take its place.
func (n *Joiner) startCluster(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	config, err := n.initConfig(n.Cluster)
	if err != nil {
		return joinState, err
	}
	if engine.Hash(string(config)) != joinState.Input || !m.Exists(firstStartNote) || verify(m, kubeadm.Etcd.Manifest()) != nil {
		return joinState.At(state.Abandoned), nil
	}
	if err := n.startControlPlane(ctx, m); err != nil {
		if found, undecided := n.Rendezvous.Decide(ctx); undecided == nil && !found {
			return joinState.At(state.Abandoned), nil
		}
		return joinState, err
	}
	return joinState.At(state.Committing), n.Staying(ctx)
}

// commit publishes the cluster. It is repeated until SSM answers, whatever a read says meanwhile:
// if a reply was lost, the cluster is published, and this disk is its only copy.
func (n *Joiner) commit(ctx context.Context, m *host.Machine, joinState state.Join) (state.Join, error) {
	if err := pki.VerifyShared(m); err != nil {
		return joinState, fault.Fail("the PKI is damaged, and may have been published: %w", err).
			Hint("if no node has joined: agent publish --new-cluster, and replace this instance")
	}
	engine.Progress(ctx, "publishing the cluster")
	published, err := n.Rendezvous.Publish(ctx, joinState.CAHash)
	if err != nil {
		return joinState, err
	}
	if published != joinState.CAHash {
		engine.Progress(ctx, "another control plane published first: setting this attempt aside")
		return joinState.At(state.Abandoned), nil
	}
	return joinState.At(state.Seeding), nil
}
