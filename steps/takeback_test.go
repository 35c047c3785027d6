package steps

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/bake"
)

// applyDefaults applies one step on a machine, for a spec with the given defaults.
func applyDefaults(t *testing.T, h *hosttest.Host, step func(*Env) engine.Step, defaults string) {
	t.Helper()
	e, _ := worker(t, "defaults: "+defaults)
	e.View = h.View()
	if err := enginetest.Fix(t, h.Machine, step(e).Check); err != nil {
		t.Fatal(err)
	}
	if finding, _ := step(e).Check(t.Context(), h); len(finding.Changes) > 0 || finding.Warning != "" {
		t.Fatalf("after %s: %v, %q", defaults, finding.Changes, finding.Warning)
	}
}

func TestWhatLeavesTheSpecIsTakenBack(t *testing.T) {
	for name, c := range map[string]struct {
		step           func(*Env) engine.Step
		defaults, path string
		before         string // empty if there was no file
	}{
		"a new file":           {files, "{files: [{path: /etc/motd, content: ours}]}", "/etc/motd", ""},
		"a replaced file":      {files, "{files: [{path: /etc/motd, content: ours}]}", "/etc/motd", "theirs"},
		"a sysctl":             {sysctls, "{sysctls: {vm.swappiness: 1}}", "/proc/sys/vm/swappiness", "60\n"},
		"the time zone":        {timezone, "{timezone: Asia/Seoul}", "/etc/localtime", "UTC"},
		"Debian's time zone":   {timezone, "{timezone: Asia/Seoul}", "/etc/timezone", "Etc/UTC\n"},
		"containerd's drop-in": {containerRuntime, "{files: [{path: /etc/containerd/conf.d/a.toml, content: 'version = 3'}]}", "/etc/containerd/conf.d/a.toml", ""},
		"a new mirror":         {containerRuntime, "{containerd: {mirrors: {docker.io: ['https://example.com']}}}", "/etc/containerd/certs.d/docker.io/hosts.toml", ""},
		"a replaced mirror":    {containerRuntime, "{containerd: {mirrors: {docker.io: ['https://example.com']}}}", "/etc/containerd/certs.d/docker.io/hosts.toml", "# theirs"},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			install(h, "v2.3.7")
			h.Put("/usr/share/zoneinfo/Asia/Seoul", "KST")
			for _, key := range []string{"bridge/bridge-nf-call-iptables", "bridge/bridge-nf-call-ip6tables", "ipv4/ip_forward"} {
				h.Put("/proc/sys/net/"+key, "1\n")
			}
			if c.before != "" {
				h.Put(c.path, c.before)
			}
			if applyDefaults(t, h, c.step, c.defaults); h.Get(c.path) == c.before {
				t.Fatal("nothing was set")
			}
			applyDefaults(t, h, c.step, "{}")
			if data, _ := h.ReadFile(c.path); string(data) != c.before || h.Exists(c.path) != (c.before != "") {
				t.Errorf("it holds %q", data)
			}
		})
	}
}

func TestNodeTakesBackAFileOfItsImage(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/machine-id", "0123")
	h.Handle("sync", func(host.Command) (string, error) { return "", nil })
	applyDefaults(t, h, files, "{files: [{path: /etc/motd, content: baked}]}")
	if err := bake.Seal(t.Context(), h.Machine); err != nil {
		t.Fatal(err)
	}
	if applyDefaults(t, h, files, "{}"); h.Exists("/etc/motd") {
		t.Error("it is still there")
	}
}
