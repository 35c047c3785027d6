package revision

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// How a field that shows in no Effect reaches a running cluster, or why it doesn't.
const (
	// refused: the spec doesn't parse with another value, or spec.Immutable refuses the change.
	refused = "refused"
	// read: a step or the rollout reads it from the revision each time it runs.
	read = "read as it is needed"
	// newNodes: it counts only as a node joins. docs/rollouts.md and agent diff say so.
	newNodes = "new nodes only"
	// upgrade: CheckUpgrade judges it, and orders carry it.
	upgrade = "an upgrade"
)

const (
	configuration = "kubernetes.clusterConfiguration."
	everyNode     = "control-plane: changes; worker: changes"
	bothRuntimes  = "control-plane: containerd, drains, downloads; worker: containerd, drains, downloads"
	newRegistry   = "control-plane: containerd etcd kube-apiserver kube-controller-manager kube-scheduler, downloads; worker: containerd, downloads; " +
		"steward: configuration kube-proxy coredns"
	newProxy   = "control-plane: containerd kubelet, new pulls; worker: containerd kubelet, new pulls"
	newIssuer  = "control-plane: kube-apiserver; steward: issuer-keys pod-roles role-guard"
	flag       = "[{name: v, value: '2'}]"
	volume     = "[{name: a, hostPath: /a, mountPath: /a}]"
	variable   = "[{name: A, value: b}]"
	addonPatch = "[{target: {kind: Deployment}, patch: {metadata: {labels: {a: b}}}}]"
)

func restartsOnly(pod string) string { return "control-plane: " + pod + "; steward: configuration" }

// fields has each field of the spec, with a new value for it and all that this does to a running cluster.
// A field of defaults stands for a profile's too, and a list for the fields of its entries.
var fields = map[string]struct{ value, does string }{
	"apiVersion":             {"nodeboot/v2", refused},
	"kind":                   {"Node", refused},
	"name":                   {"other", refused},
	"adopt":                  {"true", everyNode},
	"reconcile.mode":         {"report", everyNode},
	"reconcile.interval":     {"1m", read},
	"rollout.mode":           {"manual", read},
	"rollout.maxUnavailable": {"10%", read},
	"rollout.timeout":        {"1m", read},
	"rollout.drainTimeout":   {"1m", read},

	"kubernetes.version":               {"1.35.0", upgrade},
	"kubernetes.podCIDR":               {"172.20.0.0/16", refused},
	"kubernetes.serviceCIDR":           {"172.20.0.0/16", refused},
	"kubernetes.endpoint":              {"api.example.com", "control-plane: kube-apiserver; worker: kubelet; steward: configuration kube-proxy calico"},
	"kubernetes.certSANs":              {"[api.example.com]", restartsOnly("kube-apiserver")},
	"kubernetes.imageRepository":       {"registry.example.com", newRegistry + " calico argocd"},
	"kubernetes.imagePrefixes":         {"{registry.k8s.io: registry.example.com/k8s}", newRegistry + " calico argocd"},
	"kubernetes.ignorePreflightErrors": {"[Mem]", newNodes},
	"kubernetes.joinProof":             {"optional", read},
	"kubernetes.kubeProxy":             {"{mode: nftables}", "steward: kube-proxy"},
	"kubernetes.patches":               {"[{target: kube-scheduler, patch: {metadata: {labels: {a: b}}}}]", restartsOnly("kube-scheduler")},

	configuration + "apiVersion":                     {"kubeadm.k8s.io/v1beta3", refused},
	configuration + "kind":                           {"InitConfiguration", refused},
	configuration + "kubernetesVersion":              {"1.35.0", refused},
	configuration + "controlPlaneEndpoint":           {"api.example.com", refused},
	configuration + "certificatesDir":                {"/pki", refused},
	configuration + "encryptionAlgorithm":            {"RSA-4096", refused},
	configuration + "caCertificateValidityPeriod":    {"100h", refused},
	configuration + "certificateValidityPeriod":      {"100h", "control-plane: changes; steward: configuration"},
	configuration + "networking.podSubnet":           {"172.20.0.0/16", refused},
	configuration + "networking.serviceSubnet":       {"172.20.0.0/16", refused},
	configuration + "networking.dnsDomain":           {"shop.local", refused},
	configuration + "clusterName":                    {"other", restartsOnly("kube-controller-manager")},
	configuration + "imageRepository":                {"registry.example.com", newRegistry},
	configuration + "featureGates":                   {"{NodeLocalCRISocket: true}", restartsOnly("etcd kube-apiserver kube-controller-manager kube-scheduler")},
	configuration + "apiServer.certSANs":             {"[api.example.com]", restartsOnly("kube-apiserver")},
	configuration + "apiServer.extraArgs":            {flag, restartsOnly("kube-apiserver")},
	configuration + "apiServer.extraEnvs":            {variable, restartsOnly("kube-apiserver")},
	configuration + "apiServer.extraVolumes":         {volume, restartsOnly("kube-apiserver")},
	configuration + "controllerManager.extraArgs":    {flag, restartsOnly("kube-controller-manager")},
	configuration + "controllerManager.extraEnvs":    {variable, restartsOnly("kube-controller-manager")},
	configuration + "controllerManager.extraVolumes": {volume, restartsOnly("kube-controller-manager")},
	configuration + "scheduler.extraArgs":            {flag, restartsOnly("kube-scheduler")},
	configuration + "scheduler.extraEnvs":            {variable, restartsOnly("kube-scheduler")},
	configuration + "scheduler.extraVolumes":         {volume, restartsOnly("kube-scheduler")},
	configuration + "etcd.external":                  {"{endpoints: ['https://etcd.example.com']}", refused},
	configuration + "etcd.local.dataDir":             {"/data", refused},
	configuration + "etcd.local.extraArgs":           {flag, restartsOnly("etcd")},
	configuration + "etcd.local.extraEnvs":           {variable, restartsOnly("etcd")},
	configuration + "etcd.local.serverCertSANs":      {"[etcd.example.com]", restartsOnly("etcd")},
	configuration + "etcd.local.peerCertSANs":        {"[etcd.example.com]", restartsOnly("etcd")},
	configuration + "etcd.local.imageRepository":     {"registry.example.com", restartsOnly("etcd, downloads")},
	configuration + "etcd.local.imageTag":            {"3.6.11-0", restartsOnly("etcd, downloads")},
	configuration + "dns.imageRepository":            {"registry.example.com", "control-plane: changes, downloads; steward: configuration coredns"},
	configuration + "dns.imageTag":                   {"v1.13.0", "control-plane: changes, downloads; steward: configuration coredns"},
	configuration + "dns.disabled":                   {"true", "steward: configuration coredns"},
	configuration + "proxy.disabled":                 {"true", "steward: configuration kube-proxy"},

	"profiles.worker.role":  {"control-plane", refused},
	"profiles.worker.match": {"{Name: web-*}", read},

	"defaults.nodeName":               {"instance-id", newNodes},
	"defaults.labels":                 {"{a: b}", everyNode},
	"defaults.taints":                 {"['a=b:NoSchedule']", everyNode + "; steward: coredns calico argocd"},
	"defaults.startupTaints":          {"['a=b:NoSchedule']", "steward: coredns calico argocd"}, // and new nodes
	"defaults.disks.instanceStore":    {"true", newNodes},
	"defaults.disks.volumes":          {"[{device: /dev/sdf, path: /data}]", everyNode},
	"defaults.timezone":               {"Asia/Seoul", everyNode},
	"defaults.modules":                {"[nfs]", everyNode},
	"defaults.sysctls":                {"{vm.swappiness: 1}", everyNode},
	"defaults.packages":               {"[jq]", everyNode},
	"defaults.files":                  {"[{path: /etc/motd, content: hello}]", everyNode},
	"defaults.commands":               {"[{name: a, run: 'true', check: 'true'}]", everyNode},
	"defaults.kubeconfigFor":          {"[root]", everyNode},
	"defaults.podIMDS":                {"allow", everyNode},
	"defaults.scaleInTimeout":         {"2h", everyNode},
	"defaults.proxy.http":             {"'http://proxy.example.com'", newProxy},
	"defaults.proxy.https":            {"'http://proxy.example.com'", newProxy},
	"defaults.proxy.noProxy":          {"[example.com]", everyNode}, // with a proxy, it restarts as that does
	"defaults.kubelet.config":         {"{maxPods: 50}", "control-plane: kubelet; worker: kubelet"},
	"defaults.kubelet.extraArgs":      {"{v: 2}", "control-plane: kubelet; worker: kubelet"},
	"defaults.containerd.version":     {"2.3.8", bothRuntimes},
	"defaults.containerd.runcVersion": {"1.4.1", bothRuntimes},
	"defaults.containerd.mirrors":     {"{docker.io: ['https://mirror.example.com']}", "control-plane: changes, new pulls; worker: changes, new pulls"},
	"defaults.containerd.config":      {"{debug: {level: info}}", "control-plane: containerd, new pulls; worker: containerd, new pulls"},

	"calico.enabled":         {"false", read},
	"calico.version":         {"v3.31.7", "steward: calico"},
	"calico.mtu":             {"1400", "steward: calico"},
	"calico.patches":         {addonPatch, "steward: calico"},
	"argocd.enabled":         {"false", read},
	"argocd.version":         {"v3.5.1", "steward: argocd"},
	"argocd.flavor":          {"full", "steward: argocd"},
	"argocd.params":          {"{a: b}", "steward: argocd"},
	"argocd.config":          {"{a: b}", "steward: argocd"},
	"argocd.networkPolicies": {"false", "steward: argocd"},
	"argocd.nodeSelector":    {"{kubernetes.io/os: linux}", "steward: argocd"},
	"argocd.patches":         {addonPatch, "steward: argocd"},
	"argocd.waveTimeout":     {"1m", "steward: argocd"},
	"argocd.repositories":    {"[{url: 'https://git.example.com/a.git'}]", "steward: seeds"},
	"argocd.projects":        {"[team]", "steward: seeds"},
	"argocd.rootApp":         {"{repoURL: 'https://git.example.com/a.git'}", "steward: root-app"},
	"namespaces":             {"[team]", "steward: seeds"},
	"secrets":                {"[{name: a, namespace: default, data: {a: {ssm: /a}}}]", "steward: seeds"},
	"manifests":              {"[{apiVersion: v1, kind: Namespace, metadata: {name: a}}]", "steward: seeds"},

	"irsa.bucket": {"keys, issuer: 'https://oidc.example.com'", newIssuer},
	"irsa.issuer": {"'https://oidc.example.com', bucket: keys", newIssuer},
	"irsa.region": {"eu-west-1, bucket: keys, issuer: 'https://oidc.example.com'", newIssuer},
	"irsa.owner":  {"'123456789012', bucket: keys, issuer: 'https://oidc.example.com'", newIssuer},

	"artifacts.mirror": {"'https://mirror.example.com'", everyNode},
	"artifacts.sha256": {"{runc/v1.4.1/runc.amd64: " + strings.Repeat("a", 64) + "}", everyNode},
	"backup.enabled":   {"false", read},
	"backup.bucket":    {"backups", read},
	"backup.region":    {"eu-west-1, bucket: backups", read},
	"backup.owner":     {"'123456789012', bucket: backups", read},
	"backup.prefix":    {"team", read},
	"backup.interval":  {"2h", read},
	"backup.keep":      {"3", read},
	"backup.keepDays":  {"3", read},
	"backup.kmsKey":    {"alias/backups", read},
	"backup.restore":   {"manual", read},
}

// leaves lists the fields below a type. It stops at those that have a row.
func leaves(path string, t reflect.Type, tag string) (all []string) {
	switch path {
	case "kubernetes.clusterConfiguration":
		t, tag = reflect.TypeFor[v1beta4.ClusterConfiguration](), "json"
	case "profiles":
		path, t = "profiles.worker", t.Elem()
	}
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if _, listed := fields[path]; listed || t.Kind() != reflect.Struct {
		return []string{path}
	}
	for _, f := range yamldoc.FieldsOf(t, tag) {
		if inherited := path == "profiles.worker" && len(f.Index) > 1; !inherited {
			all = append(all, leaves(strings.TrimPrefix(path+"."+f.Key, "."), f.Type, tag)...)
		}
	}
	return all
}

func TestEveryFieldTakesEffectOrIsRefused(t *testing.T) {
	all := leaves("", reflect.TypeFor[spec.Cluster](), "yaml")
	for _, path := range all {
		if _, listed := fields[path]; !listed {
			t.Errorf("%s needs a row in fields: make it take effect on a running cluster, or refuse it in spec.Immutable", path)
		}
	}
	old := parsed(t, "")
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		if !slices.Contains(all, path) {
			t.Errorf("the spec has no field %s", path)
		}
		row := fields[path]
		text := strings.ReplaceAll(path, ".", ": {") + ": " + row.value + strings.Repeat("}", strings.Count(path, "."))
		if text = strings.Replace(text, "profiles: {", "profiles: {control-plane: {}, ", 1); path != "name" {
			text = "name: shop\n" + text
		}
		next, err := spec.Parse("cluster.yaml", []byte(text))
		if spec.HasUnknownField(err) && path != "apiVersion" && path != "kind" {
			t.Errorf("%s: %v", path, err)
		}
		if err == nil {
			err = spec.Immutable(old, next)
		}
		if err != nil || row.does == refused {
			if err == nil || row.does != refused {
				t.Errorf("%s: want %s, got the error %v", path, row.does, err)
			}
			continue
		}
		if slices.Contains([]string{read, newNodes, upgrade}, row.does) {
			row.does = ""
		}
		if got := effects(old, next); got != row.does {
			t.Errorf("%s:\n got %s\nwant %s", path, got, row.does)
		}
		if got := effects(next, next); got != "" {
			t.Errorf("%s, unchanged: %s", path, got)
		}
	}
}

// effects describes all that a change does to the two standard profiles, and to the cluster.
func effects(old, next *spec.Cluster) string {
	those := func(words map[string]bool, order ...string) []string {
		return slices.DeleteFunc(order, func(word string) bool { return !words[word] })
	}
	var parts []string
	for _, profile := range []string{"control-plane", "worker"} {
		e := EffectOn(profile, old, next)
		words := those(map[string]bool{"drains": e.Drains, "downloads": e.Downloads, "new pulls": e.NewPulls}, "drains", "downloads", "new pulls")
		if len(e.Restarts) > 0 {
			words = slices.Insert(words, 0, strings.Join(e.Restarts, " "))
		} else if e.Changes {
			words = slices.Insert(words, 0, "changes")
		}
		if len(words) > 0 && !e.Changes {
			words = append(words, "and yet no change")
		}
		if len(words) > 0 {
			parts = append(parts, fmt.Sprintf("%s: %s", profile, strings.Join(words, ", ")))
		}
	}
	c := ClusterEffect(old, next)
	objects := those(map[string]bool{"configuration": c.Configuration, "kube-proxy": c.KubeProxy, "coredns": c.CoreDNS}, "configuration", "kube-proxy", "coredns")
	if objects = append(objects, c.Addons...); len(objects) > 0 {
		parts = append(parts, "steward: "+strings.Join(objects, " "))
	}
	return strings.Join(parts, "; ")
}
