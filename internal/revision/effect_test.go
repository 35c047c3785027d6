package revision

import (
	"slices"
	"testing"
)

func TestEffectsThatDependOnOtherSettings(t *testing.T) {
	const (
		proxy  = "defaults: {proxy: {http: 'http://proxy.example.com'}}\n"
		policy = "kubernetes: {clusterConfiguration: {apiServer: {extraVolumes: [{name: a, hostPath: /etc/audit/, mountPath: /audit}]}}}\n"
		inPKI  = "kubernetes: {clusterConfiguration: {apiServer: {extraArgs: [{name: oidc-ca-file, value: /etc/kubernetes/pki/oidc.crt}]}}}\n"
		patch  = "kubernetes: {patches: [{target: etcd, patch: {spec: {volumes: [{name: a, hostPath: {path: /srv/etcd}}]}}}]}\n"
	)
	file := func(path string) string {
		return "profiles: {worker: {}, control-plane: {files: [{path: " + path + ", content: a}]}}"
	}
	worker := func(settings string) string { return "profiles: {control-plane: {}, worker: {" + settings + "}}" }
	for name, c := range map[string]struct{ old, next, want string }{
		"a setting that moves to the profile": {"defaults: {kubelet: {config: {maxPods: 9}}}", worker("kubelet: {config: {maxPods: 9}}"), "control-plane: kubelet"},
		"defaults that are spelt out":         {"", configured("apiServer: {certSANs: [localhost]}, etcd: {local: {}}, scheduler: {}"), "steward: configuration"},
		"names in another order":              {"kubernetes: {certSANs: [a, b]}", "kubernetes: {certSANs: [b, a]}", "steward: configuration"},
		"an endpoint behind a proxy": {proxy, proxy + "kubernetes: {endpoint: lb}",
			"control-plane: containerd kubelet kube-apiserver, new pulls; worker: containerd kubelet, new pulls; steward: configuration kube-proxy calico"},
		"a proxy that is removed":       {proxy, "", newProxy},
		"a version that leaves":         {worker("containerd: {version: 2.3.7}"), "", "worker: changes"},
		"a file in a pod's volume":      {policy, policy + file("/etc/audit/policy.yaml"), "control-plane: kube-apiserver"},
		"a file beside that volume":     {policy, policy + file("/etc/auditd.conf"), "control-plane: changes"},
		"a file that a flag names":      {inPKI + file("/etc/kubernetes/pki/oidc.crt"), inPKI, "control-plane: kube-apiserver"},
		"a file that a patch mounts":    {patch, patch + file("/srv/etcd/a"), "control-plane: etcd"},
		"a file that is a patch":        {"", file("/etc/kubernetes/nodeboot/patches/kube-scheduler0.yaml"), restartsOnly("kube-scheduler")},
		"containerd's drop-in":          {"", file("/etc/containerd/conf.d/a.toml"), "control-plane: containerd, new pulls"},
		"a certificate authority":       {"", file("/usr/local/share/ca-certificates/a.crt"), "control-plane: changes, new pulls"},
		"the CPU manager":               {"", worker("kubelet: {extraArgs: {cpu_manager_policy: static}}"), "worker: kubelet, drains"},
		"reservations":                  {"", worker("kubelet: {config: {kubeReserved: {cpu: '2'}}}"), "worker: kubelet"},
		"reservations with pinned CPUs": {worker("kubelet: {config: {cpuManagerPolicy: static}}"), worker("kubelet: {config: {cpuManagerPolicy: static, kubeReserved: {cpu: '2'}}}"), "worker: kubelet, drains"},
		"containerd's root":             {"", worker("containerd: {config: {root: /data}}"), "worker: containerd, drains, new pulls"},
		"its snapshotter":               {"", worker("containerd: {config: {plugins: {io.containerd.cri.v1.images: {snapshotter: native}}}}"), "worker: containerd, drains, new pulls"},
		"a worker's taint":              {"", worker("taints: ['a:NoSchedule']"), "worker: changes"},
		"a taint of Argo CD's nodes": {"argocd: {nodeSelector: {a: b}}\n" + worker("labels: {a: b}"),
			"argocd: {nodeSelector: {a: b}}\n" + worker("labels: {a: b}, taints: ['a:NoSchedule']"), "worker: changes; steward: argocd"},
		"add-ons that are turned on": {"calico: {enabled: false}\nargocd: {enabled: false}", "", "steward: calico argocd seeds"},
		"an adopted API server":      {"adopt: true", "adopt: true\nkubernetes: {endpoint: lb}", "steward: configuration"},
		"an adopted kube-proxy":      {"adopt: true", "adopt: true\nkubernetes: {kubeProxy: {mode: ipvs}}", ""},
	} {
		if got := effects(parsed(t, c.old), parsed(t, c.next)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestAnUnknownRevisionMayRestartEverything(t *testing.T) {
	next := parsed(t, "")
	if got := EffectOn("control-plane", nil, next); !got.Changes || !slices.Equal(got.Restarts, Programs()) {
		t.Errorf("a control plane: %+v", got)
	}
	if got := EffectOn("worker", parsed(t, "profiles: {control-plane: {}}"), next); !slices.Equal(got.Restarts, []string{Containerd, Kubelet}) {
		t.Errorf("a new profile: %+v", got)
	}
}
