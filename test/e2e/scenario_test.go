//go:build e2e

package e2e

import (
	"errors"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// This file has what scenarios of every kind share.

// backupName matches a backup's name, which is the cluster's ID and a time.
var backupName = regexp.MustCompile(`[\w-]+/\d{8}T\d{6}Z`)

// part is a subtest that needs those before it to have passed.
type part struct {
	name string
	run  func(*testing.T)
}

func inOrder(t *testing.T, parts []part) {
	for _, p := range parts {
		if !t.Run(p.name, p.run) {
			return
		}
	}
}

// awaitStatus waits until a node's status has a phrase. It reads the JSON, whose lines are not wrapped.
func awaitStatus(t *testing.T, node *lab.Node, phrase string) {
	t.Helper()
	awaitStatusWithin(t, lab.Patience, node, phrase)
}

// awaitStatusWithin is awaitStatus with its own limit.
func awaitStatusWithin(t *testing.T, limit time.Duration, node *lab.Node, phrase string) {
	t.Helper()
	lab.Within(t, limit, "the status of "+node.Name+" to say "+phrase, func() error {
		if !strings.Contains(node.Status("--json"), phrase) {
			return errors.New(node.Status())
		}
		return nil
	})
}

// wantScript waits until a script succeeds on each node.
func wantScript(t *testing.T, script string, nodes ...*lab.Node) {
	t.Helper()
	for _, node := range nodes {
		lab.Eventually(t, script+" on "+node.Name, func() error {
			_, err := node.TryExec("bash", "-euc", script)
			return err
		})
	}
}
