//go:build vm

package vm

import (
	"fmt"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// convergeLimit is how long an emulated control plane may take to get any further.
const convergeLimit = 20 * time.Minute

// emulatedKubernetes is the spec's section for a control plane on an emulated CPU, which is slow to make
// RSA keys, and misses the usual deadlines of probes and Leases. More of clusterConfiguration may follow it.
const emulatedKubernetes = `kubernetes:
  patches:
    - {target: etcd, patch: {spec: {containers: [{name: etcd, ` + patientProbes + `, readinessProbe: {periodSeconds: 10}}]}}}
    - {target: kube-apiserver, patch: {spec: {containers: [{name: kube-apiserver, ` + patientProbes + `, readinessProbe: {periodSeconds: 10}}]}}}
    - {target: kube-controller-manager, patch: {spec: {containers: [{name: kube-controller-manager, ` + patientProbes + `}]}}}
    - {target: kube-scheduler, patch: {spec: {containers: [{name: kube-scheduler, ` + patientProbes + `, readinessProbe: {periodSeconds: 10}}]}}}
  clusterConfiguration:
    encryptionAlgorithm: ECDSA-P256
    etcd: {local: {extraArgs: [{name: log-level, value: error}]}} # or it logs each request as slow, and gets slower
    scheduler: &patient
      extraArgs:
        - {name: leader-elect-lease-duration, value: 45s}
        - {name: leader-elect-renew-deadline, value: 40s}
        - {name: leader-elect-retry-period, value: 8s}
    controllerManager: *patient
`

const patientProbes = `startupProbe: {failureThreshold: 120}, livenessProbe: {periodSeconds: 60}, env: [{name: GOGC, value: "300"}]`

// isReady is a condition in bash. The file is in /run, so it is never from an earlier boot.
const isReady = `has /run/nodeboot/metrics/nodeboot.prom $'\nnodeboot_ready 1'`

const testImage = "docker.io/library/busybox:lab"

const limitedPod = `apiVersion: v1
kind: Pod
metadata: {name: limited}
spec:
  containers:
    - name: limited
      image: ` + testImage + `
      command: [sh, -c, "cd /sys/fs/cgroup; cat memory.max cpu.max; ulimit -Sn; ulimit -Hn; sleep 3600"]
      resources: {limits: {memory: 64Mi, cpu: 500m}}
`

func TestAWholeClusterOnCgroupV2(t *testing.T) {
	began := time.Now()
	reached := func(what string) { t.Logf("%3.0f s: %s", time.Since(began).Seconds(), what) }
	debian := debian12(t)
	l := lab.Up(t, "name: vm\nargocd: {enabled: false}\ndefaults: {kubelet: {config: {failCgroupV1: true}}}\n"+emulatedKubernetes)
	plane := boot(t, l, debian.sizedFor("control-plane"), "control-plane")
	plane.provision(t)
	plane.await(t, "etcd to start", exists("/var/lib/etcd/member"))
	reached("etcd has started")
	worker := boot(t, l, debian.sizedFor("worker"), "worker")
	reached("the worker has booted")
	worker.provision(t)
	plane.await(t, "the cluster to be founded", inStage("joined"))
	plane.shareKubeconfig(t, l, l.Node(t, "control-plane-1"))
	reached("founded")
	plane.awaitHealthy(t)
	reached("the control plane is ready")
	l.Apply(t, limitedPod)
	worker.awaitHealthy(t)
	awaitFleet(t, l, 2)
	reached("healthy")

	for g, programs := range map[*guest]string{plane: "etcd kube-apiserver kube-controller kube-scheduler kube-proxy", worker: "kube-proxy"} {
		g.expect(t, "the hierarchies", "findmnt --noheadings --output FSTYPE --types cgroup,cgroup2", "cgroup2")
		g.shell(t, `for program in `+programs+`; do grep '^0::/kubepods.slice/.*/cri-containerd-.*\.scope$' "/proc/$(pgrep --oldest --exact "$program")/cgroup"; done`)
	}
	lab.Within(t, convergeLimit, "a pod to see its limits", func() error {
		got, err := l.TryKubectl("logs", "limited")
		if want := "67108864\n50000 100000\n65536\n1048576\n"; err == nil && got != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		if err != nil {
			time.Sleep(5 * time.Second)
		}
		return err
	})
	reached("a pod runs within its limits")
}

func inStage(stage string) string {
	return `has /etc/kubernetes/nodeboot/mark.json '"stage": "` + stage + `"'`
}

// watch returns a script that waits for any of the conditions, and prints the index of the last that
// holds. It starts no process, since that is dear, and gives up in time for the shell to explain a failure.
// The condition `has FILE PATTERN` says that the file's text has a match.
func (g *guest) watch(conditions ...string) string {
	script := `has() { [[ -e $1 && $(<"$1") == *$2* ]]; } 2>/dev/null
exec 9<> <(:)
while ((SECONDS < ` + fmt.Sprint((convergeLimit - time.Minute).Seconds()) + `)); do
`
	for i := len(conditions) - 1; i >= 0; i-- {
		script += fmt.Sprintf("  if %s; then echo %d; exit; fi\n", conditions[i], i)
	}
	return script + fmt.Sprintf("  read -t %.3f -u 9 || true\ndone\necho waited in vain; false", min(g.bootTime/50, time.Second/2).Seconds())
}

// await waits until a condition in bash holds.
func (g *guest) await(t *testing.T, what, condition string) {
	t.Helper()
	if _, err := g.tryWithin(convergeLimit, g.watch(condition)); err != nil {
		t.Fatalf("wait for %s: %v", what, err)
	}
}

// awaitHealthy waits until agent status exits 0.
func (g *guest) awaitHealthy(t *testing.T) {
	t.Helper()
	lab.Within(t, convergeLimit, "agent status", func() error {
		g.await(t, "the agent to be ready", isReady)
		_, err := g.try("agent status")
		return err
	})
}

// shareKubeconfig lets lab kubectl reach a control plane, and only as long as that keeps its CA.
func (g *guest) shareKubeconfig(t *testing.T, l *lab.Lab, node *lab.Node) {
	t.Helper()
	// admin.conf has no rights until the cluster is seeded.
	if _, err := l.TryInput(g.shell(t, `echo "$(</etc/kubernetes/super-admin.conf)"`), "kubeconfig", node.Name); err != nil {
		t.Fatal(err)
	}
}

// awaitFleet waits until agent fleet finds the cluster vm healthy.
func awaitFleet(t *testing.T, l *lab.Lab, nodes int) {
	t.Helper()
	lab.Within(t, convergeLimit, "agent fleet", func() error {
		_, err := l.TryAgent("fleet", "vm", "--wait", "--timeout=1m", fmt.Sprint("--count=", nodes))
		return err
	})
}
