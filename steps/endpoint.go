package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
)

// endpoint moves the node to the load balancer, in a cluster that began without one.
func endpoint(e *Env) engine.Step {
	const name = "endpoint"
	switch {
	case e.inAdoptedCluster():
		return idleStep(name, "left alone in an adopted cluster")
	case e.Spec.Kubernetes.Endpoint == "":
		return idleStep(name, "the cluster has none")
	}
	move := controlplane.Endpoint{Address: e.Spec.Kubernetes.Endpoint, ControlPlane: e.ControlPlane()}
	return engine.Step{Name: name, Needs: []string{e.JoinStep()}, Check: move.Check}
}
