package join

import (
	"context"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// await polls something cheap for a few seconds, and returns its last error. The engine would retry
// too, but its backoff would slow a bootstrap down.
func await(ctx context.Context, try func() error) error {
	const pace, limit = 150 * time.Millisecond, 5 * time.Second
	deadline := time.Now().Add(limit)
	for {
		err := try()
		if err == nil || fault.Failed(err) || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pace):
		}
	}
}

// awaitChange is await for something that has a watch. It tries again only at a change, so a crowd of
// waiting nodes costs the API server next to nothing.
func awaitChange(ctx context.Context, watch kube.WatchFunc, try func() error) error {
	const limit = 10 * time.Second
	waiting, cancel := context.WithTimeout(ctx, limit)
	var watching sync.WaitGroup
	defer watching.Wait()
	defer cancel()
	changes := make(kube.Signal, 1)
	watching.Go(func() { watch(waiting, changes.Send) })
	for {
		err := try()
		if err == nil || fault.Failed(err) || waiting.Err() != nil {
			return err
		}
		select {
		case <-changes:
		case <-waiting.Done():
		}
	}
}
