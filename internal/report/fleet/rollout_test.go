package fleet

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

func running(revision, kubelet string) checkpoint.Record {
	return checkpoint.Record{Resolved: true, Identity: checkpoint.Identity{
		Cluster: "demo", Profile: "worker", Revision: revision, Kubernetes: "1.34.3", Kubelet: kubelet, Containerd: "2.3.7",
	}}
}

func TestFleetShowsAnUnfinishedRolloutAndIsReadyAllTheSame(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		c.SetInstance(instance(1, Summarize(running("0badc0de", "1.33.4"), "").String()))
		c.report(rendezvous.Health{Cluster: "demo", Author: id(1), Healthy: true})
		baseline := rendezvous.Baseline{Revision: "0badc0de"}
		account := rendezvous.Rollout{
			Seen: "7f3a1b2c", Target: "7f3a1b2c", Addons: "0badc0de", ControlPlanes: baseline, Workers: baseline,
			Phase: rendezvous.Halted, Stage: "workers", Why: "web-1 went back", Hint: "correct the spec", Nodes: 1,
		}
		store := func() {
			if err := c.records.PutRollout(t.Context(), account); err != nil {
				t.Fatal(err)
			}
		}
		store()
		wantScreen(t, c.look(), ec2.StatusReady, `
Cluster demo is healthy (reported 0s ago by i-0a1b2c3d4e5f60001)

The rollout of revision 7f3a1b2c is halted
  stage workers, 0 of 1 nodes updated
  why: web-1 went back
  fix: correct the spec
  see: agent rollout status demo

INSTANCE             NAME  PROFILE  STATE  REPORTED
i-0a1b2c3d4e5f60001  -     worker   ready  -
1 on revision 0badc0de, Kubernetes 1.34.3, kubelet 1.33.4, containerd 2.3.7

1 of 1 ready
`)
		var out strings.Builder
		if err := c.look().WriteJSON(&out); err != nil || !strings.Contains(out.String(), `"phase": "halted"`) || !strings.Contains(out.String(), `"kubelet": "1.33.4"`) {
			t.Errorf("got %s, %v", &out, err)
		}

		account.Phase = rendezvous.Done
		for name, hide := range map[string]func(){
			"done":       store,
			"unreadable": func() { c.Parameters.Set("/nodeboot/demo/join/7f3a/rollout", `{"format":2}`) },
		} {
			hide()
			if r := c.look(); r.State != ec2.StatusReady || r.Clusters[0].State != healthy || r.Clusters[0].Rollout != nil {
				t.Errorf("%s: got %+v", name, r)
			}
		}
	})
}

func TestNewSoftwareIsWrittenSoonBesideAnyTrouble(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		c.SetInstance(instance(1, ""))
		r, record := &Reporter{EC2: ec2.New(c.Session()), Instance: id(1)}, running("0badc0de", "1.33.4")
		status := func(second int) ec2.Status {
			warning := "no answer for " + (time.Duration(second) * time.Second).String() + strings.Repeat(" and so on", 50)
			record.Steps = []engine.Status{{Name: "clock", State: engine.Done, Warning: warning}}
			return Summarize(record, "")
		}
		offer(t, r, 900, status)
		record.Kubelet = "1.34.3"
		offer(t, r, 13, func(int) ec2.Status { return status(899) })
		tag := c.Tag(id(1), ec2.StatusTag)
		if got, _ := ec2.ParseStatus(tag); got.Runs.Kubelet != "1.34.3" || got.Trouble != status(899).Trouble || Stopped(got).Runs != got.Runs {
			t.Errorf("got %q", tag)
		}
	})
}
