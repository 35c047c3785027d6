//go:build e2e && full

package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// TestLabsSideBySide runs a lab with one idle node in each of two checkouts.
func TestLabsSideBySide(t *testing.T) {
	launch := func(t *testing.T, l *lab.Lab) *lab.Node {
		node := l.Launch(t, "worker", "--no-agent")
		lab.Eventually(t, "containerd", func() error {
			_, err := node.TryExec("systemctl", "is-active", "containerd")
			return err
		})
		return node
	}
	ours := lab.Start(t)
	node := launch(t, ours)
	// The node has run without a break if it still has this file, which is in memory.
	node.WriteFile(t, "/run/marker", "")
	image := ours.Run(t, "image")
	checkUndisturbed := func(t *testing.T) {
		t.Helper()
		node.Shell(t, "test -e /run/marker; kubeadm version; systemctl is-active containerd")
	}

	checkout := labSecondCheckout(t)
	theirs := lab.StartIn(t, checkout)
	t.Run("up in another checkout starts a second lab on the same image", func(t *testing.T) {
		launch(t, theirs).Shell(t, "test ! -e /run/marker")
		if got := theirs.Run(t, "image"); got != image {
			t.Errorf("its image is %s, want %s", got, image)
		}
		checkUndisturbed(t)
	})
	t.Run("down ends only its own lab", func(t *testing.T) {
		f := findFootprint(t, theirs)
		theirs.Run(t, "down")
		f.checkGone(t)
		checkUndisturbed(t)
	})
	t.Run("a rebake leaves the other lab its image", func(t *testing.T) {
		theirs.Run(t, "build", "--rebake")
		theirs.Run(t, "up")
		if got := theirs.Run(t, "image"); got == image {
			t.Errorf("after a rebake its image is still %s", got)
		}
		checkUndisturbed(t)
	})
	t.Run("a lab ends with its checkout, and the next up removes what is left", func(t *testing.T) {
		launch(t, theirs)
		f, dir := findFootprint(t, theirs), strings.TrimSpace(theirs.Run(t, "dir"))
		// To the lab, moving is deleting. Moving back lets the test's cleanup run lab down.
		if err := os.Rename(checkout, checkout+".moved"); err != nil {
			t.Fatal(err)
		}
		defer func() {
			if err := os.Rename(checkout+".moved", checkout); err != nil {
				t.Error(err)
			}
		}()
		lab.Eventually(t, "the supervisor to exit", func() error {
			if _, began := processStat(f.supervisor); began != "" {
				return errors.New("it is running")
			}
			return nil
		})
		checkUndisturbed(t)
		ours.Run(t, "up")
		f.checkGone(t)
		if _, err := os.Stat(filepath.Dir(dir)); err == nil {
			t.Errorf("%s is still there", filepath.Dir(dir))
		}
	})
}

// labSecondCheckout returns a checkout with its own bin/lab, and links to all else that the lab reads.
func labSecondCheckout(t *testing.T) string {
	t.Helper()
	checkout := filepath.Join(t.TempDir(), "checkout")
	const script = `mkdir -p "$1/bin"; cp "$0/bin/lab" "$1/bin"; ln -s "$0/bin/agent" "$1/bin"
		ln -s "$0/test" "$0/internal" "$0/packaging" "$0/cloud-init" "$1"`
	if out, err := exec.Command("sh", "-ec", script, lab.Checkout(t), checkout).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return checkout
}

const labFelixSpec = `
name: felix
argocd: {enabled: false}
reconcile: {interval: 5s}
calico:
  patches:
    - target: {kind: DaemonSet, name: calico-node}
      patch: [{op: add, path: /spec/template/spec/containers/0/env/-, value: {name: LAB_FELIX, value: %q}}]
`

// TestLabBreaksFelix breaks the stand-in for calico-node in each way, and repairs it.
func TestLabBreaksFelix(t *testing.T) {
	l := lab.Up(t, fmt.Sprintf(labFelixSpec, "unready"), "control-plane=1")
	waitForPod := func(want, path string) {
		t.Helper()
		l.WaitKubectl(t, want, "get", "pods", "--namespace=kube-system", "--selector=k8s-app=calico-node",
			"--output=jsonpath={.items[*].status.containerStatuses[0]."+path+"}")
	}
	// As with the real Calico, the Node is Ready although Felix isn't.
	l.WaitReady(t)
	lab.Eventually(t, "the readiness probe to fail", func() error {
		events, err := l.TryKubectl("events", "--namespace=kube-system", "--types=Warning")
		if err == nil && !strings.Contains(events, "felix is not ready: LAB_FELIX is unready") {
			return fmt.Errorf("the warnings are:\n%s", events)
		}
		return err
	})
	waitForPod("false", "ready")

	l.Publish(t, fmt.Sprintf(labFelixSpec, "crash"))
	waitForPod("1", "lastState.terminated.exitCode")

	l.Publish(t, fmt.Sprintf(labFelixSpec, ""))
	waitForPod("true", "ready")
}

// TestLabAWSByName checks that a proxy can carry a node's calls to the lab's AWS.
func TestLabAWSByName(t *testing.T) {
	l := lab.Start(t)
	proxy := l.Launch(t, "worker", "--no-agent", "--name", "proxy", "--address", "10.0.9.9",
		"--file", "/srv/proxy.py="+filepath.Join(lab.Checkout(t), "test/e2e/testdata/proxy.py"))
	lab.Eventually(t, "the proxy to start", func() error {
		_, err := proxy.TryExec("systemd-run", "--unit=proxy", "python3", "/srv/proxy.py")
		return err
	})
	l.S3(t, "PUT", "/backups", "")
	l.Publish(t, `
name: by-name
argocd: {enabled: false}
backup: {bucket: backups}
defaults:
  proxy: {http: "http://10.0.9.9:3128"}
`)
	node := l.Launch(t, "control-plane", "--aws-by-name")
	l.WaitDone(t, node)
	lab.Eventually(t, "a backup to be stored", func() error {
		if !slices.ContainsFunc(l.Calls(t), func(c lab.Call) bool { return c.Action == "s3:PutObject" && c.Status == 200 }) {
			return errors.New("no s3:PutObject has succeeded")
		}
		return nil
	})
	log := proxy.Journal(t, "proxy")
	for _, want := range []string{"POST http://aws.lab.test:4566/", "PUT http://aws.lab.test:4566/backups/"} {
		if !strings.Contains(log, want) {
			t.Errorf("the proxy's log lacks %q:\n%s", want, log)
		}
	}
}
