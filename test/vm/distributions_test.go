//go:build vm

package vm

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// stockSpec takes back the lab's allowances for nodes that share the host's kernel. Left to itself,
// systemd-resolved would not ask the VPC for the mirror's name.
const stockSpec = `name: stock
artifacts: {mirror: "http://mirror.lab.local:8080"}
argocd: {enabled: false}
profiles:
  control-plane: {}
  worker:
    taints: ["dedicated=stock:NoSchedule"] # the lab has no CoreDNS for arm64
    packages: [jq]
    timezone: Asia/Seoul
    containerd:
      config:
        plugins:
          io.containerd.cri.v1.runtime: {disable_apparmor: false, restrict_oom_score_adj: false}
`

// The server is on the control plane, and the client on the worker. The client has the node's resolver.
const acrossNodes = `
apiVersion: v1
kind: Pod
metadata: {name: server, namespace: kube-system, labels: {app: server}}
spec:
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  tolerations: [{operator: Exists}]
  containers:
    - {name: httpd, image: "docker.io/library/busybox:lab", command: [sh, -c, "echo hello >/tmp/index.html; httpd -f -p 8080 -h /tmp"]}
---
apiVersion: v1
kind: Service
metadata: {name: server, namespace: kube-system}
spec:
  selector: {app: server}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: client, namespace: kube-system}
spec:
  selector: {matchLabels: {app: client}}
  template:
    metadata: {labels: {app: client}}
    spec:
      dnsPolicy: Default
      tolerations: [{key: dedicated, operator: Exists}]
      containers:
        - {name: sh, image: "docker.io/library/busybox:lab", command: [sh, -c, "trap exit TERM; sleep 86400 & wait"]}
`

// connect gives the guest what EC2 and DHCP would. It leaves the agent to the package, and
// /etc/resolv.conf to systemd-resolved.
const connect = `tar --extract --touch --file ` + archiveDevice + ` --directory / etc/environment etc/systemd
mkdir /etc/systemd/network/10-lab.network.d
printf '[Link]\nMTUBytes=9001\n[Network]\nDNS=` + lab.Gateway + `\n' >/etc/systemd/network/10-lab.network.d/dhcp.conf
systemctl daemon-reload
networkctl reload
tar --extract --file /dev/disk/by-id/virtio-package --directory /tmp`

// asOnEC2 is what a script prints on a stock system, before the agent and after it.
var asOnEC2 = []struct{ what, script, want string }{
	{"the release", ". /etc/os-release; echo $ID $VERSION_ID", "debian 13"},
	{"the kernel", "uname -r | grep -o deb13-cloud", "deb13-cloud"},
	{"cgroups and /tmp", "stat --file-system --format=%T /sys/fs/cgroup /tmp | xargs", "cgroup2fs tmpfs"},
	{"the resolver", "grep ^nameserver /etc/resolv.conf", "nameserver 127.0.0.53"},
	{"the interface's name", "ls -d /sys/class/net/enp* | wc -l", "1"},
}

// asANode is what a script prints once the agent has set the system up.
var asANode = []struct{ what, script, want string }{
	{"iptables", "iptables --version | grep -o nf_tables", "nf_tables"},
	{"swap areas", "tail -n +2 /proc/swaps | wc -l", "0"},
	{"the time zone", "date +%Z", "KST"},
	{"the kubelet's hold on a shutdown", "systemd-inhibit --list --no-legend | grep -c ^kubelet", "1"},
	{"failed units", "systemctl --failed --no-legend", ""},
}

// preflight counts kubeadm's objections to the kernel, which the lab's spec ignores. The kubelet's
// port is taken, so kubeadm stops after its checks.
const preflight = `out=$(kubeadm init --dry-run --cert-dir /run/none --kubernetes-version "$(kubeadm version --output short)" 2>&1 || true)
grep -q 'Port-10250' <<<"$out" || echo "$out"
grep 'ERROR SystemVerification' <<<"$out" || true`

// A stockCase is a system, and how the agent's package gets onto it.
type stockCase struct {
	system        system
	file, install string
	// installed succeeds once the package manager has all that the node needs.
	installed string
	// swapAreas is how many the system boots with.
	swapAreas string
}

func TestStockDebian13(t *testing.T) { testStockDeb(t, debian13(t, amd64)) }

// This system has Debian's containerd and runc, which the agent keeps.
func TestStockDebian13OnArm64(t *testing.T) {
	t.Setenv("LAB_ARM64", "1")
	testStockDeb(t, debian13(t, arm64, "containerd"))
}

func testStockDeb(t *testing.T, s system) {
	testStockWorker(t, stockCase{
		system: s, file: "nodeboot_" + s.arch + ".deb", install: "dpkg --install",
		installed: "dpkg --status nodeboot conntrack jq", swapAreas: "0",
	})
}

func TestStockDebian13WithDNF(t *testing.T) {
	testStockWorker(t, stockCase{
		system: debian13WithDNF(t), file: "nodeboot_amd64.rpm", install: "dnf install --assumeyes",
		installed: "rpm --query nodeboot conntrack-tools iptables-nft jq && rpm --verify nodeboot", swapAreas: "1",
	})
}

// testStockWorker has the agent's package make a worker of a stock system, from the lab's mirror.
func testStockWorker(t *testing.T, c stockCase) {
	began := time.Now()
	reached := func(what string) { t.Logf("%3.0f s: %s", time.Since(began).Seconds(), what) }
	g := newGuest(t, c.system)
	// make test-vm builds the packages.
	run(t, "tar", "--create", "--file", g.file("package"), "--directory", filepath.Join(lab.Checkout(t), "bin", "packages"), c.file)
	g.devices = append(g.devices, "-drive", "if=none,id=package,format=raw,readonly=on,file=package", "-device", "virtio-blk-pci,drive=package,serial=package")
	l := lab.Up(t, stockSpec, "control-plane=1")
	g.attach(t, l, "worker")
	g.start(t)
	g.awaitBoot(t)
	reached("booted")

	g.shell(t, "udevadm settle")
	for _, fact := range asOnEC2 {
		g.expect(t, fact.what+" before the agent", fact.script, fact.want)
	}
	g.expect(t, "swap areas before the agent", "tail -n +2 /proc/swaps | wc -l", c.swapAreas)
	g.shell(t, connect)
	g.shell(t, c.install+" /tmp/"+c.file+"\nsystemctl --no-block start nodeboot.service")
	reached("installed")

	l.WaitReady(t, l.Node(t, "control-plane-1"))
	l.Apply(t, acrossNodes)
	g.awaitFile(t, "/etc/kubernetes/kubelet.conf")
	reached("joined")
	worker := l.Node(t, "worker-1")
	expectHealthy := func(when string) {
		t.Helper()
		g.awaitReady(t, l, worker)
		reached("Ready " + when)
		awaitClient(t, l)
		lab.Within(t, patience, "the agent "+when, func() error {
			_, err := g.try("agent status")
			return err
		})
		for _, fact := range slices.Concat(asOnEC2, asANode) {
			g.expect(t, fact.what+" "+when, fact.script, fact.want)
		}
		g.expect(t, "the host's name "+when, "hostname", worker.PrivateDNS)
		reached("healthy " + when)
	}
	expectHealthy("at the first boot")
	l.WaitKubectl(t, g.arch, "get", "node", worker.PrivateDNS, "--output", "jsonpath={.status.nodeInfo.architecture}")

	g.reboot(t)
	expectHealthy("after a reboot")
	g.shell(t, c.installed)
	g.expect(t, "kubeadm's verification of the system", preflight, "")
}

// awaitFile waits in the guest, since each request to its shell takes time from the agent.
func (g *guest) awaitFile(t *testing.T, path string) {
	t.Helper()
	const limit = 4 * patience
	script := fmt.Sprintf("until [ -s %s ]; do [ $SECONDS -lt %.0f ]; sleep 5; done", path, limit.Seconds())
	if _, err := g.tryWithin(limit+patience, script); err != nil {
		t.Fatalf("waited %s for %s: %v", limit, path, err)
	}
}

// awaitClient waits for the client to reach the server's Service, as a confined pod with the VPC's resolver.
func awaitClient(t *testing.T, l *lab.Lab) {
	t.Helper()
	address := l.Kubectl(t, "--namespace=kube-system", "get", "service", "server", "--output", "jsonpath={.spec.clusterIP}")
	script := "timeout 20 wget -qO- http://" + address + " && grep ^nameserver /etc/resolv.conf && cat /proc/self/attr/current && ulimit -n"
	want := "hello\nnameserver " + lab.Gateway + "\ncri-containerd.apparmor.d (enforce)\n65536"
	lab.Within(t, 2*patience, "the worker's pod to reach the control plane's", func() error {
		got, err := l.TryKubectl("--namespace=kube-system", "exec", "daemonset/client", "--", "sh", "-c", script)
		if err == nil && strings.TrimSpace(got) != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}
