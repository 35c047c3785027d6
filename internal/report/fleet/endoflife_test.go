package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

func TestWhichVersionIsPastItsEndOfLife(t *testing.T) {
	on := func(kubelet string) Instance {
		return Instance{Software: ec2.Software{Kubernetes: "1.36.8", Kubelet: kubelet}, expected: true}
	}
	stopped := on("1.34.3")
	stopped.expected = false
	dayAfter := time.Date(2026, 10, 28, 0, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		nodes []Instance
		now   time.Time
		want  *EndOfLife
	}{
		"on its last day":        {[]Instance{on("1.34.3")}, dayAfter.Add(-time.Second), nil},
		"the oldest of several":  {[]Instance{on("1.36.8"), on("1.34.3"), on("1.34.0")}, dayAfter, &EndOfLife{"1.34", "2026-10-27", 2}},
		"older than the table":   {[]Instance{on("1.29.4")}, dayAfter, &EndOfLife{"1.29", "", 1}},
		"newer than the table":   {[]Instance{on("1.99.0")}, dayAfter, nil},
		"a stopped instance":     {[]Instance{on("1.36.8"), stopped}, dayAfter, nil},
		"agents that don't tell": {[]Instance{{expected: true}}, dayAfter, nil},
	} {
		if diff := cmp.Diff(c.want, endOfLife(c.nodes, c.now)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestFleetShowsTheEndOfLifeAndIsReadyAllTheSame(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		time.Sleep(time.Until(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)))
		c.SetInstance(instance(1, Summarize(running("0badc0de", "1.34.3"), "").String()))
		c.report(rendezvous.Health{Cluster: "demo", Author: id(1), Healthy: true})
		wantScreen(t, c.look(), ec2.StatusReady, `
Cluster demo is healthy (reported 0s ago by i-0a1b2c3d4e5f60001)

Kubernetes 1.34 is past its end of life, which was on 2026-10-27
  1 node runs it, and it gets no more security fixes
  fix: raise kubernetes.version in the spec, one minor version at a time

INSTANCE             NAME  PROFILE  STATE  REPORTED
i-0a1b2c3d4e5f60001  -     worker   ready  -
1 on revision 0badc0de, Kubernetes 1.34.3, containerd 2.3.7

1 of 1 ready
`)
		var out strings.Builder
		const want = `"endOfLife": { "kubernetes": "1.34", "date": "2026-10-27", "nodes": 1 }`
		if err := c.look().WriteJSON(&out); err != nil || !strings.Contains(oneLine(out.String()), want) {
			t.Errorf("got %s, %v", &out, err)
		}
	})
}
