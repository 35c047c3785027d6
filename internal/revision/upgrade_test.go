package revision

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func parsed(t *testing.T, text string) *spec.Cluster {
	t.Helper()
	c, err := spec.Parse("cluster.yaml", []byte("name: shop\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func configured(fields string) string { return "kubernetes: {clusterConfiguration: {" + fields + "}}" }

func withFlag(component, name, value string) string {
	return component + ": {extraArgs: [{name: " + name + ", value: '" + value + "'}]}"
}

func TestUpgradesThatCannotWorkAreRefused(t *testing.T) {
	at := func(version string) Running { return Running{Kubernetes: version} }
	pinned := func(tag string) string { return configured("etcd: {local: {imageTag: " + tag + "}}") }
	for name, c := range map[string]struct {
		running             Running
		version, spec, want string
	}{
		"a minor step":        {Running{"1.33.4", "1.31.0", "3.5.21"}, "1.34.3", "", ""},
		"a patch back":        {at("1.34.3"), "1.34.1", "", ""},
		"nothing known":       {Running{}, "1.37.0", "", ""},
		"a minor back":        {at("1.34.3"), "1.33.9", "", "can't go back"},
		"two minors":          {at("1.32.0"), "1.34.3", "", "2 minor versions ahead"},
		"unsupported":         {at("1.37.0"), "1.38.0", "", "runs Kubernetes 1.31 to 1.37"},
		"another major":       {at("1.34.0"), "2.34.0", "", "runs Kubernetes 1.31 to 1.37"},
		"an old kubelet":      {Running{"1.34.3", "1.31.4", ""}, "1.35.0", "", "a kubelet runs 1.31.4"},
		"etcd two minors on":  {Running{"1.36.0", "", "3.5.32"}, "1.37.0", "", "runs etcd 3.5.32, and 3.7"},
		"etcd ahead already":  {Running{"1.32.0", "", "3.6.5"}, "1.33.0", "", ""},
		"etcd pinned back":    {Running{"1.34.0", "", "3.6.5"}, "1.35.0", pinned("3.5.32-0"), "can't open"},
		"etcd pinned too old": {Running{"1.35.0", "", "3.5.32"}, "1.36.0", pinned("3.5.32-0"), "needs 3.6 or later"},
		"etcd's own tag":      {Running{"1.35.0", "", "3.6.5"}, "1.36.0", pinned("ours"), ""},

		"an API server flag":   {at("1.32.0"), "1.33.0", configured(withFlag("apiServer", "cloud-provider", "external")), "apiServer.extraArgs: --cloud-provider is gone since 1.33"},
		"the same on another":  {at("1.32.0"), "1.33.0", configured(withFlag("controllerManager", "cloud-provider", "external")), ""},
		"a removed gate":       {at("1.36.0"), "1.37.0", configured(withFlag("scheduler", "feature-gates", "A=true, SidecarContainers=true")), "SidecarContainers is gone since 1.37"},
		"a locked gate":        {at("1.33.0"), "1.34.0", "defaults: {kubelet: {config: {featureGates: {NodeSwap: false}}}}", "defaults.kubelet.config.featureGates: the feature gate NodeSwap is locked to true"},
		"its locked value":     {at("1.33.0"), "1.34.0", "defaults: {kubelet: {config: {featureGates: {NodeSwap: true}}}}", ""},
		"before it was locked": {at("1.32.0"), "1.33.0", "defaults: {kubelet: {extraArgs: {feature-gates: NodeSwap=false}}}", ""},
		"a gate locked off":    {at("1.35.0"), "1.36.0", "defaults: {kubelet: {extraArgs: {feature_gates: GitRepoVolumeDriver=true}}}", "locked to false"},
		"kube-proxy's gate":    {at("1.32.0"), "1.33.0", "kubernetes: {kubeProxy: {featureGates: {NFTablesProxyMode: false}}}", "kubeProxy.featureGates"},
		"kubeadm's gate":       {at("1.32.0"), "1.33.0", configured("featureGates: {EtcdLearnerMode: true}"), "EtcdLearnerMode is gone"},
		"a kubelet flag":       {at("1.33.0"), "1.34.0", "profiles: {control-plane: {kubelet: {extraArgs: {cloud_config: /a}}}}", "profiles.control-plane.kubelet.extraArgs: --cloud-config is gone"},
		"a kubelet value":      {at("1.32.0"), "1.33.0", "defaults: {kubelet: {config: {containerLogMaxFiles: 1}}}", "2 or more"},
		"an etcd flag":         {at("1.36.0"), "1.37.0", configured("etcd: {" + withFlag("local", "experimental-memory-mlock", "true") + "}"), "gone since etcd 3.7"},
		"that on etcd 3.6":     {at("1.35.0"), "1.36.0", configured("etcd: {" + withFlag("local", "experimental-memory-mlock", "true") + "}"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			err := CheckUpgrade(c.running, c.version, parsed(t, c.spec))
			if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || !fault.Failed(err) || fault.Remedy(err) == "") {
				t.Errorf("got %v (%s), want %q", err, fault.Remedy(err), c.want)
			}
		})
	}
}

func TestEveryMinorVersionHasItsGates(t *testing.T) {
	for minor := spec.OldestMinor; minor <= spec.NewestMinor; minor++ {
		if kubernetesGates[minor] == (gateChanges{}) {
			t.Errorf("add the gates that 1.%d removed and locked, and look for its removed flags and its etcd", minor)
		}
	}
}
