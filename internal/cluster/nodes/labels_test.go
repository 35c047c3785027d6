package nodes

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/cluster/instances/instancestest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

func foreignNode() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "node-1", Labels: map[string]string{"theirs": "x"}},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "gpu", Effect: "NoExecute"}}},
	}
}

func describe(node *corev1.Node) string {
	node = node.DeepCopy()
	delete(node.Labels, sealLabel)
	text := fmt.Sprint(node.Labels)
	for _, taint := range node.Spec.Taints {
		text += " " + taint.ToString()
	}
	return text
}

// A kubelet that is given a node-role label exits, so the steward has to set it.
func TestLabelsAndTaintsFollowTheSpecAndOthersStay(t *testing.T) {
	cluster := kubetest.New(t, foreignNode())
	cloud := &instancestest.EC2{Instances: []ec2.Instance{instancestest.Instance(1, "worker")}}
	for _, stage := range []struct{ settings, want string }{
		{`{labels: {node-role.kubernetes.io/api: "", tier: a}, taints: ["gpu=a:NoSchedule"]}`,
			"map[node-role.kubernetes.io/api: theirs:x tier:a] gpu:NoExecute gpu=a:NoSchedule"},
		{`{labels: {tier: b}, taints: ["gpu=b:NoSchedule"]}`, "map[theirs:x tier:b] gpu:NoExecute gpu=b:NoSchedule"},
		{`{}`, "map[theirs:x] gpu:NoExecute"},
	} {
		instances := cloud.Cache(t, "defaults: "+stage.settings)
		for _, changes := range []int{1, 0} {
			finding, err := (&Labeller{Kube: cluster.Client, Instances: instances}).Check(t.Context(), nil)
			if err != nil || len(finding.Changes) != changes {
				t.Fatalf("%s: planned %v, %v", stage.settings, finding.Changes, err)
			}
			if err := enginetest.Apply(t, nil, finding, nil); err != nil {
				t.Fatal(err)
			}
		}
		if node, _ := cluster.CoreV1().Nodes().Get(t.Context(), "node-1", metav1.GetOptions{}); describe(node) != stage.want {
			t.Errorf("got %s, want %s", describe(node), stage.want)
		}
	}
}

func TestKubeletCannotClaimOthersTaintsForTheSpec(t *testing.T) {
	node, profile := foreignNode(), &spec.Profile{NodeSettings: spec.NodeSettings{Labels: map[string]string{"tier": "a"}}}
	conform(node, profile)
	node.Annotations[recordAnnotation] = `{"format":1,"labels":["theirs","tier"],"taints":["gpu:NoExecute"]}`
	conform(node, profile)
	if got, want := describe(node), "map[theirs:x tier:a] gpu:NoExecute"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestNodeWithNoProfileByItsTagsIsLeftAlone(t *testing.T) {
	instance := instancestest.Instance(1, "")
	instance.Tags[ec2.StatusTag] = "1 shop worker ready -"
	cluster, cloud := kubetest.New(t, foreignNode()), &instancestest.EC2{Instances: []ec2.Instance{instance}}
	finding, err := (&Labeller{Kube: cluster.Client, Instances: cloud.Cache(t, "defaults: {labels: {tier: a}}")}).Check(t.Context(), nil)
	if err != nil || len(finding.Changes) > 0 {
		t.Errorf("planned %v, %v", finding.Changes, err)
	}
}

func TestProfileOfTheOtherRoleIsNotApplied(t *testing.T) {
	for name, c := range map[string]struct {
		marked           bool
		age              time.Duration
		profile, warning string
		changes          int
	}{
		"a worker tagged as a control plane":  {false, time.Hour, "control-plane", "node-1 is a worker, but the tags of i-1", 0},
		"a control plane tagged as a worker":  {true, time.Second, "worker", "node-1 is a control-plane, but the tags of i-1", 0},
		"a control plane not yet marked":      {false, time.Second, "control-plane", "", 0},
		"a control plane that is just marked": {true, time.Second, "control-plane", "", 1},
	} {
		node := foreignNode()
		node.CreationTimestamp = metav1.NewTime(time.Now().Add(-c.age))
		if c.marked {
			node.Labels[kubeadm.ControlPlaneRole] = ""
		}
		cluster, cloud := kubetest.New(t, node), &instancestest.EC2{Instances: []ec2.Instance{instancestest.Instance(1, c.profile)}}
		finding, err := (&Labeller{Kube: cluster.Client, Instances: cloud.Cache(t, "defaults: {labels: {tier: a}}")}).Check(t.Context(), nil)
		if err != nil || len(finding.Changes) != c.changes || !strings.HasPrefix(finding.Warning, c.warning) || c.warning == "" && finding.Warning != "" {
			t.Errorf("%s: planned %v, warned %q, %v", name, finding.Changes, finding.Warning, err)
		}
	}
}

func TestLargeClusterAtRestCostsOneListingInFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cloud := &instancestest.EC2{}
		var nodes []runtime.Object
		for i := range 2500 {
			cloud.Instances = append(cloud.Instances, instancestest.Instance(i, "worker"))
			nodes = append(nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: cloud.Instances[i].PrivateDNS}})
		}
		cluster, instances := kubetest.New(t, nodes...), cloud.Cache(t, "")
		cache := cluster.CachedNodes()
		go cache.Watch(t.Context(), func() {})
		synctest.Wait()
		cluster.Typed.ClearActions()
		for range 10 {
			if _, err := (&Labeller{Kube: cluster.Client, Instances: instances}).Check(t.Context(), nil); err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Minute)
		}
		if calls := len(cluster.Typed.Actions()); cloud.Calls != 2 || calls != 0 {
			t.Errorf("%d listings of EC2 and %d calls to Kubernetes in ten minutes", cloud.Calls, calls)
		}
	})
}

func TestStartupTaintsAndKarpentersKeysAreLeftToOthers(t *testing.T) {
	const settings = `defaults:
  labels: {tier: a, karpenter.sh/capacity-type: on-demand}
  taints: ["lasting:NoSchedule", "karpenter.sh/unregistered:NoExecute"]
  startupTaints: ["gpu:NoExecute", "removed:NoSchedule"]`
	for nodePool, want := range map[string]string{
		"spot": "map[karpenter.sh/capacity-type:spot theirs:x tier:a] gpu:NoExecute lasting:NoSchedule",
		"":     "map[karpenter.sh/capacity-type:on-demand theirs:x tier:a] gpu:NoExecute lasting:NoSchedule karpenter.sh/unregistered:NoExecute",
	} {
		node, instance := foreignNode(), instancestest.Instance(1, "worker")
		node.Labels["karpenter.sh/capacity-type"], instance.Tags[spec.KarpenterTag] = "spot", nodePool
		cluster, cloud := kubetest.New(t, node), &instancestest.EC2{Instances: []ec2.Instance{instance}}
		finding, err := (&Labeller{Kube: cluster.Client, Instances: cloud.Cache(t, settings)}).Check(t.Context(), nil)
		if err := enginetest.Apply(t, nil, finding, err); err != nil {
			t.Fatal(err)
		}
		if node, _ := cluster.CoreV1().Nodes().Get(t.Context(), "node-1", metav1.GetOptions{}); describe(node) != want {
			t.Errorf("NodePool %q: got %s, want %s", nodePool, describe(node), want)
		}
	}
}

func TestANewNodeIsLabelledAtOnceWhileTheOthersRest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var strangers []runtime.Object
		for i := range 1000 {
			strangers = append(strangers, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("stranger-", i)}})
		}
		cluster, cloud := kubetest.New(t, strangers...), &instancestest.EC2{Instances: []ec2.Instance{instancestest.Instance(1, "worker")}}
		go cluster.CachedNodes().Watch(t.Context(), func() {})
		labeller := &Labeller{Kube: cluster.Client, Instances: cloud.Cache(t, "defaults: {labels: {tier: a}}")}
		for want := range 2 {
			synctest.Wait()
			if finding, err := labeller.Check(t.Context(), nil); err != nil || len(finding.Changes) != want {
				t.Fatalf("planned %v, %v", finding.Changes, err)
			}
			_ = cluster.Typed.Tracker().Add(foreignNode()) // it is there already the second time
		}
	})
}
