package ec2_test

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

// An older agent finds the state, +member and the time by their places, and takes the rest for the trouble.
func TestSoftwareMovesNothingThatOlderAgentsRead(t *testing.T) {
	status := ec2.Status{
		Cluster: "demo", Profile: "control-plane", State: ec2.StatusWaiting, Step: "etcd", Trouble: "no leader", Member: true,
		Runs: ec2.Software{Revision: "7f3a1b2c", Kubernetes: "1.34.3", Containerd: "2.3.7"}, Written: time.Date(2026, 3, 1, 9, 30, 0, 0, time.UTC),
	}
	const want = "1 demo control-plane waiting etcd no leader +runs=7f3a1b2c/1.34.3//2.3.7 +member @2026-03-01T09:30:00Z"
	for _, tag := range []string{want, strings.Replace(want, "2.3.7", "2.3.7/later", 1)} {
		if got, _ := ec2.ParseStatus(tag); got != status || status.String() != want {
			t.Errorf("wrote %q, and read %+v from %q", status, got, tag)
		}
	}
	status.Trouble, status.Runs.Kubelet = strings.Repeat("long ", 99), "a b/"+strings.Repeat("c", 300)
	if got, _ := ec2.ParseStatus(status.String()); len(status.String()) > 256 || got.Runs.Containerd != "2.3.7" || !got.Member {
		t.Errorf("read %+v from %q", got, status)
	}
}
