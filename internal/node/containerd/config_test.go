package containerd

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/pelletier/go-toml/v2"
	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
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

func TestADistributionsBuildIsToldWhereCNIPluginsAre(t *testing.T) {
	for _, c := range []struct {
		version string
		config  table
		want    string
	}{
		{"v1.7.24", nil, "bin_dir = '/opt/cni/bin'"},
		{"v2.0.7", nil, "bin_dir = '/opt/cni/bin'"},
		{"v2.1.4", nil, "bin_dirs = ['/opt/cni/bin']"},
		{"v2.1.4", plugin(runtimePlugin, table{"cni": table{"bin_dir": "/mine"}}), "bin_dir = '/mine'"},
	} {
		s := settings(c.version, c.config)
		s.Packaged = true
		if got, err := s.config(); err != nil || !strings.Contains(string(got), c.want) || strings.Count(string(got), "bin_dir") != 1 {
			t.Errorf("%s: want only %s in:\n%s%v", c.version, c.want, got, err)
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
		s.noImports = true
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
		"the format must be 2, 3 or 4":                        settings("v2.3.7", table{"version": 1.0}),
		"has no plugins.io.containerd.grpc.v1.cri.enable_cdi": settings("v2.3.7", merge(plugin(imagesPlugin, table{}), plugin(criPlugin, table{"enable_cdi": true}))),
		"has no plugins.io.containerd.cri.v1.runtime":         settings("v2.3.7", merge(table{"version": 2.0}, plugin(runtimePlugin, table{"enable_cdi": true}))),
		"turns off CRI":                                       settings("v2.3.7", table{"disabled_plugins": []any{"cri"}}),
		"turns off runc's SystemdCgroup":                      settings("v2.3.7", plugin(runtimePlugin, cgroupfs)),
		"use containerd.mirrors":                              settings("v1.7.32", plugin(criPlugin, table{"registry": table{"mirrors": table{"docker.io": table{}}}})),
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
		s.noImports = true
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

func rendered(t *testing.T, s Settings) (config table) {
	t.Helper()
	text, err := s.config()
	if err := errors.Join(err, toml.Unmarshal(text, &config)); err != nil {
		t.Fatal(err)
	}
	return config
}

func TestFormat4ServesOlderLines(t *testing.T) {
	config := table{"version": 4, "plugins": table{
		"io.containerd.server.v1.metrics": table{"address": "127.0.0.1:1338"},
		runtimePlugin:                     table{"cni": table{"bin_dir": "", "bin_dirs": []any{"/opt/cni/bin"}}},
	}}
	for version, format := range map[string]int64{"v2.1.4": 3, "v1.7.32": 2} {
		got := rendered(t, settings(version, config))
		if got["version"] != format || lookup(got, "metrics", "address") != "127.0.0.1:1338" || format == 2 && lookup(got, "plugins", criPlugin, "cni", "bin_dir") != "/opt/cni/bin" {
			t.Errorf("%s: got %v", version, got)
		}
	}
}

func TestDropInsTakeEffectOnEveryLine(t *testing.T) {
	dropIn := host.File{Path: "/etc/containerd/conf.d/gpu.toml", Secret: true, Data: []byte(`version = 3
[plugins."io.containerd.cri.v1.runtime".containerd.runtimes.gpu]
runtime_type = "io.containerd.runc.v2"
`)}
	current, old := settings("v2.3.7", table{"imports": []any{"/mine.toml"}}), settings("v1.7.32", nil)
	current.DropIns, old.DropIns = []host.File{dropIn}, []host.File{dropIn}
	if diff := cmp.Diff([]any{"/mine.toml", dropIns}, rendered(t, current)["imports"]); diff != "" {
		t.Error(diff)
	}
	if got := rendered(t, old); got["imports"] != nil || len(lookup(got, "plugins", criPlugin, "containerd", "runtimes").(table)) != 2 {
		t.Errorf("1.7 should have both runtimes in config.toml itself: %v", got)
	}
	for _, s := range []Settings{current, old} {
		service, err := s.Service()
		if err != nil || service.Files[len(service.Files)-1].Path != dropIn.Path || service.Files[0].Secret != (s.Version == old.Version) {
			t.Errorf("%s: got %+v, %v", s.Version, service, err)
		}
	}
}

func TestImportAloneRestartsNothingUntilThereIsADropIn(t *testing.T) {
	h, s := hosttest.New(t), settings("v2.3.7", nil)
	imports := func() bool {
		service, err := s.serviceOn(h)
		if err != nil {
			t.Fatal(err)
		}
		return strings.Contains(string(service.Files[0].Data), "conf.d")
	}
	if !imports() {
		t.Error("a new machine gets no import")
	}
	golden, err := os.ReadFile("testdata/containerd-2.toml")
	if err != nil {
		t.Fatal(err)
	}
	s.Config = plugin(imagesPlugin, table{"max_concurrent_downloads": 5})
	h.Put(ConfigFile, strings.Replace(string(golden), "imports = ['"+dropIns+"']\n", "", 1))
	if imports() {
		t.Error("config.toml changes for an empty directory")
	}
	h.Put("/etc/containerd/conf.d/99-nvidia.toml", "version = 3\n")
	if !imports() {
		t.Error("another program's drop-in is not imported")
	}
}

func TestPulledImagesAreSyncedUnlessTheSpecSaysNot(t *testing.T) {
	const key = "image_pull_with_sync_fs"
	for _, line := range Lines() {
		for want, config := range map[bool]table{true: nil, false: plugin(imagesPlugin, table{key: false})} {
			got, err := settings(line, config).tables()
			if err != nil {
				t.Fatal(err)
			}
			if _, images := pluginsOf(got["version"].(int64)); lookup(got, "plugins", images, key) != want {
				t.Errorf("containerd %s with %v: %s is not %t in %v", line, config, key, want, got)
			}
		}
	}
}
