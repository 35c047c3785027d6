package kube_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/pki/pkitest"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// serve starts an API server, and returns a client for it, and a way to log that client in.
func serve(t *testing.T, handler http.HandlerFunc) (client *kube.Client, login func(user string)) {
	files, h := pkitest.New(t), hosttest.New(t)
	pair, err := tls.X509KeyPair(files[pki.Dir+"/apiserver.crt"], files[pki.Dir+"/apiserver.key"])
	if err != nil {
		t.Fatal(err)
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert}
	server.StartTLS()
	t.Cleanup(server.Close)

	return kube.New(h.View(), kubeadm.KubeletConf, server.URL), func(user string) {
		ca, err := pki.LoadAuthority(files, pki.ClusterCA)
		if err != nil {
			t.Fatal(err)
		}
		issued, err := ca.Client(user, nil, time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		h.Put(pki.CACert, string(ca.PEM))
		h.Put("/var/lib/kubelet/client.pem", string(issued.Cert)+string(issued.Key))
		h.Put(kubeadm.KubeletConf, `{apiVersion: v1, kind: Config, current-context: c,
  contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: "https://127.0.0.1:1", certificate-authority: pki/ca.crt}}],
  users: [{name: u, user: {client-certificate: /var/lib/kubelet/client.pem, client-key: /var/lib/kubelet/client.pem}}]}`)
	}
}

func TestOneClientLastsFromBeforeItsKubeconfigThroughARenewal(t *testing.T) {
	client, login := serve(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.TLS.PeerCertificates[0].Subject.CommonName)
	})
	if _, err := client.Raw(t.Context(), "/whoami"); !errors.Is(err, fs.ErrNotExist) || fault.Failed(err) {
		t.Fatalf("without a kubeconfig: %v", err)
	}
	for _, user := range []string{"first", "renewed"} {
		login(user)
		if got, err := client.Raw(t.Context(), "/whoami"); err != nil || string(got) != user {
			t.Errorf("the server saw %q (%v), want %q", got, err, user)
		}
	}
}

func TestDamagedKubeconfigIsNotQuoted(t *testing.T) {
	h := hosttest.New(t)
	h.Put(kubeadm.AdminConf, "users: SECRET")
	if _, err := kube.ReadAccess(h.View(), kubeadm.AdminConf); err == nil || strings.Contains(err.Error(), "SECRET") {
		t.Errorf("got %v", err)
	}
}

func TestApplyWaitsForItsKindAndUsesTheServersPlural(t *testing.T) {
	obj := &unstructured.Unstructured{}
	obj.SetAPIVersion("example.com/v1")
	obj.SetKind("Gateway")
	obj.SetName("edge")
	established, applied := make(chan struct{}), make(chan string, 1)
	client, login := serve(t, func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-established:
		default:
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPatch {
			applied <- r.URL.RequestURI()
			_ = json.NewEncoder(w).Encode(obj)
			return
		}
		_, _ = fmt.Fprint(w, `{"resources": [{"name": "gateways", "kind": "Gateway", "namespaced": true}, {"name": "gateways/status", "kind": "Gateway"}]}`)
	})
	login("admin")

	if live, err := client.Get(t.Context(), obj); live != nil || err != nil {
		t.Errorf("Get of an unknown kind: %v, %v", live, err)
	}
	if _, err := client.Apply(t.Context(), obj); !errors.As(err, new(*kube.UnknownKindError)) {
		t.Errorf("Apply of an unknown kind: %v", err)
	}
	close(established)
	if _, err := client.Apply(t.Context(), obj); err != nil {
		t.Fatal(err)
	}
	if got, want := <-applied, "/apis/example.com/v1/namespaces/default/gateways/edge?fieldManager=nodeboot&force=true"; got != want {
		t.Errorf("patched %s, want %s", got, want)
	}
}
