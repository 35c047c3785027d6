package coredns

import (
	"context"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/kube/kubetest"
)

func spreadable(annotation string) *appsv1.Deployment {
	dns := addonstest.Deployment("kube-system", "coredns", 2)
	dns.Annotations, dns.Status.Replicas = map[string]string{spreadAnnotation: annotation}, 2
	dns.Spec.Template.Labels = dns.Spec.Selector.MatchLabels
	dns.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}}
	return dns
}

func TestReplicasAreSpreadWhereTheyCanBe(t *testing.T) {
	type world struct {
		dns            *appsv1.Deployment
		master, worker *corev1.Node
		newer          *corev1.Pod
		budgets        []runtime.Object
	}
	budgetNamed := func(name string) runtime.Object {
		b := budget(spreadable("true"))
		b.Namespace, b.Name = "kube-system", name
		return b
	}
	const budgeted, moved = "create poddisruptionbudgets", "evict newer"

	for name, c := range map[string]struct {
		edit func(*world)
		want string
	}{
		"on one node":         {func(*world) {}, budgeted + ", " + moved},
		"spread already":      {func(w *world) { w.newer.Spec.NodeName = "worker" }, budgeted},
		"one is not ready":    {func(w *world) { w.newer.Status.Conditions = nil }, budgeted},
		"a cordoned worker":   {func(w *world) { w.worker.Spec.Unschedulable = true }, budgeted},
		"a worker just ready": {func(w *world) { w.worker.Status.Conditions[0].LastTransitionTime = metav1.Now() }, budgeted},
		"a tainted worker":    {func(w *world) { w.worker.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: "NoSchedule"}} }, ""},
		"a node selector":     {func(w *world) { w.dns.Spec.Template.Spec.NodeSelector = map[string]string{"dns": "yes"} }, ""},
		"turned off":          {func(w *world) { w.dns = spreadable("false") }, ""},
		"an earlier cluster":  {func(w *world) { w.dns = spreadable("") }, ""},
		"the user's budget":   {func(w *world) { w.budgets = append(w.budgets, budgetNamed("dns")) }, moved},
		"that comes later": {
			func(w *world) { w.budgets = append(w.budgets, budgetNamed(budgetName), budgetNamed("dns")) },
			"delete poddisruptionbudgets, " + moved,
		},
		"every node is leaving": {
			func(w *world) {
				w.budgets, w.master.Spec.Unschedulable, w.worker.Spec.Unschedulable = append(w.budgets, budgetNamed(budgetName)), true, true
			},
			"delete poddisruptionbudgets",
		},
		"the only worker is lost": {
			func(w *world) {
				w.budgets, w.worker.Status.Conditions = append(w.budgets, budgetNamed(budgetName)), nil
			},
			"delete poddisruptionbudgets",
		},
	} {
		t.Run(name, func(t *testing.T) {
			const ready = `conditions: [{type: Ready, status: "True"}]`
			older := addonstest.Pod(t, "kube-system", "coredns", ready)
			w := world{dns: spreadable("true"), master: addonstest.ReadyNode("master"), worker: addonstest.ReadyNode("worker"), newer: older.DeepCopy()}
			w.newer.Name, w.newer.CreationTimestamp = "newer", metav1.NewTime(time.Now())
			c.edit(&w)

			api := kubetest.New(t, append(w.budgets, w.dns, older, w.newer)...)
			var did []string
			api.Typed.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
				if create, ok := action.(clienttesting.CreateActionImpl); ok && action.GetSubresource() == "eviction" {
					did = append(did, "evict "+create.Object.(*policyv1.Eviction).Name)
					return true, nil, nil // as if the scheduler chose the same node again
				}
				if verb := action.GetVerb(); verb == "create" || verb == "delete" {
					did = append(did, verb+" "+action.GetResource().Resource)
				}
				return false, nil, nil
			})

			s := &Spreader{Kube: api.Client, Nodes: func(context.Context) ([]*corev1.Node, error) {
				return []*corev1.Node{w.master, w.worker}, nil
			}}
			for range 4 {
				finding, err := s.Check(t.Context(), nil)
				if err == nil && len(finding.Changes) > 0 {
					err = finding.Apply.Run(t.Context(), nil)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			if got := strings.Join(did, ", "); got != c.want {
				t.Errorf("did %q, want %q", got, c.want)
			}
		})
	}
}
