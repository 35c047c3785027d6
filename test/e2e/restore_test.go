//go:build e2e && full

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const restoreSpec = `
apiVersion: nodeboot/v1
kind: Cluster
name: demo
argocd: {enabled: false}
backup: {bucket: backups, restore: manual}
`

func restoreRefuses(t *testing.T, n *lab.Node, want string, args ...string) {
	t.Helper()
	_, err := n.TryExec(append([]string{"agent", "restore"}, args...)...)
	if lab.ExitCode(err) != 1 || !strings.Contains(err.Error(), want) {
		t.Errorf("agent restore %v: got %v, want a refusal with %q", args, err, want)
	}
}

func restoreWantCanary(t *testing.T, l *lab.Lab) {
	t.Helper()
	l.WaitKubectl(t, "dHdlZXQ=", "get", "secret", "canary", "-o", "jsonpath={.data.song}")
}

// With restores left to a person, the only control plane is lost, and its replacement has another address.
func TestRestore(t *testing.T) {
	l := lab.Start(t)
	l.S3(t, "PUT", "/backups", "")
	l.Publish(t, restoreSpec)
	id := strings.TrimSpace(l.Parameter(t, "/nodeboot/demo/id"))
	old, worker := l.Launch(t, "control-plane"), l.Launch(t, "worker")
	if out, err := l.TryAgent("fleet", "demo", "--wait", "--count", "2", "--timeout", "3m"); err != nil {
		t.Fatalf("agent fleet: %v\n%s", err, out)
	}
	lab.Eventually(t, "the steward's own backup", func() error {
		if listing := l.S3(t, "GET", "/backups?list-type=2", ""); !strings.Contains(listing, "demo/"+id+"/") {
			return fmt.Errorf("the bucket holds %s", listing)
		}
		return nil
	})
	l.Kubectl(t, "create", "secret", "generic", "canary", "--from-literal=song=tweet")
	t.Log(old.Exec(t, "agent", "backup"))
	newer, next := l.Launch(t, "worker"), l.Launch(t, "control-plane")
	l.WaitReady(t, newer)
	awaitStatus(t, next, old.InstanceID+" is running")
	restoreRefuses(t, next, old.InstanceID+" is not terminated")
	old.Terminate(t)
	awaitStatus(t, next, "agent restore")

	l.S3(t, "PUT", "/backups/demo/"+id+"/20200101T000000Z.zip", "PK damaged")
	restoreRefuses(t, next, "is damaged", id+"/20200101T000000Z")
	if left := next.Shell(t, "find /var/lib/etcd /etc/kubernetes/pki -type f 2>/dev/null || true"); strings.TrimSpace(left) != "" {
		t.Errorf("a refused restore left:\n%s", left)
	}

	t.Log(next.Exec(t, "agent", "restore"))
	restoreWantCanary(t, l)
	restoreRefuses(t, next, "etcd data of its own")
	fresh := l.Launch(t, "worker")
	// The snapshot itself says that a worker is Ready, so look for what only a living kubelet does.
	for _, n := range []*lab.Node{worker, newer, fresh, next} {
		lab.Eventually(t, "kube-proxy on "+n.Name+" to use the new address", func() error {
			pod, err := l.TryKubectl("get", "pods", "-n", "kube-system", "-l", "k8s-app=kube-proxy", "--field-selector", "spec.nodeName="+n.PrivateDNS, "-o", "name")
			if err == nil {
				_, err = l.TryKubectl("logs", "-n", "kube-system", strings.TrimSpace(pod))
			}
			if rules, _ := n.TryExec("iptables-save", "-t", "nat"); err == nil && !strings.Contains(rules, next.Address+":6443") {
				err = fmt.Errorf("no rule leads to %s", next.Address)
			}
			return err
		})
	}
	l.WaitKubectl(t, "", "get", "node", old.PrivateDNS, "--ignore-not-found", "-o", "name")
	l.Kubectl(t, "rollout", "status", "-n", "kube-system", "daemonset/calico-node", "--timeout=90s")
	l.WaitReady(t)
	l.WaitDone(t)

	// As after terraform destroy and apply: nothing is left but the bucket.
	t.Run("under a new cluster ID", func(t *testing.T) {
		// Only the backup that the last voter takes as it leaves can have this.
		l.Kubectl(t, "create", "configmap", "last-words")
		before := l.S3(t, "GET", "/backups?list-type=2", "")
		next.Notice(t, "spot")
		lab.Within(t, 2*lab.Patience, "a last backup", func() error {
			if strings.Count(l.S3(t, "GET", "/backups?list-type=2", ""), "<Key>") == strings.Count(before, "<Key>") {
				return errors.New(next.Status())
			}
			return nil
		})
		for _, n := range []*lab.Node{worker, newer, fresh, next} {
			n.Terminate(t)
		}
		l.Publish(t, restoreSpec+"adopt: true\n", "--new-cluster")
		// The address gives it the name of a Node in the snapshot.
		plane, worker := l.Launch(t, "control-plane", "--address", next.Address), l.Launch(t, "worker")
		awaitStatus(t, plane, "adopt: true")
		restoreRefuses(t, plane, "holds no backup of")
		t.Log(plane.Exec(t, "agent", "restore", id))
		restoreWantCanary(t, l)
		l.Kubectl(t, "get", "configmap", "last-words")
		l.Publish(t, restoreSpec)
		l.Rollouts(t, "demo").Done(t)
		l.WaitReady(t, plane, worker)
	})
}

// One of two control planes is lost, and with it quorum.
func TestRestoreFromLocal(t *testing.T) {
	l := lab.Up(t, "apiVersion: nodeboot/v1\nkind: Cluster\nname: demo\nargocd: {enabled: false}\n", "control-plane=2")
	l.WaitDone(t)
	survivor := l.Node(t, "control-plane-2")
	l.Kubectl(t, "create", "secret", "generic", "canary", "--from-literal=song=tweet")
	restoreRefuses(t, survivor, "has quorum", "--from-local")
	l.Node(t, "control-plane-1").Terminate(t)

	t.Log(survivor.Exec(t, "agent", "restore", "--from-local"))
	restoreWantCanary(t, l)
	l.Launch(t, "control-plane")
	l.WaitDone(t)
	l.WaitReady(t)
}
