package join

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/node/containerd"
)

// offlineRuntime has one container, and can't tear down any pod's network.
type offlineRuntime struct{ stopped, unstoppable bool }

func (r *offlineRuntime) Containers(context.Context) ([]containerd.Container, error) {
	return []containerd.Container{{Name: "etcd", Running: !r.stopped}}, nil
}

func (r *offlineRuntime) Stop(context.Context, string, time.Duration) error {
	r.stopped = !r.unstoppable
	return nil
}

func (*offlineRuntime) RemovePods(context.Context) error { return errors.New("CNI: no API server") }

func TestOnlyARunningContainerKeepsANodeFromStopping(t *testing.T) {
	for _, unstoppable := range []bool{false, true} {
		if err := removePods(t.Context(), &offlineRuntime{unstoppable: unstoppable}); (err != nil) != unstoppable {
			t.Errorf("unstoppable %t: got %v", unstoppable, err)
		}
	}
}
