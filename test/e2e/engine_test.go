//go:build e2e && full

package e2e

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// stuckSpec takes the control plane's settings, and the worker's.
const stuckSpec = `name: stuck
reconcile: {interval: 3s}
argocd: {enabled: false}
profiles:
  control-plane: {%s}
  worker: {%s}
`

type stuck struct {
	*lab.Lab
	plane, worker *lab.Node
}

// TestOneStuckThingStopsNothingElse breaks one thing at a time, and sees the rest of the node go on.
func TestOneStuckThingStopsNothingElse(t *testing.T) {
	l := lab.Up(t, fmt.Sprintf(stuckSpec, "", ""), "control-plane=1", "worker=1", "--aws-by-name")
	s := stuck{l, l.Node(t, "control-plane-1"), l.Node(t, "worker-1")}
	rollouts := l.Rollouts(t, "stuck")
	l.WaitDone(t)

	for _, p := range []part{
		{"a command hangs", s.hangingCommand},
		{"a command prints a gigabyte", s.loudCommand},
		{"agent apply waits for a mirror", s.applyWithoutMirror},
		{"three applies run at once on the steward", s.threeApplies},
		{"the Lease can't be written", s.refusedLease},
		{"a step fails after a reboot", s.failingStepAtBoot},
		{"the spec names a dead proxy", s.deadProxy},
	} {
		t.Run(p.name, p.run)
		s.publish(t, "", "")
		rollouts.Becomes(t, "done")
		for _, node := range []*lab.Node{s.plane, s.worker} {
			node.Exec(t, "systemctl", "restart", "nodeboot")
		}
		l.WaitDone(t)
	}
}

func (s stuck) publish(t *testing.T, plane, worker string) {
	t.Helper()
	s.Publish(t, fmt.Sprintf(stuckSpec, plane, worker))
}

// within waits until a script succeeds on a node.
func (stuck) within(t *testing.T, limit time.Duration, node *lab.Node, script string) {
	t.Helper()
	lab.Within(t, limit, script, func() error {
		_, err := node.TryExec("bash", "-c", script)
		return err
	})
}

// startPod puts a pod on the worker, which nothing replaces once it is evicted.
func (s stuck) startPod(t *testing.T) {
	s.WaitKubectl(t, "", "get", "node", s.worker.PrivateDNS, "--output=jsonpath={.spec.unschedulable}")
	s.Apply(t, `{apiVersion: v1, kind: Pod, metadata: {name: work},
  spec: {terminationGracePeriodSeconds: 1, containers: [{name: work, image: "docker.io/library/busybox:lab", command: [sleep, "3600"]}]}}`)
	s.WaitKubectl(t, "Running", "get", "pod", "work", "--output=jsonpath={.status.phase}")
}

func (s stuck) wantDrain(t *testing.T) {
	start := time.Now()
	s.worker.Notice(t, "spot")
	defer s.worker.Notice(t, "none")
	lab.Within(t, 20*time.Second, "the drain", func() error {
		pod, err := s.TryKubectl("get", "pod", "work", "--ignore-not-found")
		if pod != "" {
			return errors.New(pod)
		}
		return err
	})
	t.Logf("drained %.1f s after the notice", time.Since(start).Seconds())
}

func (s stuck) hangingCommand(t *testing.T) {
	const running = `grep -qxsz '72[0]0' /proc/[0-9]*/cmdline` // the brackets keep grep from finding itself
	s.startPod(t)
	s.publish(t, "", `commands: [{name: hangs, run: [sleep, "7200"], check: ["false"]}]`)
	s.within(t, time.Minute, s.worker, running)
	if _, err := s.worker.TryExec("agent", "status"); err == nil {
		t.Errorf("the node counts as ready:\n%s", s.worker.Status())
	}
	t.Run("a new spec reaches the other steps", func(t *testing.T) {
		s.publish(t, "", `commands: [{name: hangs, run: [sleep, "7200"], check: ["false"]}], files: [{path: /etc/meanwhile, content: a}]`)
		s.within(t, time.Minute, s.worker, "test -e /etc/meanwhile")
	})
	t.Run("a Spot notice drains the node", s.wantDrain)
	t.Run("a corrected spec ends the command", func(t *testing.T) {
		s.publish(t, "", `commands: [{name: hangs, run: [touch, /etc/corrected], check: [test, -e, /etc/corrected]}]`)
		s.within(t, time.Minute, s.worker, "test -e /etc/corrected && ! "+running)
	})
}

func (s stuck) loudCommand(t *testing.T) {
	s.publish(t, "", `commands: [{name: loud, run: [sh, -c, "head -c 1000000000 /dev/zero; touch /etc/loud"], check: [test, -e, /etc/loud]}]`)
	s.within(t, lab.Patience, s.worker, "test -e /etc/loud")
	peak := s.worker.Shell(t, `awk '/^VmHWM/ {printf "%d", $2/1024}' /proc/$(systemctl show --value --property=MainPID nodeboot)/status`)
	t.Logf("the daemon's resident memory peaked at %s MiB", peak)
	if mib, err := strconv.Atoi(peak); err != nil || mib > 150 {
		t.Error("that is too much")
	}
}

// loseProgram leaves a node with a download to make, and no mirror to make it from.
func (s stuck) loseProgram(t *testing.T, node *lab.Node) {
	s.Fault(t, "outage", "mirror")
	node.Shell(t, `rm "$(command -v crictl)"`)
}

func (s stuck) applyWithoutMirror(t *testing.T) {
	s.startPod(t)
	s.loseProgram(t, s.worker)
	s.worker.Exec(t, "systemd-run", "--unit=apply", "--collect", "bash", "-lc", "exec agent apply")
	defer s.worker.Exec(t, "systemctl", "stop", "apply")
	s.within(t, 30*time.Second, s.worker, "journalctl --unit=apply | grep -q downloading")
	s.wantDrain(t)
}

func (s stuck) threeApplies(t *testing.T) {
	const starts = `journalctl --unit=kubelet _PID=1 | grep -c Started`
	// No revision made this difference, so it is held.
	s.plane.Shell(t, "echo Environment=BY_HAND=1 >>/etc/systemd/system/kubelet.service.d/20-nodeboot.conf")
	s.within(t, 30*time.Second, s.plane, "agent status --json | grep -q 'restart kubelet'")
	before, _ := strconv.Atoi(strings.TrimSpace(s.plane.Shell(t, starts)))
	var all sync.WaitGroup
	for range 3 {
		all.Go(func() {
			if _, err := s.plane.TryExec("agent", "apply", "--timeout=90s"); err != nil {
				t.Error(err)
			}
		})
	}
	// The steward has a duty to do meanwhile.
	s.Kubectl(t, "delete", "secrets", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token")
	all.Wait()
	if after, _ := strconv.Atoi(strings.TrimSpace(s.plane.Shell(t, starts))); after != before+1 {
		t.Errorf("the kubelet was restarted %d times", after-before)
	}
}

const stuckLeasePolicy = `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-steward}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE], resourceNames: [nodeboot-steward]}]
  validations: [{expression: "false", message: the Lease is frozen}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-steward}
spec: {policyName: no-steward, validationActions: [Deny]}
`

func (s stuck) refusedLease(t *testing.T) {
	s.Apply(t, stuckLeasePolicy)
	defer s.Kubectl(t, "delete", "validatingadmissionpolicybinding", "no-steward")
	s.within(t, 30*time.Second, s.plane, "agent status --json | grep -q 'the Lease is frozen' && agent logs | grep -q 'the Lease is frozen'")
}

func (s stuck) failingStepAtBoot(t *testing.T) {
	s.loseProgram(t, s.plane)
	s.plane.Reboot(t)
	lab.Eventually(t, "the token to be deleted", func() error {
		_, err := s.TryKubectl("delete", "secrets", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token")
		return err
	})
	lab.Within(t, time.Minute, "the steward to make a new token", func() error {
		tokens, err := s.TryKubectl("get", "secrets", "--namespace=kube-system", "--field-selector=type=bootstrap.kubernetes.io/token", "--output=name")
		if tokens == "" {
			return errors.Join(err, errors.New(s.plane.Status()))
		}
		return err
	})
	if status := s.plane.Status(); !strings.Contains(status, "binaries: waiting") || !strings.Contains(status, "certificates: expires") {
		t.Errorf("want the download awaited, and the certificates looked after:\n%s", status)
	}
}

func (s stuck) deadProxy(t *testing.T) {
	s.publish(t, "", `proxy: {http: "http://`+lab.Gateway+`:9", https: "http://`+lab.Gateway+`:9"}`)
	s.within(t, time.Minute, s.worker, "agent status --json | grep -q 'the proxy does not answer'")
	s.publish(t, "", "files: [{path: /etc/arrived, content: a}]")
	s.within(t, lab.Patience, s.worker, "test -e /etc/arrived")
}
