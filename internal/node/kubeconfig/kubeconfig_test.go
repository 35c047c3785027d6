package kubeconfig

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const alicesFile = "/home/alice/.kube/config"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func controlPlane(t *testing.T) *hosttest.Host {
	h := hosttest.New(t)
	for name, data := range pkitest.New(t) {
		h.Put(name, string(data))
	}
	h.Put("/etc/passwd", fmt.Sprintf("alice:x:%d:%d::/home/alice:/bin/sh\n", os.Getuid(), os.Getgid()))
	must(t, h.MkdirAll("/home/alice", 0o755))
	renewAdmin(t, h)
	return h
}

func renewAdmin(t *testing.T, h *hosttest.Host) {
	admin, err := Issue(h, Request{Cluster: "kubernetes", User: "admin", Validity: time.Hour, Server: "https://api.example.com:6443"})
	must(t, err)
	h.Put(kubeadm.AdminConf, string(admin))
}

func TestIssuedCredentialsAreShortLivedAndSuitAPortForward(t *testing.T) {
	h := controlPlane(t)
	for server, want := range map[string]string{"": "https://api.example.com:6443 ", "https://127.0.0.1:9443": "https://127.0.0.1:9443 kubernetes"} {
		data, err := Issue(h, Request{Cluster: "shop", User: "ops", Groups: []string{AdminGroup}, Validity: time.Hour, Server: server})
		must(t, err)
		config, err := clientcmd.RESTConfigFromKubeConfig(data)
		must(t, err)
		pair, err := pki.Pair{Cert: config.CertData, Key: config.KeyData}.TLS()
		must(t, err)
		if got := config.Host + " " + config.ServerName; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if pair.Leaf.Subject.String() != "CN=ops,O="+AdminGroup || time.Until(pair.Leaf.NotAfter) > time.Hour {
			t.Errorf("issued to %s until %s", pair.Leaf.Subject, pair.Leaf.NotAfter)
		}
	}
}

func TestWorkerSaysWhereToGetAKubeconfig(t *testing.T) {
	if _, err := Issue(hosttest.New(t), Request{}); !strings.Contains(fault.Remedy(err), "control plane") {
		t.Errorf("got %v", err)
	}
}

func TestUsersFileFollowsRenewalAndKeepsTheirEdits(t *testing.T) {
	h, homes := controlPlane(t), Homes{Users: []string{"alice", "bob"}, Cluster: "shop", Server: "https://10.0.0.1:6443"}
	must(t, enginetest.Fix(t, h.Machine, homes.Check))
	config, err := clientcmd.Load([]byte(h.Get(alicesFile)))
	must(t, err)
	config.Contexts["shop"].Namespace = "hers"
	must(t, clientcmd.WriteToFile(*config, h.Path(alicesFile)))

	renewAdmin(t, h)
	must(t, enginetest.Fix(t, h.Machine, homes.Check))
	finding, err := homes.Check(t.Context(), h)
	if err != nil || len(finding.Changes) > 0 || !strings.Contains(finding.Warning, `no user "bob"`) {
		t.Errorf("afterwards: %+v, %v", finding, err)
	}
	hers, err := kube.ReadAccess(h, alicesFile)
	must(t, err)
	admin, err := kube.ReadAccess(h, kubeadm.AdminConf)
	must(t, err)
	info, err := h.Stat(alicesFile)
	must(t, err)
	if string(hers.Certificate) != string(admin.Certificate) || !strings.Contains(h.Get(alicesFile), "namespace: hers") || info.Mode() != 0o600 {
		t.Errorf("mode %s, content:\n%s", info.Mode(), h.Get(alicesFile))
	}
}

func TestFileThatIsNotTheAgentsIsLeftAlone(t *testing.T) {
	const content = "apiVersion: v1\nkind: Config\n"
	for name, stage := range map[string]func(*hosttest.Host) (victim string){
		"her own": func(*hosttest.Host) string { return alicesFile },
		"a link out of her home": func(h *hosttest.Host) string {
			must(t, h.Symlink("../../etc", "/home/alice/.kube"))
			return "/etc/config"
		},
	} {
		h, homes := controlPlane(t), Homes{Users: []string{"alice"}, Cluster: "shop"}
		victim := stage(h)
		h.Put(victim, content)
		must(t, enginetest.Fix(t, h.Machine, homes.Check))
		if finding, _ := homes.Check(t.Context(), h); h.Get(victim) != content || !strings.Contains(finding.Warning, "left alone") {
			t.Errorf("%s: warned %q, and the file holds:\n%s", name, finding.Warning, h.Get(victim))
		}
	}
}
