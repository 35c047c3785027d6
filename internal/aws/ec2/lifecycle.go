package ec2

import (
	"context"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/autoscaling"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// HookPrefix starts the name of every lifecycle hook that the agent completes. The group's other
// hooks belong to other tools, and are left alone.
const HookPrefix = "nodeboot"

// CompleteLifecycle lets Auto Scaling go on with terminating the instance. It does nothing for an
// instance that has no group or no such hook, or whose hook is already completed.
func (c *Client) CompleteLifecycle(ctx context.Context, id string) error {
	const transition = "autoscaling:EC2_INSTANCE_TERMINATING"
	members, err := c.autoScaling.DescribeAutoScalingInstances(ctx, &autoscaling.DescribeAutoScalingInstancesInput{InstanceIds: []string{id}})
	if err != nil || len(members.AutoScalingInstances) == 0 {
		return aws.Explain(err, "autoscaling:DescribeAutoScalingInstances", "*")
	}
	member := members.AutoScalingInstances[0]
	group := awssdk.ToString(member.AutoScalingGroupName)
	hooks, err := c.autoScaling.DescribeLifecycleHooks(ctx, &autoscaling.DescribeLifecycleHooksInput{AutoScalingGroupName: &group})
	if err != nil {
		return aws.Explain(err, "autoscaling:DescribeLifecycleHooks", "*")
	}
	for _, hook := range hooks.LifecycleHooks {
		if awssdk.ToString(hook.LifecycleTransition) != transition || !strings.HasPrefix(awssdk.ToString(hook.LifecycleHookName), HookPrefix) {
			continue
		}
		// IMDS announces the transition a little before the hook holds the instance.
		if awssdk.ToString(member.LifecycleState) == "Terminating" {
			return fault.Wait("the lifecycle hook of %s does not hold this instance yet", group)
		}
		_, err := c.autoScaling.CompleteLifecycleAction(ctx, &autoscaling.CompleteLifecycleActionInput{
			AutoScalingGroupName: &group, LifecycleHookName: hook.LifecycleHookName,
			InstanceId: &id, LifecycleActionResult: new("CONTINUE"),
		})
		// ValidationError is "no active lifecycle action": it timed out, or an earlier try completed it.
		if err != nil && aws.Code(err) != "ValidationError" {
			return aws.Explain(err, "autoscaling:CompleteLifecycleAction", "the group "+group)
		}
	}
	return nil
}
