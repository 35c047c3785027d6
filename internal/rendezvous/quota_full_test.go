//go:build e2e && full

package rendezvous_test

import (
	"fmt"
	"testing"
)

// These take a minute or two of processor time, most of it in the SDK.
func TestLargeCrowdStaysWithinTheQuota(t *testing.T) {
	for _, nodes := range []int{500, 5000} {
		t.Run(fmt.Sprint(nodes), func(t *testing.T) { testCrowd(t, nodes) })
	}
}
