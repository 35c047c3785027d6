//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const bootstrapSpec = `
apiVersion: nodeboot/v1
kind: Cluster
name: bootstrap
profiles:
  control-plane:
    role: control-plane
    labels: {tier: platform}
  web:
    role: worker
    labels: {tier: web, node-role.kubernetes.io/web: ""}
  batch:
    role: worker
    labels: {tier: batch}
    taints: [tier=batch:NoSchedule]
argocd:
  rootApp: {repoURL: "` + lab.DemoRepository + `", path: apps, revision: main}
`

// TestBootstrap launches a control plane and two workers together, from the
// baked image, with nothing to download from.
func TestBootstrap(t *testing.T) {
	l := lab.Start(t)
	l.Fault(t, "outage", "mirror")
	restoreRegistry := l.Fault(t, "outage", "registry")
	l.Run(t, "up", "--keep", lab.WriteFile(t, bootstrapSpec), "control-plane=1", "web=1", "batch=1")
	nodes := l.Nodes(t)
	l.WaitReady(t)

	t.Run("the root Application syncs and a child's object arrives from Git", func(t *testing.T) {
		nodes[0].WaitGitOps(t)
		l.WaitKubectl(t, "Synced Healthy", "get", "application", "root", "--namespace=argocd",
			"--output=jsonpath={.status.sync.status} {.status.health.status}")
		l.WaitKubectl(t, "Hello from Git", "get", "configmap", "greeting", "--namespace=hello", "--output=jsonpath={.data.text}")
	})
	restoreRegistry()

	t.Run("each Node has its own provider ID and its profile's labels and taints", func(t *testing.T) {
		for _, node := range nodes {
			lab.Eventually(t, node.Name+"'s Node", func() error { return bootstrapCheckNode(l, node) })
		}
	})
	t.Run("a pod reaches a pod on another node by Service name", func(t *testing.T) {
		l.Apply(t, bootstrapPods)
		bootstrapFetch(t, l)
	})
	t.Run("a pod may open 65,536 files and raise that, as far as this machine lets the lab", func(t *testing.T) {
		most, err := strconv.Atoi(strings.TrimSpace(nodes[0].Shell(t, "ulimit -n 1048576 2>/dev/null || true; ulimit -Hn")))
		want := fmt.Sprintln(min(most, 65536), most)
		if got := l.Kubectl(t, "exec", "client", "--", "sh", "-c", "echo $(ulimit -Sn) $(ulimit -Hn)"); got != want || err != nil {
			t.Errorf("its limits are %q, want %q: %v", got, want, err)
		}
	})

	wantHardened(t, l, nodes[0], nodes[1])

	t.Run("dropping UDP 4789 on a node cuts its pods off from the others", func(t *testing.T) {
		server := l.Kubectl(t, "get", "pod", "server", "--output=jsonpath={.status.podIP}")
		// The probe is inside the pod, so that a failure of kubectl can't pass for a dropped packet.
		probe := func() string {
			return l.Kubectl(t, "exec", "client", "--", "sh", "-c", "nc -w 1 "+server+" 8080 </dev/null && echo open || echo closed")
		}
		lift := l.Fault(t, "block-udp", "4789", "--node", "web-1")
		if got := probe(); got != "closed\n" {
			t.Errorf("with UDP 4789 dropped, the server's port is %s", got)
		}
		lift()
		if got := probe(); got != "open\n" {
			t.Errorf("with the fault lifted, the server's port is %s", got)
		}
	})
	t.Run("the real programs accept the rendered configuration", func(t *testing.T) {
		// Offline, a file names the agent's own pin, and a kubeadm refuses versions far from its own.
		installed := strings.TrimSpace(nodes[0].Exec(t, "kubeadm", "version", "--output=short"))
		validate := func(node *lab.Node, config string) {
			node.WriteFile(t, "/tmp/kubeadm.yaml", regexp.MustCompile(`kubernetesVersion: .*`).ReplaceAllString(config, "kubernetesVersion: "+installed))
			node.Exec(t, "kubeadm", "config", "validate", "--config", "/tmp/kubeadm.yaml")
		}
		// kubeadm's file holds secrets, and is on a node only while kubeadm runs.
		golden, _ := filepath.Glob(filepath.Join(lab.Checkout(t), "kubeadm/testdata/[ij]*.yaml"))
		if len(golden) == 0 {
			t.Error("kubeadm has no golden files")
		}
		for _, name := range golden {
			config, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			validate(nodes[0], string(config))
		}
		for _, node := range nodes {
			rendered := l.Run(t, "agent", "--", "render", lab.WriteFile(t, bootstrapSpec), "--profile", node.Profile)
			_, kubeadm, found := strings.Cut(rendered, "/kubeadm.yaml <==\n")
			if kubeadm, _, _ = strings.Cut(kubeadm, "\n==> "); !found {
				t.Fatalf("no kubeadm.yaml in\n%s", rendered)
			}
			validate(node, kubeadm)
			if config := node.Exec(t, "containerd", "config", "dump"); !strings.Contains(config, "SystemdCgroup = true") {
				t.Errorf("%s: containerd does not use systemd's cgroups:\n%s", node.Name, config)
			}
		}
	})
	t.Run("a second run changes no file and restarts no unit", func(t *testing.T) {
		l.WaitDone(t)
		for _, node := range nodes {
			node.Exec(t, "systemctl", "stop", "nodeboot")
			before := node.Shell(t, bootstrapFingerprint)
			node.Exec(t, "agent", "run", "--once")
			bootstrapCompare(t, node, before, node.Shell(t, bootstrapFingerprint))
			node.Exec(t, "systemctl", "start", "nodeboot")
		}
	})
	t.Run("after a reboot each node is Ready again with no kubeadm run", func(t *testing.T) {
		for _, node := range nodes {
			node.Shell(t, bootstrapSpyOnKubeadm)
			node.Reboot(t)
		}
		for _, node := range nodes {
			// The old Ready condition outlives a quick reboot. The boot ID shows that the kubelet is back.
			boot := node.BootID(t)
			l.WaitKubectl(t, boot+" True", "get", "node", node.PrivateDNS,
				`--output=jsonpath={.status.nodeInfo.bootID} {.status.conditions[?(@.type=="Ready")].status}`)
		}
		l.WaitDone(t)
		for _, node := range nodes {
			// A dry run only renders the static pods, to see whether they have drifted.
			if runs := node.Exec(t, "sed", "/--dry-run$/d", "/var/log/kubeadm-runs"); runs != "" {
				t.Errorf("%s ran kubeadm:\n%s", node.Name, runs)
			}
			if strings.Contains(node.Exec(t, "journalctl", "--no-pager", "_PID=1"), "ordering cycle") {
				t.Errorf("%s booted with an ordering cycle", node.Name)
			}
		}
	})
}

func bootstrapCheckNode(l *lab.Lab, node *lab.Node) error {
	want := map[string]struct{ labels, taints []string }{
		"control-plane": {[]string{"tier=platform", "node-role.kubernetes.io/control-plane="}, []string{"node-role.kubernetes.io/control-plane=:NoSchedule"}},
		"web":           {[]string{"tier=web", "node-role.kubernetes.io/web="}, nil},
		"batch":         {[]string{"tier=batch"}, []string{"tier=batch:NoSchedule"}},
	}[node.Profile]
	text, err := l.TryKubectl("get", "node", node.PrivateDNS, "--output=json")
	if err != nil {
		return err
	}
	var got struct {
		Metadata struct{ Labels map[string]string }
		Spec     struct {
			ProviderID string
			Taints     []struct{ Key, Value, Effect string }
		}
	}
	if err := json.Unmarshal([]byte(text), &got); err != nil {
		return err
	}
	if got.Spec.ProviderID != node.ProviderID() {
		return fmt.Errorf("provider ID %q, want %q", got.Spec.ProviderID, node.ProviderID())
	}
	for _, label := range append(want.labels, "topology.kubernetes.io/zone="+node.Zone,
		"topology.kubernetes.io/region="+lab.Region, "node.kubernetes.io/instance-type=t3.large") {
		key, value, _ := strings.Cut(label, "=")
		if actual, ok := got.Metadata.Labels[key]; !ok || actual != value {
			return fmt.Errorf("no label %s among %v", label, got.Metadata.Labels)
		}
	}
	var taints []string
	for _, taint := range got.Spec.Taints {
		taints = append(taints, taint.Key+"="+taint.Value+":"+taint.Effect)
	}
	if !slices.Equal(taints, want.taints) {
		return fmt.Errorf("taints %v, want %v", taints, want.taints)
	}
	return nil
}

const bootstrapPods = `
apiVersion: v1
kind: Pod
metadata: {name: server, labels: {app: server}}
spec:
  nodeSelector: {tier: web}
  terminationGracePeriodSeconds: 1
  containers:
    - name: server
      image: busybox:lab
      command: [httpd, -f, -p, "8080", -h, /etc]
---
apiVersion: v1
kind: Service
metadata: {name: server}
spec:
  selector: {app: server}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: v1
kind: Pod
metadata: {name: client}
spec:
  nodeSelector: {tier: batch}
  terminationGracePeriodSeconds: 1
  tolerations: [{key: tier, value: batch}]
  containers:
    - name: client
      image: busybox:lab
      command: [sleep, "3600"]
`

func bootstrapFetch(t *testing.T, l *lab.Lab) {
	lab.Eventually(t, "the client to read the server's hostname", func() error {
		got, err := l.TryKubectl("exec", "client", "--", "timeout", "5", "wget", "-qO-", "http://server/hostname")
		if err == nil && strings.TrimSpace(got) != "server" {
			return fmt.Errorf("got %q", got)
		}
		return err
	})
}

// bootstrapFingerprint prints a line that changes with each write to a file that
// the agent could own, and one that changes with each start of a unit.
const bootstrapFingerprint = `
find /etc /usr/local /usr/share/nodeboot /opt /var/lib/kubelet/*.{yaml,env} /var/lib/kubelet/pki /var/lib/nodeboot \
  ! -type d ! -name checkpoint.json ! -name '*.prom' -printf '%p %i %C@\n' 2>/dev/null || true
for unit in containerd kubelet; do echo $unit $(systemctl show --value --property=InvocationID $unit); done`

func bootstrapCompare(t *testing.T, node *lab.Node, before, after string) {
	t.Helper()
	if !strings.Contains(before, "/etc/kubernetes/kubelet.conf") {
		t.Fatalf("%s: the fingerprint misses the kubelet's files:\n%s", node.Name, before)
	}
	for _, pair := range [][2]string{{before, after}, {after, before}} {
		for line := range strings.Lines(pair[0]) {
			if !strings.Contains(pair[1], line) {
				t.Errorf("%s: changed by the second run: %s", node.Name, line)
			}
		}
	}
}

// bootstrapSpyOnKubeadm puts a script that notes each run in kubeadm's place. It
// has kubeadm's size and time, or the agent would rightly ask it for its version.
const bootstrapSpyOnKubeadm = `
: >/var/log/kubeadm-runs
program=$(command -v kubeadm)
mv $program $program.real
printf '#!/bin/sh\necho "$*" >>/var/log/kubeadm-runs\nexec "$0.real" "$@"\n' >$program
truncate --reference=$program.real $program
touch --reference=$program.real $program
chmod +x $program`
