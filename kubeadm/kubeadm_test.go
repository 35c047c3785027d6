package kubeadm

import (
	"context"
	"flag"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubernetes/cmd/kubeadm/app/apis/kubeadm/v1beta4"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func sample() (Settings, Host, Join) {
	return Settings{Name: "shop", Version: "1.34.3", PodCIDR: "192.168.0.0/16", ServiceCIDR: "10.96.0.0/12"},
		Host{Name: "ip-10-0-0-10.ec2.internal", Address: netip.MustParseAddr("10.0.0.10"), CRISocket: "unix:///run/containerd/containerd.sock"},
		Join{Endpoint: "api.example.com:6443", CAHash: "sha256:" + strings.Repeat("a", 64), Token: "abcdef.0123456789abcdef"}
}

func TestGoldenFiles(t *testing.T) {
	cluster, node, join := sample()
	tuned := cluster
	tuned.Endpoint, tuned.CertSANs, tuned.ImageRepository = join.Endpoint, []string{"k8s.example.com"}, "registry.example.com/k8s"
	tuned.Extra = Fields{"apiServer": Fields{"extraArgs": []any{Fields{"name": "audit-log-maxage", "value": "7"}}}}
	tuned.KubeProxy = Fields{"conntrack": Fields{"maxPerCore": 0}}
	controlPlane := join
	controlPlane.CertificateKey = strings.Repeat("b", 64)

	for name, render := range map[string]func() ([]byte, error){
		"init":               func() ([]byte, error) { return InitConfig(cluster, node) },
		"init-tuned":         func() ([]byte, error) { return InitConfig(tuned, node) },
		"join-worker":        func() ([]byte, error) { return JoinConfig(join, node) },
		"join-control-plane": func() ([]byte, error) { return JoinConfig(controlPlane, node) },
		"join-etcd": func() ([]byte, error) {
			live, err := cluster.Configuration()
			if err != nil {
				return nil, err
			}
			return MemberConfig(live, EtcdJoin{InitialCluster: "a=https://10.0.0.9:2380," + node.Name + "=https://10.0.0.10:2380"}.Fields(new(v1beta4.ClusterConfiguration)), node)
		},
		"kubelet": func() ([]byte, error) {
			return KubeletConfig(Kubelet{
				ProviderID: "aws:///us-east-1a/i-0123456789abcdef0", CRISocket: node.CRISocket, ResolvConf: "/etc/resolv.conf",
				CPUs: 2, MemoryMiB: 1904, Extra: Fields{"failCgroupV1": false, "kubeReserved": Fields{"pid": "1000"}},
			})
		},
		"kubelet-taints": func() ([]byte, error) {
			return KubeletTaints([]corev1.Taint{{Key: "domain", Value: "auth", Effect: corev1.TaintEffectNoSchedule}})
		},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := render()
			if err != nil {
				t.Fatal(err)
			}
			golden := filepath.Join("testdata", name+".yaml")
			if *update {
				if err := os.WriteFile(golden, got, 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(golden)
			if diff := cmp.Diff(string(want), string(got)); err != nil || diff != "" {
				t.Errorf("%v (go test -update rewrites it)\n%s", err, diff)
			}
		})
	}
}

// With no cloud controller, cloud-provider=external leaves every node tainted.
func TestNoCloudProviderUnlessAskedFor(t *testing.T) {
	cluster, node, _ := sample()
	if config, err := InitConfig(cluster, node); err != nil || strings.Contains(string(config), "cloud-provider") {
		t.Errorf("error %v in\n%s", err, config)
	}
}

func TestDataElsewhereIsRefused(t *testing.T) {
	for want, extra := range map[string]Fields{
		"etcd.external":      {"etcd": Fields{"external": Fields{"endpoints": []any{"https://10.0.0.1:2379"}}}},
		"etcd.local.dataDir": {"etcd": Fields{"local": Fields{"dataDir": "/data"}}},
		"certificatesDir":    {"certificatesDir": "/pki"},
	} {
		cluster, node, _ := sample()
		cluster.Extra = extra
		if _, err := InitConfig(cluster, node); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", want, err)
		}
	}
}

func TestIgnoringAllChecksNamesNoOther(t *testing.T) {
	if got := (Host{IgnorePreflightErrors: []string{"Swap", "all"}}).ignoring("Mem"); !slices.Equal(got, []string{"all"}) {
		t.Errorf("got %q", got)
	}
}

func TestSkew(t *testing.T) {
	for _, c := range []struct {
		node             string
		controlPlane, ok bool
	}{
		{"1.35.9", true, true}, {"v1.35.0", false, true}, {"1.32.0", false, true},
		{"1.36.0", false, false}, {"1.31.4", false, false}, {"1.34.3", true, false},
	} {
		if err := CheckSkew(c.node, "v1.35.2", c.controlPlane); (err == nil) != c.ok {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

// That phase makes a token, and has any certificate that it asks for approved.
func TestBootstrapTokenPhaseNeverRuns(t *testing.T) {
	var args []string
	phases := Phases{Config: "/c", Run: func(_ context.Context, _ string, a ...string) ([]byte, error) { args = a; return nil, nil }}
	if err := phases.Prepare(t.Context()); err != nil || args[1] != "--skip-phases" || !slices.Contains(strings.Split(args[2], ","), "bootstrap-token") {
		t.Errorf("got %q, %v", args, err)
	}
	cluster, _, _ := sample()
	cluster.Extra = Fields{"proxy": Fields{"disabled": true}}
	if got, err := SeedPhases(cluster); err != nil || !slices.Equal(got, []string{"upload-config all", "addon coredns"}) {
		t.Errorf("got %q, %v", got, err)
	}
}
