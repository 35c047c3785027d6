//go:build e2e && full

package lab

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"
)

// noted keeps the errors that would fail a test.
type noted struct {
	testing.TB
	errors string
}

func (n *noted) Errorf(format string, args ...any) { n.errors += fmt.Sprintf(format, args...) }

// TestWhatUpgradeScenariosRelyOn tests the lab itself. The agent only builds the cluster.
func TestWhatUpgradeScenariosRelyOn(t *testing.T) {
	UseKubernetes(t, "1.33.4", "1.34.3")
	ServeOtherContainerd(t)
	ServeOtherRunc(t)
	l := Up(t, "name: tools\nargocd: {enabled: false}\nkubernetes: {endpoint: '"+Endpoint+"'}\n", "control-plane=1", "worker=1")
	l.WaitReady(t)
	plane, worker := l.Node(t, "control-plane-1"), l.Node(t, "worker-1")

	t.Run("the first version runs with its own etcd", func(t *testing.T) {
		l.WaitKubectl(t, "v1.33.4 v1.33.4", "get", "nodes", "--output=jsonpath={.items[*].status.nodeInfo.kubeletVersion}")
		if got, want := plane.EtcdVersion(t), (EtcdVersion{"3.5.21", "3.5.0"}); got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	})
	t.Run("the other versions are served and not baked", func(t *testing.T) {
		if images := worker.Exec(t, "crictl", "images"); strings.Contains(images, "v1.34.3") {
			t.Errorf("the node has:\n%s", images)
		}
		const tools = `cd "$(mktemp -d)"
			get() { curl -fsS -O "http://` + Gateway + `:8080/$1" -O "http://` + Gateway + `:8080/$1.sha256"; sha256sum -c ./*.sha256; chmod +x ./*; }
			run() { crictl pull "registry.k8s.io/$1"; ctr -n k8s.io run --rm "registry.k8s.io/$1" once "${@:2}"; }
		`
		for script, want := range map[string]string{
			"get kubernetes-amd64/v1.34.3/kubeadm; ./kubeadm config images list --kubernetes-version 1.34.3 | xargs -n1 crictl pull; ./kubeadm version": "v1.34.3",
			"get runc/v" + OtherRunc + "/runc.amd64; ./runc.amd64 --version":                                                                            "runc version " + OtherRunc,
			fmt.Sprintf("get containerd/v%[1]s/containerd-static-%[1]s-linux-amd64.tar.gz; tar xf ./*.gz; bin/containerd --version", OtherContainerd):   " v" + OtherContainerd,
			"run etcd:3.5.32-0 etcd --version":                    "etcd Version: 3.5.32",
			"run etcd:3.6.5-0 etcdutl version":                    "etcdutl version: 3.6.5",
			"run kube-scheduler:v1.34.3 kube-scheduler --version": "v1.34.3",
		} {
			if got := worker.Shell(t, tools+script); !strings.Contains(got, want) {
				t.Errorf("%s: got %q, want %q", script, got, want)
			}
		}
	})
	t.Run("the prober sees no failure in a drain, and sees an outage", func(t *testing.T) {
		prober := l.StartProber(t, worker)
		l.Kubectl(t, "drain", worker.PrivateDNS, "--ignore-daemonsets", "--pod-selector=app=probed")
		worker.Exec(t, "systemctl", "restart", "kubelet")
		l.Kubectl(t, "uncordon", worker.PrivateDNS)
		if tally := prober.Stop(t); len(tally.Failures) > 0 || tally.Succeeded < 5 {
			t.Error(tally)
		}

		prober = l.StartProber(t, worker)
		l.Kubectl(t, "delete", "service", "probed")
		Eventually(t, "a request to fail", func() error {
			_, err := worker.TryExec("grep", "Error", probeLog)
			return err
		})
		if tally := prober.Stop(t); len(tally.Failures) == 0 {
			t.Error(tally)
		}
	})
	t.Run("the writer goes through the balancer, and notices a lost write", func(t *testing.T) {
		writer := l.StartWriter(t)
		count := func() int {
			return strings.Count(l.Kubectl(t, "get", "configmaps", "--selector=writer", "--output=name"), "\n")
		}
		lift := l.Fault(t, "outage", "balancer")
		time.Sleep(7 * time.Second) // longer than a write may take
		before := count()
		lift()
		Eventually(t, "writes to go on", func() error {
			if count() < before+5 {
				return errors.New("there are too few new ones")
			}
			return nil
		})
		if tally := writer.Stop(t); len(tally.Failures) == 0 || tally.LongestGap < 5*time.Second {
			t.Error(tally)
		}

		l.Kubectl(t, "delete", "configmap", writer.acknowledged[0])
		n := &noted{TB: t}
		if writer.Stop(n); !strings.HasPrefix(n.errors, "1 of ") {
			t.Errorf("after one write was deleted, Stop said %q", n.errors)
		}
	})
	t.Run("a node that reboots itself boots again", func(t *testing.T) {
		before := worker.BootID(t)
		// The reboot may end the command before that returns.
		_, _ = worker.TryExec("systemctl", "reboot")
		Eventually(t, "a new boot ID", func() error {
			id, err := worker.TryExec("cat", bootIDFile)
			if strings.TrimSpace(id) == before {
				return errors.New("it is the same")
			}
			return err
		})
		l.WaitKubectl(t, worker.BootID(t), "get", "node", worker.PrivateDNS, "--output=jsonpath={.status.nodeInfo.bootID}")
		l.WaitReady(t, worker)
	})
}
