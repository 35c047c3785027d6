package termination

import (
	"context"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// Notices is the part of IMDS that announces that an instance will be stopped or terminated.
type Notices interface {
	SpotNotice(context.Context) (*imds.SpotNotice, error)
	LifecycleState(context.Context) (imds.LifecycleState, error)
}

// notice is zero if the instance is staying.
type notice struct {
	reason   string
	deadline time.Time // zero unless Spot has set one
	final    bool      // the instance will never run again
	hook     bool      // a lifecycle hook holds the instance
}

// Staying returns a waiting fault if AWS has given notice that the instance is about to be stopped or
// terminated.
func Staying(ctx context.Context, notices Notices) error {
	n, err := readNotice(ctx, notices, true)
	if err == nil && n.reason != "" {
		return fault.Wait("this instance doesn't join, because %s", n.reason)
	}
	return err
}

func readNotice(ctx context.Context, notices Notices, inCluster bool) (notice, error) {
	var found notice
	spot, err := notices.SpotNotice(ctx)
	if err != nil {
		return found, err
	}
	lifecycle, err := notices.LifecycleState(ctx)
	if err != nil && spot == nil {
		return found, err
	}
	switch {
	case lifecycle == imds.Terminated:
		found = notice{reason: "Auto Scaling is terminating it", final: true, hook: true}
	case lifecycle.Warmed() && inCluster: // any other instance is on its way into the pool, not back to it
		found = notice{reason: "Auto Scaling is returning it to the warm pool", final: lifecycle == "Warmed:Terminated", hook: true}
	}
	if spot != nil {
		found.reason = fmt.Sprintf("Spot will %s it at %s", spot.Action, clock(spot.Time))
		found.deadline, found.final = spot.Time, found.final || spot.Action == "terminate"
	}
	return found, nil
}

// Leaving reports whether IMDS says that the instance is about to be stopped or terminated.
func Leaving(ctx context.Context, notices Notices) bool {
	n, err := readNotice(ctx, notices, true)
	return err == nil && n.reason != ""
}
