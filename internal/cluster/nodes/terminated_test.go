package nodes

import (
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/instances/instancestest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func nodeWith(name, providerID string, ready corev1.ConditionStatus) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: providerID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, LastTransitionTime: metav1.Now()}}},
	}
}

func TestOnlyTheNodeOfAGoneInstanceGivesUpItsName(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, ec2 := kubetest.New(t,
			nodeWith("gone", "aws:///eu-west-1a/i-gone", "Unknown"),
			nodeWith("stopped", "aws:///eu-west-1a/i-stopped", "Unknown"),
			nodeWith("healthy", "aws:///eu-west-1a/i-healthy", "True"),
			nodeWith("abroad", "aws:///us-east-1a/i-abroad", "Unknown"),
			nodeWith("metal", "", "Unknown"),
		), &instancestest.Cloud{Err: errors.New("throttled")}
		r := &Cleaner{Kube: cluster.Client, Terminated: ec2.Terminated, Region: "eu-west-1"}
		if finding, err := r.Check(t.Context(), nil); err == nil || len(finding.Changes) > 0 {
			t.Fatalf("with EC2 down: %v, %v", finding.Changes, err)
		}
		ec2.Err = nil
		for range 720 {
			finding, err := r.Check(t.Context(), nil)
			if err = errors.Join(err, enginetest.Apply(t, nil, finding, nil)); err != nil {
				t.Fatal(err)
			}
			time.Sleep(5 * time.Second)
		}
		left, _ := r.Kube.CachedNodes().List(t.Context())
		if len(left) != 4 || slices.ContainsFunc(left, func(n *corev1.Node) bool { return n.Name == "gone" }) {
			t.Errorf("left: %v", left)
		}
		if !slices.Equal(ec2.Asked[0], []string{"i-gone", "i-stopped"}) || len(ec2.Asked) > 70 {
			t.Errorf("asked %d times in an hour, first about %v", len(ec2.Asked), ec2.Asked[0])
		}
	})
}

func TestNewStewardDoesNotWaitForATerminatedControlPlaneToLookDead(t *testing.T) {
	pod := func(name, node, owner string) *corev1.Pod {
		owners := []metav1.OwnerReference{{Kind: owner, Controller: new(true)}}
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "a", OwnerReferences: owners}, Spec: corev1.PodSpec{NodeName: node}}
	}
	old := nodeWith("gone", "aws:///eu-west-1a/i-gone", "True")
	old.Labels = map[string]string{kubeadm.ControlPlaneRole: ""}
	cluster := kubetest.New(t, old, pod("dns", "gone", "ReplicaSet"), pod("job", "gone", "Job"), pod("web", "healthy", "ReplicaSet"))
	r := &Cleaner{Kube: cluster.Client, Terminated: (&instancestest.Cloud{}).Terminated, Region: "eu-west-1"}
	finding, err := r.Check(t.Context(), nil)
	if err := enginetest.Apply(t, nil, finding, err); err != nil {
		t.Fatal(err)
	}
	pods, err := cluster.CoreV1().Pods("a").List(t.Context(), metav1.ListOptions{})
	if err != nil || len(pods.Items) != 2 || slices.ContainsFunc(pods.Items, func(p corev1.Pod) bool { return p.Name == "dns" }) {
		t.Errorf("left: %v, %v", pods, err)
	}
}
