package addon_test

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/calico"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/seeds"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

func calicoStep(w *addonstest.World, sections string) engine.Step {
	return calico.New(w.Env(sections)).Step()
}

func argoStep(w *addonstest.World, sections string) engine.Step {
	return argocd.New(w.Env(sections)).Step()
}

func seedsStep(w *addonstest.World, sections string) engine.Step {
	return seeds.New(w.Env(sections)).Step()
}

const selfManaged = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: argocd-application-controller, namespace: argocd, annotations: {argocd.argoproj.io/tracking-id: argocd}}`

func isWorkload(write string) bool {
	return strings.HasPrefix(write, "deployments/") || strings.Contains(write, "sets/")
}

func TestCheckAtRestRendersNothing(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Install(calicoStep(w, ""))
	w.Install(argoStep(w, ""))
	w.Fetcher.Asked = nil
	w.WantWrites(calicoStep(w, ""))
	w.WantWrites(argoStep(w, ""))
	if len(w.Fetcher.Asked) > 0 {
		t.Errorf("read %q", w.Fetcher.Asked)
	}
}

func TestNoPodStartsBeforeItsCRDsAreEstablished(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := addonstest.NewWorld(t)
		w.SlowCRDs = true
		writes, err := w.Try(calicoStep(w, ""))
		addonstest.WantWait(t, err, "ippools.crd.projectcalico.org is not established")
		if slices.ContainsFunc(writes, isWorkload) {
			t.Errorf("wrote %q", writes)
		}
		w.SlowCRDs = false
		w.WantWrites(calicoStep(w, ""),
			"customresourcedefinitions/ippools.crd.projectcalico.org", "daemonsets/calico-node", "deployments/calico-kube-controllers")
	})
}

// The only node is the control plane: nothing waits for a worker.
func TestAnotherControlPlaneStartsArgoOnceOneNodeHasANetwork(t *testing.T) {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "calico-node-a", Namespace: "kube-system", Labels: map[string]string{"k8s-app": "calico-node"}},
		Spec:       corev1.PodSpec{NodeName: "master"}, Status: corev1.PodStatus{Phase: corev1.PodPending},
	}
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"), pod)
	first := argoStep(w, "")
	writes, err := w.Try(first)
	addonstest.WantWait(t, err, "no node has a pod network yet")
	if slices.ContainsFunc(writes, isWorkload) || !slices.Contains(writes, "customresourcedefinitions/applications.argoproj.io") {
		t.Errorf("before the network, wrote %q", writes)
	}
	_, err = w.Try(first)
	addonstest.WantWait(t, err, "no node has a pod network yet")

	pod.Status.Phase = corev1.PodRunning
	if _, err := w.API.CoreV1().Pods(pod.Namespace).Update(t.Context(), pod, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	w.WantWrites(argoStep(w, ""), "deployments/argocd-redis", "deployments/argocd-repo-server", "statefulsets/argocd-application-controller")
	w.WantWrites(first)
}

func TestCoreGetsItsKeysAndDefaultProjectOnce(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Install(argoStep(w, ""))
	w.WantWrites(seedsStep(w, ""), "appprojects/default")
	key, password := w.Value("Secret", "argocd", "argocd-secret", "server.secretkey"), w.Value("Secret", "argocd", "argocd-redis", "auth")
	if len(key) < 32 || len(password) < 32 || key == password {
		t.Fatalf("the keys are %q and %q", key, password)
	}
	w.WantWrites(argoStep(w, "argocd: {patches: [{target: {kind: Secret}, patch: {metadata: {labels: {a: b}}}}]}"),
		"secrets/argocd-secret", "secrets/argocd-redis")
	if w.Value("Secret", "argocd", "argocd-secret", "server.secretkey") != key || w.Value("Secret", "argocd", "argocd-redis", "auth") != password {
		t.Error("a second apply changed a key")
	}
}

func TestSpecChangeTouchesOnlyTheObjectsThatItChanges(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Install(argoStep(w, ""))
	w.Put("{apiVersion: apps/v1, kind: Deployment, metadata: {name: argocd-redis, namespace: argocd}, spec: {replicas: 2}}")
	w.WantWrites(argoStep(w, ""))
	w.WantWrites(argoStep(w, "argocd: {projects: [dev]}"))
	w.WantWrites(argoStep(w, "argocd: {config: {a: b}}"), "configmaps/argocd-cm")
	w.WantWrites(argoStep(w, "argocd: {config: {a: b}, networkPolicies: false}"), "delete argocd-redis-network-policy")
	// A pod reads its parameters only as it starts.
	w.WantWrites(argoStep(w, "argocd: {config: {a: b}, networkPolicies: false, params: {reposerver.log.level: warn}}"),
		"configmaps/argocd-cmd-params-cm", "deployments/argocd-repo-server")
}

func TestMissingObjectComesBackInTheVersionThatWasInstalled(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Baked["argo-cd"] = "v3.5.1"
	w.Install(argoStep(w, ""))
	w.Delete("apps/v1", "Deployment", "argocd", "argocd-redis")
	// This control plane has a newer image, and its agent renders another argocd-cm.
	w.Baked["argo-cd"], w.Fetcher.Asked = "v3.6.7", nil
	w.Fetcher.Files["argo-cd"] = strings.Replace(w.Fetcher.Files["argo-cd"], "stock: setting", "stock: newer", 1)
	w.WantWrites(argoStep(w, ""), "deployments/argocd-redis")
	if want := []string{"argo-cd/v3.5.1/core-install.yaml"}; !slices.Equal(w.Fetcher.Asked, want) {
		t.Errorf("read %q, want %q", w.Fetcher.Asked, want)
	}
}

func TestSpecWithoutAVersionGetsTheLastOneThatWasGood(t *testing.T) {
	for name, c := range map[string]struct{ lastGood, want string }{
		"the rollout goes back":                  {"before", "v3.5.1"},
		"the version leaves the spec afterwards": {"upgrade", "v3.6.7"},
	} {
		t.Run(name, func(t *testing.T) {
			w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
			w.Baked["argo-cd"] = "v3.5.1"
			install := func(sections, lastGood, version string) {
				t.Helper()
				env := w.Env(sections)
				env.LastGood, w.Fetcher.Asked = lastGood, nil
				w.Install(argocd.New(env).Step())
				if want := []string{"argo-cd/" + version + "/core-install.yaml"}; !slices.Equal(slices.Compact(w.Fetcher.Asked), want) {
					t.Errorf("read %q, want %q", w.Fetcher.Asked, want)
				}
			}
			install("", "", "v3.5.1")
			install("argocd: {version: v3.6.7}", "before", "v3.6.7")
			install("", c.lastGood, c.want)
			// In both cases, the spec is now that of the revision "before" again.
			install("argocd: {config: {a: b}}", "before", c.want)
		})
	}
}

func TestArgoThatManagesItselfKeepsItsChanges(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Install(argoStep(w, ""))
	w.Put(selfManaged)
	w.Delete("apps/v1", "Deployment", "argocd", "argocd-redis")
	w.WantWrites(argoStep(w, ""))
	w.WantWrites(argoStep(w, "argocd: {config: {a: b}}"), "configmaps/argocd-cm")

	w.DeleteRecord("argocd")
	w.WantWrites(argoStep(w, ""))

	// With no controller it can't repair itself.
	w.Delete("apps/v1", "StatefulSet", "argocd", "argocd-application-controller")
	w.WantWrites(argoStep(w, ""), "deployments/argocd-redis", "statefulsets/argocd-application-controller")
}

func TestCalicoIsRepairedAndFollowsANewAddress(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Install(calicoStep(w, ""))
	w.Put("{apiVersion: v1, kind: ConfigMap, metadata: {name: calico-config, namespace: kube-system}, data: {calico_backend: bird}}")
	w.WantWrites(calicoStep(w, ""), "configmaps/calico-config")
	w.Endpoint = "10.0.0.6:6443"
	w.WantWrites(calicoStep(w, ""), "configmaps/kubernetes-services-endpoint", "daemonsets/calico-node")
}

func TestOnlyAFirstInstallationIsInitial(t *testing.T) {
	w := addonstest.NewWorld(t)
	for _, tc := range []struct {
		sections string
		initial  bool
	}{{"", true}, {"calico: {mtu: 1400}", false}} {
		finding, err := calicoStep(w, tc.sections).Check(t.Context(), nil)
		if err != nil || len(finding.Changes) == 0 || slices.ContainsFunc(finding.Changes, func(c host.Change) bool { return c.Initial != tc.initial }) {
			t.Errorf("%q: %+v, %v", tc.sections, finding.Changes, err)
		}
		w.Install(calicoStep(w, tc.sections))
	}
}

func TestCalicoThatRoutesByBGPIsNotTakenOver(t *testing.T) {
	w := addonstest.NewWorld(t, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: "calico-config", Namespace: "kube-system"},
		Data:       map[string]string{"calico_backend": "bird"},
	})
	if writes, err := w.Try(calicoStep(w, "adopt: true\ncalico: {enabled: true}")); !fault.Failed(err) || len(writes) > 0 {
		t.Errorf("wrote %q, and got %v", writes, err)
	}
}

func TestRecordThatIsDamagedIsRebuiltAndOneThatIsNewerIsRefused(t *testing.T) {
	for content, refused := range map[string]bool{"{": false, `{"format": 2}`: true} {
		w := addonstest.NewWorld(t, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "nodeboot-addon-calico", Namespace: "kube-system"},
			Data:       map[string]string{"record.json": content},
		})
		if writes, err := w.Try(calicoStep(w, "")); fault.Failed(err) != refused || (len(writes) == 0) != refused {
			t.Errorf("%s: wrote %q, and got %v", content, writes, err)
		}
	}
}

func TestWaitingAtTheGateReadsNoObjectAgain(t *testing.T) {
	w := addonstest.NewWorld(t)
	step := argoStep(w, "")
	for range 3 {
		_, err := w.Try(step)
		addonstest.WantWait(t, err, "no node has a pod network yet")
	}
	if calls := w.API.Untyped.Actions(); len(calls) > 0 || len(w.Fetcher.Asked) != 1 {
		t.Errorf("the third check made the calls %v, and the manifest was read %d times", calls, len(w.Fetcher.Asked))
	}
}
