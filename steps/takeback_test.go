package steps

import (
	"strings"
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

func TestFileStaysWhileAStaticPodOrTheKubeletNamesIt(t *testing.T) {
	const (
		pod  = "/etc/kubernetes/manifests/kube-apiserver.yaml"
		spec = "{files: [{path: /etc/k/a.yaml, content: 'ca: ca.crt'}, {path: /etc/k/ca.crt, content: x}, {path: /etc/k/a, content: x}]}"
	)
	for name, c := range map[string]struct{ user, text string }{
		"a flag":       {pod, "spec: {containers: [{command: [--encryption-provider-config=/etc/k/a.yaml]}]}"},
		"a file mount": {pod, "spec: {volumes: [{name: v, hostPath: {path: /etc/k/a.yaml}}]}"},
		"a directory that is mounted elsewhere": {pod, `spec:
  containers: [{command: [--audit-policy-file=/in/a.yaml], volumeMounts: [{name: v, mountPath: /in}]}]
  volumes: [{name: v, hostPath: {path: /etc/k/}}]`},
		"the kubelet": {"/var/lib/kubelet/config.yaml", "tlsCertFile: /etc/k/a.yaml\n"},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			applyDefaults(t, h, files, spec)
			h.Put(c.user, c.text)
			e, _ := worker(t, "")
			if err := enginetest.Fix(t, h.Machine, files(e).Check); err != nil {
				t.Fatal(err)
			}
			finding, _ := files(e).Check(t.Context(), h)
			if !h.Exists("/etc/k/a.yaml") || !h.Exists("/etc/k/ca.crt") || h.Exists("/etc/k/a") || !strings.Contains(finding.Warning, c.user+" still names it") {
				left, _ := h.ReadDir("/etc/k")
				t.Errorf("left %v, and warned %q", left, finding.Warning)
			}
			h.Put(c.user, "")
			if applyDefaults(t, h, files, "{}"); h.Exists("/etc/k/a.yaml") || h.Exists("/etc/k/ca.crt") {
				t.Error("they stay, though nothing names them")
			}
		})
	}
}

func TestStaticPodAndItsFileLeaveTogether(t *testing.T) {
	h := hosttest.New(t)
	applyDefaults(t, h, files, "{files: [{path: /etc/kubernetes/manifests/vip.yaml, content: 'path: /etc/vip'}, {path: /etc/vip, content: x}]}")
	if applyDefaults(t, h, files, "{}"); h.Exists("/etc/vip") {
		t.Error("it is still there")
	}
}

func TestResolvConfIsPutBackThoughTheKubeletNamesIt(t *testing.T) {
	h := hosttest.New(t)
	h.Put("/etc/resolv.conf", "theirs")
	h.Put("/var/lib/kubelet/config.yaml", "resolvConf: /etc/resolv.conf\n")
	applyDefaults(t, h, files, "{files: [{path: /etc/resolv.conf, content: ours}]}")
	if applyDefaults(t, h, files, "{}"); h.Get("/etc/resolv.conf") != "theirs" {
		t.Errorf("it holds %q", h.Get("/etc/resolv.conf"))
	}
}

func TestHostsFileMovesBetweenFilesAndMirrors(t *testing.T) {
	const (
		hosts    = "/etc/containerd/certs.d/docker.io/hosts.toml"
		asFile   = "{files: [{path: " + hosts + ", content: '# ours'}]}"
		asMirror = "{containerd: {mirrors: {docker.io: ['https://example.com']}}}"
	)
	for _, specs := range [][]string{{asFile, asMirror, "{}"}, {asMirror, asFile, "{}"}} {
		for _, order := range [][]func(*Env) engine.Step{{files, containerRuntime}, {containerRuntime, files}} {
			for _, before := range []string{"", "# theirs"} {
				h := hosttest.New(t)
				install(h, "v2.3.7")
				if before != "" {
					h.Put(hosts, before)
				}
				for _, defaults := range specs {
					e, _ := worker(t, "defaults: "+defaults)
					e.View = h.View()
					for _, step := range order {
						// With nothing to change, the step waits for containerd, which doesn't run here.
						if err := enginetest.Fix(t, h.Machine, step(e).Check); err != nil && !strings.Contains(err.Error(), "containerd to answer") {
							t.Fatal(err)
						}
					}
				}
				if data, _ := h.ReadFile(hosts); string(data) != before {
					t.Errorf("after %q it holds %q, want %q", specs, data, before)
				}
			}
		}
	}
}
