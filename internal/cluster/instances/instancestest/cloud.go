package instancestest

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Cloud says that the instance i-gone is terminated, and no other.
type Cloud struct {
	Err   error
	Asked [][]string
}

// Terminated is an instances.TerminatedFunc.
func (c *Cloud) Terminated(_ context.Context, recorded map[string]time.Time) (map[string]bool, error) {
	c.Asked = append(c.Asked, slices.Sorted(maps.Keys(recorded)))
	return map[string]bool{"i-gone": true}, c.Err
}
