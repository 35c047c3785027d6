package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/controlplane"
	"github.com/nodeboot/nodeboot/internal/node/renewal"
)

// certificates keeps the node's certificates valid. It can't wait for the Node to be Ready, because
// a node whose certificates have expired never is.
func certificates(e *Env) engine.Step {
	validity := e.CertificateValidity()
	step := engine.Step{Name: "certificates", Needs: []string{e.JoinStep()}, Mode: engine.Duty, Interval: min(validity/60, time.Minute)}
	if !e.ControlPlane() {
		step.Check = (&renewal.Worker{JoinData: e.Rendezvous.JoinData, Prove: e.STS.Prove, Connect: kube.Access.Client}).Check
		return step
	}
	plane := &renewal.ControlPlane{
		Name: e.Name, Validity: validity, Margin: validity / 3, Kube: e.Kube,
		Runtime:     containerd.Dial(e.View.Path("/")),
		TimeToLeave: controlplane.New(e.Config, e.View).TimeToLeave,
		EtcdHealthy: renewal.EtcdHealthy(e.View, e.Instance.PrivateIP),
	}
	if step.Check = plane.Check; e.Adopted {
		// Its owners get the first chance, and adopting it restarts nothing.
		plane.Margin, step.Check = validity/12, plane.CheckAdopted
	}
	return step
}
