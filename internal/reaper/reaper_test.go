package reaper

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/etcd"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// cloud says that the instance i-gone is gone, and no other.
type cloud struct {
	err   error
	asked [][]string
}

func (c *cloud) gone(_ context.Context, recorded map[string]time.Time) (map[string]bool, error) {
	c.asked = append(c.asked, slices.Sorted(maps.Keys(recorded)))
	return map[string]bool{"i-gone": true}, c.err
}

func node(name, providerID string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.Now()}}},
	}
}

func TestOnlyTheNodeOfAGoneInstanceGivesUpItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, ec2 := kubetest.New(t,
			node("gone", "aws:///eu-west-1a/i-gone", "Unknown"),
			node("stopped", "aws:///eu-west-1a/i-stopped", "Unknown"),
			node("healthy", "aws:///eu-west-1a/i-healthy", "True"),
			node("abroad", "aws:///us-east-1a/i-abroad", "Unknown"),
			node("metal", "", "Unknown"),
		), &cloud{err: errors.New("throttled")}
		r := &Nodes{Kube: cluster.Client, Mirror: cluster.MirrorNodes(), Gone: ec2.gone, Region: "eu-west-1"}
		if plan, err := r.Plan(t.Context()); err == nil || len(plan.Changes) > 0 {
			t.Fatalf("with EC2 down: %v, %v", plan.Changes, err)
		}
		ec2.err = nil
		for range 720 {
			plan, err := r.Plan(t.Context())
			if err = errors.Join(err, plan.ApplyEach(t.Context())); err != nil {
				t.Fatal(err)
			}
			time.Sleep(5 * time.Second)
		}
		left, _ := r.Mirror.List(t.Context())
		if len(left) != 4 || slices.ContainsFunc(left, func(n *corev1.Node) bool { return n.Name == "gone" }) {
			t.Errorf("left: %v", left)
		}
		if !slices.Equal(ec2.asked[0], []string{"i-gone", "i-stopped"}) || len(ec2.asked) > 70 {
			t.Errorf("asked %d times in an hour, first about %v", len(ec2.asked), ec2.asked[0])
		}
	})
}

// fakeEtcd has a healthy voter, and a second member at 10.0.0.2.
type fakeEtcd struct {
	learner, silent bool
	removed         []uint64
}

func (e *fakeEtcd) Members(context.Context) (etcd.Members, error) {
	return etcd.Members{{ID: 1, PeerURL: "https://10.0.0.1:2380"}, {ID: 2, PeerURL: "https://10.0.0.2:2380", Learner: e.learner}}, nil
}

func (e *fakeEtcd) Healthy(_ context.Context, address netip.Addr) error {
	if e.silent && address.String() == "10.0.0.2" {
		return errors.New("silent")
	}
	return nil
}

func (e *fakeEtcd) Remove(_ context.Context, id uint64) error {
	e.removed = append(e.removed, id)
	return nil
}

func TestMemberIsRemovedOnlyOnEvidence(t *testing.T) {
	for _, test := range []struct {
		name    string
		etcd    fakeEtcd
		holders []string // of the address
		ec2Err  error
		after   time.Duration
		removed bool
	}{
		{name: "its instance is gone", etcd: fakeEtcd{silent: true}, holders: []string{"i-gone"}, removed: true},
		{name: "its instance is stopped", etcd: fakeEtcd{silent: true}, holders: []string{"i-stopped"}, after: 48 * time.Hour},
		{name: "a replacement has registered the address", etcd: fakeEtcd{silent: true}, holders: []string{"i-gone", "i-new"}},
		{name: "nobody has", etcd: fakeEtcd{silent: true}, after: 48 * time.Hour},
		{name: "it answers, whatever old records say", holders: []string{"i-gone"}},
		{name: "EC2 fails", etcd: fakeEtcd{silent: true}, holders: []string{"i-gone"}, ec2Err: errors.New("throttled")},
		{name: "a learner whose instance is gone", etcd: fakeEtcd{learner: true}, holders: []string{"i-gone"}, removed: true},
		{name: "a learner at work", etcd: fakeEtcd{learner: true}, holders: []string{"i-new"}, after: 5 * time.Minute},
		{name: "a learner that never finishes", etcd: fakeEtcd{learner: true}, holders: []string{"i-new"}, after: 11 * time.Minute, removed: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var records []rendezvous.Member
				for _, id := range test.holders {
					records = append(records, rendezvous.Member{Instance: id, Address: netip.MustParseAddr("10.0.0.2")})
				}
				r := &Members{
					Gone:    (&cloud{err: test.ec2Err}).gone,
					Records: func(context.Context) ([]rendezvous.Member, error) { return records, nil },
				}
				_, _ = r.Plan(t.Context(), &test.etcd)
				time.Sleep(test.after)
				plan, err := r.Plan(t.Context(), &test.etcd)
				if err := errors.Join(err, plan.ApplyEach(t.Context())); !errors.Is(err, test.ec2Err) {
					t.Fatal(err)
				}
				if got := test.etcd.removed; slices.Equal(got, []uint64{2}) != test.removed || slices.Contains(got, 1) {
					t.Errorf("removed %v", got)
				}
			})
		})
	}
}
