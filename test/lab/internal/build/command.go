package build

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"
)

// command prepares a program that gets the chance to clean up when ctx ends.
func command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env = os.Environ()
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGINT) }
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// output runs cmd and returns what it printed. An error carries the end of that.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(cmd.Args, " "), err, tail(stdout.String())+tail(stderr.String()))
	}
	return stdout.String(), nil
}

func run(cmd *exec.Cmd) error {
	_, err := output(cmd)
	return err
}

func tail(text string) string {
	lines := strings.SplitAfter(text, "\n")
	return strings.Join(lines[max(0, len(lines)-20):], "")
}

// retry repeats something that downloads: registries drop a request now and then.
func (b *builder) retry(ctx context.Context, try func() error) error {
	for delay := 5 * time.Second; ; delay *= 3 {
		err := try()
		if err == nil || ctx.Err() != nil || delay > time.Minute {
			return err
		}
		b.log.Printf("trying again in %s: %v", delay, err)
		if err := pause(ctx, delay); err != nil {
			return err
		}
	}
}
