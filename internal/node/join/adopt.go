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

// checkStateless checks a disk that has kubeadm's files but no join state. Either another tool built
// this node, or the agent built it and the join state was lost. In neither case are the files cleared.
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
	joinState := n.newState(state.Joined)
	joinState.Adopted = state.Adopted(m)
	var published string
	var err error
	if joinState.CAHash, err = pki.CAHash(m); err != nil {
		return state.Join{}, err
	}
	if joinState.Adopted && n.ControlPlane {
		published, err = n.Rendezvous.Commit(ctx, joinState.CAHash)
	} else {
		published, err = n.Rendezvous.CAHash(ctx)
	}
	if err != nil {
		return state.Join{}, err
	}
	if published != joinState.CAHash {
		return state.Join{}, fault.Fail("this node's CA is %s, and the published cluster's is %s", joinState.CAHash, published).
			Hint("it is in another cluster: correct its tag nodeboot:cluster")
	}
	if n.ControlPlane {
		err = n.Rendezvous.Register(ctx)
	}
	return joinState, err
}
