package kubeadmobjects

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields/managedfieldstest"
	"k8s.io/client-go/applyconfigurations"
	"k8s.io/client-go/kubernetes/scheme"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/coredns"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube/seed"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	oldVersion, newVersion = "1.33.4", "1.34.3"
	proxyImage, dnsImage   = "registry.k8s.io/kube-proxy:v", "registry.k8s.io/coredns/coredns:"
	ownServer              = "https://10.0.0.5:6443"
	kubeadmPath            = "/usr/local/bin/kubeadm"
	corefile               = ".:53 {\n    # ours\n    errors\n    kubernetes cluster.local\n    forward . /etc/resolv.conf {\n       max_concurrent 1000\n    }\n}\n"
)

var (
	dnsTags = map[string]string{oldVersion: "v1.12.0", newVersion: "v1.12.1"}
	self    = kubeadm.Host{Name: "cp", Address: netip.MustParseAddr("10.0.0.5")}
)

// cluster is one that a stand-in for kubeadm has founded. Its writes keep track of field managers.
type cluster struct {
	*addonstest.World
	t    *testing.T
	host *hosttest.Host
	// kubeadm is the installed version, and phases are those that it has run.
	kubeadm string
	phases  []string
	// broken is a phase that fails, or a kind that can't be written.
	broken string
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// found returns a cluster of oldVersion, made from these sections of a spec, that the agent has yet to look at.
func found(t *testing.T, sections string) *cluster {
	c := &cluster{World: addonstest.NewWorld(t), t: t, host: hosttest.New(t), kubeadm: oldVersion}
	c.API.Serve(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), true)
	for kind, namespaced := range map[string]bool{"Role": true, "RoleBinding": true, "ClusterRoleBinding": false} {
		c.API.Serve(schema.FromAPIVersionAndKind("rbac.authorization.k8s.io/v1", kind), namespaced)
	}
	c.API.Untyped.PrependReactor("create", "*", c.track)
	c.API.Untyped.PrependReactor("update", "*", c.track)

	c.host.Put(kubeadm.AdminConf, `{current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}], users: [{name: a, user: {token: t}}],
  clusters: [{name: a, cluster: {server: "https://balancer:6443", certificate-authority-data: Y2E=}}]}`)
	c.host.Put(kubeadmPath, "")
	c.host.Handle(c.host.Path(kubeadmPath), func(command host.Command) (string, error) {
		if command.Args[0] == "version" {
			return "v" + c.kubeadm, nil
		}
		return proxyImage + c.kubeadm + "\n" + dnsImage + dnsTags[c.kubeadm], nil
	})
	c.host.Handle("env", c.runPhase)

	s := c.settings(oldVersion, sections)
	c.upload(must(s.Configuration()))
	for _, name := range Names() {
		if (Addons{Settings: s}).enabled(name) {
			for _, o := range must(manifest.Parse(t.Context(), []byte(c.addon(name, s.KubeProxy)))) {
				must(must(c.API.Resource(t.Context(), o.GroupVersionKind(), o.GetNamespace())).Create(t.Context(), o.Unstructured, metav1.CreateOptions{FieldManager: kubeadmManager}))
			}
		}
	}
	return c
}

func (c *cluster) track(action clienttesting.Action) (bool, runtime.Object, error) {
	tracker, resource, namespace := c.API.Untyped.Tracker(), action.GetResource(), action.GetNamespace()
	next := action.(clienttesting.CreateAction).GetObject().(*unstructured.Unstructured).DeepCopy()
	if next.GetKind() == c.broken {
		return true, nil, errors.New("the API server has gone")
	}
	fields := managedfieldstest.NewFakeFieldManager(applyconfigurations.NewTypeConverter(scheme.Scheme), next.GroupVersionKind())
	if update, ok := action.(clienttesting.UpdateActionImpl); ok {
		tracked := must(fields.Update(must(tracker.Get(resource, namespace, next.GetName())), next, update.UpdateOptions.FieldManager))
		return true, tracked, tracker.Update(resource, tracked, namespace)
	}
	next.SetCreationTimestamp(metav1.Now())
	none := manifest.New(next.GetAPIVersion(), next.GetKind(), namespace, next.GetName()).Unstructured
	tracked := must(fields.Update(none, next, action.(clienttesting.CreateActionImpl).CreateOptions.FieldManager))
	return true, tracked, tracker.Create(resource, tracked, namespace)
}

func (c *cluster) runPhase(command host.Command) (string, error) {
	after := func(word string) []string { return command.Args[slices.Index(command.Args, word)+1:] }
	phase, target := after("phase")[0], after("phase")[1]
	c.phases = append(c.phases, phase+" "+target)
	if !strings.Contains(string(must(os.ReadFile(after("--kubeconfig")[0]))), ownServer) {
		c.t.Errorf("%s was not sent to this control plane", command)
	}
	documents := map[string]manifest.Fields{}
	for text := range strings.SplitSeq(string(must(os.ReadFile(after("--config")[0]))), "---\n") {
		var fields manifest.Fields
		must(0, yaml.Unmarshal([]byte(text), &fields))
		documents[manifest.Text(fields, "kind")] = fields
	}
	switch {
	case phase == "upload-config":
		c.upload(must(yaml.Marshal(documents["ClusterConfiguration"])))
	case phase == "addon" && slices.Contains(command.Args, "--print-manifest"):
		return c.addon(target, documents["KubeProxyConfiguration"]), nil
	default: // bootstrap-token turns on automatic approval, and addon overwrites people's patches
		c.t.Errorf("ran %s", command)
	}
	if phase == c.broken {
		return "", errors.New("cut off before kubelet-config")
	}
	return "", nil
}

// upload writes kubeadm-config as kubeadm does: with its defaults, and keeping the annotations.
func (c *cluster) upload(configuration []byte) {
	typed, configMaps := must(kubeadm.ParseCluster(configuration)), c.API.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	v1beta4.SetDefaults_ClusterConfiguration(typed)
	stored, err := configMaps.Get(c.t.Context(), seed.KubeadmConfig, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		stored = must(configMaps.Create(c.t.Context(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: seed.KubeadmConfig}}, metav1.CreateOptions{}))
	}
	stored.Data = map[string]string{"ClusterConfiguration": string(must(yaml.Marshal(typed)))}
	must(configMaps.Update(c.t.Context(), stored, metav1.UpdateOptions{}))
}

// addon returns objects with the shape of the installed kubeadm's.
func (c *cluster) addon(name string, proxyConfig kubeadm.Fields) string {
	image, data := dnsImage+dnsTags[c.kubeadm], map[string]string{keyCorefile: corefile}
	if name == kubeProxy {
		image, data = proxyImage+c.kubeadm, map[string]string{
			proxyConfigKey: string(must(yaml.Marshal(proxyConfig))),
			proxyAccessKey: `clusters: [{name: default, cluster: {server: "` + ownServer + `"}}]`,
		}
		if len(proxyConfig) == 0 {
			data[proxyConfigKey] = "kind: KubeProxyConfiguration\n"
		}
	}
	return strings.NewReplacer("NAME", name, "KIND", string(workloadOf(name).Kind), "IMAGE", image, "DATA", string(must(yaml.YAMLToJSON(must(yaml.Marshal(data)))))).Replace(`
apiVersion: apps/v1
kind: KIND
metadata: {name: NAME, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: NAME}}
  template:
    spec:
      tolerations: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
      containers: [{name: NAME, image: "IMAGE", readinessProbe: {httpGet: {port: 8181}}}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: NAME, namespace: kube-system}, data: DATA}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: NAME, namespace: kube-system}}
`)
}

func (c *cluster) settings(version, sections string) kubeadm.Settings {
	k := addonstest.Spec(c.t, sections).Kubernetes
	return kubeadm.Settings{
		Name: "test", Version: version, Endpoint: k.Endpoint, PodCIDR: k.PodCIDR, ServiceCIDR: k.ServiceCIDR, CertSANs: k.CertSANs,
		ImageRepository: k.ImageRepository, Extra: k.ClusterConfiguration, KubeProxy: k.KubeProxy,
	}
}

func (c *cluster) addons(version, sections string) Addons {
	return Addons{c.API.Client, self, c.settings(version, sections), coredns.KubeadmPatch(addonstest.Spec(c.t, sections))}
}

func (c *cluster) config(version, sections string) Config {
	return Config{c.API.Client, self, c.settings(version, sections), true}
}

// converge applies what a check finds until it finds nothing. It wants these changes, apart from
// those that only keep a record.
func (c *cluster) converge(check enginetest.Check, want ...string) {
	c.t.Helper()
	var got []string
	for range 4 {
		finding, err := check(c.t.Context(), c.host.View())
		if err = enginetest.Apply(c.t, nil, finding, err); err != nil {
			c.t.Fatal(err)
		}
		for _, change := range finding.Changes {
			if !change.Initial {
				got = append(got, change.Summary)
			}
		}
		if len(finding.Changes) == 0 {
			if !slices.Equal(got, want) {
				c.t.Errorf("changed %q, want %q", got, want)
			}
			return
		}
	}
	c.t.Fatalf("there is no end to %q", got)
}

func (c *cluster) live(name string) objects {
	return must(Addons{Kube: c.API.Client}.read(c.t.Context(), name))
}

// edit changes an add-on's objects under a field manager.
func (c *cluster) edit(manager, name string, change func(objects)) {
	live := c.live(name)
	change(live)
	for _, o := range []*unstructured.Unstructured{live.workload, live.configMap} {
		must(must(c.API.Resource(c.t.Context(), o.GroupVersionKind(), o.GetNamespace())).Update(c.t.Context(), o, metav1.UpdateOptions{FieldManager: manager}))
	}
}

// upgradeByHand does what `kubeadm upgrade apply` does to the cluster's objects.
func (c *cluster) upgradeByHand(version string) {
	c.install(version)
	c.upload(must(c.settings(version, "").Configuration()))
	c.edit(kubeadmManager, kubeProxy, func(o objects) { o.container()["image"] = proxyImage + version })
	c.edit(kubeadmManager, coreDNS, func(o objects) { o.container()["image"] = dnsImage + dnsTags[version] })
}

// install replaces kubeadm. The file grows, since the answers of a program that looks unchanged are remembered.
func (c *cluster) install(version string) {
	c.kubeadm = version
	c.host.Put(kubeadmPath, c.host.Get(kubeadmPath)+version)
}
