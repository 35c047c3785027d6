package lab

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"
)

const (
	// stallLimit is how long a rollout may show no change. It is more than any scenario's rollout.timeout.
	stallLimit = 4 * time.Minute
	// rolloutLimit ends a rollout that keeps changing and gets nowhere.
	rolloutLimit = 25 * time.Minute
)

// RolloutStatus is what agent rollout status --json prints.
type RolloutStatus struct {
	Phase, Revision, Stage, Why, Hint string
	Updated, Total                    int
	Turns                             []struct{ Instance, Stage string }
}

// In returns the instances whose turn is in one of the stages.
func (s RolloutStatus) In(stages ...string) (instances []string) {
	for _, turn := range s.Turns {
		for _, stage := range stages {
			if turn.Stage == stage {
				instances = append(instances, turn.Instance)
			}
		}
	}
	return instances
}

func (s RolloutStatus) String() string {
	return fmt.Sprintf("%s is %s [%s] %d/%d %v %s", s.Revision, s.Phase, s.Stage, s.Updated, s.Total, s.Turns, s.Why)
}

// Rollouts follows a cluster's rollouts as from an administrator's laptop.
type Rollouts struct {
	lab     *Lab
	cluster string
}

// Rollouts also has the agents' journals and turns logged if the test fails.
func (l *Lab) Rollouts(t testing.TB, cluster string) *Rollouts {
	t.Cleanup(func() {
		if t.Failed() {
			l.dumpTurns(t)
		}
	})
	return &Rollouts{l, cluster}
}

func (l *Lab) dumpTurns(t testing.TB) {
	const report = `cat /var/lib/nodeboot/turn.json; echo
		journalctl --quiet --no-pager --no-hostname --lines=300 --unit=nodeboot | cut -c8-500`
	for _, node := range l.running(t) {
		out, err := node.TryExec("sh", "-c", report)
		t.Logf("==== the turn and the agent's journal on %s (%s, %s): %v\n%s", node.Name, node.InstanceID, node.PrivateDNS, err, out)
	}
	out, err := l.TryKubectl("get", "nodes", "--request-timeout=10s", "--output",
		`jsonpath={range .items[*]}{.metadata.name}{"\n  "}{.metadata.annotations.nodeboot/order}{"\n  "}{.metadata.annotations.nodeboot/report}{"\n"}{end}`)
	t.Logf("==== orders and reports: %v\n%s", err, out)
}

// Try runs agent rollout VERB for the cluster.
func (r *Rollouts) Try(verb string, flags ...string) (string, error) {
	return r.lab.TryAgent(append([]string{"rollout", verb, r.cluster}, flags...)...)
}

// Run is Try that logs the output, and fails the test on error. A request that is stored for a steward
// to take later is no error.
func (r *Rollouts) Run(t testing.TB, verb string, flags ...string) {
	t.Helper()
	out, err := r.Try(verb, flags...)
	if err != nil && (verb == "status" || ExitCode(err) != 3) {
		t.Fatal(err)
	}
	t.Logf("agent rollout %s:\n%s", verb, out)
}

// Status looks once, and checks that the exit code fits the phase.
func (r *Rollouts) Status(t testing.TB) (s RolloutStatus) {
	t.Helper()
	out, err := r.Try("status", "--json")
	if json.Unmarshal([]byte(out), &s) != nil {
		t.Fatalf("agent rollout status printed %q: %v", out, err)
	}
	if want, known := map[string]int{"done": 0, "halted": 1, "going": 3, "paused": 3}[s.Phase]; !known || ExitCode(err) != want {
		t.Fatalf("agent rollout status exits %d, and says: %s", ExitCode(err), s)
	}
	return s
}

// Follow logs each change of the status until reached accepts one. It fails the test at once if the
// rollout stops going before that.
func (r *Rollouts) Follow(t testing.TB, what string, reached func(RolloutStatus) bool) RolloutStatus {
	t.Helper()
	began, moved, last := time.Now(), time.Now(), ""
	for ; ; time.Sleep(2 * time.Second) {
		s := r.Status(t)
		if line := s.String(); line != last {
			t.Logf("%s +%3.0fs %s", time.Now().UTC().Format(time.TimeOnly), time.Since(began).Seconds(), line)
			moved, last = time.Now(), line
		}
		switch {
		case reached(s):
			return s
		case s.Phase != "going":
			t.Fatalf("waited for %s, but the rollout is %s: %s\n%s", what, s.Phase, s.Why, s.Hint)
		case time.Since(moved) > stallLimit, time.Since(began) > rolloutLimit:
			t.Fatalf("waited %s for %s: %s", time.Since(began).Round(time.Second), what, s)
		}
	}
}

// Done follows the rollout to its end.
func (r *Rollouts) Done(t testing.TB) RolloutStatus {
	t.Helper()
	return r.Ends(t, "done")
}

// Ends follows the rollout until it stops in a phase, for a reason that has all the phrases.
func (r *Rollouts) Ends(t testing.TB, phase string, phrases ...string) RolloutStatus {
	t.Helper()
	s := r.Follow(t, "the phase "+phase, func(s RolloutStatus) bool { return s.Phase == phase })
	for _, phrase := range phrases {
		if !strings.Contains(s.Why, phrase) {
			t.Fatalf("the rollout is %s, but the reason lacks %q: %s", phase, phrase, s.Why)
		}
	}
	return s
}

// Becomes waits for a phase, whatever comes before. It is for changes that no command has announced,
// such as a hand edit, after which the status shows the earlier phase for a while.
func (r *Rollouts) Becomes(t testing.TB, phase string) (s RolloutStatus) {
	t.Helper()
	Eventually(t, "the rollout to be "+phase, func() error {
		if s = r.Status(t); s.Phase != phase {
			return fmt.Errorf("%s", s)
		}
		return nil
	})
	return s
}

// WaitKubernetes waits until every running node has a Ready, schedulable Node, and its programs, its
// static pods and kube-proxy all have a version.
func (l *Lab) WaitKubernetes(t testing.TB, version string) {
	t.Helper()
	for _, node := range l.running(t) {
		l.WaitKubectl(t, "v"+version+" True", "get", "node", node.PrivateDNS, "--output",
			`jsonpath={.status.nodeInfo.kubeletVersion} {.status.conditions[?(@.type=="Ready")].status} {.spec.unschedulable}`)
		programs := "kube-proxy"
		if node.Role == "control-plane" {
			programs += " kube-apiserver kube-controller-manager kube-scheduler"
		}
		// Each program that runs is asked itself, since a tag could lie.
		script := `kubeadm version --output=short
			for name in ` + programs + `; do crictl exec --sync "$(crictl ps --quiet --name "^$name\$")" "$name" --version; done`
		Eventually(t, "Kubernetes "+version+" on "+node.Name, func() error {
			out, err := node.TryExec("bash", "-euc", script)
			if err == nil && strings.Count(out, "v"+version) != 1+len(strings.Fields(programs)) {
				err = fmt.Errorf("kubeadm and %s say:\n%s", programs, out)
			}
			return err
		})
	}
}

// WaitNoDrift waits until agent plan finds nothing to change on any running node.
func (l *Lab) WaitNoDrift(t testing.TB) {
	t.Helper()
	for _, node := range l.running(t) {
		Within(t, time.Minute, "an empty plan on "+node.Name, func() error {
			_, err := node.TryExec("agent", "plan")
			return err
		})
	}
}

// Software returns the checksums of the node's Kubernetes programs and static pods, which a turn that
// goes back must leave as they were.
func (n *Node) Software(t testing.TB) string {
	t.Helper()
	return n.Shell(t, "shopt -s nullglob dotglob; cksum /usr/local/bin/kube{adm,ctl,let} /etc/kubernetes/manifests/*")
}
