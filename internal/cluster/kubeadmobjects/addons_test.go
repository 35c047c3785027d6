package kubeadmobjects

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
)

const (
	nftables   = "kubernetes: {kubeProxy: {mode: nftables}}"
	toNftables = `kube-proxy: set mode to "nftables", replace its pods`
	disabled   = "kubernetes: {clusterConfiguration: {dns: {disabled: true}, proxy: {disabled: true}}}\n"
)

// recorded returns a cluster whose add-ons the agent has looked at.
func recorded(t *testing.T, sections string) *cluster {
	c := found(t, sections)
	c.converge(c.addons(oldVersion, sections).Check)
	return c
}

func upgradeTo(version string) []string {
	return []string{"kube-proxy: set image to " + proxyImage + version, "coredns: set image to " + dnsImage + dnsTags[version]}
}

func (o objects) pod() manifest.Fields { return manifest.Object{Unstructured: o.workload}.Pod() }

func (o objects) template() manifest.Fields {
	return manifest.Section(o.workload.Object, "spec", "template")
}

func (c *cluster) wantProxyConfig(want string) {
	c.t.Helper()
	var got, wanted manifest.Fields
	must(0, yaml.Unmarshal([]byte(c.live(kubeProxy).data(proxyConfigKey)), &got))
	must(0, yaml.Unmarshal([]byte(want), &wanted))
	delete(got, "kind")
	if diff := cmp.Diff(wanted, got); diff != "" {
		c.t.Error(diff)
	}
}

func TestUpgradeAndGoingBackKeepTolerationsAndPatches(t *testing.T) {
	c := recorded(t, "")
	before := map[string]objects{}
	for _, name := range Names() {
		c.edit("kubectl", name, func(o objects) {
			o.pod()["tolerations"] = []any{manifest.Fields{"key": "ours", "operator": "Exists"}}
			o.pod()["containers"] = []any{manifest.Fields{"name": "sidecar", "image": "ours:1"}, o.container()}
			manifest.Section(o.container(), "resources", "limits")["memory"] = "1Gi"
		})
		before[name] = c.live(name)
	}
	c.install(newVersion)
	for _, version := range []string{newVersion, oldVersion} {
		c.converge(c.addons(version, "").Check, upgradeTo(version)...)
		for name, image := range map[string]string{kubeProxy: proxyImage + version, coreDNS: dnsImage + dnsTags[version]} {
			want, got := before[name], c.live(name)
			want.container()["image"] = image
			if diff := cmp.Diff(want.template(), got.template()) + cmp.Diff(want.configMap, got.configMap); diff != "" {
				t.Errorf("%s at %s: %s", name, version, diff)
			}
		}
	}
	if seconds := manifest.Section(c.live(kubeProxy).workload.Object, "spec")["minReadySeconds"]; seconds != int64(minReadySeconds) || len(c.phases) > 0 {
		t.Errorf("minReadySeconds is %v, and kubeadm ran %q", seconds, c.phases)
	}
}

func TestChangeNamesTheAddonThatRestarts(t *testing.T) {
	c := recorded(t, "")
	changes := must(c.addons(oldVersion, nftables).Check(t.Context(), c.host.View())).Changes
	if len(changes) != 1 || changes[0].Restarts != kubeProxy || changes[0].Initial {
		t.Errorf("got %+v", changes)
	}
}

func TestCheckAtRestReadsOneObjectAndUndoesNoEdit(t *testing.T) {
	c := recorded(t, nftables)
	c.edit("kubectl", kubeProxy, func(o objects) { o.container()["image"] = "ours/kube-proxy:1" })
	c.host.Calls()
	c.API.Typed.ClearActions()
	c.API.Untyped.ClearActions()
	c.converge(c.addons(oldVersion, nftables).Check)
	if ran, calls := c.host.Calls(), append(c.API.Typed.Actions(), c.API.Untyped.Actions()...); len(ran) > 0 || len(calls) != 1 {
		t.Errorf("ran %q, and called %v", ran, calls)
	}
}

func TestKubeProxyFollowsOnlyTheFieldsThatTheSpecChanges(t *testing.T) {
	const first = "kubernetes: {kubeProxy: {iptables: {syncPeriod: 60s}, conntrack: {min: 1000000}}}"
	c := recorded(t, first)
	c.edit("kubectl", kubeProxy, func(o objects) {
		manifest.Section(o.configMap.Object, "data")[proxyConfigKey] = o.data(proxyConfigKey) + "metricsBindAddress: 0.0.0.0:10249\nnewerThanTheAgent: true\n"
	})
	const byHand = "metricsBindAddress: '0.0.0.0:10249', newerThanTheAgent: true}"
	original := c.live(kubeProxy).pod()

	c.converge(c.addons(oldVersion, strings.Replace(first, "60s", "1m", 1)).Check)
	c.converge(c.addons(oldVersion, "kubernetes: {kubeProxy: {iptables: {syncPeriod: 1m}, conntrack: {maxPerCore: 0}}}").Check,
		"kube-proxy: set conntrack.maxPerCore to 0, set conntrack.min to its default, replace its pods")
	c.wantProxyConfig("{iptables: {syncPeriod: 60s}, conntrack: {maxPerCore: 0}, " + byHand)
	if got := c.live(kubeProxy); manifest.Text(got.template(), "metadata", "annotations", restartAnnotation) == "" || !cmp.Equal(got.pod(), original) {
		t.Errorf("the template is %v", got.template())
	}

	// With the template as it was, the pods that a bad change never reached stay.
	c.converge(c.addons(oldVersion, first).Check, "kube-proxy: set conntrack.maxPerCore to its default, set conntrack.min to 1000000, replace its pods")
	c.wantProxyConfig("{iptables: {syncPeriod: 60s}, conntrack: {min: 1000000}, " + byHand)
	if mark := manifest.Text(c.live(kubeProxy).template(), "metadata", "annotations", restartAnnotation); mark != "" {
		t.Errorf("after going back, the pods are marked %s", mark)
	}
}

func TestKubeProxyMovesToANewEndpoint(t *testing.T) {
	c := recorded(t, "")
	c.converge(c.addons(oldVersion, "kubernetes: {endpoint: api.internal}").Check, "kube-proxy: replace its pods, set server to https://api.internal:6443")
	if access := c.live(kubeProxy).data(proxyAccessKey); !strings.Contains(access, "server: https://api.internal:6443") {
		t.Error(access)
	}
	c.converge(c.addons(oldVersion, "").Check, "kube-proxy: replace its pods, set server to its default")
	if access := c.live(kubeProxy).data(proxyAccessKey); !strings.Contains(access, "server: "+ownServer) {
		t.Error(access)
	}
}

func TestChangeThatIsCutOffStillReplacesThePods(t *testing.T) {
	c := recorded(t, "")
	c.broken = "DaemonSet"
	if err := enginetest.Fix(t, c.host.Machine, c.addons(oldVersion, nftables).Check); err == nil {
		t.Fatal("the DaemonSet was written")
	}
	c.wantProxyConfig("{mode: nftables}")
	c.broken = ""
	c.converge(c.addons(oldVersion, nftables).Check, "kube-proxy: replace its pods")
}

func TestAddonsUpgradedByHandAreLeftAsTheyAre(t *testing.T) {
	for name, start := range map[string]func(*testing.T, string) *cluster{"with a record": recorded, "with none": found} {
		t.Run(name, func(t *testing.T) {
			c := start(t, "")
			c.upgradeByHand(newVersion)
			c.converge(c.addons(oldVersion, "").Check)
			c.converge(c.addons(newVersion, "").Check)
		})
	}
}

func TestUpgradeKeepsANewerCoreDNSUnlessTheSpecPinsOne(t *testing.T) {
	c := recorded(t, "")
	c.edit("kubectl", coreDNS, func(o objects) { o.container()["image"] = dnsImage + "v1.13.1" })
	c.install(newVersion)
	c.converge(c.addons(newVersion, "").Check, upgradeTo(newVersion)[0])
	c.converge(c.addons(newVersion, "kubernetes: {clusterConfiguration: {dns: {imageTag: v1.12.4}}}").Check, "coredns: set image to "+dnsImage+"v1.12.4")
}

func TestUpgradeWaitsForItsKubeadm(t *testing.T) {
	c := recorded(t, "")
	_, err := c.addons(newVersion, "").Check(t.Context(), c.host.View())
	addonstest.WantWait(t, err, "has kubeadm "+oldVersion)
}

func TestFirstLookTellsAChangedSpecFromAnEditByHand(t *testing.T) {
	setMode := func(o objects) { manifest.Section(o.configMap.Object, "data")[proxyConfigKey] = "mode: ipvs\n" }
	for name, tc := range map[string]struct {
		founded, now string
		byHand       func(objects)
		want         []string
	}{
		"nothing has changed":      {founded: nftables, now: nftables},
		"the spec gained a field":  {now: nftables, want: []string{toNftables}},
		"the spec lost a field":    {founded: nftables, want: []string{"kube-proxy: set mode to its default, replace its pods"}},
		"a field was set by hand":  {byHand: setMode},
		"the spec says otherwise":  {byHand: setMode, now: nftables, want: []string{toNftables}},
		"an image was set by hand": {byHand: func(o objects) { o.container()["image"] = "ours/kube-proxy:1" }},
		"the spec has another registry": {now: "kubernetes: {imageRepository: r.example}",
			want: []string{"kube-proxy: set image to r.example/kube-proxy:v1.33.4", "coredns: set image to r.example/coredns:v1.12.0"}},
		"the spec disabled them": {now: disabled, want: []string{"kube-proxy: remove it", "coredns: remove it"}},
		"the spec enabled them":  {founded: disabled, want: []string{"kube-proxy: install it", "coredns: install it"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c := found(t, tc.founded)
				if time.Sleep(time.Hour); tc.byHand != nil {
					c.edit("kubectl", kubeProxy, tc.byHand)
				}
				c.converge(c.addons(oldVersion, tc.now).Check, tc.want...)
			})
		})
	}
}

func TestWorkloadThatSomebodyDeletedStaysDeleted(t *testing.T) {
	c := found(t, "")
	c.Delete("apps/v1", "DaemonSet", metav1.NamespaceSystem, kubeProxy)
	c.converge(c.addons(oldVersion, "").Check)
	c.install(newVersion)
	c.converge(c.addons(newVersion, "").Check, upgradeTo(newVersion)[1])
}

func TestDisablingRemovesOnlyTheWorkloadAndEnablingBringsItBack(t *testing.T) {
	const tainted = "profiles: {control-plane: {role: control-plane, taints: [ours:NoSchedule]}}"
	c := recorded(t, tainted)
	c.edit("kubectl", coreDNS, func(o objects) { manifest.Section(o.configMap.Object, "data")[keyCorefile] = "ours" })
	c.converge(c.addons(oldVersion, disabled+tainted).Check, "kube-proxy: remove it", "coredns: remove it")
	if c.live(kubeProxy).workload != nil || c.live(coreDNS).workload != nil {
		t.Fatal("a workload is left")
	}
	c.converge(c.addons(oldVersion, tainted).Check, "kube-proxy: install it", "coredns: install it")
	dns := c.live(coreDNS)
	tolerated := slices.ContainsFunc(manifest.List(dns.pod(), "tolerations"), func(t manifest.Fields) bool { return t["key"] == "ours" })
	if !tolerated || dns.data(keyCorefile) != "ours" || c.live(kubeProxy).image() != proxyImage+oldVersion {
		t.Errorf("CoreDNS has %v and %q", dns.pod(), dns.data(keyCorefile))
	}
	// What the agent has installed, it can remove again.
	c.converge(c.addons(oldVersion, disabled).Check, "kube-proxy: remove it", "coredns: remove it")
}

func TestWhatGitOpsHasTakenOverIsNeitherChangedNorJudged(t *testing.T) {
	c, mark := recorded(t, ""), map[string]string{addon.TrackingAnnotation: "ours"}
	c.edit("argocd", coreDNS, func(o objects) { o.workload.SetAnnotations(mark) })
	c.edit("argocd", kubeProxy, func(o objects) { o.configMap.SetAnnotations(mark) })
	c.install(newVersion)
	a := c.addons(newVersion, nftables)
	if f := must(a.Check(t.Context(), c.host.View())); !strings.Contains(f.Note, "coredns has been taken over") || !strings.Contains(f.Warning, "kube-system/kube-proxy") {
		t.Errorf("noted %q, and warned %q", f.Note, f.Warning)
	}
	c.converge(a.Check, upgradeTo(newVersion)[0])
	c.wantProxyConfig("{}")
	if gating := must(a.Gating(t.Context(), Names())); len(gating) != 1 || gating[0] != workloadOf(kubeProxy) {
		t.Errorf("the gate judges %v", gating)
	}
}

func TestCorefileIsAdaptedOnlyIfItMustBeAndIsPutBack(t *testing.T) {
	pin := func(tag string) string { return "kubernetes: {clusterConfiguration: {dns: {imageTag: " + tag + "}}}" }
	const outdated = ".:53 {\n    # ours\n    kubernetes cluster.local {\n        resyncperiod 1m\n    }\n}\n"
	c := found(t, "")
	c.edit(kubeadmManager, coreDNS, func(o objects) {
		o.container()["image"], manifest.Section(o.configMap.Object, "data")[keyCorefile] = dnsImage+"v1.6.9", outdated
	})
	c.converge(c.addons(oldVersion, pin("v1.6.9")).Check)
	c.converge(c.addons(oldVersion, pin("v1.7.0")).Check, "coredns: adapt the Corefile, set image to "+dnsImage+"v1.7.0")
	if got := c.live(coreDNS).data(keyCorefile); strings.Contains(got, "resyncperiod") || !strings.Contains(got, "cluster.local") {
		t.Error(got)
	}
	c.converge(c.addons(oldVersion, pin("v1.6.9")).Check, "coredns: adapt the Corefile, set image to "+dnsImage+"v1.6.9")
	c.converge(c.addons(oldVersion, pin("v9.9.9")).Check, "coredns: set image to "+dnsImage+"v9.9.9")
	if got := c.live(coreDNS).data(keyCorefile); got != outdated {
		t.Error(got)
	}
}

func TestRecordOpensAsStoredAndALaterFormatIsRefused(t *testing.T) {
	c := recorded(t, "")
	store := func(text string) {
		configMaps := c.API.CoreV1().ConfigMaps(metav1.NamespaceSystem)
		stored := must(configMaps.Get(t.Context(), recordName, metav1.GetOptions{}))
		stored.Data[recordKey] = text
		must(configMaps.Update(t.Context(), stored, metav1.UpdateOptions{}))
	}
	store(`{"format":1,"dnsTags":{"1.33.4":"v1.12.0"},"addons":{
		"coredns":{"wanted":{"installed":"true","image":"registry.k8s.io/coredns/coredns:v1.12.0"}},
		"kube-proxy":{"wanted":{"installed":"true","image":"registry.k8s.io/kube-proxy:v1.33.4","server":"","config/mode":"\"nftables\""},
			"earlier":{"installed":"true"},"edits":{"config/mode":{"from":"","to":"\"nftables\""}},"unfinished":true}}}`)
	c.converge(c.addons(oldVersion, nftables).Check, toNftables)
	store("{")
	c.converge(c.addons(oldVersion, nftables).Check)
	store(`{"format":2}`)
	_, err := c.addons(oldVersion, "").Check(t.Context(), c.host.View())
	addonstest.WantFailure(t, err, "has format 2")
}
