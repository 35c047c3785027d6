package handover

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	endpoint    = "10.0.0.5:6443"
	selfManaged = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: argocd-application-controller, namespace: argocd, annotations: {argocd.argoproj.io/tracking-id: argocd}}`
)

func isWorkload(write string) bool {
	return strings.HasPrefix(write, "deployments/") || strings.Contains(write, "sets/")
}

func TestCheckAtRestRendersNothing(t *testing.T) {
	w := newWorld(t, readyNode("master"))
	w.install(w.agent("").Calico(endpoint))
	w.install(w.agent("").ArgoCD())
	w.source.Asked = nil
	w.wantWrites(w.agent("").Calico(endpoint))
	w.wantWrites(w.agent("").ArgoCD())
	if len(w.source.Asked) > 0 {
		t.Errorf("read %q", w.source.Asked)
	}
}

func TestNoPodStartsBeforeItsCRDsAreEstablished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.slowCRDs = true
		writes, err := w.try(w.agent("").Calico(endpoint))
		wantWait(t, err, "ippools.crd.projectcalico.org is not established")
		if slices.ContainsFunc(writes, isWorkload) {
			t.Errorf("wrote %q", writes)
		}
		w.slowCRDs = false
		w.wantWrites(w.agent("").Calico(endpoint),
			"customresourcedefinitions/ippools.crd.projectcalico.org", "daemonsets/calico-node", "deployments/calico-kube-controllers")
	})
}

// The only node is the control plane: nothing waits for a worker.
func TestAnotherControlPlaneStartsArgoOnceOneNodeHasANetwork(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "calico-node-a", Namespace: "kube-system", Labels: map[string]string{"k8s-app": "calico-node"}},
		Spec:       corev1.PodSpec{NodeName: "master"}, Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	w := newWorld(t, readyNode("master"), pod)
	first := w.agent("").ArgoCD()
	writes, err := w.try(first)
	wantWait(t, err, "no node has a pod network yet")
	if slices.ContainsFunc(writes, isWorkload) || !slices.Contains(writes, "customresourcedefinitions/applications.argoproj.io") {
		t.Errorf("before the network, wrote %q", writes)
	}
	_, err = w.try(first)
	wantWait(t, err, "no node has a pod network yet")

	pod.Status.Phase = corev1.PodRunning
	if _, err := w.api.CoreV1().Pods(pod.Namespace).Update(t.Context(), pod, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	w.wantWrites(w.agent("").ArgoCD(), "deployments/argocd-redis", "deployments/argocd-repo-server", "statefulsets/argocd-application-controller")
	w.wantWrites(first)
}

func TestCoreGetsItsKeysAndDefaultProjectOnce(t *testing.T) {
	w := newWorld(t, readyNode("master"))
	w.install(w.agent("").ArgoCD())
	w.wantWrites(w.agent("").Seeds(), "appprojects/default")
	key, password := w.secret("argocd", "argocd-secret", "server.secretkey"), w.secret("argocd", "argocd-redis", "auth")
	if len(key) < 32 || len(password) < 32 || key == password {
		t.Fatalf("the keys are %q and %q", key, password)
	}
	w.wantWrites(w.agent("argocd: {patches: [{target: {kind: Secret}, patch: {metadata: {labels: {a: b}}}}]}").ArgoCD(),
		"secrets/argocd-secret", "secrets/argocd-redis")
	if w.secret("argocd", "argocd-secret", "server.secretkey") != key || w.secret("argocd", "argocd-redis", "auth") != password {
		t.Error("a second apply changed a key")
	}
}

func TestSpecChangeTouchesOnlyTheObjectsThatItChanges(t *testing.T) {
	w := newWorld(t, readyNode("master"))
	w.install(w.agent("").ArgoCD())
	w.put("{apiVersion: apps/v1, kind: Deployment, metadata: {name: argocd-redis, namespace: argocd}, spec: {replicas: 2}}")
	w.wantWrites(w.agent("").ArgoCD())
	w.wantWrites(w.agent("argocd: {projects: [dev]}").ArgoCD())
	w.wantWrites(w.agent("argocd: {config: {a: b}}").ArgoCD(), "configmaps/argocd-cm")
	w.wantWrites(w.agent("argocd: {config: {a: b}, networkPolicies: false}").ArgoCD(), "delete argocd-redis-network-policy")
	// A pod reads its parameters only as it starts.
	w.wantWrites(w.agent("argocd: {config: {a: b}, networkPolicies: false, params: {reposerver.log.level: warn}}").ArgoCD(),
		"configmaps/argocd-cmd-params-cm", "deployments/argocd-repo-server")
}

func TestMissingObjectComesBackInTheVersionThatWasInstalled(t *testing.T) {
	w := newWorld(t, readyNode("master"))
	w.image.ArgoCD = "v3.5.1"
	w.install(w.agent("").ArgoCD())
	w.remove(ref{"apps/v1", "Deployment", "argocd", "argocd-redis"})
	// This control plane has a newer image, and its agent renders another argocd-cm.
	w.image.ArgoCD, w.source.Asked = "v3.6.7", nil
	w.source.Files["argo-cd"] = strings.Replace(w.source.Files["argo-cd"], "stock: setting", "stock: newer", 1)
	w.wantWrites(w.agent("").ArgoCD(), "deployments/argocd-redis")
	if want := []string{"argo-cd/v3.5.1/core-install.yaml"}; !slices.Equal(w.source.Asked, want) {
		t.Errorf("read %q, want %q", w.source.Asked, want)
	}
}

func TestArgoThatManagesItselfKeepsItsChanges(t *testing.T) {
	w := newWorld(t, readyNode("master"))
	w.install(w.agent("").ArgoCD())
	w.put(selfManaged)
	w.remove(ref{"apps/v1", "Deployment", "argocd", "argocd-redis"})
	w.wantWrites(w.agent("").ArgoCD())
	w.wantWrites(w.agent("argocd: {config: {a: b}}").ArgoCD(), "configmaps/argocd-cm")

	if err := w.api.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), recordName("argocd"), metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	w.wantWrites(w.agent("").ArgoCD())

	// With no controller it can't mend itself.
	w.remove(ref{"apps/v1", "StatefulSet", "argocd", "argocd-application-controller"})
	w.wantWrites(w.agent("").ArgoCD(), "deployments/argocd-redis", "statefulsets/argocd-application-controller")
}

func TestCalicoIsRepairedAndFollowsANewAddress(t *testing.T) {
	w := newWorld(t)
	w.install(w.agent("").Calico(endpoint))
	w.put("{apiVersion: v1, kind: ConfigMap, metadata: {name: calico-config, namespace: kube-system}, data: {calico_backend: bird}}")
	w.wantWrites(w.agent("").Calico(endpoint), "configmaps/calico-config")
	w.wantWrites(w.agent("").Calico("10.0.0.6:6443"), "configmaps/kubernetes-services-endpoint", "daemonsets/calico-node")
}

func TestOnlyAFirstInstallationIsInitial(t *testing.T) {
	w := newWorld(t)
	for _, tc := range []struct {
		sections string
		initial  bool
	}{{"", true}, {"calico: {mtu: 1400}", false}} {
		state, err := w.agent(tc.sections).Calico(endpoint).Check(t.Context())
		if err != nil || len(state.Changes) == 0 || slices.ContainsFunc(state.Changes, func(c host.Change) bool { return c.Initial != tc.initial }) {
			t.Errorf("%q: %+v, %v", tc.sections, state.Changes, err)
		}
		w.install(w.agent(tc.sections).Calico(endpoint))
	}
}

func TestCalicoThatRoutesByBGPIsNotTakenOver(t *testing.T) {
	w := newWorld(t, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "calico-config", Namespace: "kube-system"},
		Data:       map[string]string{"calico_backend": "bird"},
	})
	if writes, err := w.try(w.agent("adopt: true\ncalico: {enabled: true}").Calico("")); !fault.Failed(err) || len(writes) > 0 {
		t.Errorf("wrote %q, and got %v", writes, err)
	}
}

func TestRecordThatIsDamagedIsRebuiltAndOneThatIsNewerIsRefused(t *testing.T) {
	for content, refused := range map[string]bool{"{": false, `{"format": 2}`: true} {
		w := newWorld(t, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: recordName("calico"), Namespace: "kube-system"},
			Data:       map[string]string{recordKey: content},
		})
		if writes, err := w.try(w.agent("").Calico(endpoint)); fault.Failed(err) != refused || (len(writes) == 0) != refused {
			t.Errorf("%s: wrote %q, and got %v", content, writes, err)
		}
	}
}
