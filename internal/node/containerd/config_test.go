package containerd

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const pause = "registry.k8s.io/pause:3.10.1"

func settings(version string, config table) Settings {
	return Settings{Version: version, Pause: pause, Containerd: spec.Containerd{Config: config}}
}

func plugin(name string, values table) table { return table{"plugins": table{name: values}} }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error()+"\n"+fault.Remedy(err), part) {
			t.Errorf("got error %v (%s), want one with %q", err, fault.Remedy(err), part)
		}
	}
}

// A text edit of config.toml misses once containerd 2 has moved the setting.
func TestWholeConfigSuitsTheInstalledVersion(t *testing.T) {
	for golden, s := range map[string]Settings{
		"testdata/containerd-1.7.toml": settings("v1.7.32", plugin(criPlugin, table{"max_concurrent_downloads": 5.0})),
		"testdata/containerd-2.toml":   settings("v2.3.7", plugin(imagesPlugin, table{"max_concurrent_downloads": 5.0})),
	} {
		got, err := s.config()
		if err != nil {
			t.Fatal(err)
		}
		want, err := os.ReadFile(golden)
		if diff := cmp.Diff(string(want), string(got)); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", golden, err, diff)
		}
	}
}

func TestSettingsWrittenForOneVersionServeTheOther(t *testing.T) {
	old := plugin(criPlugin, table{"enable_cdi": true, "sandbox_image": "mine", "containerd": table{"snapshotter": "native"}})
	current := table{"plugins": table{
		runtimePlugin: table{"enable_cdi": true},
		imagesPlugin:  table{"pinned_images": table{"sandbox": "mine"}, "snapshotter": "native"},
	}}
	want, wantErr := settings("v1.7.32", old).config()
	for _, s := range []Settings{settings("v2.3.7", old), settings("v1.7.32", current)} {
		got, err := s.config()
		if diff := cmp.Diff(string(want), string(got)); diff != "" || wantErr != nil || err != nil {
			t.Error(s.Version, diff, wantErr, err)
		}
	}
}

func TestRefusesWhatContainerdWouldIgnoreOrTheKubeletCannotUse(t *testing.T) {
	cgroupfs := table{"containerd": table{"runtimes": table{"runc": table{"options": table{"SystemdCgroup": false}}}}}
	for want, s := range map[string]Settings{
		"v1.6.20 is not supported":                            settings("v1.6.20", nil),
		"containerd v2.2.0 doesn't read":                      settings("v2.2.0", table{"version": 4.0}),
		"has no plugins.io.containerd.grpc.v1.cri.enable_cdi": settings("v2.3.7", merge(plugin(imagesPlugin, table{}), plugin(criPlugin, table{"enable_cdi": true}))),
		"has no plugins.io.containerd.cri.v1.runtime":         settings("v2.3.7", merge(table{"version": 2.0}, plugin(runtimePlugin, table{"enable_cdi": true}))),
		"turns off CRI":                  settings("v2.3.7", table{"disabled_plugins": []any{"cri"}}),
		"turns off runc's SystemdCgroup": settings("v2.3.7", plugin(runtimePlugin, cgroupfs)),
		"use containerd.mirrors":         settings("v1.7.32", plugin(criPlugin, table{"registry": table{"mirrors": table{}}})),
	} {
		_, err := s.Service()
		if wantError(t, err, want); !fault.Failed(err) {
			t.Errorf("%v should need a person", err)
		}
	}
}

func TestUsersTextStaysTextInTheConfig(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.OneOf(rapid.String(), rapid.StringOf(rapid.RuneFrom([]rune("a\n\r'\"\\[]=#. \x00\x1b"))))
		key, value := text.Draw(t, "key"), text.Draw(t, "value")
		s := settings("v2.3.7", plugin("mine", table{key: value}))
		rendered, err := s.config()
		if err != nil {
			t.Fatal(err)
		}
		var got table
		if err := toml.Unmarshal(rendered, &got); err != nil {
			t.Fatalf("%v in\n%s", err, rendered)
		}
		if diff := cmp.Diff(merge(s.defaults(3), s.Config), got); diff != "" {
			t.Fatal(diff)
		}
	})
}

func TestMirrorsKeepTheirOrder(t *testing.T) {
	files, err := mirrorFiles(map[string][]string{"docker.io": {"https://z.example", "https://a.example/v2/hub", "https://z.example"}})
	want := header + `
[host."https://z.example"]
capabilities = ["pull", "resolve"]

[host."https://a.example/v2/hub"]
capabilities = ["pull", "resolve"]
override_path = true
`
	if err != nil || files[0].Path != "/etc/containerd/certs.d/docker.io/hosts.toml" || string(files[0].Data) != want {
		t.Errorf("got %v, %v", files, err)
	}
}

func TestMirrorIsOneTableInItsOwnDirectoryOrRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		registry := rapid.StringMatching(`[a-z]{0,4}[./:\n]{0,2}[a-z]{0,2}`).Draw(t, "registry")
		mirror := rapid.StringMatching(`https://[a-z]+["\\\n\]'#]?[a-z]*`).Draw(t, "mirror")
		files, err := mirrorFiles(map[string][]string{registry: {mirror}})
		if err != nil {
			return
		}
		var got struct{ Host map[string]table }
		err = toml.Unmarshal(files[0].Data, &got)
		if err != nil || len(got.Host) != 1 || got.Host[mirror] == nil || files[0].Path != mirrorDir+"/"+registry+"/hosts.toml" {
			t.Fatalf("%v in %s:\n%s", err, files[0].Path, files[0].Data)
		}
	})
}

func TestOnlyTheAgentsOwnMirrorsGoStale(t *testing.T) {
	h := hosttest.New(t)
	h.Put(mirrorDir+"/quay.io/hosts.toml", header)
	h.Put(mirrorDir+"/ghcr.io/hosts.toml", "# mine\n")
	h.Put(mirrorDir+"/docker.io/hosts.toml", header)
	stale := Settings{Containerd: spec.Containerd{Mirrors: map[string][]string{"docker.io": nil}}}.StaleMirrors(h)
	if len(stale) != 1 || stale[0].Path != mirrorDir+"/quay.io/hosts.toml" || !stale[0].Absent {
		t.Errorf("got %v", stale)
	}
}
