//go:build e2e && full

package e2e

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

type upgrade struct {
	*rolling
	tolerations []string
	// backup is the one that the steward took before it began.
	backup string
}

// TestUpgrade changes one line, for three control planes and two workers.
func TestUpgrade(t *testing.T) {
	lab.UseKubernetes(t, "1.33.4", "1.34.3")
	u := &upgrade{rolling: startRolling(t, draft{
		version: "1.33.4", kubernetes: behindBalancer, plane: `taints: ["dedicated=plane:NoSchedule"]`, manualRestore: true,
	}, 3, 2)}
	u.tolerations = u.coreDNSTolerations(t)
	inOrder(t, []part{
		{"no write is lost and the Service always answers", u.underLoad},
		{"a worker from the old image joins afterwards", u.joinAfterwards},
		{"the backup from before restores", u.restore},
	})
}

func (u *upgrade) backups(t *testing.T) []string {
	return backupName.FindAllString(u.S3(t, "GET", "/backups?list-type=2", ""), -1)
}

func (u *upgrade) underLoad(t *testing.T) {
	probedPods := func() []string {
		return strings.Fields(u.Kubectl(t, "get", "pods", "--selector=app=probed", "--output=name"))
	}
	u.Kubectl(t, "create", "configmap", "before-upgrade")
	prober, writer := u.StartProber(t, u.workers[0]), u.StartWriter(t)
	pods, earlier := probedPods(), u.backups(t)
	until := func(phase, stage string) {
		u.rollouts.Follow(t, phase+" "+stage, func(s lab.RolloutStatus) bool {
			// Workers whose turn changes nothing may have it together, but here every turn restarts something.
			if busy := s.In("draining", "applying"); len(busy) > 1 {
				t.Fatalf("%v are changing at once", busy)
			}
			return s.Phase == phase && s.Stage == stage
		})
	}

	u.spec.version = "1.34.3"
	u.store(t, u.spec)
	until("going", "etcd")
	if u.backup = slices.Max(append(u.backups(t), "")); u.backup == "" || slices.Contains(earlier, u.backup) {
		t.Fatalf("etcd's turns have begun, and the backups are still %q", earlier)
	}
	until("going", "control-planes")
	newcomer := u.Launch(t, "worker")
	until("done", "")
	u.WaitDone(t, newcomer)

	if tally := prober.Stop(t); len(tally.Failures) > 0 {
		t.Error("the Service did not always answer")
	}
	if tally := writer.Stop(t); tally.LongestGap > 30*time.Second {
		t.Error("writes stopped for longer than an election and a health check take")
	}
	if slices.ContainsFunc(probedPods(), func(pod string) bool { return slices.Contains(pods, pod) }) {
		t.Errorf("a worker was not drained: the pods were %v, and are %v", pods, probedPods())
	}
	u.wantUpgraded(t, u.tolerations)
	u.remove(t, newcomer)
}

func (u *upgrade) joinAfterwards(t *testing.T) {
	node := u.Launch(t, "worker")
	u.WaitDone(t, node)
	u.wantField(t, "{.status.nodeInfo.kubeletVersion}", "v"+u.spec.version, node)
	if strings.Contains(node.Journal(t, "kubelet"), "v1.33.4") {
		t.Error("the image's kubelet has run")
	}
	u.remove(t, node)
}

// restore runs on a control plane from the old image. A restore doesn't undo the upgrade.
func (u *upgrade) restore(t *testing.T) {
	u.Kubectl(t, "create", "configmap", "after-upgrade")
	for _, node := range u.planes {
		node.Terminate(t)
	}
	next := u.Launch(t, "control-plane")
	u.planes = []*lab.Node{next}
	awaitStatus(t, next, "agent restore")
	t.Log(next.Exec(t, "agent", "restore", u.backup))

	u.WaitKubectl(t, "configmap/before-upgrade", "get", "configmap", "before-upgrade", "after-upgrade", "--ignore-not-found", "--output=name")
	u.WaitDone(t)
	u.WaitKubectl(t, "registry.k8s.io/kube-proxy:v"+u.spec.version, "get", "daemonset/kube-proxy", "--namespace=kube-system",
		"--output=jsonpath={.spec.template.spec.containers[0].image}")
	u.wantUpgraded(t, u.tolerations)
	u.rollouts.Becomes(t, "done")
}

// TestLadder takes one cluster through every minor version, or through those of LAB_KUBERNETES if that
// names several. The lab's settings have failCgroupV1: false, which kubelets from 1.35 need on a host
// with cgroup v1, and its containerd is new enough for them all.
func TestLadder(t *testing.T) {
	versions := strings.Split(strings.NewReplacer(" ", "", "v", "").Replace(os.Getenv("LAB_KUBERNETES")), ",")
	if len(versions) < 2 {
		versions = []string{"1.31.4", "1.32.3", "1.33.4", "1.34.3", "1.35.12", "1.36.8", "1.37.2"}
	}
	lab.UseKubernetes(t, versions[0], versions[1:]...)
	c := startRolling(t, draft{version: versions[0], tainted: true}, 1, 1)
	tolerations := c.coreDNSTolerations(t)
	c.Kubectl(t, "create", "configmap", "first-rung")

	var parts []part
	for _, version := range versions[1:] {
		parts = append(parts, part{"to " + version, func(t *testing.T) {
			writer := c.StartWriter(t)
			c.spec.version = version
			c.roll(t)
			writer.Stop(t)
			c.wantUpgraded(t, tolerations)
			c.Kubectl(t, "get", "configmap", "first-rung")
		}})
	}
	inOrder(t, append(parts, part{"a worker from the first image joins", c.wantJoin}))
}

// TestOneControlPlaneBecomesThree begins without an endpoint, and ends without the first control plane.
func TestOneControlPlaneBecomesThree(t *testing.T) {
	c := startRolling(t, draft{}, 1, 1)
	founder, worker := c.planes[0], c.workers[0]
	c.Kubectl(t, "create", "configmap", "from-the-start")
	inOrder(t, []part{
		{"the cluster gets an endpoint", func(t *testing.T) {
			c.spec.kubernetes = behindBalancer
			c.wantDiff(t, 3)
			c.roll(t)
			worker.Exec(t, "grep", "server: https://"+lab.Endpoint, "/etc/kubernetes/kubelet.conf")
			for _, place := range [][2]string{{"kube-public", "cluster-info"}, {"kube-system", "kube-proxy"}, {"kube-system", "kubeadm-config"}} {
				if data := c.Kubectl(t, "get", "configmap", place[1], "--namespace", place[0], "--output=jsonpath={.data}"); !strings.Contains(data, lab.Endpoint) {
					t.Errorf("%s lacks the endpoint: %s", place[1], data)
				}
			}
			c.WaitNoDrift(t)
		}},
		{"two more control planes join", func(t *testing.T) {
			c.planes = append(c.planes, c.Launch(t, "control-plane"), c.Launch(t, "control-plane"))
			c.WaitDone(t)
			c.WaitEtcd(t, c.planes...)
		}},
		{"the cluster outlives the first", func(t *testing.T) {
			writer := c.StartWriter(t)
			founder.Terminate(t)
			c.planes = c.planes[1:]
			c.WaitEtcd(t, c.planes...)
			writer.Stop(t)
			c.Kubectl(t, "get", "configmap", "from-the-start")

			// The worker's kubelet must start the pod, and its kube-proxy must learn of the Service.
			c.Kubectl(t, "run", "late", "--image=docker.io/library/busybox:lab", "--port=8080", "--expose", "--command", "--",
				"sh", "-c", "echo ok >/tmp/index.html; httpd -f -p 8080 -h /tmp")
			address := c.Kubectl(t, "get", "service", "late", "--output=jsonpath={.spec.clusterIP}")
			wantScript(t, "curl --silent --fail --max-time 2 --noproxy '*' http://"+address+":8080/", worker)
			c.wantJoin(t)
		}},
	})
}
