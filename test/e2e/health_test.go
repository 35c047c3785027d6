//go:build e2e && full

package e2e

import (
	"flag"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var watchFor = flag.Duration("watch", 2*time.Minute, "how long TestHealthyClusterIsNeverReportedUnhealthy watches")

// healthSpec takes the worker's settings.
const healthSpec = `name: ops
reconcile: {interval: 3s}
argocd: {enabled: false}
profiles:
  control-plane: {}
  worker: {%s}
  other: {role: worker}
  hidden-images:
    role: worker
    commands: [{name: disk, run: [mount, -t, tmpfs, disk, /var/lib/containerd], check: [grep, -q, "^disk ", /proc/mounts]}]
`

// How soon a node that breaks, or is mended, must show as such.
const (
	inStatus = time.Minute
	inFleet  = 2 * time.Minute
)

type health struct {
	*lab.Lab
	plane, worker, other *lab.Node
}

// TestBrokenIsNeverReady breaks a cluster in one way after another, and mends it each time.
func TestBrokenIsNeverReady(t *testing.T) {
	l := lab.Up(t, fmt.Sprintf(healthSpec, ""), "control-plane=1", "worker=1", "other=1")
	h := health{l, l.Node(t, "control-plane-1"), l.Node(t, "worker-1"), l.Node(t, "other-1")}
	l.WaitDone(t)
	h.fleetSays(t, time.Now(), 0, "")

	t.Run("the CPU manager's policy changes", h.cpuManagerPolicy)
	t.Run("the kubelet is in a crash loop", h.kubeletLoop)
	t.Run("VXLAN is dropped", h.droppedVXLAN)
	t.Run("a webhook has no server", h.deadWebhook)
	t.Run("etcd is full", h.fullEtcd)
	t.Run("the controller manager has a bad flag", func(t *testing.T) { h.badFlag(t, "kube-controller-manager") })
	t.Run("the daemon is stopped", h.stoppedDaemon)
	t.Run("an instance hangs, and is started again", h.hungInstance)
	t.Run("a disk hides containerd's images", h.hiddenImages)
	t.Run("the API server has a bad flag", func(t *testing.T) { h.badFlag(t, "kube-apiserver") })
	t.Run("Felix crashes", h.crashingFelix)
}

// says polls a command until it exits with a code and prints a phrase, and logs how long that took.
func says(t *testing.T, what string, since time.Time, limit time.Duration, code int, phrase string, command func() (string, error)) {
	t.Helper()
	lab.Within(t, limit-time.Since(since), fmt.Sprintf("%s to exit %d and say %q", what, code, phrase), func() error {
		out, err := command()
		if lab.ExitCode(err) != code || !strings.Contains(strings.Join(strings.Fields(out), " "), phrase) {
			return fmt.Errorf("exit code %d:\n%s", lab.ExitCode(err), out)
		}
		return nil
	})
	t.Logf("%s exits %d after %.0f s", what, code, time.Since(since).Seconds())
}

func statusSays(t *testing.T, since time.Time, node *lab.Node, code int, phrase string) {
	t.Helper()
	says(t, "status", since, inStatus, code, phrase, func() (string, error) { return node.TryExec("agent", "status") })
}

func (h health) fleetSays(t *testing.T, since time.Time, code int, phrase string) {
	t.Helper()
	says(t, "fleet", since, inFleet, code, phrase, func() (string, error) { return h.TryAgent("fleet", "ops") })
}

// shows requires that what has just been broken shows in time, and clears in time once it is mended.
func (h health) shows(t *testing.T, node *lab.Node, phrase string, mend func()) {
	t.Helper()
	broken := time.Now()
	mend = sync.OnceFunc(mend)
	defer mend()
	statusSays(t, broken, node, 3, phrase)
	h.fleetSays(t, broken, 3, "")
	out, _ := h.TryAgent("fleet", "ops")
	t.Logf("\n%s\n%s", node.Status(), out)

	mend()
	mended := time.Now()
	statusSays(t, mended, node, 0, "")
	h.fleetSays(t, mended, 0, "")
}

func (h health) cpuManagerPolicy(t *testing.T) {
	h.Publish(t, fmt.Sprintf(healthSpec, "kubelet: {config: {cpuManagerPolicy: static}}"))
	h.Rollouts(t, "ops").Done(t)
	h.WaitDone(t, h.worker)
	if state := h.worker.Exec(t, "cat", "/var/lib/kubelet/cpu_manager_state"); !strings.Contains(state, `"policyName":"static"`) {
		t.Errorf("the kubelet's state is %s", state)
	}
}

// kubeletLoop uses an error that comes late in the kubelet's start, after its first heartbeat.
func (h health) kubeletLoop(t *testing.T) {
	h.worker.Shell(t, `mount -t tmpfs -o ro,size=4k frozen /var/lib/kubelet/device-plugins; systemctl restart kubelet`)
	if _, err := h.worker.TryExec("agent", "apply", "--timeout=15s"); err == nil {
		t.Error("agent apply exits 0")
	}
	h.shows(t, h.worker, "read-only file system", func() { h.worker.Exec(t, "umount", "/var/lib/kubelet/device-plugins") })
}

func (h health) droppedVXLAN(t *testing.T) {
	// A node must notice this even if it has a replica of CoreDNS, and so can still resolve names.
	for _, node := range []*lab.Node{h.worker, h.plane} {
		h.shows(t, node, "UDP 4789", sync.OnceFunc(h.Fault(t, "block-udp", "4789", "--node", node.Name)))
	}
}

func (h health) deadWebhook(t *testing.T) {
	h.Apply(t, `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: dead}, webhooks: [{
  name: dead.example.com, failurePolicy: Fail, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: default, name: none}},
  rules: [{apiGroups: ["*"], apiVersions: ["*"], resources: ["*"], operations: ["*"]}]}]}`)
	h.shows(t, h.plane, `failed calling webhook "dead.example.com"`, func() { h.Kubectl(t, "delete", "validatingwebhookconfiguration", "dead") })
}

// fullEtcd raises the alarm that etcd raises at its quota, which has the same effect.
func (h health) fullEtcd(t *testing.T) {
	h.plane.EtcdAlarm(t, "ACTIVATE")
	h.shows(t, h.plane, "takes no writes: etcd has raised the alarm NOSPACE", func() { h.plane.EtcdAlarm(t, "DEACTIVATE") })
}

func (h health) badFlag(t *testing.T, component string) {
	manifest := "/etc/kubernetes/manifests/" + component + ".yaml"
	h.plane.Shell(t, "cp "+manifest+" /root/good.yaml; sed 's/^    - "+component+"$/&\\n    - --nope=1/' /root/good.yaml >/root/bad.yaml; cp /root/bad.yaml "+manifest)
	h.shows(t, h.plane, component+" exits: unknown flag: --nope", func() {
		h.plane.Exec(t, "cp", "/root/good.yaml", manifest)
		// A scheduler that has lost the API server backs off for up to a minute, and isn't ready meanwhile.
		lab.Eventually(t, "the scheduler to be ready", func() error {
			_, err := h.plane.TryExec("curl", "--fail", "--silent", "--insecure", "https://127.0.0.1:10259/readyz")
			return err
		})
	})
}

func (h health) stoppedDaemon(t *testing.T) {
	h.other.Exec(t, "systemctl", "stop", "nodeboot", "kubelet")
	h.shows(t, h.other, "daemon not running", func() { h.other.Exec(t, "systemctl", "start", "nodeboot") })
}

// hungInstance freezes the agent, so the status tag goes on saying ready.
func (h health) hungInstance(t *testing.T) {
	h.other.Exec(t, "systemctl", "kill", "--signal=STOP", "nodeboot", "kubelet")
	h.other.Exec(t, "systemctl", "service-watchdogs", "no")
	h.fleetSays(t, time.Now(), 3, "2 of 3")

	h.other.PowerOff(t)
	lift := sync.OnceFunc(h.Fault(t, "outage", "ec2", "--node", h.other.Name))
	h.other.Start(t)
	h.WaitDone(t, h.other)
	if out, err := h.TryAgent("fleet", "ops"); err == nil {
		t.Errorf("a report from before the start counts:\n%s", out)
	}
	lift()
	h.fleetSays(t, time.Now(), 0, "")
}

func (h health) hiddenImages(t *testing.T) {
	node := h.Launch(t, "hidden-images")
	defer node.Terminate(t)
	says(t, "status", time.Now(), inFleet, 3, "can't start: ", func() (string, error) { return node.TryExec("agent", "status") })
	t.Log(node.Status())
}

// crashingFelix breaks Calico by hand, since a spec that did so would go back.
func (h health) crashingFelix(t *testing.T) {
	set := func(variable string) {
		h.Kubectl(t, "set", "env", "daemonset/calico-node", "--namespace=kube-system", "--containers=calico-node", variable)
	}
	set("LAB_FELIX=crash")
	h.Kubectl(t, "delete", "pods", "--namespace=kube-system", "--selector=k8s-app=calico-node")
	h.shows(t, h.worker, "container calico-node: exited with", func() { set("LAB_FELIX-") })
}

// TestHealthyClusterIsNeverReportedUnhealthy watches three control planes through two changes of steward.
func TestHealthyClusterIsNeverReportedUnhealthy(t *testing.T) {
	l := lab.Start(t)
	l.S3(t, "PUT", "/backups", "")
	l.Run(t, "up", "--keep", lab.WriteFile(t, `name: ops
kubernetes: {endpoint: "`+lab.Endpoint+`"}
argocd: {enabled: false}
backup: {bucket: backups, interval: 5m}
`), "control-plane=3", "worker=1")
	nodes := l.Nodes(t)
	l.WaitDone(t)
	health{Lab: l}.fleetSays(t, time.Now(), 0, "")
	for _, node := range nodes[:3] {
		statusSays(t, time.Now(), node, 0, "The cluster is healthy")
	}

	start, stewards, looks := time.Now(), []string{l.Steward(t)}, 0
	for ; time.Since(start) < *watchFor || len(stewards) < 3; time.Sleep(2 * time.Second) {
		// Naming a holder that doesn't exist is what the others see when a steward dies.
		if now := l.Steward(t); now != stewards[len(stewards)-1] && strings.HasPrefix(now, "i-") {
			stewards = append(stewards, now)
		} else if due := *watchFor * time.Duration(len(stewards)) / 4; len(stewards) < 3 && time.Since(start) > due && strings.HasPrefix(now, "i-") {
			l.Kubectl(t, "patch", "lease", "nodeboot-steward", "--namespace=kube-system", "--type=merge", `--patch={"spec":{"holderIdentity":"nobody"}}`)
		}
		if out, err := l.TryAgent("fleet", "ops"); err != nil {
			t.Fatalf("after %s, fleet says:\n%s", time.Since(start), out)
		}
		for _, node := range nodes {
			if out, err := node.TryExec("agent", "status"); err != nil || strings.Contains(out, "not healthy") {
				t.Fatalf("after %s, status says:\n%s", time.Since(start), out)
			}
		}
		looks++
	}
	// The journal has each change of a step's state, also those that fell between two looks.
	for _, node := range nodes {
		journal := node.Exec(t, "journalctl", "--unit=nodeboot", "--output=cat", "--since=@"+strconv.FormatInt(start.Unix()+1, 10))
		if line := regexp.MustCompile(`(?m)^(ready|registered|services|pod-network|static-pods|steward|writes|etcd|controllers|addons|last-backup): (waiting|failed).*`).FindString(journal); line != "" {
			t.Errorf("%s logged: %s", node.Name, line)
		}
	}
	t.Logf("%d looks at fleet and at each node in %s; the stewards were %v", looks, time.Since(start).Round(time.Second), stewards)
}
