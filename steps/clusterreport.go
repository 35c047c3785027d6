package steps

import (
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/report/fleet"
)

// clusterReport keeps the cluster's verdict in SSM, where `agent fleet` can read it while the API
// server is down. Every control plane has the step, and one of them writes.
func clusterReport(e *Env) engine.Step {
	if e.Record == nil { // only the daemon has a verdict to report
		step := idleStep("cluster-report", "written by the daemon")
		step.Advisory = true
		return step
	}
	publisher := &fleet.Publisher{Records: e.Rendezvous, Record: e.Record, Nodes: e.Kube.CachedNodes()}
	return engine.Step{
		Name: "cluster-report", Needs: []string{e.JoinStep()}, Mode: engine.Duty, Advisory: true,
		Watch: publisher.Run, Check: publisher.Check,
	}
}
