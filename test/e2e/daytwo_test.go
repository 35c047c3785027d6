//go:build e2e && full

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// dayTwoSpec takes the workers' settings.
const dayTwoSpec = `name: daytwo
reconcile: {interval: 3s}
argocd: {enabled: false}
profiles:
  control-plane:
    kubeconfigFor: [root, nobody-yet]
  worker: %s
`

const dayTwoWorkload = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - {name: web, image: "docker.io/library/busybox:lab", command: [sh, -c, "echo serving; sleep 3600"]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec:
  minAvailable: 2
  selector: {matchLabels: {app: web}}
`

type dayTwo struct {
	*lab.Lab
	rollouts      *lab.Rollouts
	plane, worker *lab.Node
}

// TestDayTwo takes one cluster through what happens after it has formed.
func TestDayTwo(t *testing.T) {
	l := lab.Up(t, fmt.Sprintf(dayTwoSpec, `{labels: {tier: old, dropped: "1"}}`), "control-plane=1", "worker=1")
	d := dayTwo{l, l.Rollouts(t, "daytwo"), l.Node(t, "control-plane-1"), l.Node(t, "worker-1")}
	l.WaitDone(t)
	l.Apply(t, dayTwoWorkload)

	t.Run("the spec reaches running nodes", d.specChanges)
	t.Run("an invalid spec changes nothing", d.invalidSpec)
	t.Run("the API server verifies kubelets", d.logs)
	t.Run("false certificate requests are not approved", d.falseRequests)
	t.Run("kubeconfigs", d.kubeconfigs)
	t.Run("a worker joins after the token was deleted", d.deletedToken)
	t.Run("a Spot notice moves pods in time", d.spot)
	t.Run("scale-in drains, and the Node goes with its instance", d.scaleIn)
}

func (d dayTwo) starts(t *testing.T) string {
	return d.worker.Exec(t, "systemctl", "show", "--property=InvocationID", "kubelet", "containerd")
}

func (d dayTwo) awaitNode(t *testing.T, node *lab.Node, path, want string) {
	t.Helper()
	d.WaitKubectl(t, want, "get", "node", node.PrivateDNS, "--output", "jsonpath="+path)
}

func (d dayTwo) specChanges(t *testing.T) {
	const live = `labels: {tier: new, node-role.kubernetes.io/api: "yes"}, taints: ["spec=1:PreferNoSchedule"], sysctls: {net.ipv4.tcp_keepalive_time: "777"}`
	d.Kubectl(t, "label", "node", d.worker.PrivateDNS, "manual=kept")
	d.Kubectl(t, "taint", "node", d.worker.PrivateDNS, "manual:PreferNoSchedule")
	before := d.starts(t)

	d.Publish(t, fmt.Sprintf(dayTwoSpec, "{"+live+"}"))
	d.rollouts.Done(t)
	d.awaitNode(t, d.worker, `{.metadata.labels['tier','dropped','manual']} {.metadata.labels.node-role\.kubernetes\.io/api} {.spec.taints[*].key}`,
		"new kept yes manual spec")
	lab.Eventually(t, "the sysctl", func() error {
		_, err := d.worker.TryExec("grep", "-x", "777", "/proc/sys/net/ipv4/tcp_keepalive_time")
		return err
	})
	lab.Within(t, time.Minute, "nothing to be left for a restart", func() error {
		_, err := d.worker.TryExec("agent", "plan")
		return err
	})

	if after := d.starts(t); after != before {
		t.Errorf("something restarted without need: %s became %s", before, after)
	}

	d.Publish(t, fmt.Sprintf(dayTwoSpec, "{"+live+", kubelet: {config: {maxPods: 77}}}"))
	d.rollouts.Done(t)
	d.awaitNode(t, d.worker, "{.status.capacity.pods}", "77")
}

func (d dayTwo) invalidSpec(t *testing.T) {
	const name = "/nodeboot/daytwo/spec"
	good, before := d.Parameter(t, name), d.starts(t)
	d.PutParameter(t, name, fmt.Sprintf(dayTwoSpec, `{labels: {tier: bad}, sysctls: {net.ipv4.tcp_keepalive_time: "888"}, tiants: []}`))
	defer func() {
		d.PutParameter(t, name, good)
		d.rollouts.Done(t)
	}()
	d.rollouts.Ends(t, "halted", "refused", "tiants")
	d.awaitNode(t, d.worker, "{.metadata.labels.tier}", "new")
	d.worker.Exec(t, "grep", "-x", "777", "/proc/sys/net/ipv4/tcp_keepalive_time")
	if after := d.starts(t); after != before {
		t.Errorf("something restarted: %s became %s", before, after)
	}
}

func (d dayTwo) logs(t *testing.T) {
	d.plane.Exec(t, "grep", "--", "--kubelet-certificate-authority=", "/etc/kubernetes/manifests/kube-apiserver.yaml")
	d.WaitKubectl(t, "serving", "logs", "deployment/web")
	d.Kubectl(t, "logs", "--namespace", "kube-system", "--tail", "1", "etcd-"+d.plane.PrivateDNS)
}

func (d dayTwo) falseRequests(t *testing.T) {
	const asKubelet = "--kubeconfig=/etc/kubernetes/kubelet.conf"
	withToken := withJoinToken(d.plane, joinToken(t, d.Lab, "daytwo"))
	certificateRequest{name: "false-address", node: d.worker.PrivateDNS, address: d.plane.Address}.post(t, d.worker, asKubelet)
	certificateRequest{name: "false-plane", node: d.plane.PrivateDNS}.post(t, d.worker, withToken...)
	certificateRequest{name: "false-registered", node: d.worker.PrivateDNS}.post(t, d.worker, withToken...)
	// A true request, made last, shows that the others have been looked at.
	certificateRequest{name: "true-address", node: d.worker.PrivateDNS, address: d.worker.Address}.post(t, d.worker, asKubelet)

	d.WaitKubectl(t, "Approved", "get", "csr", "true-address", "--output", "jsonpath={.status.conditions[*].type}")
	awaitStatusWithin(t, time.Minute, d.plane, "is not an address of "+d.worker.InstanceID+" (and 2 more)")
	if got := d.Kubectl(t, "get", "csr", "false-address", "false-plane", "false-registered", "--output", "jsonpath={.items[*].status.conditions}"); strings.TrimSpace(got) != "" {
		t.Errorf("the false requests have the conditions %s", got)
	}
}

func (d dayTwo) kubeconfigs(t *testing.T) {
	got := d.plane.Shell(t, `agent kubeconfig --server https://127.0.0.1:6443 --ttl 5m --user carol > /root/carol.yaml
kubectl --kubeconfig /root/carol.yaml auth whoami --output 'jsonpath={.status.userInfo.username} '
kubectl --kubeconfig /root/carol.yaml auth can-i delete pods
kubectl --kubeconfig /root/.kube/config auth can-i delete pods`)
	if got != "carol yes\nyes\n" {
		t.Errorf("got %q", got)
	}
	awaitStatusWithin(t, time.Minute, d.plane, "nobody-yet")
	if _, err := d.worker.TryExec("agent", "kubeconfig"); lab.ExitCode(err) != 1 {
		t.Errorf("on a worker: %v", err)
	}
}

func (d dayTwo) deletedToken(t *testing.T) {
	old := joinToken(t, d.Lab, "daytwo")
	d.Kubectl(t, "delete", "secret", "--namespace", "kube-system", "bootstrap-token-"+old[:6])
	d.WaitReady(t, d.Launch(t, "worker"))
	if joinToken(t, d.Lab, "daytwo") == old {
		t.Error("the deleted token is still published")
	}
}

func (d dayTwo) awaitPodsOn(t *testing.T, node *lab.Node) {
	t.Helper()
	on := node.PrivateDNS + ":Running "
	d.WaitKubectl(t, strings.TrimSpace(on+on), "get", "pods", "--selector", "app=web", "--output", "jsonpath={range .items[*]}{.spec.nodeName}:{.status.phase} {end}")
}

func (d dayTwo) spot(t *testing.T) {
	other := d.Node(t, "worker-2")
	d.awaitPodsOn(t, d.worker)
	noticed := time.Now()
	d.worker.Notice(t, "spot")
	awaitStatusWithin(t, time.Minute, d.worker, "a disruption budget holds default/web")
	d.awaitNode(t, d.worker, "{.spec.unschedulable}", "true")
	d.awaitPodsOn(t, d.worker)

	d.Kubectl(t, "patch", "pdb", "web", "--type", "merge", "--patch", `{"spec":{"minAvailable":1}}`)
	d.awaitPodsOn(t, other)
	took := time.Since(noticed)
	if t.Logf("the pods moved %s after the notice", took.Round(time.Second)); took > 2*time.Minute {
		t.Error("that is too late")
	}

	d.worker.Notice(t, "none")
	d.awaitNode(t, d.worker, "{.spec.unschedulable}", "")
}

func (d dayTwo) scaleIn(t *testing.T) {
	other := d.Node(t, "worker-2")
	other.Notice(t, "Terminated")
	d.awaitPodsOn(t, d.worker)
	lab.Eventually(t, "the lifecycle hook", func() error {
		for _, call := range d.Calls(t) {
			if call.Caller == other.Name && call.Action == "autoscaling:CompleteLifecycleAction" && call.Status == 200 {
				return nil
			}
		}
		return errors.New(other.Status())
	})
	other.Terminate(t)
	d.WaitKubectl(t, "", "get", "node", other.PrivateDNS, "--ignore-not-found")
}
