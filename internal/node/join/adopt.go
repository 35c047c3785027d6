package join

import (
	"context"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// checkUnmarked judges a disk that has kubeadm's files and no mark. It is either a node that
// something else built, or one of the agent's that has lost its mark. Neither is ever cleared.
func (n *Node) checkUnmarked(v host.View) (engine.Finding, error) {
	const afresh = "to start afresh: agent reset --force"
	if _, err := kubelet.ReadCredentials(v); err != nil {
		return engine.Finding{}, fault.Fail("%s is left from a kubeadm run that was not the agent's, and the node doesn't work: %w", traces(v)[0], err).
			Hint("finish that by hand; or, " + afresh)
	}
	if isControlPlane := v.Exists(kubeadm.APIServer.Manifest()); isControlPlane != n.ControlPlane {
		return engine.Finding{}, fault.Fail("this machine is a node already, in another role than its profile has").
			Hint("correct the tag nodeboot:profile, or the profile's match")
	}
	switch {
	case !Adopted(v):
		return engine.Differs("write %s again", MarkPath), nil
	case !n.Adopt:
		return engine.Finding{}, fault.Fail("this machine is a node of a cluster that was built by other means").
			Hint("to keep it, set adopt: true in the spec; " + afresh)
	case n.ControlPlane:
		return engine.Differs("adopt this control plane: write %s, and publish the cluster's CA hash in SSM", MarkPath), nil
	}
	return engine.Differs("adopt this worker: write %s", MarkPath), nil
}

// recognise returns the mark for a node that works already. It changes nothing on the machine.
func (n *Node) recognise(ctx context.Context, m *host.Machine) (Mark, error) {
	if _, err := n.checkUnmarked(m); err != nil {
		return Mark{}, err
	}
	mark := n.newMark(Joined)
	mark.Adopted = Adopted(m)
	var published string
	var err error
	if mark.CAHash, err = pki.CAHash(m); err != nil {
		return Mark{}, err
	}
	if mark.Adopted && n.ControlPlane {
		published, err = n.Rendezvous.Commit(ctx, mark.CAHash)
	} else {
		published, err = n.Rendezvous.CAHash(ctx)
	}
	if err != nil {
		return Mark{}, err
	}
	if published != mark.CAHash {
		return Mark{}, fault.Fail("this node's CA is %s, and the published cluster's is %s", mark.CAHash, published).
			Hint("it is in another cluster: correct its tag nodeboot:cluster")
	}
	if n.ControlPlane {
		err = n.Rendezvous.Register(ctx)
	}
	return mark, err
}
