//go:build e2e && full

package e2e

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// TestRolloutFaults puts one obstacle after another in the way of three control planes and two workers.
// Each part leaves the cluster whole, so any of them can be run alone.
func TestRolloutFaults(t *testing.T) {
	lab.UseKubernetes(t, "1.33.4", "1.34.3")
	c := startRolling(t, draft{version: "1.33.4", drainTimeout: "45s", kubernetes: behindBalancer}, 3, 2)
	inOrder(t, []part{
		{"pause, resume and undo", c.pauseAndUndo},
		{"a kubelet setting that can't start", c.badKubelet},
		{"a missing image", c.missingImage},
		{"a budget blocks a reboot", c.blockingBudget},
		{"a hand edit is drift", c.handEdit},
		{"a dead etcd member", c.deadMember},
		{"the control planes reboot in turn", c.rebootPlanes},
		{"the turn's holder is terminated", c.terminatedHolder},
	})
}

// follower returns a control plane that isn't the steward.
func (c *rolling) follower(t *testing.T) *lab.Node {
	steward := c.Steward(t)
	return c.planes[slices.IndexFunc(c.planes, func(n *lab.Node) bool { return !strings.HasPrefix(steward, n.InstanceID) })]
}

func (c *rolling) pauseAndUndo(t *testing.T) {
	const tier = "{.metadata.labels.tier}"
	wantRestarted, next := c.noteProcesses(t, c.nodes()...), c.spec
	next.worker = "labels: {tier: new}, files: [{path: /etc/arrived, content: a}]"
	c.rollouts.Run(t, "pause")
	c.Publish(t, next.String())
	c.rollouts.Ends(t, "paused")
	c.wantField(t, tier, "", c.workers...)
	wantScript(t, "test ! -e /etc/arrived", c.workers...)

	c.rollouts.Run(t, "resume")
	revision := c.rollouts.Done(t).Revision
	c.wantField(t, tier, "new", c.workers...)
	wantScript(t, "test -e /etc/arrived", c.workers...)

	c.rollouts.Run(t, "undo")
	c.rollouts.Done(t)
	c.wantField(t, tier, "", c.workers...)
	c.wantDiff(t, 0)
	if out, err := c.rollouts.Try("history"); err != nil || !strings.Contains(out, revision) {
		t.Errorf("the history lacks %s: %v\n%s", revision, err, out)
	}
	if out, err := c.TryAgent("spec", rollingName, "--revision", revision); err != nil || !strings.Contains(out, "/etc/arrived") {
		t.Errorf("agent spec gave %v:\n%s", err, out)
	}
	wantRestarted(0)
}

func (c *rolling) badKubelet(t *testing.T) {
	wantRestarted, bad := c.noteProcesses(t, c.nodes()...), c.spec
	bad.timeout, bad.worker = "30s", "kubelet: {extraArgs: {max-pod: 77}}"
	c.Publish(t, bad.String())
	if s := c.rollouts.Ends(t, "halted", "unknown flag: --max-pod", "went back"); strings.Contains(s.Why, "yet to recover") {
		t.Errorf("the rollout halted since %s", s.Why)
	}
	c.WaitDone(t)
	wantRestarted(1)
	c.wantJoin(t)

	c.spec.worker = "kubelet: {config: {maxPods: 77}}"
	c.roll(t)
	c.wantField(t, "{.status.capacity.pods}", "77", c.workers...)
}

// missingImage stops an upgrade before its first restart, so the old version is a correct spec.
func (c *rolling) missingImage(t *testing.T) {
	wantRestarted, next := c.noteProcesses(t, c.nodes()...), c.spec
	c.Fault(t, "withhold", "kube-scheduler:v1.34.3")
	next.timeout, next.version = "1m", "1.34.3"
	c.Publish(t, next.String())
	c.rollouts.Ends(t, "halted", "kube-scheduler:v1.34.3", "not found")
	c.WaitDone(t)
	c.wantJoin(t)

	c.roll(t)
	c.WaitKubernetes(t, c.spec.version)
	wantRestarted(0)
}

// heldPods are one on each worker, and their budget lets neither go.
const heldPods = `apiVersion: apps/v1
kind: Deployment
metadata: {name: held}
spec:
  replicas: 2
  selector: {matchLabels: {app: held}}
  template:
    metadata: {labels: {app: held}}
    spec:
      terminationGracePeriodSeconds: 1
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: held}}}
      containers:
        - {name: main, image: "docker.io/library/busybox:lab", command: [sleep, "3600"]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: keep-both}
spec:
  minAvailable: 2
  selector: {matchLabels: {app: held}}
`

func (c *rolling) blockingBudget(t *testing.T) {
	c.Apply(t, heldPods)
	c.Kubectl(t, "rollout", "status", "deployment/held", "--timeout=1m")
	listPods := []string{"get", "pods", "--selector=app=held", "--output=name"}
	pods, wantRestarted := c.Kubectl(t, listPods...), c.noteProcesses(t, c.nodes()...)
	c.rollouts.Run(t, "reboot", "--profile=worker")
	c.rollouts.Ends(t, "halted", "keep-both")
	c.wantField(t, "{.spec.unschedulable}", "", c.workers...)
	if got := c.Kubectl(t, listPods...); got != pods {
		t.Errorf("the pods were:\n%sand are:\n%s", pods, got)
	}
	wantRestarted(0)
	c.wantJoin(t)

	c.Kubectl(t, "delete", "poddisruptionbudget", "keep-both")
	c.wantReboots(t, c.workers, "resume")
	c.Kubectl(t, "delete", "deployment", "held")
}

func (c *rolling) rebootPlanes(t *testing.T) {
	writer := c.StartWriter(t)
	c.wantReboots(t, c.planes, "reboot", "--profile=control-plane")
	if tally := writer.Stop(t); tally.LongestGap >= 5*time.Second {
		t.Errorf("a write hung on an API server that had not left the balancer: %s", tally)
	}
	c.WaitEtcd(t, c.planes...)
}

// wantReboots requires that a request reboots these nodes, one at a time, and no others.
func (c *rolling) wantReboots(t *testing.T, nodes []*lab.Node, verb string, flags ...string) {
	t.Helper()
	boots := map[*lab.Node]string{}
	for _, node := range c.nodes() {
		boots[node] = node.BootID(t)
	}
	c.rollouts.Run(t, verb, flags...)
	c.rollouts.Follow(t, "the reboots", func(s lab.RolloutStatus) bool {
		if busy := s.In("draining", "applying"); len(busy) > 1 {
			t.Fatalf("%v have their turns at once", busy)
		}
		return s.Phase == "done"
	})
	for node, before := range boots {
		if got, want := node.BootID(t) != before, slices.Contains(nodes, node); got != want {
			t.Errorf("%s has rebooted: %t, want %t", node.Name, got, want)
		}
	}
	c.wantField(t, "{.spec.unschedulable}", "", nodes...)
	c.WaitDone(t)
}

func (c *rolling) handEdit(t *testing.T) {
	const manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml"
	plane := c.follower(t)
	wantRestarted := c.noteProcesses(t, c.nodes()...)
	plane.Shell(t, `sed 's/^    - kube-scheduler$/&\n    - --v=3/' `+manifest+` >/root/edited.yaml; cp /root/edited.yaml `+manifest+`
		systemctl reload nodeboot`)
	if s := c.rollouts.Becomes(t, "paused"); !strings.Contains(s.Why, plane.PrivateDNS) || !strings.Contains(s.Why, "kube-scheduler") {
		t.Errorf("the rollout is paused since %s", s.Why)
	}
	awaitStatus(t, plane, "drifted")
	if out, err := plane.TryExec("agent", "plan"); lab.ExitCode(err) != 3 || !strings.Contains(out, "kube-scheduler: remove --v") {
		t.Errorf("agent plan gave %v:\n%s", err, out)
	}
	plane.Exec(t, "grep", "--", "--v=3", manifest)

	c.rollouts.Run(t, "resume")
	c.rollouts.Done(t)
	plane.Shell(t, `pid=$(pidof kube-scheduler) && ! grep -qxz -- --v=3 "/proc/$pid/cmdline"`)
	c.WaitNoDrift(t)
	wantRestarted(1)
}

// deadMember stops an instance, which stays a member of etcd.
func (c *rolling) deadMember(t *testing.T) {
	dead := c.follower(t)
	living := slices.DeleteFunc(slices.Clone(c.planes), func(n *lab.Node) bool { return n == dead })
	const flagged = `grep -qxz -- --kube-api-burst=101 "/proc/$(pidof kube-scheduler)/cmdline"`
	dead.PowerOff(t)
	c.spec.components = flagOf("scheduler", "kube-api-burst", "101")
	c.Publish(t, c.spec.String())
	c.rollouts.Follow(t, "it to wait for etcd", func(s lab.RolloutStatus) bool { return strings.Contains(s.Why, "etcd") })
	c.wantJoin(t)
	for _, node := range living {
		node.Shell(t, "! grep kube-api-burst /etc/kubernetes/manifests/kube-scheduler.yaml")
	}

	dead.Start(t)
	c.rollouts.Done(t)
	wantScript(t, flagged, c.planes...)
	c.WaitEtcd(t, c.planes...)
}

// terminatedHolder keeps the first turn open by a command that waits for a file to go.
func (c *rolling) terminatedHolder(t *testing.T) {
	for _, node := range c.planes {
		node.Exec(t, "touch", "/run/hold")
	}
	c.spec.plane = `kubelet: {config: {maxPods: 78}},
    commands: [{name: hold, run: [sh, -c, "while test -e /run/hold; do sleep 1; done"], check: [sh, -c, "test ! -e /run/hold"]}]`
	c.Publish(t, c.spec.String())
	var holder *lab.Node
	c.rollouts.Follow(t, "a control plane's turn", func(s lab.RolloutStatus) bool {
		if at := slices.IndexFunc(c.planes, func(n *lab.Node) bool { return slices.Contains(s.In("applying"), n.InstanceID) }); at >= 0 {
			holder = c.planes[at]
		}
		return holder != nil
	})
	holder.Terminate(t)
	c.planes = slices.DeleteFunc(c.planes, func(n *lab.Node) bool { return n == holder })
	for _, node := range c.planes {
		node.Exec(t, "rm", "/run/hold")
	}
	c.wantJoin(t)
	c.rollouts.Done(t)

	c.planes = append(c.planes, c.Launch(t, "control-plane"))
	c.WaitDone(t)
	c.WaitEtcd(t, c.planes...)
	c.wantField(t, "{.status.capacity.pods}", "78", c.planes...)
}
