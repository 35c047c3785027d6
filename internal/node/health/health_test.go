package health

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// machine is a node that joined an hour ago.
type machine struct {
	*hosttest.Host
	t          *testing.T
	api        *kubetest.Cluster
	containers []containerd.Container
	journal    string
}

func newMachine(t *testing.T, objects ...runtime.Object) *machine {
	m := &machine{Host: hosttest.New(t), t: t, api: kubetest.New(t, objects...)}
	m.Put(state.JoinPath, `{"format": 1, "stage": "joined"}`)
	m.joined(time.Hour)
	m.Handle("journalctl", func(host.Command) (string, error) { return m.journal, nil })
	for _, name := range []string{kubelet.Unit, containerd.Unit} {
		m.SetUnit(name, host.UnitState{Load: "loaded", Active: "active", Sub: "running"})
	}
	return m
}

func ago(d time.Duration) time.Time { return time.Now().Add(-d) }

func (m *machine) joined(d time.Duration) {
	if err := os.Chtimes(m.Path(state.JoinPath), ago(d), ago(d)); err != nil {
		m.t.Fatal(err)
	}
}

func (m *machine) Containers(context.Context) ([]containerd.Container, error) {
	return slices.Clone(m.containers), nil
}

// ran gives a pod of kube-system a container that has printed some lines.
func (m *machine) ran(pod string, running bool, lines ...string) {
	c := containerd.Container{Namespace: "kube-system", Pod: pod, Running: running, Log: "/var/log/pods/" + pod + ".log"}
	m.Put(c.Log, "2026-01-01T00:00:00Z stderr F "+strings.Join(lines, "\n2026-01-01T00:00:01Z stderr F ")+"\n")
	m.containers = append(m.containers, c)
}

// want requires an error whose message or hint has the text, or no error if the text is empty.
func want(t *testing.T, err error, text string) {
	t.Helper()
	if (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error()+"; "+fault.Remedy(err), text) {
		t.Errorf("got %v (%s), want %q", err, fault.Remedy(err), text)
	}
}

func TestServicesMustStayUpAndBeHeard(t *testing.T) {
	const crash = `E0101 00:00:00.000000 1 kubelet.go:1] "Failed to start ContainerManager" err="could not restore state from checkpoint"`
	run := func(unit string, up time.Duration, restarts uint32) func(*machine) {
		return func(m *machine) { m.SetRun(unit, host.UnitRun{Since: ago(up), Restarts: restarts}) }
	}
	for name, c := range map[string]struct {
		arrange func(*machine)
		heard   time.Duration
		want    string
	}{
		"up for long":                         {arrange: run(kubelet.Unit, time.Minute, 7)},
		"restarted a moment ago":              {arrange: run(kubelet.Unit, 3*time.Second, 0), want: "the kubelet has only just started"},
		"restarted, and stayed up":            {arrange: run(kubelet.Unit, 15*time.Second, 0)},
		"up for a while between crashes":      {arrange: run(kubelet.Unit, 25*time.Second, 3), want: "does not stay up: could not restore state from checkpoint"},
		"containerd crashes":                  {arrange: run(containerd.Unit, time.Second, 3), want: "containerd does not stay up"},
		"started by a join a moment ago":      {arrange: func(m *machine) { run(kubelet.Unit, 3*time.Second, 1)(m); m.joined(2 * time.Second) }},
		"not heard since a join a moment ago": {arrange: func(m *machine) { m.joined(2 * time.Second) }, heard: time.Hour},
		"stopped":                             {arrange: func(m *machine) { m.SetUnit(kubelet.Unit, host.UnitState{Active: "inactive"}) }, want: "the kubelet is stopped"},
		"running, and silent":                 {arrange: func(*machine) {}, heard: 30 * time.Second, want: "has not heard from the kubelet since"},
		"heard only before it was started":    {arrange: run(kubelet.Unit, 12*time.Second, 0), heard: 15 * time.Second, want: "has not heard"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: "me"},
				Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: ago(c.heard)}, LeaseDurationSeconds: new(int32(40))},
			})
			m.journal = crash
			c.arrange(m)
			_, err := Services{Kube: m.api.Client, Node: "me"}.Check(t.Context(), m)
			want(t, err, c.want)
		})
	}
}

func TestLastErrorIsTheProgramsOwn(t *testing.T) {
	for log, want := range map[string]string{
		"Error: unknown flag: --nope\nUsage:\n  kube-apiserver [flags]":                                 "unknown flag: --nope",
		`E0101 00:00:00.1 1 run.go:72] "command failed" err="open /etc/audit.yaml: no such file"`:       "open /etc/audit.yaml: no such file",
		"flag provided but not defined: -nope\nUsage:\n\n  etcd [flags]":                                "flag provided but not defined: -nope",
		`{"level":"fatal","ts":"2026","msg":"discovery failed","error":"no member","stacktrace":"a b"}`: `"msg":"discovery failed","error":"no member"`,
		"2026-01-01 00:00:00.000 [ERROR][58] felix/daemon.go 1: no ipset\nexiting":                      "felix/daemon.go 1: no ipset",
		"starting\nout of luck\n\n": "out of luck",
	} {
		if got := lastError(log); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
