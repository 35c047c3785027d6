package spec_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/nodeboot/nodeboot/internal/spec"
)

func parse(t *testing.T, text string) *spec.Cluster {
	t.Helper()
	c, err := spec.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func profile(t *testing.T, text, name string) spec.Profile {
	t.Helper()
	p, err := parse(t, text).Profile(name)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func examples(t testing.TB) map[string]string {
	t.Helper()
	names, err := filepath.Glob("../../examples/*.yaml")
	if err != nil || len(names) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	texts := map[string]string{}
	for _, name := range names {
		data, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		texts[filepath.Base(name)] = string(data)
	}
	return texts
}

func TestANameIsEnough(t *testing.T) {
	same(t, parse(t, "name: demo"), &spec.Cluster{
		APIVersion: "nodeboot/v1", Kind: "Cluster", Name: "demo",
		Reconcile:  spec.Reconcile{Mode: spec.Repair, Interval: 5 * time.Minute},
		Rollout:    spec.Rollout{Mode: spec.RolloutAutomatic, MaxUnavailable: "1", Timeout: 5 * time.Minute, DrainTimeout: 15 * time.Minute},
		Kubernetes: spec.Kubernetes{PodCIDR: "192.168.0.0/16", ServiceCIDR: "10.96.0.0/12"},
		Profiles:   map[string]spec.ProfileSpec{"control-plane": {Role: spec.ControlPlane}, "worker": {Role: spec.Worker}},
		ArgoCD:     spec.ArgoCD{Flavor: spec.Core, NetworkPolicies: true},
		Backup:     spec.Backup{Enabled: true, Interval: time.Hour, Keep: 28, KeepDays: 14, Restore: spec.RestoreAutomatic},
	})
}

func TestEmptySectionsAreAbsentOnes(t *testing.T) {
	text := "name: demo\nkubernetes:\n  version: null\n  podCIDR: ''\ndefaults:\n  labels:\n  kubelet: {config: }\nprofiles:\nsecrets: ~\nbackup:\nargocd: {rootApp: }\n---\n"
	same(t, parse(t, text), parse(t, "name: demo"))
}

func TestExamplesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	utf16 := func(order unicode.Endianness, text string) string {
		encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	for name, text := range examples(t) {
		var tree any
		if err := yaml.Unmarshal([]byte(text), &tree); err != nil {
			t.Fatal(err)
		}
		asJSON, err := json.MarshalIndent(tree, "", "\t")
		if err != nil {
			t.Fatal(err)
		}
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		for how, saved := range map[string]string{
			"byte-order mark": "\ufeff" + text, "CRLF": crlf, "markers": "---\n" + text + "...\n", "JSON": string(asJSON),
			"PowerShell": utf16(unicode.LittleEndian, crlf), "UTF-16BE": utf16(unicode.BigEndian, text),
			"CR": strings.ReplaceAll(text, "\n", "\r"), "no last newline": strings.TrimSuffix(text, "\n"), "blank lines around": "\n\n" + text + "\n  \n",
			"indented": "  " + strings.ReplaceAll(text, "\n", "\n  "), "spaces after colons": strings.ReplaceAll(text, ": [", ":   ["),
		} {
			t.Run(name+"/"+how, func(t *testing.T) { same(t, parse(t, saved), parse(t, text)) })
		}
	}
}

func TestExamplesDamagedInSavingAreRefusedWithTheCause(t *testing.T) {
	text := examples(t)["full.yaml"]
	noMark, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(text)
	if err != nil {
		t.Fatal(err)
	}
	for saved, want := range map[string]string{
		noMark:                                   "save the file as plain UTF-8",
		"# caf\xe9\n" + text:                     "not UTF-8",
		strings.ReplaceAll(text, "\n  ", "\n\t"): "a tab indents this line",
		strings.ReplaceAll(text, "\n  ", "\n\u00a0 "): "no-break space",
		strings.ReplaceAll(text, ": ", ":\u00a0"):     "no-break space",
		"```yaml\n" + text + "```\n":                  "Markdown fence",
	} {
		if got := problems(t, saved)[0]; !strings.Contains(got.Message, want) {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestTextIsKeptAsTyped(t *testing.T) {
	for _, typed := range []string{"1", "1.10", "007", "0x1F", "1e3", "1_000", "true", "No", "off", "null", "2026-01-02"} {
		c := parse(t, fmt.Sprintf("name: demo\ndefaults: {labels: {%[1]s: %[1]s}}\nargocd: {params: {a: %[1]s}}", typed))
		same(t, c.Defaults.Labels, map[string]string{typed: typed})
		same(t, c.ArgoCD.Params["a"], typed)
	}
}

func TestAnchorsMergeWithOwnKeysFirst(t *testing.T) {
	p := profile(t, `name: demo
x-base: &base {role: worker, timezone: UTC, modules: [a]}
x-more: &more {timezone: Asia/Seoul, packages: [jq]}
profiles:
  control-plane:
  web:
    <<: [*base, *more]
    modules: [b]
`, "web")
	same(t, p, spec.Profile{Name: "web", Role: spec.Worker, NodeSettings: spec.NodeSettings{
		NodeName: "private-dns", Timezone: "UTC", Modules: []string{"b"}, Packages: []string{"jq"},
	}})
}

func TestSpellingsAreMadeOne(t *testing.T) {
	c := parse(t, `name: demo
adopt: yes
kubernetes: {version: v1.35.0, endpoint: "https://API.example.com/", certSANs: K8s.example.com}
calico: {version: 3.33.0, enabled: true}
secrets: [{name: s, namespace: a, namespaces: [b], data: {k: {ssm: /x}}}]
backup: {bucket: bucket, prefix: /a/b/}
defaults:
  taints: [a=b:NoSchedule, c:NoExecute, {key: d, value: 1, effect: PreferNoSchedule}]
  files: [{path: /a, mode: 600}, {path: /b, mode: "0755"}, {path: /c}]
  commands: [{name: n, run: echo $A, check: [test, -f, 1.10]}]
  kubelet: {extraArgs: {--v: 2}}
`)
	same(t, []string{c.Kubernetes.Version, c.Kubernetes.Endpoint, c.Kubernetes.CertSANs[0], c.Calico.Version},
		[]string{"1.35.0", "api.example.com:6443", "k8s.example.com", "v3.33.0"})
	same(t, []bool{c.Adopt, c.CalicoEnabled(), c.ArgoCDEnabled()}, []bool{true, true, false})
	same(t, c.Secrets[0].Namespaces, []string{"a", "b"})
	same(t, c.Backup, spec.Backup{Enabled: true, Bucket: "bucket", Prefix: "a/b", Interval: time.Hour, Keep: 28, KeepDays: 14, Restore: spec.RestoreAutomatic})
	same(t, c.Defaults, spec.NodeSettings{
		Taints:   []spec.Taint{{Key: "a", Value: "b", Effect: "NoSchedule"}, {Key: "c", Effect: "NoExecute"}, {Key: "d", Value: "1", Effect: "PreferNoSchedule"}},
		Files:    []spec.File{{Path: "/a", Mode: 0o600}, {Path: "/b", Mode: 0o755}, {Path: "/c", Mode: 0o644}},
		Commands: []spec.Command{{Name: "n", Run: spec.Argv{"/bin/sh", "-c", "echo $A"}, Check: spec.Argv{"test", "-f", "1.10"}, When: spec.BeforeJoin, Timeout: 10 * time.Minute}},
		Kubelet:  spec.Kubelet{ExtraArgs: map[string]string{"v": "2"}},
	})
}

func TestUpstreamSectionsGetTheTypesThatUpstreamWants(t *testing.T) {
	c := parse(t, `name: demo
kubernetes:
  clusterConfiguration: {kind: ClusterConfiguration, apiServer: {extraArgs: [{name: v, value: 2}]}}
  kubeProxy: {conntrack: {maxPerCore: 0}}
defaults:
  kubelet:
    config: {maxPods: "60", failSwapOn: no, syncFrequency: 1m, kubeReserved: {cpu: 0.10}, resolvConf: "", evictionHard: {}, logging: }
`)
	same(t, c.Kubernetes.ClusterConfiguration, spec.Object{"apiServer": spec.Object{"extraArgs": []any{spec.Object{"name": "v", "value": "2"}}}})
	same(t, c.Kubernetes.KubeProxy, spec.Object{"conntrack": spec.Object{"maxPerCore": int64(0)}})
	same(t, c.Defaults.Kubelet.Config, spec.Object{
		"maxPods": int64(60), "failSwapOn": false, "syncFrequency": "1m",
		"kubeReserved": spec.Object{"cpu": "0.10"}, "resolvConf": "", "evictionHard": spec.Object{},
	})
}

func TestPastedObjectsKeepTheirMeaning(t *testing.T) {
	c := parse(t, `name: demo
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: 1}, data: {a: 1.10}}
  - inline: |
      {apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: seeded}}
argocd:
  patches: [{target: {kind: Deployment}, patch: [{op: add, path: /spec/replicas, value: 2}]}]
  rootApp:
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: top}
    spec:
      project: seeded
      sources: [{repoURL: "git@example.com:a/b.git", targetRevision: 1.10}]
      destination: {name: in-cluster}
      syncPolicy: {automated: {prune: yes}, retry: {limit: 3}}
`)
	same(t, c.Manifests[0].Inline, "apiVersion: v1\ndata:\n    a: \"1.10\"\nkind: ConfigMap\nmetadata:\n    name: \"1\"\n")
	same(t, c.ArgoCD.Patches[0].Patch, "- op: add\n  path: /spec/replicas\n  value: 2\n")
	app := c.ArgoCD.RootApp
	same(t, []string{app.Name, app.Project, app.RepoURL, app.Revision}, []string{"top", "seeded", "git@example.com:a/b.git", "1.10"})
	same(t, app.Object["spec"], any(spec.Object{
		"project":     "seeded",
		"sources":     []any{spec.Object{"repoURL": "git@example.com:a/b.git", "targetRevision": "1.10"}},
		"destination": spec.Object{"name": "in-cluster"},
		"syncPolicy":  spec.Object{"automated": spec.Object{"prune": true}, "retry": spec.Object{"limit": int64(3)}},
	}))
}

func manyProfiles(n int) []byte {
	text := []byte("name: big\ndefaults: {timezone: Asia/Seoul, sysctls: {fs.file-max: 1}}\nprofiles:\n  control-plane:\n")
	for i := range n - 1 {
		text = fmt.Appendf(text, "  p%[1]d:\n    role: worker\n    match: {Name: n%[1]d-*}\n    labels: {a: b, n: %[1]d}\n    taints: [n=%[1]d:NoSchedule]\n", i)
	}
	return text
}

func BenchmarkValidate(b *testing.B) {
	for _, n := range []int{25, 250} {
		b.Run(fmt.Sprintf("profiles=%d", n), func(b *testing.B) {
			text := manyProfiles(n)
			b.ReportAllocs()
			for b.Loop() {
				if _, err := spec.Parse("big.yaml", text); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func TestSecretsAreReferencesAndPrivateByDefault(t *testing.T) {
	n := parse(t, `name: demo
defaults:
  files: [{path: /a, content: {ssm: /a}}, {path: /b, content: {ssm: /b}, mode: 640}, {path: /c, content: c}]
  containerd:
    mirrors:
      docker.io: [{url: "https://m", username: me, password: {ssm: /p}}, {url: "https://n", ca: {ssm: /ca}}, "https://o"]
`).Defaults
	plain, open := spec.File{Path: "/c", Content: spec.Text{Plain: "c"}, Mode: 0o644}, spec.Mirror{URL: "https://o"}
	same(t, n.WithoutSecrets(), spec.NodeSettings{Files: []spec.File{plain}, Containerd: spec.Containerd{Mirrors: map[string][]spec.Mirror{"docker.io": {open}}}})
	same(t, n.Files, []spec.File{{Path: "/a", Content: spec.Text{SSM: "/a"}, Mode: 0o600}, {Path: "/b", Content: spec.Text{SSM: "/b"}, Mode: 0o640}, plain})
	same(t, n.Containerd.Mirrors["docker.io"], []spec.Mirror{
		{URL: "https://m", Username: spec.Text{Plain: "me"}, Password: &spec.SecretRef{SSM: "/p"}}, {URL: "https://n", CA: spec.Text{SSM: "/ca"}}, open,
	})
}

// kubeadm would store the spelling with no port, which a joining node takes for another endpoint.
func TestEndpointRepeatedWithoutItsPortIsKeptOnce(t *testing.T) {
	k := parse(t, "name: demo\nkubernetes: {endpoint: lb, clusterConfiguration: {controlPlaneEndpoint: lb}}").Kubernetes
	same(t, k.Endpoint, "lb:6443")
	same(t, k.ClusterConfiguration, spec.Object{})
}
