package aws

import (
	"context"
	"math/rand/v2"
	"time"

	smithytime "github.com/aws/smithy-go/time"
)

// RetryFor is how long a throttled call is retried before its error is returned.
const RetryFor = 20 * time.Second

// RetryThrottled makes a call again at once for as long as AWS throttles it. It is for control planes,
// which are few, and on which a crowd of workers that back off is waiting.
func RetryThrottled(ctx context.Context, call func() error) error {
	for start := time.Now(); ; {
		err := call()
		if !Throttled(err) || time.Since(start) > RetryFor || smithytime.SleepWithContext(ctx, rand.N(100*time.Millisecond)) != nil {
			return err
		}
	}
}
