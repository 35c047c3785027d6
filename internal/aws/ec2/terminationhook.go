package ec2

import (
	"context"
	"errors"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// ExtendLifecycle sends a heartbeat for the instance's termination hooks, and returns the shortest
// of their timeouts. It returns those also if the heartbeat fails.
func (c *Client) ExtendLifecycle(ctx context.Context, id string) (HookTimeouts, error) {
	hooks, err := c.terminationHooks(ctx, id)
	if err != nil || hooks.beforeTerminationHook() {
		return hooks.Timeouts, err // the hook's time has not begun to run
	}
	return hooks.Timeouts, c.Extend(ctx, hooks)
}

// CompleteLifecycle lets Auto Scaling go on with terminating the instance. It does nothing for an
// instance that has no group or no such hook, or whose hook is already completed.
func (c *Client) CompleteLifecycle(ctx context.Context, id string) error {
	hooks, err := c.terminationHooks(ctx, id)
	if err != nil || len(hooks.Names) == 0 {
		return err
	}
	if hooks.beforeTerminationHook() {
		return fault.Wait("the lifecycle hook of the group %s does not hold this instance yet", hooks.Group)
	}
	if err := c.Complete(ctx, hooks, Continue); !errors.Is(err, ErrNotHeld) {
		return err
	}
	return nil
}

func (c *Client) terminationHooks(ctx context.Context, id string) (Hooks, error) {
	found, err := c.Memberships(ctx, id)
	if len(found) == 0 {
		return Hooks{}, err
	}
	return c.Hooks(ctx, found[0], Terminating)
}

// beforeTerminationHook is for an instance whose termination IMDS has announced. Auto Scaling may not
// list that yet, and then first takes the instance out of its load balancers, which can take minutes.
func (m Membership) beforeTerminationHook() bool {
	return m.InService() || m.Phase == "Terminating" || strings.HasPrefix(m.Phase, "Pending")
}
