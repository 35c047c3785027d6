package lab

import (
	"os"
	"os/exec"
	"testing"
)

// Install installs a Debian package on this machine, unless its program is there.
func Install(t testing.TB, program, pkg string) {
	t.Helper()
	if _, err := exec.LookPath(program); err == nil {
		return
	}
	UpdatePackageLists(t)
	cmd := exec.Command("apt-get", "install", "--yes", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300", pkg)
	cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("install %s: %v\n%s", pkg, err, out)
	}
}

// UpdatePackageLists goes on after a failure, which may be that of a source that isn't needed.
func UpdatePackageLists(t testing.TB) {
	t.Helper()
	if out, err := exec.Command("apt-get", "update").CombinedOutput(); err != nil {
		t.Logf("apt-get update: %v\n%s", err, out)
	}
}
