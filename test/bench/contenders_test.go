//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// A contender is one way to turn launched instances into a cluster. Its functions get the control
// plane first, and a new worker last.
type contender struct {
	name        string
	launchFlags []string
	// rerun is nil if the contender can't be run twice.
	build, add, rerun func(*lab.Lab, []*lab.Node) error
}

func nodeboot() contender {
	unaided := func(*lab.Lab, []*lab.Node) error { return nil }
	return contender{name: "nodeboot", build: unaided, add: unaided, rerun: func(_ *lab.Lab, nodes []*lab.Node) error {
		var all errgroup.Group
		for _, node := range nodes {
			all.Go(func() error {
				_, err := node.TryExec("agent", "apply")
				return err
			})
		}
		return all.Wait()
	}}
}

// script is the bare script. As "tuned" it has the settings that nodeboot changes for speed.
func script(t *testing.T, name string) contender {
	run := scriptRunner(t, "TUNED="+strconv.FormatBool(name == "tuned"))
	return contender{
		name: name, launchFlags: []string{"--no-agent"},
		build: func(_ *lab.Lab, nodes []*lab.Node) error { return run("cluster", nodes...) },
		add:   func(_ *lab.Lab, nodes []*lab.Node) error { return run("join", nodes[0], nodes[len(nodes)-1]) },
	}
}

func scriptRunner(t *testing.T, settings ...string) func(job string, nodes ...*lab.Node) error {
	program := filepath.Join(lab.Checkout(t), "bin", "lab")
	return func(job string, nodes ...*lab.Node) error {
		cmd := exec.Command("testdata/script.sh", program, job)
		cmd.Env = append(os.Environ(), settings...)
		for _, n := range nodes {
			cmd.Args = append(cmd.Args, strings.Join([]string{n.Name, n.PrivateDNS, n.Address, n.ProviderID(), labels(n)}, " "))
		}
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("script.sh %s: %w\n%s", job, err, out)
		}
		return nil
	}
}

func ansible(p player) contender {
	everywhere := func(_ *lab.Lab, nodes []*lab.Node) error { return p.play(nodes, "playbook.yaml") }
	return contender{
		name: "ansible", launchFlags: p.launchFlags, build: everywhere, rerun: everywhere,
		add: func(_ *lab.Lab, nodes []*lab.Node) error {
			return p.play(nodes, "playbook.yaml", "--limit", nodes[len(nodes)-1].Name)
		},
	}
}

// labels are those that the agent gives each Node.
func labels(n *lab.Node) string {
	return "topology.kubernetes.io/region=" + lab.Region + ",topology.kubernetes.io/zone=" + n.Zone + ",node.kubernetes.io/instance-type=t3.large"
}
