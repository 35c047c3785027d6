package coredns

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
)

func TestCoreDNSGainsANewTaintsTolerationAndKeepsItsOwn(t *testing.T) {
	dns := addonstest.Deployment("kube-system", "coredns", 0)
	dns.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "own"}, {Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}}
	dns.Annotations = map[string]string{spreadAnnotation: "true"}
	w := addonstest.NewWorld(t, dns)
	if finding, err := checkDeployment(t.Context(), w.Env("")); len(finding.Changes) > 0 || err != nil {
		t.Fatalf("kubeadm's own would be changed: %v", err)
	}
	w.Install(New(w.Env(`defaults: {taints: ["role=master:NoSchedule"]}`)).Step())
	dns, err := w.API.AppsV1().Deployments("kube-system").Get(t.Context(), "coredns", metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if got := dns.Spec.Template.Spec.Tolerations; len(got) != 3 || got[0].Key != "own" || got[2].Value != "master" {
		t.Errorf("tolerations: %v", got)
	}
}

func TestSpreadingComesToAnEarlierClusterAsARestart(t *testing.T) {
	w := addonstest.NewWorld(t, spreadable(""))
	finding, err := checkDeployment(t.Context(), w.Env(""))
	if err != nil || len(finding.Changes) != 1 || finding.Changes[0].Restarts != "coredns" {
		t.Fatalf("got %v, %v", finding.Changes, err)
	}
	w.Install(New(w.Env("")).Step())
	if dns, err := deployment(t.Context(), w.API.Client); err != nil || dns.Annotations[spreadAnnotation] != "true" {
		t.Errorf("got %v, %v", dns, err)
	}
}
