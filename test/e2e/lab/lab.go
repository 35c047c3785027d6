// Package lab lets a test drive bin/lab, and through it real nodes.
//
// Methods that take a testing.TB fail that test on error. The Try methods
// return the error instead, for use inside Eventually. A checkout runs one lab
// at a time, so tests that start one must not be parallel.
package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// Names and addresses that are the same in every lab.
const (
	Region = "eu-west-1"
	// Gateway is the address of all the lab's services.
	Gateway = "10.0.0.1"
	// Endpoint is the balancer. Publishing a spec with this kubernetes.endpoint starts it.
	Endpoint = "api.lab.test:6443"
	// GitHost serves each pushed repository as GitHost/NAME.git.
	GitHost = "http://git.lab.test"
	// DemoRepository is an app-of-apps: branch main, path apps.
	DemoRepository = GitHost + "/demo.git"
)

// commandLimit ends a command that hangs, so that the test can still report.
const commandLimit = 8 * time.Minute

// Lab is a running lab.
type Lab struct {
	program string
}

// Checkout returns the root of the repository.
func Checkout(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatal("the test is not running inside the checkout")
	return ""
}

// Start starts a lab with no spec and no nodes. When the test ends the lab is
// taken down, after a Dump if the test failed.
func Start(t testing.TB) *Lab {
	t.Helper()
	return StartIn(t, Checkout(t))
}

// StartIn is Start for the lab of another checkout.
func StartIn(t testing.TB, checkout string) *Lab {
	t.Helper()
	l := &Lab{program: filepath.Join(checkout, "bin", "lab")}
	// Filling a cold cache takes longer than commandLimit.
	build := exec.Command(l.program, "build")
	build.Stdout, build.Stderr = os.Stderr, os.Stderr
	if err := build.Run(); err != nil {
		t.Fatalf("lab build: %v (make build makes bin/lab)", err)
	}
	t.Cleanup(func() {
		if t.Failed() {
			l.Dump(t)
		}
		if _, err := l.Try("down"); err != nil {
			t.Error(err)
		}
	})
	l.Run(t, "up")
	return l
}

// Up starts a lab, publishes the spec's text, and launches nodes, given as
// PROFILE=COUNT. It does not wait for them. Nodes are named PROFILE-1 and so on.
// The flags --infrastructure, --irsa and --aws-by-name may be among them.
func Up(t testing.TB, spec string, nodes ...string) *Lab {
	t.Helper()
	l := Start(t)
	l.Run(t, append([]string{"up", "--keep", WriteFile(t, spec)}, nodes...)...)
	return l
}

// WriteFile puts text in a temporary file and returns its path.
func WriteFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// Run runs bin/lab and returns its standard output.
func (l *Lab) Run(t testing.TB, args ...string) string {
	t.Helper()
	out, err := l.Try(args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// Try runs bin/lab. The error carries all that the command printed.
func (l *Lab) Try(args ...string) (string, error) {
	return l.TryInput("", args...)
}

// TryInput is Try with standard input.
func (l *Lab) TryInput(input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), commandLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, l.program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(input), &stdout, &stderr
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("lab %s: %w\n%s%s", strings.Join(args, " "), err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func (l *Lab) runInput(t testing.TB, input string, args ...string) string {
	t.Helper()
	out, err := l.TryInput(input, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// ExitCode returns the exit code behind an error from a Try method: 0 for nil,
// and -1 if the command did not exit by itself.
func ExitCode(err error) int {
	var exit *exec.ExitError
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return exit.ExitCode()
	}
	return -1
}

func decode[T any](t testing.TB, text string) T {
	t.Helper()
	var value T
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}
