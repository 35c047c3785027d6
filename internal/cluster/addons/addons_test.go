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

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/coredns"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/spec"
)

var update = flag.Bool("update", false, "rewrite the golden files")

const allTainted = `
profiles:
  master: {role: control-plane, taints: ["role=control-plane:NoSchedule"]}
  ingress: {role: worker, taints: ["role=ingress:NoSchedule"]}
  tools: {role: worker, labels: {pool: tools}, taints: ["tools:NoExecute"]}
`

func render(t *testing.T, sections string) []manifest.Object {
	t.Helper()
	return addonstest.Render(t, All(addonstest.Offline(t, sections))...)
}

// readSpec reads a spec in testdata.
func readSpec(t *testing.T, name string) *spec.Cluster {
	t.Helper()
	text, err := spec.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	c, err := spec.Parse(name, text)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func tolerates(t *testing.T, o manifest.Object, key, value string, effect corev1.TaintEffect) bool {
	t.Helper()
	return len(manifest.Lacking(addonstest.PodSpec(t, o).Tolerations, []corev1.Toleration{{Key: key, Value: value, Effect: effect}})) == 0
}

func TestRenderMatchesGoldenFile(t *testing.T) {
	env := addonstest.Offline(t, "")
	env.Spec = readSpec(t, "cluster.yaml")
	got, err := All(env).Render(t.Context())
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
	coreDNS := manifest.New("apps/v1", "Deployment", "kube-system", "coredns")
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		Tolerations: []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}},
		Containers:  []corev1.Container{{Name: "coredns", ReadinessProbe: &corev1.Probe{}}},
	}}})
	if err != nil {
		t.Fatal(err)
	}
	coreDNS.Object["spec"] = content
	patch := spec.Patch{Target: &spec.Target{}, Patch: string(coredns.KubeadmPatch(addonstest.Spec(t, allTainted)))}
	patched, err := manifest.Patch(t.Context(), []manifest.Object{coreDNS}, []spec.Patch{patch}, "kubeadm")
	if err != nil {
		t.Fatal(err)
	}

	for _, name := range []string{
		"Deployment kube-system/coredns", "Deployment kube-system/calico-kube-controllers",
		"Deployment argocd/argocd-redis", "Deployment argocd/argocd-repo-server", "StatefulSet argocd/argocd-application-controller",
	} {
		o := addonstest.Find(t, append(patched, objects...), name)
		if !tolerates(t, o, "role", "control-plane", "NoSchedule") || !tolerates(t, o, "node-role.kubernetes.io/control-plane", "", "NoSchedule") {
			t.Errorf("%s can't run on the control plane", o)
		}
		if tolerates(t, o, "role", "ingress", "NoSchedule") {
			t.Errorf("%s can run on the ingress nodes", o)
		}
		argo := o.GetNamespace() == argocd.Namespace
		if tolerates(t, o, "tools", "", "NoExecute") != argo || (addonstest.PodSpec(t, o).NodeSelector["pool"] == "tools") != argo {
			t.Errorf("%s: the selector, and the selected nodes' taint, are for Argo CD alone", o)
		}
	}
}

func TestExternalCloudProviderTaintIsTolerated(t *testing.T) {
	objects := render(t, "defaults: {kubelet: {extraArgs: {cloud-provider: external}}}")
	if !tolerates(t, addonstest.Find(t, objects, "Deployment argocd/argocd-repo-server"), "node.cloudprovider.kubernetes.io/uninitialized", "true", "NoSchedule") {
		t.Error("Argo CD can't start before the cloud controller")
	}
}

func TestControlPlanesStartupTaintsAreTolerated(t *testing.T) {
	objects := render(t, `defaults: {startupTaints: ["ebs.csi.aws.com/agent-not-ready:NoExecute"]}`)
	if !tolerates(t, addonstest.Find(t, objects, "Deployment argocd/argocd-repo-server"), "ebs.csi.aws.com/agent-not-ready", "", "NoExecute") {
		t.Error("Argo CD can't start before the driver that it delivers")
	}
}

func TestPoolIsAlwaysVXLANWithThePodRangeFromTheFirstApply(t *testing.T) {
	node := addonstest.Find(t, render(t, "kubernetes: {podCIDR: 172.20.0.0/16}"), "DaemonSet kube-system/calico-node")
	got := map[string]string{}
	for _, variable := range addonstest.PodSpec(t, node).Containers[0].Env {
		got[variable.Name] = variable.Value
	}
	if diff := cmp.Diff(map[string]string{
		"CALICO_IPV4POOL_VXLAN": "Always", "CALICO_IPV4POOL_IPIP": "Never", "CALICO_IPV4POOL_CIDR": "172.20.0.0/16",
		"IP_AUTODETECTION_METHOD": "kubernetes-internal-ip", "FELIX_MTUIFACEPATTERN": "^(en|eth).*",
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
			env, fetcher := addonstest.Offline(t, ""), addonstest.NewFetcher()
			env.Fetcher = fetcher
			fetcher.Files[tc.file] = strings.Replace(fetcher.Files[tc.file], tc.old, tc.new, 1)
			_, err := All(env).Render(t.Context())
			addonstest.WantFailure(t, err, tc.want)
			addonstest.WantFailure(t, err, tc.file+"/v")
		})
	}
}

func TestImagesFollowTheRepositoryAndThePatches(t *testing.T) {
	got, err := All(addonstest.Offline(t, `
manifests: [{url: "https://example.com/not-fetched.yaml", sha256: `+strings.Repeat("ab", 32)+`}]
kubernetes: {imageRepository: "cache.example.com:5000/all"}
calico:
  patches:
    - target: {kind: DaemonSet}
      patch: [{op: replace, path: /spec/template/spec/initContainers/0/image, value: "own.example.com/cni:1"}]
`)).Images(t.Context())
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
	const github = "https://raw.githubusercontent.com/"
	const calico = github + "projectcalico/calico/v3.31.7/manifests/calico-vxlan.yaml"
	for sections, want := range map[string][]string{
		"": {calico, github + "argoproj/argo-cd/" + spec.ArgoCDVersion + "/manifests/core-install.yaml"},
		"argocd: {version: 3.5.1, flavor: full}\ncalico: {enabled: false}": {github + "argoproj/argo-cd/v3.5.1/manifests/install.yaml"},
		"adopt: true":                          nil,
		"adopt: true\ncalico: {enabled: true}": {calico},
	} {
		env := addonstest.Offline(t, sections)
		env.Baked = func(name string) string { return map[string]string{"calico": "v3.31.7"}[name] }
		var got []string
		for _, m := range All(env).Manifests() {
			if got = append(got, m.URL); m.Tested == "" {
				t.Errorf("%s has no checksum", m)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q: %s", sections, diff)
		}
	}
}

func TestAdoptedClusterKeepsItsAddonsAndIsHealthy(t *testing.T) {
	w := addonstest.NewWorld(t)
	all := All(w.Env(`
adopt: true
defaults: {taints: ["role=master:NoSchedule"]}
argocd:
  projects: [dev]
  repositories: [{url: "https://example.com/r.git"}]
  rootApp: {repoURL: "https://example.com/r.git"}
`))
	for _, step := range all.Steps() {
		w.WantWrites(step)
	}
	if err := all.Health(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestEachAddonComesAfterThoseThatItNeeds(t *testing.T) {
	env := addonstest.Offline(t, "")
	env.Spec = readSpec(t, "cluster.yaml")
	if err := engine.Validate(All(env).Steps()); err != nil {
		t.Error(err)
	}
}
