//go:build bench

package bench

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var (
	rounds       = flag.Int("rounds", 3, "how often each contender builds a cluster, and nodeboot recovers one")
	dayTwoRounds = flag.Int("day-two-rounds", 2, "how often each contender changes a flag and upgrades")
	idle         = flag.Duration("idle", 6*time.Minute, "how long to watch an idle worker; the default always takes in a full recheck")
)

const (
	workers = 4
	spec    = `
name: bench
argocd:
  rootApp: {repoURL: "` + lab.DemoRepository + `", path: apps, revision: main}
`
)

// TestSideBySide has the contenders take turns, so that a slow spell of the machine hits them all.
func TestSideBySide(t *testing.T) {
	r := newResults()
	defer r.report(t)
	play := newPlayer(t)
	run := func(name string, round int, race func(*testing.T)) {
		if !t.Failed() {
			t.Run(fmt.Sprintf("%s-%d", name, round), race)
		}
	}
	for round := 1; round <= *rounds; round++ {
		for _, c := range []contender{nodeboot(), script(t, "script"), script(t, "tuned"), ansible(play)} {
			run("bootstrap-"+c.name, round, func(t *testing.T) {
				l := lab.Up(t, spec)
				nodes := race(t, l, c, r)
				if c.name == "nodeboot" && round == *rounds {
					measureAgent(t, l, nodes[1], r)
				}
			})
		}
		run("recovery", round, func(t *testing.T) { raceRecovery(t, r) })
	}
	for round := 1; round <= *dayTwoRounds; round++ {
		for _, o := range []operator{nodebootOperator(), ansibleOperator(t, play)} {
			run("day-two-"+o.name, round, func(t *testing.T) { raceDayTwo(t, o, r) })
		}
	}
}

// race builds one cluster, runs the contender again, and adds a worker.
func race(t *testing.T, l *lab.Lab, c contender, r *results) []*lab.Node {
	var began time.Time
	note := func(measure string) { r.add(t, c.name, measure, time.Since(began).Seconds()) }

	began = time.Now()
	busy := busySeconds(t)
	nodes := []*lab.Node{l.Launch(t, "control-plane", c.launchFlags...)}
	for range workers {
		nodes = append(nodes, l.Launch(t, "worker", c.launchFlags...))
	}
	finish := start(t, func() error { return c.build(l, nodes) })
	l.Watch(t, func(string) bool { return true }, "nodes", "--output=name")
	note(registered)
	watchReady(t, l, nodes...)
	note(ready)
	l.Watch(t, is("1"), "deployment", "argocd-repo-server", "--namespace=argocd", `--output=jsonpath={.status.readyReplicas}{"\n"}`)
	note(repoServer)
	l.Watch(t, is("Synced"), "application", "root", "--namespace=argocd", `--output=jsonpath={.status.sync.status}{"\n"}`)
	note(synced)
	r.add(t, c.name, cpu, busySeconds(t)-busy)
	finish()

	l.WaitKubectl(t, "Hello from Git", "get", "configmap", "greeting", "--namespace=hello", "--output=jsonpath={.data.text}")
	l.WaitPods(t)
	if c.rerun != nil {
		began = time.Now()
		if err := c.rerun(l, nodes); err != nil {
			t.Fatal(err)
		}
		note(rerun)
	}

	began = time.Now()
	added := l.Launch(t, "worker", c.launchFlags...)
	finish = start(t, func() error { return c.add(l, append(nodes, added)) })
	watchReady(t, l, added)
	note(join)
	finish()
	return nodes
}

// busySeconds is the time that the machine's cores have spent working, added up.
func busySeconds(t *testing.T) float64 {
	t.Helper()
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		t.Fatal(err)
	}
	stat, err := proc.Stat()
	if err != nil {
		t.Fatal(err)
	}
	all := stat.CPUTotal
	return all.User + all.Nice + all.System + all.IRQ + all.SoftIRQ
}

// start runs a contender beside the stopwatch, and returns the wait for its end.
func start(t *testing.T, work func() error) (finish func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := work(); err != nil {
			t.Error(err)
		}
	}()
	finish = func() { <-done }
	t.Cleanup(finish)
	return finish
}

// watchReady knows Nodes by their provider IDs, so a contender that leaves those out never finishes.
func watchReady(t *testing.T, l *lab.Lab, nodes ...*lab.Node) {
	t.Helper()
	state := map[string]string{}
	l.Watch(t, func(line string) bool {
		id, status, _ := strings.Cut(line, " ")
		state[id] = status
		for _, node := range nodes {
			if state[node.ProviderID()] != "True" {
				return false
			}
		}
		return true
	}, "nodes", `--output=jsonpath={.spec.providerID} {.status.conditions[?(@.type=="Ready")].status}{"\n"}`)
}

func is(want string) func(string) bool {
	return func(line string) bool { return line == want }
}
