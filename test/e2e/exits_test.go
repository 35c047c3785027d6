//go:build e2e && full

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// exitsSpec takes the certificates' validity. The file is the one that unattended-upgrades installs.
const exitsSpec = `name: exits
reconcile: {interval: 3s}
argocd: {enabled: false}
backup: {bucket: backups}
kubernetes:
  endpoint: ` + lab.Endpoint + `
  clusterConfiguration: {certificateValidityPeriod: %s}
defaults:
  files:
    - path: /usr/lib/systemd/logind.conf.d/unattended-upgrades-logind-maxdelay.conf
      content: "[Login]\nInhibitDelayMaxSec=30\n"
`

// exitsWorkload takes a name, a priority class and the seconds that its pod needs to end.
const exitsWorkload = `apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      priorityClassName: %[2]q
      volumes: [{name: log, hostPath: {path: /var/log/exits, type: DirectoryOrCreate}}]
      containers:
        - name: main
          image: docker.io/library/busybox:lab
          volumeMounts: [{name: log, mountPath: /log}]
          command:
            - sh
            - -c
            - trap 'echo %[1]s told >>/log/ends; sleep %[3]d; echo %[1]s ended >>/log/ends; exit' TERM; sleep 3600 & wait
`

type exits struct {
	*lab.Lab
	planes []*lab.Node
	worker *lab.Node
}

// TestOrderlyExits shuts nodes down, and scales them in, in each way that AWS does.
func TestOrderlyExits(t *testing.T) {
	l := lab.Start(t)
	l.S3(t, "PUT", "/backups", "")
	l.Run(t, "up", "--keep", lab.WriteFile(t, fmt.Sprintf(exitsSpec, "8760h")), "control-plane=3", "worker=1")
	e := exits{Lab: l, planes: l.Nodes(t)[:3], worker: l.Node(t, "worker-1")}
	l.WaitDone(t)
	// Seven seconds is more than logind's default delay, and more than the lab's systemd waits for a process.
	l.Apply(t, fmt.Sprintf(exitsWorkload, "ordinary", "", 7))
	l.Apply(t, fmt.Sprintf(exitsWorkload, "critical", "system-cluster-critical", 1))
	e.awaitPods(t)

	t.Run("the kubelet ends pods in order at a reboot", e.reboot)
	t.Run("pods end in order on a node without logind", e.withoutLogind)
	// The budget holds while the next scenario runs, which takes longer than the hook's timeout.
	l.Kubectl(t, "create", "poddisruptionbudget", "keep-one", "--selector=app=ordinary", "--min-available=1")
	e.worker.Notice(t, "Terminated", "--hook-timeout=45s")
	noticed := time.Now()
	t.Run("a raised validity waits for a stopped control plane, and never restarts etcd", e.raisedValidity)
	t.Run("heartbeats keep the hook alive while a budget holds", func(t *testing.T) { e.budget(t, noticed) })
	t.Run("of control planes that are all terminated, one keeps the data", e.allAtOnce)
}

// awaitPods waits until the two pods run, and no other is listed.
func (e exits) awaitPods(t *testing.T) {
	t.Helper()
	e.WaitKubectl(t, "true true", "get", "pods", "--output=jsonpath={.items[*].status.containerStatuses[0].ready}")
	e.WaitKubectl(t, "Running Running", "get", "pods", "--output=jsonpath={.items[*].status.phase}")
}

func (e exits) checkEnds(t *testing.T) {
	t.Helper()
	const want = "ordinary told\nordinary ended\ncritical told\ncritical ended\n"
	if got := e.worker.Shell(t, "touch /var/log/exits/ends; cat /var/log/exits/ends; rm /var/log/exits/ends"); got != want {
		t.Errorf("the pods wrote %q, want %q\n%s", got, want, e.worker.Journal(t, "nodeboot-stop-pods"))
	}
}

func (e exits) reboot(t *testing.T) {
	if locks := e.worker.Exec(t, "systemd-inhibit", "--list"); !strings.Contains(locks, "kubelet") {
		t.Errorf("the kubelet holds no inhibitor lock:\n%s%s", locks, e.worker.Journal(t, "systemd-logind"))
	}
	began := time.Now()
	e.worker.Reboot(t)
	down := time.Since(began)
	e.checkEnds(t)
	e.WaitDone(t, e.worker)
	t.Logf("the shutdown took %s, and the node was ready %s later", down.Round(time.Second), (time.Since(began) - down).Round(time.Second))
	t.Log(e.Kubectl(t, "get", "pods", "--all-namespaces", "--field-selector=spec.nodeName="+e.worker.PrivateDNS))
	e.awaitPods(t)
}

func (e exits) withoutLogind(t *testing.T) {
	// Restarting the unit must stop no pod, or checkEnds would find more lines.
	e.worker.Shell(t, "systemctl restart nodeboot-stop-pods; systemctl mask --now systemd-logind")
	stopped := make(chan error, 1)
	go func() { _, err := e.Try("shutdown", e.worker.Name); stopped <- err }()
	lab.Within(t, 10*time.Second, "the instance to be stopping", func() error {
		if state := e.Node(t, e.worker.Name).State; state != "stopping" {
			return errors.New("it is " + state)
		}
		return nil
	})
	if err := <-stopped; err != nil || e.Node(t, e.worker.Name).State != "stopped" {
		t.Fatalf("it is not stopped: %v", err)
	}
	e.worker.Start(t)
	e.checkEnds(t)
	e.WaitDone(t, e.worker)
	e.awaitPods(t)
}

func (e exits) raisedValidity(t *testing.T) {
	survivors, stopped := e.planes[:2], e.planes[2]
	etcds := func() (ids string) {
		for _, node := range survivors {
			ids += node.Exec(t, "crictl", "ps", "--quiet", "--name", "^etcd$")
		}
		return ids
	}
	before, began := etcds(), time.Now()
	stopped.Shutdown(t)
	t.Logf("the control plane's shutdown took %s", time.Since(began).Round(time.Second))
	e.Publish(t, fmt.Sprintf(exitsSpec, "175200h"))
	// The rollout first offers the stopped one its turn, and goes on when that isn't accepted.
	for _, node := range survivors {
		awaitStatus(t, node, "waits until every control plane is up")
	}

	stopped.Start(t)
	for _, node := range e.planes {
		lab.Eventually(t, node.Name+" to renew", func() error {
			if time.Until(readCertificate(t, node, pki.Dir+"/etcd/peer.crt").NotAfter) < 2*8760*time.Hour {
				return errors.New(node.Status())
			}
			return nil
		})
	}
	e.WaitDone(t, e.planes...)
	for _, node := range e.planes {
		checkEtcdServesItsFiles(t, node)
	}
	if after := etcds(); after != before {
		t.Errorf("etcd was restarted: its containers were\n%sand are\n%s", before, after)
	}
	e.WaitKubectl(t, "", "get", "pods", "--all-namespaces", "--field-selector=status.phase!=Running,status.phase!=Pending", "--output=name")
}

func (e exits) called(t *testing.T, node *lab.Node, action string) bool {
	return slices.ContainsFunc(e.Calls(t), func(c lab.Call) bool { return c.Caller == node.Name && c.Action == action && c.Status == 200 })
}

// awaitHook waits for a completion that Auto Scaling accepted, which it does only before the hook times out.
func (e exits) awaitHook(t *testing.T, node *lab.Node, limit time.Duration) {
	t.Helper()
	lab.Within(t, limit, node.Name+" to complete its hook", func() error {
		if !e.called(t, node, "autoscaling:CompleteLifecycleAction") {
			return errors.New(node.Status())
		}
		return nil
	})
}

func (e exits) budget(t *testing.T, noticed time.Time) {
	time.Sleep(time.Until(noticed.Add(50 * time.Second)))
	awaitStatusWithin(t, time.Minute, e.worker, "The disruption budget keep-one needs 1")
	t.Log(e.worker.Status())
	e.Kubectl(t, "delete", "poddisruptionbudget", "keep-one")
	e.awaitHook(t, e.worker, 40*time.Second)
	e.worker.TerminateOrderly(t)
	e.WaitKubectl(t, "", "get", "node", e.worker.PrivateDNS, "--ignore-not-found")
}

func (e exits) allAtOnce(t *testing.T) {
	e.Kubectl(t, "create", "configmap", "last-words")
	for _, node := range e.planes {
		node.Notice(t, "Terminated")
	}
	var voters []*lab.Node
	for _, node := range e.planes {
		e.awaitHook(t, node, lab.Patience)
	}
	for _, node := range e.planes {
		if _, err := node.TryExec("kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "--server=https://"+node.Address+":6443",
			"--request-timeout=3s", "get", "configmap", "last-words"); err == nil {
			voters = append(voters, node)
		}
	}
	if len(voters) != 1 {
		t.Fatalf("%d control planes still have the data", len(voters))
	}
	e.WaitEtcd(t, voters...)
	if !e.called(t, voters[0], "s3:PutObject") {
		t.Errorf("%s, the last voter, stored no backup", voters[0].Name)
	}
}
