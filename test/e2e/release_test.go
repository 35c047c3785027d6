//go:build e2e && full

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const releaseCommit = "abf42e0"

// releaseSpec has every kind of add-on. It must stay a spec that the release accepts.
const releaseSpec = `
apiVersion: nodeboot/v1
kind: Cluster
name: demo
profiles:
  control-plane: {role: control-plane}
  worker: {role: worker, labels: {tier: apps}}
namespaces: [shop]
argocd:
  rootApp: {repoURL: "` + lab.DemoRepository + `", path: apps, revision: main}
backup: {bucket: backups}
`

// The released agent builds a cluster and backs it up. The checkout's agent takes over the running
// nodes without disturbing them, brings its own defaults when asked, rolls out a change, and then
// restores that backup on a new control plane.
func TestUpgradeFromRelease(t *testing.T) {
	release := lab.BuildRelease(t, releaseCommit)
	l := lab.Start(t)
	l.S3(t, "PUT", "/backups", "")
	// The first publish gives the lab's roles their policies. The second stores the spec as the release does.
	l.Publish(t, releaseSpec)
	labSpec := lab.WriteFile(t, l.Run(t, "spec", lab.WriteFile(t, releaseSpec)))
	l.Run(t, "run", "--", release.Agent(), "publish", labSpec, "--new-cluster")

	plane, worker := l.Launch(t, "control-plane", release.LaunchFlags()...), l.Launch(t, "worker", release.LaunchFlags()...)
	l.WaitDone(t)
	plane.WaitGitOps(t)
	releaseAwaitSettled(t, plane, releaseCommit)
	releaseAwaitSettled(t, worker, releaseCommit)
	l.Kubectl(t, "create", "configmap", "before-backup", "--from-literal=song=tweet")
	said := plane.Exec(t, "agent", "backup")
	backup := backupName.FindString(said)
	if backup == "" {
		t.Fatalf("agent backup named no backup: %s", said)
	}
	l.Kubectl(t, "create", "configmap", "after-backup")

	rollouts := l.Rollouts(t, "demo")
	upgraded := t.Run("the upgrade disturbs nothing", func(t *testing.T) {
		before := releaseObserve(t, l, plane, worker)
		version := strings.TrimPrefix(strings.TrimSpace(l.Run(t, "agent", "--", "version")), "nodeboot ")
		for _, node := range []*lab.Node{plane, worker} {
			installCheckout(t, node)
			status := releaseAwaitSettled(t, node, version)
			for _, step := range status.Steward {
				if slices.Contains([]string{"coredns", "calico", "argocd", "seeds", "root-app", "node-labels"}, step.Name) && step.Applies > 0 {
					t.Errorf("the steward applied %s again", step.Name)
				}
			}
			if plan, _ := node.TryExec("agent", "plan"); !strings.Contains(plan, "restart kubelet") || node == plane && !strings.Contains(plan, "add --audit-log-path") {
				t.Errorf("%s does not show the new defaults:\n%s", node.Name, plan)
			}
		}
		plane.WaitGitOps(t)
		rollouts.Becomes(t, "paused")
		l.Run(t, "agent", "--", "fleet", "demo", "--wait", "--count", "2", "--timeout", "1m")
		if diff := cmp.Diff(before, releaseObserve(t, l, plane, worker)); diff != "" {
			t.Errorf("the upgrade restarted or changed something (-before +after):\n%s", diff)
		}
	})
	hardened := upgraded && t.Run("the new defaults come with a resume, and not with a reboot", func(t *testing.T) {
		const settings = "cat /etc/kubernetes/nodeboot/kubelet.conf.d/50-nodeboot.conf /etc/containerd/config.toml"
		before := worker.Shell(t, settings)
		worker.Reboot(t)
		l.WaitDone(t)
		if after := worker.Shell(t, settings); after != before {
			t.Errorf("a reboot changed the settings of the kubelet or containerd to:\n%s", after)
		}

		rollouts.Run(t, "resume")
		rollouts.Becomes(t, "done")
		l.WaitNoDrift(t)
		wantHardened(t, l, plane, worker)
	})

	kept := hardened && t.Run("a spec that names no version keeps the release's", func(t *testing.T) {
		const kubelets, runtimes = "jsonpath={.items[*].status.nodeInfo.kubeletVersion}", "jsonpath={.items[*].status.nodeInfo.containerRuntimeVersion}"
		version := l.Kubectl(t, "get", "node", plane.PrivateDNS, "--output", "jsonpath={.status.nodeInfo.kubeletVersion}")
		if os.Getenv("LAB_KUBERNETES") == "" && version != "v1.34.3" {
			t.Fatalf("the cluster runs %s", version)
		}
		l.WaitKubectl(t, "containerd://"+lab.OtherContainerd+" containerd://"+lab.OtherContainerd, "get", "nodes", "--output", runtimes)
		worker.Shell(t, "runc --version | grep -F "+lab.OtherRunc)

		stock := l.Launch(t, "worker", "--stock")
		l.WaitReady(t, stock)
		l.WaitKubectl(t, version+" "+version+" "+version, "get", "nodes", "--output", kubelets)
		stock.Terminate(t)
		l.Kubectl(t, "delete", "node", stock.PrivateDNS, "--ignore-not-found")
	})

	rolled := kept && t.Run("a change reaches the nodes that the release built", func(t *testing.T) {
		l.Publish(t, releaseSpec+"defaults: {kubelet: {config: {maxPods: 77}}}\n")
		rollouts.Done(t)
		l.WaitKubectl(t, "77 77", "get", "nodes", "--output=jsonpath={.items[*].status.capacity.pods}")
	})
	if !rolled {
		return
	}

	t.Run("the release's backup restores", func(t *testing.T) {
		plane.Terminate(t)
		next := l.Launch(t, "control-plane")
		awaitStatus(t, next, "from the backup "+backup)
		l.WaitKubectl(t, "tweet", "get", "configmap", "before-backup", "--output", "jsonpath={.data.song}")
		l.WaitKubectl(t, "", "get", "configmap", "after-backup", "--ignore-not-found", "--output", "name")
		l.WaitKubectl(t, "", "get", "node", plane.PrivateDNS, "--ignore-not-found", "--output", "name")
		l.WaitDone(t, next, worker)
		l.Kubectl(t, "rollout", "status", "--namespace", "kube-system", "daemonset/calico-node", "--timeout=3m")
		l.WaitReady(t, next, worker)
	})
}

// installCheckout does to a running node what installing the checkout's package does.
func installCheckout(t *testing.T, node *lab.Node) {
	t.Helper()
	checkout := lab.Checkout(t)
	node.WriteFile(t, "/usr/bin/agent.new", readOnHost(t, checkout, "bin/agent"))
	node.WriteFile(t, "/usr/lib/systemd/system/nodeboot.service", readOnHost(t, checkout, "packaging/nodeboot.service"))
	node.Shell(t, "chmod 755 /usr/bin/agent.new; mv /usr/bin/agent.new /usr/bin/agent")
	node.Exec(t, "sh", "-c", readOnHost(t, checkout, "packaging/scripts/postinstall.sh"))
}

type releaseStatus struct {
	State, AgentVersion, Role string
	DaemonRunning             bool
	Steps, Steward            []struct {
		Name, State string
		Applies     int
	}
}

// releaseAwaitSettled waits until a daemon of this version reports every step as done, or as
// waiting to bring new defaults. On the control plane that includes the steward's steps.
func releaseAwaitSettled(t *testing.T, node *lab.Node, version string) (status releaseStatus) {
	t.Helper()
	lab.Eventually(t, "agent "+version+" to settle on "+node.Name, func() error {
		status = releaseStatus{}
		if err := json.Unmarshal([]byte(node.Status("--json")), &status); err != nil {
			return err
		}
		switch {
		case status.AgentVersion != version || !status.DaemonRunning || status.State != "ready":
			return fmt.Errorf("agent %s reports:\n%s", status.AgentVersion, node.Status())
		case status.Role == "control-plane" && len(status.Steward) == 0:
			return fmt.Errorf("it is not the steward yet:\n%s", node.Status())
		}
		for _, step := range slices.Concat(status.Steps, status.Steward) {
			if step.State != "done" && (step.State != "drifted" || !slices.Contains([]string{"containerd", "kubelet", "pod-manifests", "coredns"}, step.Name)) {
				return fmt.Errorf("%s is %s:\n%s", step.Name, step.State, node.Status())
			}
		}
		return nil
	})
	return status
}

// releaseObserve lists what an upgrade must leave alone: the nodes' services, the containers of
// the control plane and the pod network, and the add-ons' workloads.
func releaseObserve(t *testing.T, l *lab.Lab, plane, worker *lab.Node) map[string]string {
	t.Helper()
	const workloads = `jsonpath={range .items[*]}{.metadata.name} {.metadata.uid} generation {.metadata.generation}{"\n"}{end}`
	seen := map[string]string{
		"workloads": l.Kubectl(t, "get", "daemonsets,deployments,statefulsets", "--all-namespaces", "--output", workloads),
		"labels":    l.Kubectl(t, "get", "nodes", "--output", `jsonpath={range .items[*]}{.metadata.labels} {.spec.taints}{"\n"}{end}`),
	}
	for node, containers := range map[*lab.Node][]string{
		plane:  {"kube-proxy", "calico-node", "etcd", "kube-apiserver"},
		worker: {"kube-proxy", "calico-node"},
	} {
		for _, unit := range []string{"kubelet", "containerd"} {
			node.Exec(t, "systemctl", "is-active", unit)
			seen[node.Name+" "+unit] = node.Exec(t, "systemctl", "show", "--property=MainPID,InvocationID", unit)
		}
		for _, name := range containers {
			id := node.Exec(t, "crictl", "ps", "--quiet", "--name", "^"+name+"$")
			if id == "" {
				t.Errorf("%s does not run on %s", name, node.Name)
			}
			seen[node.Name+" "+name] = id
		}
	}
	return seen
}
