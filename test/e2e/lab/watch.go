package lab

import (
	"bufio"
	"bytes"
	"context"
	"os/exec"
	"slices"
	"syscall"
	"testing"
	"time"
)

// Watch follows `kubectl get ARGS --watch` until done accepts a line. Unlike Eventually it returns
// at that very moment, and takes next to no CPU from the cluster meanwhile.
func (l *Lab) Watch(t testing.TB, done func(line string) bool, args ...string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), commandLimit)
	defer cancel()
	var stderr bytes.Buffer
	for ; ctx.Err() == nil; time.Sleep(500 * time.Millisecond) { // the API server or the object isn't there yet
		cmd := exec.CommandContext(ctx, l.program, slices.Concat([]string{"kubectl", "--", "get", "--watch"}, args)...)
		stderr.Reset()
		cmd.Stderr = &stderr
		// kubectl is a grandchild.
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
		stdout, err := cmd.StdoutPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			t.Fatal(err)
		}
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if done(lines.Text()) {
				cancel()
				_ = cmd.Wait()
				return
			}
		}
		_ = cmd.Wait()
	}
	t.Fatalf("watched %v for %s in vain\n%s", args, commandLimit, &stderr)
}
