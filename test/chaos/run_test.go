//go:build e2e

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/nodeboot/nodeboot/test/chaos/trip"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// scenario is one node's bootstrap, cut at each of its points: by power loss at those in power,
// and by SIGKILL at the rest.
type scenario struct {
	name, profile string
	points, power []trip.Point
}

// run builds one cluster from each list of scenarios, whose first is the founder's.
func run(t *testing.T, record *results, name string, clusters ...[]scenario) {
	wanted := func(s scenario) bool { return record.wants(name, s.name) }
	if name != "" && !slices.ContainsFunc(slices.Concat(clusters...), wanted) {
		t.Fatalf("there is no case %q", name)
	}
	tripwire := buildTripwire(t)
	for i, scenarios := range clusters {
		if !slices.ContainsFunc(scenarios, wanted) {
			continue
		}
		t.Run(fmt.Sprint("cluster-", i+1), func(t *testing.T) {
			c := &cluster{Lab: lab.Up(t, spec), tripwire: tripwire}
			for i, s := range scenarios {
				switch {
				case wanted(s):
					var result result
					result.Passed = t.Run(s.name, func(t *testing.T) { c.torment(t, s, &result) })
					if record.put(t, s.name, result); !result.Passed {
						return // the cases after it would only fail for its reason
					}
				case s.profile == "control-plane" && slices.ContainsFunc(scenarios[i:], wanted):
					c.add(c.Launch(t, s.profile))
					c.requireWhole(t)
				}
			}
		})
	}
}

func buildTripwire(t *testing.T) string {
	tripwire := filepath.Join(t.TempDir(), "tripwire")
	build := exec.Command("go", "build", "-o", tripwire, "./tripwire")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build the tripwire: %v\n%s", err, out)
	}
	return tripwire
}

type cluster struct {
	*lab.Lab
	tripwire string
	planes   []*lab.Node
	// canary is the UID of an object that was written once the cluster was published.
	canary string
}

const holdAgent = "[Service]\nExecStartPre=/bin/sh -c 'until test -e " + trip.Armed + "; do sleep 0.05; done'\n"

func (c *cluster) add(node *lab.Node) *lab.Node {
	if node.Profile == "control-plane" {
		c.planes = append(c.planes, node)
	}
	return node
}

// launchWired launches a node whose agent waits at each boot for the tripwire's first order.
func (c *cluster) launchWired(t *testing.T, profile string) *lab.Node {
	return c.add(c.Launch(t, profile, "--file", "/usr/local/bin/tripwire="+c.tripwire,
		"--file", "/etc/systemd/system/nodeboot.service.d/tripwire.conf="+lab.WriteFile(t, holdAgent)))
}

func (c *cluster) torment(t *testing.T, s scenario, result *result) {
	node := c.launchWired(t, s.profile)
	order := trip.Order{Points: slices.Clone(s.points)}
	for {
		landing := await(t, node, order)
		if landing.Point == "" {
			break
		}
		if c.canary == "" && (landing.Stage == "seeding" || landing.Stage == "joined") {
			c.writeCanary(t)
		}
		here := func(p trip.Point) bool { return p.Name == landing.Point }
		order.Points, order.Kill = slices.DeleteFunc(order.Points, here), !slices.ContainsFunc(s.power, here)
		how := "SIGKILL"
		if !order.Kill {
			how = "power-off"
			node.PowerOff(t, "--lose-unsynced")
			node.Start(t)
		}
		result.Kills = append(result.Kills, fmt.Sprintf("%s at %s: %s", how, landing.Point, landing.Seen))
		t.Log(result.Kills[len(result.Kills)-1])
	}
	// A point can pass between two looks. It is then not counted as a kill.
	for _, p := range order.Points {
		result.Missed = append(result.Missed, p.Name)
		t.Log("missed", p.Name)
	}
	if len(result.Kills) == 0 {
		t.Error("no kill landed")
	}
	c.requireWhole(t)
}

func await(t *testing.T, node *lab.Node, order trip.Order) trip.Landing {
	t.Helper()
	landing, err := tryAwait(node, order)
	if err != nil {
		t.Fatal(err)
	}
	return landing
}

func tryAwait(node *lab.Node, order trip.Order) (landing trip.Landing, err error) {
	text, err := json.Marshal(order)
	if err != nil {
		return landing, err
	}
	out, err := node.TryExec("/usr/local/bin/tripwire", string(text))
	if err == nil {
		err = json.Unmarshal([]byte(out), &landing)
	}
	return landing, err
}

// writeCanary works before kubeadm's admin has any rights, and while the agent is frozen. Only the founder
// has super-admin.conf, and that may be any of the control planes that were launched together.
func (c *cluster) writeCanary(t *testing.T) {
	t.Helper()
	const write = `echo '{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "canary"}}' |
		kubectl --kubeconfig=/etc/kubernetes/super-admin.conf --server="https://$0:6443" apply --server-side --validate=false -f - -o 'jsonpath={.metadata.uid}'`
	lab.Eventually(t, "the canary to be written", func() (failures error) {
		for _, plane := range c.planes {
			uid, err := plane.TryExec("sh", "-ec", write, plane.Address)
			if err == nil {
				c.canary = uid
				return nil
			}
			failures = errors.Join(failures, err)
		}
		return failures
	})
}

func (c *cluster) requireWhole(t *testing.T) {
	t.Helper()
	c.WaitDone(t)
	c.WaitReady(t)
	c.WaitEtcd(t, c.planes...)
	if c.canary == "" {
		c.writeCanary(t)
	}
	c.WaitKubectl(t, c.canary, "get", "configmap", "canary", "--output=jsonpath={.metadata.uid}")
}
