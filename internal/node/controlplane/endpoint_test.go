package controlplane

import (
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// serve answers on loopback with one of a machine's certificates.
func (m *machine) serve(name string) *httptest.Server {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
	pair := pki.Pair{Cert: []byte(m.Get(pki.Dir + "/" + name + ".crt")), Key: []byte(m.Get(pki.Dir + "/" + name + ".key"))}
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{must(pair.TLS())}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	m.t.Cleanup(server.Close)
	return server
}

func TestWorkerMovesOnlyToAnEndpointOfItsCluster(t *testing.T) {
	m := newMachine(t)
	silent := m.serve("apiserver")
	silent.Close()
	for want, server := range map[string]*httptest.Server{"does not answer: ": silent, "this cluster's certificate": m.serve("etcd/server")} {
		err := enginetest.Fix(t, m.Machine, Endpoint{Address: server.Listener.Addr().String()}.Check)
		if err == nil || fault.Failed(err) || !strings.Contains(err.Error(), want) || fault.Remedy(err) == "" {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	m.requireEvents("")

	saved, client := m.save(), kube.New(m.View(), kubeadm.KubeletConf, "")
	move := Endpoint{Address: m.serve("apiserver").Listener.Addr().String()}
	if changes := must(move.Check(t.Context(), m.View())).Changes; len(changes) != 1 || changes[0].Restarts != "kubelet" {
		t.Errorf("got %+v", changes)
	}
	for _, events := range []string{"stop start", ""} {
		m.ok(enginetest.Fix(t, m.Machine, move.Check))
		m.requireEvents(events)
	}
	if server := must(kubelet.ReadCredentials(m)).Server; server != "https://"+move.Address {
		t.Fatalf("the kubelet asks %s", server)
	}
	if answer, err := client.Raw(t.Context(), "/readyz"); string(answer) != "ok" {
		t.Errorf("the agent's client got %q, %v", answer, err)
	}

	m.ok(m.keeper.PutBack(t.Context(), m.Machine, saved))
	if m.requireEvents("stop start"); m.Get(kubeadm.KubeletConf) != string(saved[kubeadm.KubeletConf]) {
		t.Error("the kubelet's kubeconfig was not put back")
	}
}

func TestControlPlaneMovesItsAdminAndNotItsKubelet(t *testing.T) {
	m := newMachine(t)
	local := m.Get(kubeadm.KubeletConf)
	m.Put(kubeadm.AdminConf, local)
	if changes := must(Endpoint{Address: "api.test:6443", ControlPlane: true}.Check(t.Context(), m.View())).Changes; len(changes) != 1 || changes[0].Restarts != "kube-apiserver" {
		t.Errorf("before the API server has the name: %+v", changes)
	}
	move := Endpoint{Address: m.serve("apiserver").Listener.Addr().String(), ControlPlane: true}
	m.ok(enginetest.Fix(t, m.Machine, move.Check))
	if server := must(kube.ReadAccess(m, kubeadm.AdminConf)).Server; server != "https://"+move.Address || m.Get(kubeadm.KubeletConf) != local {
		t.Errorf("the admin asks %s", server)
	}
	m.requireEvents("")
}

func TestNodeThatUsesAnEndpointIsLeftAlone(t *testing.T) {
	m := newMachine(t)
	for server, endpoint := range map[string]string{"10.0.0.9:6443": "10.0.0.9:6443", "api.test:6443": "api.test:6443", "mine.test:6443": "api.test:6443"} {
		m.ok(kubelet.Point(m.Machine, "https://"+server))
		if changes := must(Endpoint{Address: endpoint}.Check(t.Context(), m.View())).Changes; len(changes) > 0 {
			t.Errorf("%s: got %+v", server, changes)
		}
	}
}
