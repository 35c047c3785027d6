//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// As when the instances of an Auto Scaling group are all shut down, and the group replaces them.
func TestThreeControlPlanesComeBack(t *testing.T) {
	l := lab.Up(t, "name: demo\nargocd: {enabled: false}\n", "--infrastructure", "control-plane=3")
	l.WaitDone(t)
	l.Kubectl(t, "create", "configmap", "last-words")
	var all errgroup.Group
	for _, n := range l.Nodes(t) {
		all.Go(func() error { _, err := l.Try("terminate", n.Name, "--orderly"); return err })
	}
	// The new ones start while the old are still shutting down, but too late to join them.
	lab.Eventually(t, "the API servers to stop", func() error {
		if _, err := l.TryKubectl("get", "--raw=/readyz", "--request-timeout=3s"); err == nil {
			return errors.New("one is ready")
		}
		return nil
	})
	planes := []*lab.Node{l.Launch(t, "control-plane"), l.Launch(t, "control-plane"), l.Launch(t, "control-plane")}
	if err := all.Wait(); err != nil {
		t.Fatal(err)
	}

	l.WaitDone(t, planes...)
	l.WaitEtcd(t, planes...)
	l.Kubectl(t, "get", "configmap", "last-words")
	restorers := 0
	for _, n := range planes {
		restorers += strings.Count(n.Journal(t, "nodeboot"), "putting the data in place")
		awaitStatus(t, n, "from the backup")
	}
	if restorers != 1 {
		t.Errorf("%d control planes restored", restorers)
	}
}
