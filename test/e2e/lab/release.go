package lab

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Release is the agent of an earlier commit, built in a copy of that commit's tree.
type Release struct {
	dir string
}

// BuildRelease builds the agent of a commit in the checkout's history, or finds it in the cache.
// The labs that the test starts from now on also serve the versions that this agent installs.
func BuildRelease(t testing.TB, commit string) Release {
	t.Helper()
	t.Setenv("LAB_PREVIOUS", "1")
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	r := Release{filepath.Join(cache, "nodeboot", "releases", commit)}
	if _, err := os.Stat(r.Agent()); err == nil {
		return r
	}

	archive := filepath.Join(t.TempDir(), "source.tar")
	if out, err := exec.Command("git", "-C", Checkout(t), "archive", "--output", archive, commit).CombinedOutput(); err != nil {
		t.Fatalf("this test builds the agent of commit %s, which git can't read from this checkout; in a shallow clone, run git fetch --unshallow\n%v: %s", commit, err, out)
	}
	if err := os.MkdirAll(filepath.Dir(r.dir), 0o755); err != nil {
		t.Fatal(err)
	}
	// The tree gets its name only when it is complete, so that an interrupted build is never used.
	draft, err := os.MkdirTemp(filepath.Dir(r.dir), "draft")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(draft) }()
	for _, args := range [][]string{
		{"tar", "--extract", "--file", archive},
		{"go", "build", "-buildvcs=false", "-trimpath", "-tags=grpcnotrace", "-ldflags=-s -w -X main.version=" + commit, "-o", "bin/agent", "./agent"},
	} {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir, cmd.Env = draft, append(os.Environ(), "CGO_ENABLED=0")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", cmd, err, out)
		}
	}
	// Another checkout may have built the same commit meanwhile.
	if err := os.Rename(draft, r.dir); err != nil && !os.IsExist(err) {
		t.Fatal(err)
	}
	return r
}

// Agent returns the path of the release's program.
func (r Release) Agent() string { return filepath.Join(r.dir, "bin", "agent") }

// LaunchFlags returns the flags with which Launch gives a node the release's agent and unit. The
// node boots the stock image, because the baked one is the work of the checkout's agent.
func (r Release) LaunchFlags() []string {
	return []string{
		"--stock",
		"--file", "/usr/bin/agent=" + r.Agent(),
		"--file", "/usr/lib/systemd/system/nodeboot.service=" + filepath.Join(r.dir, "packaging", "nodeboot.service"),
	}
}
