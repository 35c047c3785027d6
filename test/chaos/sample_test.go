//go:build e2e

package chaos

import (
	"fmt"
	"testing"
)

// TestChaosSample is the part that CI runs: the worst moments of each role.
func TestChaosSample(t *testing.T) {
	founder := only(founderPoints(), "ca-key", "sealed", "commit", "uploads", "joined")
	worker := only(workerPoints(), "kubelet-unit", "certificate", "kubelet-start")
	joiner := only(joinerPoints(), "download-certs", "learner-added", "learner-starting", "promoted")
	record := &results{}
	defer fmt.Println(record)
	run(t, record, "", []scenario{
		{"founder", "control-plane", founder, only(founderPoints(), "ca-key", "uploads")},
		{"worker", "worker", worker, only(workerPoints(), "kubelet-start")},
		{"second", "control-plane", joiner, only(joinerPoints(), "learner-added")},
	})
}
