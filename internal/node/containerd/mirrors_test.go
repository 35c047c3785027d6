package containerd

import (
	"encoding/pem"
	"errors"
	"fmt"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/secret"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func mirrorFiles(registry string, values secret.Values, mirrors ...spec.Mirror) (map[string]string, error) {
	templates, err := MirrorFiles(map[string][]spec.Mirror{registry: mirrors})
	files := map[string]string{}
	for _, t := range templates {
		data, renderErr := t.Render(values)
		files[t.Path], err = string(data), errors.Join(err, renderErr)
	}
	return files, err
}

func TestMirrorsKeepTheirOrder(t *testing.T) {
	got, err := mirrorFiles("docker.io", nil, spec.Mirror{URL: "https://z.example"}, spec.Mirror{URL: "https://a.example/v2/hub"}, spec.Mirror{URL: "https://z.example"})
	want := map[string]string{"/etc/containerd/certs.d/docker.io/hosts.toml": header + `
[host."https://z.example"]
capabilities = ["pull", "resolve"]

[host."https://a.example/v2/hub"]
capabilities = ["pull", "resolve"]
override_path = true
`}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestMirrorGetsItsLoginAndCAFromSSM(t *testing.T) {
	server := httptest.NewTLSServer(nil) // for its certificate
	server.Close()
	ca := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	mirror := spec.Mirror{URL: "https://m.example", Username: spec.Text{Plain: "me"}, Password: &spec.SecretRef{SSM: "/password"}, CA: spec.Text{SSM: "/ca"}}
	got, err := mirrorFiles("docker.io", secret.Values{"/password": "pw\n", "/ca": ca}, mirror)
	const caPath = "/etc/containerd/certs.d/docker.io/nodeboot-ca-1c77da987674.pem"
	want := map[string]string{caPath: ca, "/etc/containerd/certs.d/docker.io/hosts.toml": header + `
[host."https://m.example"]
capabilities = ["pull", "resolve"]
ca = "` + caPath + `"

[host."https://m.example".header]
Authorization = "Basic bWU6cHc="
`}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}

	templates, err := MirrorFiles(map[string][]spec.Mirror{"docker.io": {mirror}})
	for _, template := range templates {
		if template.Mode != 0o600 || len(template.Parameters) != 1 || err != nil {
			t.Errorf("got %+v, %v", template, err)
		}
	}
	if _, err := mirrorFiles("docker.io", secret.Values{"/ca": "hunter2"}, mirror); !strings.Contains(fmt.Sprint(err), "/ca holds no certificate") || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a CA that isn't one: %v", err)
	}
}

func TestMirrorIsOneTableInItsOwnDirectoryOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		registry := rapid.StringMatching(`[a-z]{0,4}[./:\n]{0,2}[a-z]{0,2}`).Draw(t, "registry")
		mirror := rapid.StringMatching(`https://[a-z]+["\\\n\]'#]?[a-z]*`).Draw(t, "mirror")
		files, err := mirrorFiles(registry, nil, spec.Mirror{URL: mirror})
		if err != nil {
			return
		}
		var got struct{ Host map[string]table }
		err = toml.Unmarshal([]byte(files[MirrorDir+"/"+registry+"/hosts.toml"]), &got)
		if err != nil || len(got.Host) != 1 || got.Host[mirror] == nil {
			t.Fatalf("%v in %q", err, files)
		}
	})
}

func TestOnlyTheAgentsOwnMirrorFilesGoStale(t *testing.T) {
	h := hosttest.New(t)
	h.Put(MirrorDir+"/docker.io/hosts.toml", header)
	h.Put(MirrorDir+"/docker.io/nodeboot-ca-00.pem", "")
	h.Put(MirrorDir+"/ghcr.io/hosts.toml", "# mine\n")
	h.Put(MirrorDir+"/quay.io/hosts.toml", header)
	want := []host.File{{Path: MirrorDir + "/docker.io/nodeboot-ca-00.pem", Absent: true}, {Path: MirrorDir + "/quay.io/hosts.toml", Absent: true}}
	if diff := cmp.Diff(want, staleMirrors(h, []secret.Template{{Path: MirrorDir + "/docker.io/hosts.toml"}})); diff != "" {
		t.Error(diff)
	}
}
