package host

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

// Command is a program and its arguments. No shell ever reads it.
type Command struct {
	Name  string
	Args  []string
	Env   []string // KEY=value, added to the agent's own
	Stdin []byte
}

func (c Command) String() string { return strings.Join(append([]string{c.Name}, c.Args...), " ") }

// Runner runs a command and returns its standard output. A failure is a *CommandError.
type Runner func(context.Context, Command) ([]byte, error)

// CommandError is a command that could not start or did not exit 0.
type CommandError struct {
	Command string
	// Output is the end of what it printed: standard error, or else standard output.
	Output string
	// ExitCode is -1 for a command that never ran or was killed.
	ExitCode int
	Err      error
}

func (e *CommandError) Error() string {
	if e.Output == "" {
		return fmt.Sprintf("%s: %v", e.Command, e.Err)
	}
	return fmt.Sprintf("%s: %v: %s", e.Command, e.Err, e.Output)
}

func (e *CommandError) Unwrap() error { return e.Err }

// Exec is the Runner that starts real processes.
func Exec(ctx context.Context, c Command) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.Name, c.Args...)
	cmd.Env = append(os.Environ(), c.Env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(c.Stdin), &stdout, &stderr
	// In a group of its own, a cancelled command takes its children with it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	// A daemon that the command left behind may hold the pipes open for ever.
	cmd.WaitDelay = 2 * time.Second

	err := cmd.Run()
	if err == nil || cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return stdout.Bytes(), nil
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	output := lastLines(stderr.String())
	if output == "" {
		output = lastLines(stdout.String())
	}
	return stdout.Bytes(), &CommandError{Command: c.String(), Output: output, ExitCode: cmd.ProcessState.ExitCode(), Err: err}
}

func lastLines(text string) string {
	const mostLines, mostBytes = 12, 2000
	lines := strings.Split(strings.TrimSpace(text), "\n")
	text = strings.Join(lines[max(0, len(lines)-mostLines):], "\n")
	return strings.ToValidUTF8(text[max(0, len(text)-mostBytes):], "")
}
