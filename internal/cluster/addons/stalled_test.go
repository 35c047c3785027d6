package addons

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clienttesting "k8s.io/client-go/testing"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestStalledPodIsDeletedButNeverItsNamesake(t *testing.T) {
	labels := map[string]string{"k8s-app": "controller"}
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: "argocd", Name: "controller", UID: "set"},
		Spec:       appsv1.StatefulSetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		Status:     appsv1.StatefulSetStatus{Replicas: 1},
	}
	takenBack := &appsv1.ControllerRevision{Revision: 3, ObjectMeta: metav1.ObjectMeta{
		Namespace: "argocd", Name: "good", Labels: labels, OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(true)}},
	}}
	pod := addonstest.Pod(t, "argocd", "controller", imageMissing)
	pod.UID = "broken"
	api := addonstest.NewWorld(t, addonstest.ReadyNode("master"), set, takenBack, pod).API
	workloads := []kube.Workload{{Kind: kube.DaemonSet, Namespace: "argocd", Name: "absent"}, {Kind: kube.StatefulSet, Namespace: "argocd", Name: "controller"}}

	finding, err := CheckStalled(t.Context(), api.Client, workloads, spec.Rollout{})
	if err != nil || len(finding.Changes) != 1 {
		t.Fatalf("got %v, %v", finding.Changes, err)
	}
	api.Typed.ClearActions()
	for range 2 { // the second time, the pod has gone
		if err := enginetest.Apply(t, nil, finding, nil); err != nil {
			t.Fatal(err)
		}
	}
	// A StatefulSet's next pod has the same name.
	if deletion := api.Typed.Actions()[0].(clienttesting.DeleteAction); *deletion.GetDeleteOptions().Preconditions.UID != pod.UID {
		t.Errorf("got %+v", deletion)
	}
	if finding, err = CheckStalled(t.Context(), api.Client, workloads, spec.Rollout{}); err != nil || len(finding.Changes) > 0 {
		t.Errorf("afterwards, got %v, %v", finding.Changes, err)
	}
}
