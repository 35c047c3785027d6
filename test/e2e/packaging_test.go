//go:build e2e && full

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// runOnHost runs a program on this machine, and returns what it printed.
func runOnHost(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out))
}

func readOnHost(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// buildDeb builds the packages as `make dist` does, and returns the deb and its published sum.
func buildDeb(t *testing.T, version string) (path, sha256 string) {
	t.Helper()
	dir, name := t.TempDir(), "nodeboot_"+runtime.GOARCH+".deb"
	runOnHost(t, lab.Checkout(t), nil, "packaging/dist.sh", version, dir, runtime.GOARCH)
	sums := strings.Fields(readOnHost(t, dir, "SHA256SUMS"))
	return filepath.Join(dir, name), sums[slices.Index(sums, name)-1]
}

// stockUserData returns a file of the stock user-data, for a control plane that has the deb as /srv/first.deb.
func stockUserData(t *testing.T, cluster, sha256 string) string {
	t.Helper()
	return lab.WriteFile(t, strings.NewReplacer(
		"cluster: demo", "cluster: "+cluster, "profile: worker", "profile: control-plane",
		"https://downloads.example.com/nodeboot_amd64.deb", "file:///srv/first.deb", strings.Repeat("0", 64), sha256,
	).Replace(readOnHost(t, lab.Checkout(t), "cloud-init/stock.yaml")))
}

// packagingGoInstall installs the checkout's last commit from a Git URL, as the docs say. It returns
// the program and its version, which must name that commit.
func packagingGoInstall(t *testing.T) (path, version string) {
	t.Helper()
	const module = "github.com/nodeboot/nodeboot"
	checkout, dir := lab.Checkout(t), t.TempDir()
	commit := runOnHost(t, checkout, nil, "git", "rev-parse", "HEAD")
	runOnHost(t, dir, []string{
		"GOBIN=" + dir, "GOPRIVATE=" + module, "CGO_ENABLED=0",
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + checkout + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file",
	}, "go", "install", "-tags", "grpcnotrace", module+"/agent@"+commit)
	path = filepath.Join(dir, "agent")
	version = strings.TrimPrefix(runOnHost(t, dir, nil, path, "version"), "nodeboot ")
	tags := strings.Fields(runOnHost(t, checkout, nil, "git", "tag", "--points-at", commit))
	if !strings.HasSuffix(version, "-"+commit[:12]) && !slices.Contains(tags, version) {
		t.Errorf("commit %s calls itself %q", commit, version)
	}
	return path, version
}

// TestInstalledOutsideTheCheckout forms a cluster on stock images that get no file of the checkout: the
// control plane has only the deb, and the worker only what `go install` made.
func TestInstalledOutsideTheCheckout(t *testing.T) {
	deb, sha256 := buildDeb(t, "v0.0.1")
	program, version := packagingGoInstall(t)

	l := lab.Start(t)
	l.Publish(t, "name: installed\nargocd: {enabled: false}\n")
	packaged := l.Launch(t, "control-plane", "--stock", "--no-agent",
		"--user-data", stockUserData(t, "installed", sha256), "--file", "/srv/first.deb="+deb)
	bare := l.Launch(t, "worker", "--stock", "--no-agent", "--file", "/root/go/bin/agent="+program)
	lab.Eventually(t, "the worker's D-Bus", func() error {
		_, err := bare.TryExec("busctl", "status", "org.freedesktop.systemd1")
		return err
	})
	bare.Shell(t, `test ! -e /usr/bin/agent; test ! -e /usr/lib/systemd/system/nodeboot.service
		/root/go/bin/agent install; rm /root/go/bin/agent; systemctl start nodeboot`)
	l.WaitReady(t)
	l.WaitDone(t)

	t.Run("each agent reports its version", func(t *testing.T) {
		for node, want := range map[*lab.Node]string{packaged: "v0.0.1", bare: version} {
			got, status := node.Exec(t, "agent", "version"), node.Status("--json")
			if got != "nodeboot "+want+"\n" || !strings.Contains(status, strconv.Quote(want)) {
				t.Errorf("want %s, got %s%s", want, got, status)
			}
		}
	})
	t.Run("agent install leaves a package's files alone", func(t *testing.T) {
		if _, err := packaged.TryExec("agent", "install"); lab.ExitCode(err) != 1 || !strings.Contains(err.Error(), "belongs to a package") {
			t.Errorf("got %v", err)
		}
	})
	t.Run("a second agent install restarts only the agent", func(t *testing.T) {
		bare.Shell(t, `agent=$(systemctl show --property MainPID nodeboot); kubelet=$(pidof kubelet)
			agent install | grep restarted
			test "$(systemctl show --property MainPID nodeboot)" != "$agent"
			test "$(pidof kubelet)" = "$kubelet"
			systemctl is-enabled nodeboot`)
		l.WaitDone(t, bare)
	})
}
