// Package ec2 asks EC2 about instances: this one, the cluster's, and whether one is terminated. It also
// writes the status tag and completes Auto Scaling's lifecycle hook.
package ec2

import (
	"context"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nodeboot/nodeboot/internal/aws"
)

// The tags that nodeboot reads or writes.
const (
	ClusterTag = "nodeboot:cluster"
	ProfileTag = "nodeboot:profile"
	StatusTag  = "nodeboot:status"
)

// call is one operation of an SDK client. Holding these, and not the client, lets the linker drop
// the several hundred operations that nodeboot never calls.
type call[In, Out, Options any] func(context.Context, *In, ...func(*Options)) (*Out, error)

// Client is safe for concurrent use. Keep one: Terminated remembers earlier listings.
type Client struct {
	describeInstances call[sdk.DescribeInstancesInput, sdk.DescribeInstancesOutput, sdk.Options]
	describeTags      call[sdk.DescribeTagsInput, sdk.DescribeTagsOutput, sdk.Options]
	createTags        call[sdk.CreateTagsInput, sdk.CreateTagsOutput, sdk.Options]

	describeGroup call[autoscaling.DescribeAutoScalingInstancesInput, autoscaling.DescribeAutoScalingInstancesOutput, autoscaling.Options]
	describeHooks call[autoscaling.DescribeLifecycleHooksInput, autoscaling.DescribeLifecycleHooksOutput, autoscaling.Options]
	completeHook  call[autoscaling.CompleteLifecycleActionInput, autoscaling.CompleteLifecycleActionOutput, autoscaling.Options]

	mu      sync.Mutex
	omitted map[string]omission
}

// New returns a client for the session's region.
func New(session *aws.Session) *Client {
	instances, groups := sdk.NewFromConfig(session.Config), autoscaling.NewFromConfig(session.Config)
	return &Client{
		describeInstances: instances.DescribeInstances,
		describeTags:      instances.DescribeTags,
		createTags:        instances.CreateTags,
		describeGroup:     groups.DescribeAutoScalingInstances,
		describeHooks:     groups.DescribeLifecycleHooks,
		completeHook:      groups.CompleteLifecycleAction,
		omitted:           map[string]omission{},
	}
}
