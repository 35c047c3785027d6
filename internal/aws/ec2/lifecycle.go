package ec2

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/nodeboot/nodeboot/internal/aws"
)

// HookPrefix starts the name of every lifecycle hook that the agent extends and completes. The
// group's other hooks belong to other tools, and are left alone.
const HookPrefix = "nodeboot"

// GroupTag is the tag in which Auto Scaling names an instance's group.
const GroupTag = "aws:autoscaling:groupName"

// Transition says whether a lifecycle hook holds instances that come or that go.
type Transition string

// The transitions.
const (
	Launching   Transition = "autoscaling:EC2_INSTANCE_LAUNCHING"
	Terminating Transition = "autoscaling:EC2_INSTANCE_TERMINATING"
)

// HookResult is how a lifecycle hook is completed.
type HookResult string

// The results. A launch that is abandoned ends in the instance's termination.
const (
	Continue HookResult = "CONTINUE"
	Abandon  HookResult = "ABANDON"
)

// ErrNotHeld says that the hooks have yet to take hold, have timed out, or have been completed.
var ErrNotHeld = errors.New("no lifecycle hook holds the instance")

// Membership is an instance's place in an Auto Scaling group.
type Membership struct {
	Instance, Group string
	// Phase is Auto Scaling's LifecycleState, such as Pending:Wait. It can lag behind IMDS.
	Phase string
}

// HookTimeouts says how long a lifecycle hook holds an instance. It is zero if there is no hook.
type HookTimeouts struct {
	// Heartbeat counts from the last heartbeat, or from when the hook took hold.
	Heartbeat time.Duration `json:"heartbeat"`
	// Global counts from when the hook took hold, whatever the heartbeats.
	Global time.Duration `json:"global"`
}

// Hooks are the agent's lifecycle hooks for one transition of one instance.
type Hooks struct {
	Membership
	Names []string
	// Timeouts are the shortest of theirs.
	Timeouts HookTimeouts
	// Abandons says that the default result of one of them, which a timeout gives, is Abandon.
	Abandons bool
}

// Memberships leaves out the instances that are in no group. It takes at most 50.
func (c *Client) Memberships(ctx context.Context, ids ...string) ([]Membership, error) {
	if len(ids) == 0 {
		return nil, nil
	}
	reply, err := c.autoScaling.DescribeAutoScalingInstances(ctx, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: ids})
	if err != nil {
		return nil, aws.Explain(err, "autoscaling:DescribeAutoScalingInstances", "*")
	}
	var found []Membership
	for _, i := range reply.AutoScalingInstances {
		found = append(found, Membership{awssdk.ToString(i.InstanceId), awssdk.ToString(i.AutoScalingGroupName), awssdk.ToString(i.LifecycleState)})
	}
	return found, nil
}

// Hooks returns the agent's hooks in an instance's group, whether or not they hold it now.
func (c *Client) Hooks(ctx context.Context, m Membership, transition Transition) (Hooks, error) {
	reply, err := c.autoScaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &m.Group})
	if err != nil {
		return Hooks{}, aws.Explain(err, "autoscaling:DescribeLifecycleHooks", "*")
	}
	h := Hooks{Membership: m}
	shorten := func(shortest *time.Duration, seconds *int32) {
		timeout := time.Duration(awssdk.ToInt32(seconds)) * time.Second
		*shortest = min(cmp.Or(*shortest, timeout), timeout)
	}
	for _, hook := range reply.LifecycleHooks {
		if name := awssdk.ToString(hook.LifecycleHookName); awssdk.ToString(hook.LifecycleTransition) == string(transition) && strings.HasPrefix(name, HookPrefix) {
			h.Names = append(h.Names, name)
			h.Abandons = h.Abandons || awssdk.ToString(hook.DefaultResult) != string(Continue)
			shorten(&h.Timeouts.Heartbeat, hook.HeartbeatTimeout)
			shorten(&h.Timeouts.Global, hook.GlobalTimeout)
		}
	}
	return h, nil
}

// Extend sends the hooks a heartbeat. The error is ErrNotHeld if none of them holds the instance.
func (c *Client) Extend(ctx context.Context, h Hooks) error {
	return h.each("autoscaling:RecordLifecycleActionHeartbeat", func(name string) error {
		_, err := c.autoScaling.RecordLifecycleActionHeartbeat(ctx, &autoscaling.RecordLifecycleActionHeartbeatInput{
			AutoScalingGroupName: &h.Group, LifecycleHookName: &name, InstanceId: &h.Instance,
		})
		return err
	})
}

// Complete lets Auto Scaling go on. The error is ErrNotHeld if none of the hooks holds the instance.
func (c *Client) Complete(ctx context.Context, h Hooks, result HookResult) error {
	return h.each("autoscaling:CompleteLifecycleAction", func(name string) error {
		_, err := c.autoScaling.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: &h.Group, LifecycleHookName: &name, InstanceId: &h.Instance, LifecycleActionResult: new(string(result)),
		})
		return err
	})
}

func (h Hooks) each(action string, call func(name string) error) error {
	var answers []error
	for _, name := range h.Names {
		// ValidationError is "no active lifecycle action".
		if err := call(name); aws.Code(err) != "ValidationError" {
			answers = append(answers, aws.Explain(err, action, "the group "+h.Group))
		}
	}
	if len(answers) == 0 && len(h.Names) > 0 {
		return fmt.Errorf("%s in the group %s: %w", action, h.Group, ErrNotHeld)
	}
	return cmp.Or(answers...)
}

// HeldAtLaunch reports whether a launch hook holds the instance on its way into service or, if warmed,
// into the warm pool.
func (m Membership) HeldAtLaunch(warmed bool) bool {
	if warmed {
		return m.Phase == "Warmed:Pending:Wait"
	}
	return slices.Contains([]string{"Pending:Wait", "ReplacingRootVolume:Wait"}, m.Phase)
}

// InService reports whether the group has registered the instance with its load balancers.
func (m Membership) InService() bool { return m.Phase == "InService" }

// Terminating reports whether the group has begun to terminate the instance.
func (m Membership) Terminating() bool { return strings.HasPrefix(m.Phase, "Terminating") }
