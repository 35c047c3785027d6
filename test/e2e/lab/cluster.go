package lab

import (
	"fmt"
	"strings"
	"testing"
)

// Kubectl runs kubectl against any living control plane.
func (l *Lab) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return l.Run(t, append([]string{"kubectl", "--"}, args...)...)
}

// TryKubectl is Kubectl that returns the error.
func (l *Lab) TryKubectl(args ...string) (string, error) {
	return l.Try(append([]string{"kubectl", "--"}, args...)...)
}

// Apply applies a manifest's text.
func (l *Lab) Apply(t testing.TB, manifest string) {
	t.Helper()
	// Older kubectl takes whatever starts with a brace for JSON.
	l.runInput(t, "---\n"+manifest, "kubectl", "--", "apply", "--server-side", "--filename", "-")
}

// WaitKubectl waits until kubectl prints want, give or take surrounding space.
func (l *Lab) WaitKubectl(t testing.TB, want string, args ...string) {
	t.Helper()
	Eventually(t, "kubectl "+strings.Join(args, " "), func() error {
		got, err := l.TryKubectl(args...)
		if err == nil && strings.TrimSpace(got) != want {
			return fmt.Errorf("got %q, want %q", got, want)
		}
		return err
	})
}

// WaitPods waits until every pod is ready. One long `kubectl wait` would never get over a pod that is deleted.
func (l *Lab) WaitPods(t testing.TB) {
	t.Helper()
	Eventually(t, "every pod to be ready", func() error {
		_, err := l.TryKubectl("wait", "pods", "--all", "--all-namespaces", "--for=condition=Ready", "--timeout=0")
		return err
	})
}

// Steward returns the holder of the steward's Lease, which begins with an instance's ID.
func (l *Lab) Steward(t testing.TB) string {
	t.Helper()
	return l.Kubectl(t, "get", "lease", "nodeboot-steward", "--namespace=kube-system", "--output=jsonpath={.spec.holderIdentity}")
}

// WaitReady waits until each node, by default each running one, has a Ready
// Node with its provider ID.
func (l *Lab) WaitReady(t testing.TB, nodes ...*Node) {
	t.Helper()
	if len(nodes) == 0 {
		nodes = l.running(t)
	}
	const readiness = `jsonpath={range .items[*]}{.spec.providerID}={.status.conditions[?(@.type=="Ready")].status}{"\n"}{end}`
	Within(t, 2*Patience, "nodes to be Ready", func() error {
		out, err := l.TryKubectl("get", "nodes", "--output", readiness)
		if err != nil {
			return err
		}
		for _, node := range nodes {
			if !strings.Contains(out, node.ProviderID()+"=True") {
				return fmt.Errorf("%s is not Ready", node.Name)
			}
		}
		return nil
	})
}

// WaitDone waits until agent status exits 0 on each node, by default each running one.
func (l *Lab) WaitDone(t testing.TB, nodes ...*Node) {
	t.Helper()
	if len(nodes) == 0 {
		nodes = l.running(t)
	}
	for _, node := range nodes {
		Within(t, 2*Patience, "the agent on "+node.Name, func() error {
			_, err := node.TryExec("agent", "status")
			return err
		})
	}
}

// WaitGitOps waits until a control plane reports the root Application Synced and Healthy.
func (n *Node) WaitGitOps(t testing.TB) {
	t.Helper()
	n.Exec(t, "agent", "status", "--wait=gitops", "--timeout", (2 * Patience).String())
}

func (l *Lab) running(t testing.TB) []*Node {
	t.Helper()
	var running []*Node
	for _, node := range l.Nodes(t) {
		if node.State == "running" {
			running = append(running, node)
		}
	}
	return running
}

// Dump logs each running node's status and journals, and the cluster's pods.
func (l *Lab) Dump(t testing.TB) {
	t.Helper()
	out, err := l.Try("dump")
	if err != nil {
		out = err.Error()
	}
	t.Log(out)
}
