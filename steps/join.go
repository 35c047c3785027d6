package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
)

// joinCluster makes the machine a node. As "control-plane" it founds the cluster or joins it, and
// as "join" it joins as a worker. As either, it adopts a node that is there already.
func joinCluster(e *Env) engine.Step {
	needs := []string{"kubelet", "in-service", "clock"}
	if e.ControlPlane() {
		needs = append(needs, apiFilesStep)
	}

	return engine.Step{
		Name:       e.JoinStep(),
		Needs:      needs,
		Mode:       engine.Duty,
		Interval:   15 * time.Second,
		MaxBackoff: time.Second,
		Timeout:    time.Hour, // it may restore a backup
		Check:      e.Join.Check,
	}
}
