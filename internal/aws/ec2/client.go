// Package ec2 asks EC2 about instances: this one, the cluster's, and whether one is terminated. It also
// describes volumes, writes the status tag, and extends and completes Auto Scaling's lifecycle hooks.
package ec2

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	sdk "github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/nodeboot/nodeboot/internal/aws"
)

// The tags that nodeboot reads or writes.
const (
	ClusterTag = "nodeboot:cluster"
	ProfileTag = "nodeboot:profile"
	StatusTag  = "nodeboot:status"
	// InfrastructureTag says that the cluster has the parameter of that name, which a new node then waits for.
	InfrastructureTag = "nodeboot:infrastructure"
)

// Client is safe for concurrent use. Keep one for the process: Terminated remembers earlier listings.
type Client struct {
	ec2         *sdk.Client
	autoScaling *autoscaling.Client

	mu      sync.Mutex
	omitted map[string]omission

	// filterFailure is the last ErrDisrupted that a call with a filter got.
	filterFailure atomic.Pointer[failure]
}

type failure struct {
	err error
	at  time.Time
}

// New returns a client for the session's region.
func New(session *aws.Session) *Client {
	return &Client{
		ec2:         sdk.NewFromConfig(session.Config),
		autoScaling: autoscaling.NewFromConfig(session.Config),
		omitted:     map[string]omission{},
	}
}
