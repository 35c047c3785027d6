package coredns

import (
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const budgetName = "nodeboot-coredns"

// checkBudget finds whether the agent's disruption budget must come or go. It gives way to any other,
// since the API server evicts no pod that two budgets cover.
func checkBudget(ctx context.Context, client *kube.Client, dns *appsv1.Deployment, wanted bool) (engine.Finding, error) {
	budgets := client.PolicyV1().PodDisruptionBudgets(dns.Namespace)
	list, err := budgets.List(ctx, metav1.ListOptions{})
	if err != nil {
		return engine.Finding{}, fmt.Errorf("list the disruption budgets of %s: %w", dns.Namespace, err)
	}
	own := func(b policyv1.PodDisruptionBudget) bool { return b.Name == budgetName }
	rival := func(b policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(b.Spec.Selector)
		return !own(b) && err == nil && selector.Matches(labels.Set(dns.Spec.Template.Labels))
	}

	present := slices.ContainsFunc(list.Items, own)
	wanted = wanted && !slices.ContainsFunc(list.Items, rival)

	var finding engine.Finding
	switch {
	case present == wanted:
		return finding, nil
	case wanted:
		finding = engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			_, err := budgets.Create(ctx, budget(dns), metav1.CreateOptions{FieldManager: kube.Manager})
			return err
		}), "create the disruption budget %s", budgetName)
	default:
		finding = engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			return budgets.Delete(ctx, budgetName, metav1.DeleteOptions{})
		}), "delete the disruption budget %s", budgetName)
	}
	// Neither is a repair, and a budget that report mode left in place would block drains.
	finding.Changes[0].Initial = true
	return finding, nil
}

func budget(dns *appsv1.Deployment) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{
			Name:            budgetName,
			OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: dns.Name, UID: dns.UID}},
		},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:       dns.Spec.Selector,
			MaxUnavailable: new(intstr.FromInt32(1)),
			// A broken CoreDNS must not hold up the drain that may mend it.
			UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
		},
	}
}
