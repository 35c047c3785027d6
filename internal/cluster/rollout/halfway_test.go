package rollout

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// These tests are about rollouts that stop, or go wrong, halfway.

func TestUpgradeThatWasTakenBackNeverRuns(t *testing.T) {
	const manual, report = "rollout: {mode: manual}\n", "reconcile: {mode: report}\n"
	c := newObedient(t, first)
	for _, text := range []string{patched + manual, first + report, first} {
		c.publish(text)
	}
	c.mustBeDoneAt("1.34.3")
}

func TestUndoOfAnUpgradeThatNeverBeganLeavesOlderWorkersAlone(t *testing.T) {
	c := newObedient(t, first)
	c.worker().install("1.33.4", "1.33.4")
	c.backupErr = errors.New("the bucket is gone")
	c.publish(patched)
	c.publish(first)
	c.mustStand(rendezvous.Paused, "part of the cluster runs 1.33.4")
}

func TestRetryKeepsTheBackupFromBeforeTheUpgrade(t *testing.T) {
	c := newObedient(t, first)
	stuck := c.facts.Nodes[0]
	stuck.Name, c.facts.Steward, c.failing = "stuck", "stuck", "stuck"
	c.facts.Nodes = append(c.facts.Nodes, stuck)
	c.publish(patched)
	if c.state.Phase != rendezvous.Halted || c.facts.Nodes[0].API != "1.34.4" {
		t.Fatalf("the rollout is %s (%s)", c.state.Phase, c.state.Why)
	}
	c.failing = ""
	if c.resume(); c.backups != 1 {
		t.Errorf("%d backups were taken", c.backups)
	}
	c.mustBeDoneAt("1.34.4")
}

func TestUnhealthyNodeKeepsItsHandEditsUntilResume(t *testing.T) {
	c := newObedient(t, first)
	c.worker().Report.Pending, c.worker().Report.Trouble = []string{revision.Kubelet}, "pod-network"
	c.publish(first + newKubelet)
	c.mustStand(rendezvous.Paused, "would also change settings of kubelet")
}

func TestNodeThatSickensAfterItsTurnKeepsTheRevisionFromCompleting(t *testing.T) {
	for i, name := range []string{"control-plane", "worker"} {
		t.Run(name, func(t *testing.T) {
			c := newObedient(t, first)
			good := c.facts.Published
			c.facts.Nodes[i].Report.Trouble, c.facts.Nodes[i].Report.Worse = "services", true
			c.publish(first + newKubelet)
			c.facts.Now = c.facts.Now.Add(time.Hour)
			if c.run(); len(c.turns) != i+1 || c.state.Workers.Revision != good {
				t.Errorf("after %d turns, new workers get %s", len(c.turns), c.state.Workers.Revision)
			}
			c.turns = nil
			c.mustStand(rendezvous.Halted, name+" has not stayed healthy")
		})
	}
}

func TestUpgradeIsNotDoneWhileAnOlderAgentKeepsItsKubelet(t *testing.T) {
	c := newObedient(t, first)
	c.worker().Report = revision.Report{}
	c.publish(patched)
	c.turns = nil
	c.mustStand(rendezvous.Paused, "the agent on worker takes no turns")
}

func TestEtcdThatIsPinnedBelowTheFloorHaltsTheRollout(t *testing.T) {
	pinned := func(tag string) string {
		return "name: demo\nkubernetes: {clusterConfiguration: {etcd: {local: {imageTag: " + tag + "}}}}\n"
	}
	c := newObedient(t, pinned("3.5.15-0"))
	c.facts.Etcd[0].Version, c.facts.Nodes[0].Report.Etcd, c.etcd = "3.5.15", "3.5.15", "3.6.5"
	c.publish(pinned("3.6.5-0"))
	c.mustStand(rendezvous.Halted, "every etcd member must run 3.5.32")
}

func TestAccountBringsBackAPauseAndAnUndo(t *testing.T) {
	c := newObedient(t, first)
	account := c.state.Rollout
	account.Held, account.ControlPlanes.Revision = true, "0badbad0"
	if s := Recover(account); !s.Held || !s.Progress.Open {
		t.Errorf("got %+v", s)
	}
}

func TestAddonsAreJudgedAgainAfterARestoreInMidRollout(t *testing.T) {
	for name, text := range map[string]string{
		"an upgrade":    patched,
		"a new setting": "name: demo\nkubernetes: {version: 1.34.3, kubeProxy: {mode: nftables}}\n",
	} {
		t.Run(name, func(t *testing.T) {
			c := newObedient(t, first)
			good := c.facts.Published
			c.facts.Addons = func(names []string) (string, error) {
				if slices.Contains(names, kubeProxy) {
					return "", errors.New("kube-proxy doesn't start")
				}
				return "", nil
			}
			c.publish(text)
			// The backup has the old kube-proxy, and that difference is the rollout's own.
			before := c.state.Gate.Kubernetes
			c.state, c.turns, c.facts.AddonsPending = Recover(c.state.Rollout), nil, []string{kubeProxy}
			if c.state.Gate.Kubernetes != before {
				t.Errorf("the restore took the add-ons from Kubernetes %s to %s", before, c.state.Gate.Kubernetes)
			}
			c.run()
			c.mustStand(rendezvous.Going, "kube-proxy doesn't start")

			c.facts.Now = c.facts.Now.Add(time.Hour)
			c.run()
			c.mustStand(rendezvous.Halted, "the add-ons went back to revision "+good)
			if c.state.Gate.Kubernetes != "1.34.3" {
				t.Errorf("the add-ons follow Kubernetes %s", c.state.Gate.Kubernetes)
			}
		})
	}
}

func TestARevisionThatEndsARebootRecordsWhatIsLeft(t *testing.T) {
	c := newObedient(t, first)
	reboot := func(id int64) {
		c.facts.Request = rendezvous.Request{ID: id, Verb: rendezvous.VerbReboot, Revision: c.facts.Published, Profile: "worker"}
		c.state, _ = Next(c.state, c.facts)
	}
	reboot(1)
	c.state.Orders = nil // the worker is away, and never sees its order
	c.publish(first + newSysctl)
	if c.mustBeDoneAt("1.34.3"); c.state.Unrebooted != (rendezvous.Unrebooted{Nodes: 1, Profile: "worker"}) {
		t.Errorf("%+v are said to be left", c.state.Unrebooted)
	}
	if reboot(2); c.state.Unrebooted.Nodes != 0 {
		t.Error("a new reboot still tells of the old one")
	}
}

func TestAnAddonThatWentBackDoesNotExcuseTheHandEditOfAnother(t *testing.T) {
	const proxy = "name: demo\nkubernetes: {version: 1.34.3, kubeProxy: {mode: nftables}}\n"
	c := newObedient(t, first)
	c.facts.Addons = func([]string) (string, error) { return "", errors.New("kube-proxy doesn't start") }
	c.publish(proxy)
	c.facts.Now = c.facts.Now.Add(time.Hour)
	c.run()
	c.turns, c.facts.AddonsPending = nil, []string{coreDNS, kubeProxy}
	c.mustStand(rendezvous.Halted, "went back")
	if f := c.state.Following(func(string) *spec.Cluster { return nil }); f.LastGood != c.state.Workers.Revision {
		t.Errorf("the steps follow %+v", f)
	}
	c.publish(patched)
	c.mustStand(rendezvous.Paused, "would also change settings of coredns that")
}
