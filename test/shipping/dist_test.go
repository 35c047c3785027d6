//go:build e2e && full

package shipping

import (
	"crypto/sha256"
	"debug/buildinfo"
	"debug/macho"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// shell runs a script in a directory of this machine, and returns its standard output.
func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-euc", script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", script, args, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

// makeDist releases the checkout's last commit as v1.2.3 from a new clone, and returns its dist/.
func makeDist(t *testing.T, settings string) string {
	t.Helper()
	dir := t.TempDir()
	shell(t, dir, settings+`
		unset MAKEFLAGS VERSION ARCHES SYSTEMS SOURCE_DATE_EPOCH
		git clone --quiet --no-tags "$1" .
		git update-ref refs/tags/v1.2.3 HEAD
		make dist`, lab.Checkout(t))
	return filepath.Join(dir, "dist")
}

func TestDist(t *testing.T) {
	lab.Install(t, "rpm", "rpm")
	dist := makeDist(t, "umask 022")

	t.Run("every file is there, with its checksum", func(t *testing.T) {
		want := []string{
			"agent_darwin_amd64", "agent_darwin_amd64.cdx.json", "agent_darwin_arm64", "agent_darwin_arm64.cdx.json",
			"agent_linux_amd64", "agent_linux_amd64.cdx.json", "agent_linux_arm64", "agent_linux_arm64.cdx.json",
			"nodeboot.schema.json", "nodeboot_amd64.deb", "nodeboot_amd64.rpm", "nodeboot_arm64.deb", "nodeboot_arm64.rpm",
		}
		for _, list := range []string{"LC_ALL=C ls | grep -vx SHA256SUMS", "LC_ALL=C sha256sum --check SHA256SUMS | sed 's/: OK$//'"} {
			if diff := cmp.Diff(want, strings.Fields(shell(t, dist, list))); diff != "" {
				t.Errorf("%s: %s", list, diff)
			}
		}
	})
	t.Run("the program works by itself", func(t *testing.T) {
		got := shell(t, t.TempDir(), `"$1" schema | cmp - "$2"; echo 'name: demo' >cluster.yaml; "$1" validate cluster.yaml >&2; "$1" version`,
			filepath.Join(dist, "agent_linux_"+runtime.GOARCH), filepath.Join(dist, "nodeboot.schema.json"))
		if got != "nodeboot v1.2.3" {
			t.Errorf("its version is %q", got)
		}
	})
	t.Run("go install in the clone reports the tag", func(t *testing.T) {
		const install = `GOBIN=$1 CGO_ENABLED=0 GOFLAGS=-trimpath go install -tags grpcnotrace ./agent; "$1/agent" version`
		if got := shell(t, filepath.Dir(dist), install, t.TempDir()); got != "nodeboot v1.2.3" {
			t.Errorf("its version is %q", got)
		}
	})
	for _, arch := range []string{"amd64", "arm64"} {
		t.Run("the packages for "+arch, func(t *testing.T) { checkPackages(t, dist, arch) })
		for _, system := range []string{"linux", "darwin"} {
			t.Run("the bill of materials for "+system+" on "+arch, func(t *testing.T) { checkBill(t, dist, system, arch) })
		}
	}
	t.Run("Apple silicon's program has the signature without which it can't start", func(t *testing.T) {
		const codeSignature = 0x1d
		file, err := macho.Open(filepath.Join(dist, "agent_darwin_arm64"))
		if err != nil {
			t.Fatal(err)
		}
		defer file.Close()
		if !slices.ContainsFunc(file.Loads, func(l macho.Load) bool { return file.ByteOrder.Uint32(l.Raw()) == codeSignature }) {
			t.Error("it has none")
		}
	})
	t.Run("another builder gets the same bytes", func(t *testing.T) {
		again := makeDist(t, "umask 077; export TZ=Asia/Seoul GOAMD64=v3 CGO_ENABLED=1")
		if diff := cmp.Diff(shell(t, dist, "cat SHA256SUMS"), shell(t, again, "cat SHA256SUMS")); diff != "" {
			t.Error(diff)
		}
	})
}

func checkPackages(t *testing.T, dist, arch string) {
	name, program := filepath.Join(dist, "nodeboot_"+arch), filepath.Join(dist, "agent_linux_"+arch)
	rpmArch := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	for script, want := range map[string]string{
		`dpkg-deb --show --showformat '${Package} ${Version} ${Architecture} ${Homepage}' "$1.deb"`:           "nodeboot 1.2.3 " + arch,
		`dpkg-deb --extract "$1.deb" .; cmp usr/bin/agent "$2"; stat -c %a usr/bin/agent`:                     "755",
		`dpkg-deb --contents "$1.deb" | grep '/usr/share/doc/nodeboot/docs/spec.md$' | cut -c-20`:             "-rw-r--r-- root/root",
		`rpm --dbpath "$PWD" -qp --queryformat '%{NAME} %{VERSION} %{ARCH} %{BUILDHOST} %{URL}' "$1.rpm"`:     "nodeboot 1.2.3 " + rpmArch + " localhost (none)",
		`rpm --dbpath "$PWD" -qp --dump "$1.rpm" | grep "$(sha256sum <"$2" | cut -c-64)" | cut -d' ' -f1,5,6`: "/usr/bin/agent 0100755 root",
	} {
		if got := shell(t, t.TempDir(), script, name, program); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}
}

// checkBill compares a bill of materials with what Go has recorded in its program.
func checkBill(t *testing.T, dist, system, arch string) {
	type property struct{ Name, Value string }
	type component struct{ Name, Version, PURL string }
	path := filepath.Join(dist, "agent_"+system+"_"+arch)
	text := shell(t, dist, `cat "$1.cdx.json"`, path)
	bill := decodeJSON[struct {
		BOMFormat string
		Metadata  struct {
			Component  component
			Properties []property
		}
		Components []component
	}](t, text)
	program, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}

	for key, value := range map[string]string{"GOOS": system, "GOARCH": arch, "CGO_ENABLED": "0"} {
		if !slices.Contains(info.Settings, debug.BuildSetting{Key: key, Value: value}) {
			t.Errorf("the program was not built with %s=%s: %v", key, value, info.Settings)
		}
	}
	sum := property{"cdx:gomod:binary:hash:SHA-256", fmt.Sprintf("%x", sha256.Sum256(program))}
	if self := bill.Metadata.Component; bill.BOMFormat != "CycloneDX" || self.Version != "v1.2.3" ||
		!strings.Contains(self.PURL, "goarch="+arch+"&goos="+system) || !slices.Contains(bill.Metadata.Properties, sum) {
		t.Errorf("a bill in the format %q describes %+v", bill.BOMFormat, bill.Metadata)
	}
	if strings.Contains(text, "://"+info.Main.Path) {
		t.Error("the bill takes the module's name for an address")
	}
	want, got := map[string]string{"std": info.GoVersion}, map[string]string{}
	for _, module := range info.Deps {
		want[module.Path] = module.Version
	}
	for _, c := range bill.Components {
		got[c.Name] = c.Version
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestDistOfALaterCommitIsAnUpgrade(t *testing.T) {
	lab.Install(t, "rpm", "rpm")
	previous := "0.0.0+gabf42e0" // the first release's
	for i, described := range []string{
		"ffffff0", "0a0a0a0", "0a0a0a0-dirty", "v1.2.0-rc.1", "v1.2.0-rc.1-2-gffffff0", "v1.2.0-rc.2", "v1.2.0", "v1.2.0-dirty",
		"v1.2.0-9-gffffff0", "v1.2.0-9-gffffff0-dirty", "v1.2.0-10-g0a0a0a0", "v1.2.1",
	} {
		// nfpm writes a tilde before the name of a release candidate.
		next := strings.Replace(shell(t, lab.Checkout(t), `SOURCE_DATE_EPOCH=$1 packaging/version.sh "$2"`, fmt.Sprint(1800000000+i), described), "-", "~", 1)
		shell(t, ".", `dpkg --compare-versions "$1" lt "$2"; test "$(rpm --eval "%{lua: print(rpm.vercmp('$1', '$2'))}")" = -1`, previous, next)
		previous = next
	}
}
