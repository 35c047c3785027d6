package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

// clusterReport keeps the cluster's verdict in SSM, where `agent fleet` can read it while the API
// server is down. Every control plane has the step, and one of them writes.
func clusterReport(e *Env) engine.Step {
	var step engine.Step
	switch {
	case !e.ControlPlane():
		step = idleStep("cluster-report", "written by control planes")
	case e.Record == nil:
		step = idleStep("cluster-report", "written by the daemon")
	default:
		publisher := &fleet.Publisher{Records: e.Rendezvous, Record: e.Record, Nodes: e.Kube.CacheNodes()}
		step = engine.Step{
			Name: "cluster-report", Needs: []string{e.JoinStep()}, Mode: engine.Duty,
			Watch: publisher.Run, Check: publisher.Check,
		}
	}
	step.Advisory = true
	return step
}
