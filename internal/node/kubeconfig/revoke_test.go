package kubeconfig

import (
	"fmt"
	"os"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func listUsers(t *testing.T, h *hosttest.Host, homes Homes) {
	t.Helper()
	homes.Cluster, homes.Server = "shop", "https://10.0.0.1:6443"
	must(t, enginetest.Fix(t, h.Machine, homes.Check))
	if finding, err := homes.Check(t.Context(), h); err != nil || len(finding.Changes) > 0 || finding.Warning != "" {
		t.Fatalf("afterwards: %+v, %v", finding, err)
	}
}

func alicesConfig(t *testing.T, h *hosttest.Host) *api.Config {
	t.Helper()
	config, err := clientcmd.Load([]byte(h.Get(alicesFile)))
	must(t, err)
	return config
}

func TestUnlistedUserLosesTheFile(t *testing.T) {
	for name, meanwhile := range map[string]func(*hosttest.Host){
		"nothing":             func(*hosttest.Host) {},
		"a renewal":           func(h *hosttest.Host) { renewAdmin(t, h) },
		"her account deleted": func(h *hosttest.Host) { h.Put("/etc/passwd", "") },
	} {
		h := controlPlane(t)
		listUsers(t, h, Homes{Users: []string{"alice"}})
		meanwhile(h)
		if listUsers(t, h, Homes{}); h.Exists(alicesFile) {
			t.Errorf("after %s, she still has it", name)
		}
	}
}

func TestWriteThatWasCutOffLeavesNoCopyOfTheKey(t *testing.T) {
	h := controlPlane(t)
	h.Put(alicesFile+".nodeboot", "the key")
	if listUsers(t, h, Homes{Users: []string{"alice"}}); h.Exists(alicesFile+".nodeboot") || !h.Exists(alicesFile) {
		t.Error("the copy is still there, or has stopped the write")
	}
}

func TestUnlistedUserKeepsHerOtherCredentialsAndCanBeListedAgain(t *testing.T) {
	h, elsewhere := controlPlane(t), controlPlane(t)
	listUsers(t, h, Homes{Users: []string{"alice"}})
	listUsers(t, elsewhere, Homes{Users: []string{"alice"}})
	config := alicesConfig(t, h)
	config.AuthInfos["nodeboot-admin@other"] = alicesConfig(t, elsewhere).AuthInfos["nodeboot-admin@shop"]
	config.AuthInfos["hers"] = &api.AuthInfo{Token: "t"}
	must(t, clientcmd.WriteToFile(*config, h.Path(alicesFile)))

	listUsers(t, h, Homes{})
	users := alicesConfig(t, h).AuthInfos
	if ours := users["nodeboot-admin@shop"]; len(ours.ClientKeyData)+len(ours.ClientCertificateData) > 0 ||
		users["hers"].Token != "t" || len(users["nodeboot-admin@other"].ClientKeyData) == 0 {
		t.Errorf("got\n%s", h.Get(alicesFile))
	}
	if listUsers(t, h, Homes{Users: []string{"alice"}}); len(alicesConfig(t, h).AuthInfos["nodeboot-admin@shop"].ClientKeyData) == 0 {
		t.Error("listed again, she has no key")
	}
}

func TestRootGetsAFileUnlessItHasItsOwn(t *testing.T) {
	const rootsFile, own = "/root/.kube/config", "apiVersion: v1\nkind: Config\n"
	h := controlPlane(t)
	h.Put("/etc/passwd", fmt.Sprintf("operator:x:11:0::/root:/sbin/nologin\nroot:x:%d:%d::/root:/bin/sh\n", os.Getuid(), os.Getgid()))
	must(t, h.MkdirAll("/root", 0o700))
	if listUsers(t, h, Homes{Root: true}); !h.Exists(rootsFile) {
		t.Error("root has no kubeconfig")
	}
	h.Put(rootsFile, own)
	if listUsers(t, h, Homes{Root: true}); h.Get(rootsFile) != own {
		t.Error("root's own file was changed")
	}
}
