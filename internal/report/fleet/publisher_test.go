package fleet

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// member is a control plane whose publisher runs.
type member struct {
	*Publisher
	stop func()

	mu     sync.Mutex
	record checkpoint.Record
}

func (c cloud) start(cluster *kubetest.Cluster, n int, changes ...func(*checkpoint.Record)) *member {
	m := &member{record: controlPlane(n)}
	m.change(changes...)
	m.Publisher = &Publisher{Records: c.records, Nodes: cluster.CachedNodes(), Record: func() checkpoint.Record {
		m.mu.Lock()
		defer m.mu.Unlock()
		r := m.record
		r.Steps = slices.Clone(r.Steps)
		return r
	}}
	ctx, stop := context.WithCancel(c.t.Context())
	m.stop = stop
	go m.Run(ctx, func() {})
	return m
}

func (m *member) change(changes ...func(*checkpoint.Record)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, change := range changes {
		change(&m.record)
	}
}

func elect(r *checkpoint.Record)  { r.Steward = []engine.Status{{Name: "backup", State: engine.Done}} }
func depose(r *checkpoint.Record) { r.Steward = nil }

// stays fails unless the cluster has this state at every look during d, and returns the last author.
func (c cloud) stays(state string, d time.Duration) (author string) {
	c.t.Helper()
	for end := time.Now().Add(d); time.Now().Before(end); time.Sleep(5 * time.Second) {
		v := readVerdict(c.t.Context(), &c.Parameters, "demo", "")
		if author = v.Author; v.State != state {
			c.t.Fatalf("%v before the end, the verdict is %+v", time.Until(end), v)
		}
	}
	return author
}

func TestHealthyClusterStaysSoThroughChangesOfSteward(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		cluster := kubetest.New(t)
		first := c.start(cluster, 1, elect)
		time.Sleep(time.Second)
		second, _ := c.start(cluster, 2), c.start(cluster, 3)
		if author, writes := c.stays(healthy, 15*time.Minute), len(c.Parameters.Writes()); author != id(1) || writes > 21 {
			t.Errorf("%d writes in 15 minutes, the last by %s", writes, author)
		}
		first.change(depose)
		if author := c.stays(healthy, 5*time.Minute); author != id(1) {
			t.Errorf("without a steward, %s took over a fresh report", author)
		}
		second.change(elect)
		if author := c.stays(healthy, 10*time.Second); author != id(2) {
			t.Errorf("the new steward leaves the report to %s", author)
		}
		second.stop()
		if author := c.stays(healthy, 10*time.Minute); author == id(2) {
			t.Error("nobody took over")
		}
	})
}

func TestControlPlaneThatIsCutOffLeavesAFreshReportAlone(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		cluster := kubetest.New(t)
		first := c.start(cluster, 1, elect)
		time.Sleep(time.Second)
		second := c.start(cluster, 2)
		first.change(depose, breakEtcd)
		time.Sleep(3 * time.Second)
		c.stays(unhealthy, 20*time.Second)
		second.change(elect)
		time.Sleep(3 * time.Second)
		c.stays(healthy, 10*time.Minute)
	})
}

func TestRestartedDaemonKeepsTheVerdictUntilItHasItsOwn(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		c.report(judge(controlPlane(1)))
		c.start(kubetest.New(t), 1, elect, func(r *checkpoint.Record) { r.Steps[2].State = engine.Pending })
		c.stays(healthy, time.Minute)
		time.Sleep(15 * time.Second)
		c.stays(unhealthy, time.Minute)
	})
}

func TestHungNodeShowsAndClearsWithinSeconds(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Spec: corev1.NodeSpec{ProviderID: "aws:///eu-west-1a/" + id(2)}}
		cluster := kubetest.New(t, node)
		c.node(2, "worker")
		c.start(cluster, 1, elect)
		for _, status := range []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionUnknown, corev1.ConditionTrue} {
			node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
			if _, err := cluster.CoreV1().Nodes().Update(t.Context(), node, metav1.UpdateOptions{}); err != nil {
				t.Fatal(err)
			}
			time.Sleep(9 * time.Second)
			if r := c.look(); (r.Ready == 1) != (status == corev1.ConditionTrue) {
				t.Errorf("with Ready %s:\n%s", status, r.Screen(false))
			}
		}
	})
}

func TestReportIsMaskedAndItsErrorShown(t *testing.T) {
	inCloud(t, func(t *testing.T, c cloud) {
		c.Parameters.Set(c.records.HealthName(), "damaged")
		c.Deny("PutParameter")
		m := c.start(kubetest.New(t), 1, func(r *checkpoint.Record) { r.Steps[5].Warning = "https://git:hunter2@example.com is slow" })
		time.Sleep(time.Second)
		if _, err := m.Check(t.Context(), nil); !strings.Contains(fault.Remedy(err), "allow ssm:PutParameter") {
			t.Errorf("got %v", err)
		}
		c.Intercept(nil)
		time.Sleep(10 * time.Second)
		_, err := m.Check(t.Context(), nil)
		if writes := c.Parameters.Writes(); err != nil || len(writes) != 1 || !strings.Contains(writes[0].Value, "git:[redacted]@") {
			t.Errorf("wrote %v, %v", writes, err)
		}
	})
}

func TestControlPlanesComeFirstAmongTheNodesThatAreNotReady(t *testing.T) {
	plane := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "plane", Labels: map[string]string{kubeadm.ControlPlaneRole: ""}}}
	if got := notReady([]*corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "worker"}}, plane}); !slices.Equal(got, []string{"plane", "worker"}) {
		t.Errorf("got %q", got)
	}
}

func TestRestoreIsReportedForAMonth(t *testing.T) {
	for age, want := range map[time.Duration]int{time.Hour: 1, 2 * restoreShownFor: 0} {
		step := engine.Status{Name: "etcd-data", State: engine.Done, Note: "restored", Gauges: map[string]float64{restoreGauge: float64(time.Now().Add(-age).Unix())}}
		if got := judge(checkpoint.Record{Steps: []engine.Status{step}}).Checks; len(got) != want {
			t.Errorf("after %s: %+v", age, got)
		}
	}
}
