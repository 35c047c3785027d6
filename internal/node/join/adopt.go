package join

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// checkStateless judges a disk that has kubeadm's files and no join state. It is either a node that
// something else built, or one of the agent's that has lost its join state. Neither is ever cleared.
func (n *Joiner) checkStateless(v host.View) (engine.Finding, error) {
	const afresh = "to start afresh: agent reset --force"
	if _, err := kubelet.ReadCredentials(v); err != nil {
		return engine.Finding{}, fault.Fail("%s is left from a kubeadm run that was not the agent's, and the node doesn't work: %w", kubeadmFiles(v)[0], err).
			Hint("finish that by hand; or, " + afresh)
	}
	if isControlPlane := v.Exists(kubeadm.APIServer.Manifest()); isControlPlane != n.ControlPlane {
		return engine.Finding{}, fault.Fail("this machine is a node already, in another role than its profile has").
			Hint("correct the tag nodeboot:profile, or the profile's match")
	}
	switch {
	case !state.Adopted(v):
		return engine.Fix(engine.OnMachine(n.join), "write %s again", state.JoinPath), nil
	case !n.Adopt:
		return engine.Finding{}, fault.Fail("this machine is a node of a cluster that was built by other means").
			Hint("to keep it, set adopt: true in the spec; " + afresh)
	case n.ControlPlane:
		return engine.Fix(engine.OnMachine(n.join), "adopt this control plane: write %s, and publish the cluster's CA hash in SSM", state.JoinPath), nil
	}
	return engine.Fix(engine.OnMachine(n.join), "adopt this worker: write %s", state.JoinPath), nil
}

// adopt returns the join state for a node that works already. It changes nothing on the machine.
func (n *Joiner) adopt(ctx context.Context, m *host.Machine) (state.Join, error) {
	if _, err := n.checkStateless(m); err != nil {
		return state.Join{}, err
	}
	progress := n.newState(state.Joined)
	progress.Adopted = state.Adopted(m)
	var published string
	var err error
	if progress.CAHash, err = pki.CAHash(m); err != nil {
		return state.Join{}, err
	}
	if progress.Adopted && n.ControlPlane {
		published, err = n.Rendezvous.Commit(ctx, progress.CAHash)
	} else {
		published, err = n.Rendezvous.CAHash(ctx)
	}
	if err != nil {
		return state.Join{}, err
	}
	if published != progress.CAHash {
		return state.Join{}, fault.Fail("this node's CA is %s, and the published cluster's is %s", progress.CAHash, published).
			Hint("it is in another cluster: correct its tag nodeboot:cluster")
	}
	if n.ControlPlane {
		err = n.Rendezvous.Register(ctx)
	}
	return progress, err
}
