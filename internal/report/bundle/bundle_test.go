package bundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/identity"
)

func TestBundleHoldsEvidenceAndNoSecret(t *testing.T) {
	h := hosttest.New(t)
	for _, name := range []string{
		"/etc/kubernetes/pki/ca.key", "/etc/kubernetes/admin.conf", "/var/lib/nodeboot/spec.json", "/var/log/pods/shop_api/api/0.log",
		"/var/log/pods/kube-system_kube-oidc-proxy-x_0b7e6c1a-52d4-4f0e-9a63-1c2d3e4f5a6b/kube-oidc-proxy/0.log",
		"/var/log/pods/kube-system_etcd-backup-x_0b7e6c1a-52d4-4f0e-9a63-1c2d3e4f5a6b/etcd/0.log",
	} {
		h.Put(name, "s3cr3t")
	}
	if err := h.Write(host.File{Path: "/etc/kubernetes/manifests/mine.yaml", Data: []byte("s3cr3t"), Mode: 0o644, Secret: true}); err != nil {
		t.Fatal(err)
	}
	h.Put("/etc/containerd/config.toml", "version = 3\npassword = 's3cr3t'\n")
	const etcdLog = "/var/log/pods/kube-system_etcd-a_0b7e6c1a52d44f0e9a631c2d3e4f5a6b/etcd/0.log"
	h.Put(etcdLog, "password="+strings.Repeat("s3cr3t", maxBytes)+"\nlast words\n")
	h.Handle("journalctl", func(host.Command) (string, error) { return "joining with abcdef.s3cr3t0123456789\x1b[2J", nil })

	var out bytes.Buffer
	if _, err := Bundle(t.Context(), h.View(), &out); err != nil {
		t.Fatal(err)
	}
	files := unpack(t, &out)
	for name, want := range map[string]string{
		"status.txt":                       "the agent has not run",
		"journal/kubelet.log":              "joining with abcdef.",
		"files/etc/containerd/config.toml": "version = 3",
		"missing.txt":                      "system/pods.txt",
		"files" + etcdLog:                  "last words",
	} {
		if !strings.Contains(files[name], want) {
			t.Errorf("%s lacks %q: %.200q", name, want, files[name])
		}
	}
	for name, content := range files {
		if strings.Contains(content, "s3cr3t") || strings.Contains(content, "\x1b") {
			t.Errorf("%s holds a secret or an escape code: %.200q", name, content)
		}
	}
}

func TestBundleMasksWhatTheNodeKnowsToBeSecret(t *testing.T) {
	h := hosttest.New(t)
	saved, err := identity.Saved{Spec: []byte("name: a\ndefaults: {proxy: {http: 'http://me:from%2Fthe-spec@proxy'}}")}.File()
	if err == nil {
		err = h.Write(saved, host.File{Path: "/etc/team/token", Data: []byte("from-SSM\n"), Secret: true})
	}
	if err != nil {
		t.Fatal(err)
	}
	h.Put("/etc/kubernetes/manifests/etcd.yaml", "env: [{value: from-an-old-spec, name: DB_PASSWORD}]")
	h.Handle("journalctl", func(host.Command) (string, error) { return "tried from/the-spec and from-SSM", nil })

	var out bytes.Buffer
	if _, err := Bundle(t.Context(), h.View(), &out); err != nil {
		t.Fatal(err)
	}
	files := unpack(t, &out)
	if got := files["journal/containerd.log"] + files["files/etc/kubernetes/manifests/etcd.yaml"]; strings.Contains(got, "from") || strings.Count(got, "[redacted]") != 3 {
		t.Errorf("got %s", got)
	}
}

func unpack(t *testing.T, r io.Reader) map[string]string {
	unzipped, err := gzip.NewReader(r)
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for archive := tar.NewReader(unzipped); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		content, unread := io.ReadAll(archive)
		if err = errors.Join(err, unread); err != nil {
			t.Fatal(err)
		}
		files[strings.TrimPrefix(header.Name, "nodeboot-bundle/")] = string(content)
	}
}

func TestLogsAreMaskedToTheLastLine(t *testing.T) {
	var out strings.Builder
	lines, err := copyMasked(&out, strings.NewReader("one\x1b\ntoken=s3cr3t"))
	if want := "one\ufffd\ntoken=[redacted]"; out.String() != want || lines != 2 || err != nil {
		t.Errorf("got %d lines, %q, %v; want %q", lines, &out, err, want)
	}
}
