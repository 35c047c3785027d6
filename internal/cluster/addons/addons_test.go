package addons

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/kustomize/api/filters/patchjson6902"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const allTainted = `
profiles:
  master: {role: control-plane, taints: ["role=control-plane:NoSchedule"]}
  ingress: {role: worker, taints: ["role=ingress:NoSchedule"]}
  tools: {role: worker, labels: {pool: tools}, taints: ["tools:NoExecute"]}
`

func render(t *testing.T, sections string) []Object {
	t.Helper()
	objects, err := programs(t.Context(), addonstest.Spec(t, sections), artifact.Inventory{}, addonstest.NewSource(), "10.0.0.5:6443")
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func find(t *testing.T, objects []Object, name string) Object {
	t.Helper()
	for _, o := range objects {
		if o.String() == name {
			return o
		}
	}
	t.Fatalf("no %s among %v", name, objects)
	return Object{}
}

func podSpec(t *testing.T, o Object) corev1.PodSpec {
	t.Helper()
	var typed corev1.PodSpec
	if err := runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(o.pod(), &typed, true); err != nil {
		t.Fatalf("%s: %v", o, err)
	}
	return typed
}

func tolerates(t *testing.T, o Object, key, value string, effect corev1.TaintEffect) bool {
	t.Helper()
	return len(Lacking(podSpec(t, o).Tolerations, []corev1.Toleration{{Key: key, Value: value, Effect: effect}})) == 0
}

func wantFailure(t *testing.T, err error, words string) {
	t.Helper()
	if !fault.Failed(err) || !strings.Contains(err.Error(), words) || fault.Remedy(err) == "" {
		t.Errorf("got %v, want a failure with a hint that says %q", err, words)
	}
}

func TestRenderMatchesGoldenFile(t *testing.T) {
	c, err := spec.ReadFile("testdata/cluster.yaml")
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := spec.Parse("cluster.yaml", c)
	if err != nil {
		t.Fatal(err)
	}
	got, err := Render(t.Context(), parsed, artifact.Inventory{}, addonstest.NewSource(), "10.0.0.5:6443")
	if err != nil {
		t.Fatal(err)
	}
	const golden = "testdata/cluster.golden.yaml"
	if *update {
		if err := os.WriteFile(golden, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("-want +got (-update rewrites the file):\n%s", diff)
	}
}

func TestWhenEveryNodeIsTaintedEveryWorkloadToleratesTheControlPlane(t *testing.T) {
	objects := render(t, allTainted+"argocd: {nodeSelector: {pool: tools}}")
	coreDNS := newObject("apps/v1", "Deployment", "kube-system", "coredns")
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Tolerations: []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}},
		Containers:  []corev1.Container{{Name: "coredns", ReadinessProbe: &corev1.Probe{}}},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	coreDNS.Object["spec"] = content
	patch := patchjson6902.Filter{Patch: string(CoreDNSPatch(addonstest.Spec(t, allTainted)))}
	if coreDNS.Unstructured, err = run(patch.Filter, coreDNS); err != nil {
		t.Fatal(err)
	}

	for _, name := range []string{
		"Deployment kube-system/coredns", "Deployment kube-system/calico-kube-controllers",
		"Deployment argocd/argocd-redis", "Deployment argocd/argocd-repo-server", "StatefulSet argocd/argocd-application-controller",
	} {
		o := find(t, append(objects, coreDNS), name)
		if !tolerates(t, o, "role", "control-plane", "NoSchedule") || !tolerates(t, o, "node-role.kubernetes.io/control-plane", "", "NoSchedule") {
			t.Errorf("%s can't run on the control plane", o)
		}
		if tolerates(t, o, "role", "ingress", "NoSchedule") {
			t.Errorf("%s can run on the ingress nodes", o)
		}
		argo := o.GetNamespace() == ArgoNamespace
		if tolerates(t, o, "tools", "", "NoExecute") != argo || (podSpec(t, o).NodeSelector["pool"] == "tools") != argo {
			t.Errorf("%s: the selector, and the selected nodes' taint, are for Argo CD alone", o)
		}
	}
}

func TestExternalCloudProviderTaintIsTolerated(t *testing.T) {
	objects := render(t, "defaults: {kubelet: {extraArgs: {cloud-provider: external}}}")
	if !tolerates(t, find(t, objects, "Deployment argocd/argocd-repo-server"), "node.cloudprovider.kubernetes.io/uninitialized", "true", "NoSchedule") {
		t.Error("Argo CD can't start before the cloud controller")
	}
}

func TestPoolIsAlwaysVXLANWithThePodRangeFromTheFirstApply(t *testing.T) {
	node := find(t, render(t, "kubernetes: {podCIDR: 172.20.0.0/16}"), "DaemonSet kube-system/calico-node")
	got := map[string]string{}
	for _, variable := range podSpec(t, node).Containers[0].Env {
		got[variable.Name] = variable.Value
	}
	if diff := cmp.Diff(map[string]string{
		"CALICO_IPV4POOL_VXLAN": "Always", "CALICO_IPV4POOL_IPIP": "Never", "CALICO_IPV4POOL_CIDR": "172.20.0.0/16",
		"IP_AUTODETECTION_METHOD": "kubernetes-internal-ip",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestUnknownShapeIsRefused(t *testing.T) {
	for _, tc := range []struct{ file, old, new, want string }{
		{"calico", "calico_backend: vxlan", "calico_backend: bird", "backend is not vxlan"},
		{"calico", "veth_mtu", "mtu", "no veth_mtu"},
		{"calico", "-felix-ready", "--bird-ready", "probes BIRD"},
		{"calico", "CALICO_IPV4POOL_VXLAN", "POOL", "doesn't set CALICO_IPV4POOL_VXLAN"},
		{"calico", "kind: DaemonSet", "kind: Installation", "no DaemonSet calico-node"},
		{"calico", "- name: calico-node", "- name: node", "no container calico-node"},
		{"calico", "{name: calico-kube-controllers, namespace", "{name: other, namespace", "no Deployment calico-kube-controllers"},
		{"calico", "kind: ConfigMap", "kind: [", "document 1"},
		{"argo-cd", "kind: NetworkPolicy", "kind: CronJob", "CronJob argocd-redis-network-policy is of an unexpected kind"},
		{"argo-cd", "name: argocd-cm}", "name: settings}", "no ConfigMap argocd-cm"},
		{"argo-cd", "readinessProbe", "startupProbe", "no readiness probe"},
		{"argo-cd", "kind: StatefulSet", "kind: Deployment", "no StatefulSet argocd-application-controller"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			source := addonstest.NewSource()
			source.Files[tc.file] = strings.Replace(source.Files[tc.file], tc.old, tc.new, 1)
			_, err := Render(t.Context(), addonstest.Spec(t, ""), artifact.Inventory{}, source, "")
			wantFailure(t, err, tc.want)
			wantFailure(t, err, tc.file+"/v")
		})
	}
}

func TestImagesFollowTheRepositoryAndThePatches(t *testing.T) {
	got, err := Images(t.Context(), addonstest.Spec(t, `
kubernetes: {imageRepository: "cache.example.com:5000/all"}
calico:
  patches:
    - target: {kind: DaemonSet}
      patch: [{op: replace, path: /spec/template/spec/initContainers/0/image, value: "own.example.com/cni:1"}]
`), artifact.Inventory{}, addonstest.NewSource())
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff([]string{
		"cache.example.com:5000/all/argoproj/argocd:test", "cache.example.com:5000/all/calico/kube-controllers:test",
		"cache.example.com:5000/all/calico/node:test", "cache.example.com:5000/all/library/redis:test", "own.example.com/cni:1",
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestManifestsFollowTheSpecThenTheImage(t *testing.T) {
	image := artifact.Inventory{Calico: "v3.31.7", ArgoCD: "v3.5.1"}
	for sections, want := range map[string][]artifact.ID{
		"": {artifact.Calico("v3.31.7"), artifact.ArgoCD("v3.5.1", false)},
		"argocd: {version: 3.6.0, flavor: full}\ncalico: {enabled: false}": {artifact.ArgoCD("v3.6.0", true)},
		"adopt: true":                          nil,
		"adopt: true\ncalico: {enabled: true}": {artifact.Calico("v3.31.7")},
	} {
		if diff := cmp.Diff(want, Manifests(addonstest.Spec(t, sections), image)); diff != "" {
			t.Errorf("%q: %s", sections, diff)
		}
	}
}
