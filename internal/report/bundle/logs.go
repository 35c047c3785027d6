package bundle

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// Logs selects from the agent's journal.
type Logs struct {
	// Step is one step's name, or empty for all.
	Step     string
	Follow   bool
	AllBoots bool
}

// StepNames lists the steps in the checkpoint, to suggest when the user names an unknown one.
func StepNames(v host.View) []string {
	record, _ := checkpoint.Load(v) // without a checkpoint there is nothing to suggest
	var names []string
	for _, s := range slices.Concat(record.Steps, record.Steward) {
		names = append(names, s.Name)
	}
	return names
}

// MayReadJournal reports whether this user can open the system's journal. To one who can't,
// journalctl shows only their own entries, and with --follow it would wait in silence.
func MayReadJournal(v host.View) bool {
	for _, dir := range []string{"/run/log/journal", "/var/log/journal"} {
		names, _ := filepath.Glob(v.Path(dir + "/*/system.journal")) // its only error is a bad pattern
		for _, name := range names {
			if file, err := os.Open(name); err == nil {
				_ = file.Close()
				return true
			}
		}
	}
	return false
}

func (l Logs) arguments() []string {
	args := []string{"--no-pager", "--no-hostname", "--quiet", "--all", "--output=short-precise"}
	if !l.AllBoots {
		args = append(args, "--boot")
	}
	if l.Follow {
		args = append(args, "--follow")
	}
	if l.Step != "" {
		return append(args, "NODEBOOT_STEP="+l.Step)
	}
	// Selecting by unit also shows a panic's stack trace, and systemd's messages about the unit.
	return append(args, "--unit=nodeboot.service")
}

// Print copies the entries to w as they come, and returns how many lines it wrote.
func (l Logs) Print(ctx context.Context, v host.View, w io.Writer) (int, error) {
	rememberSecrets(v)
	running, stop := context.WithCancel(ctx)
	defer stop()
	var stderr strings.Builder
	journalctl := exec.CommandContext(running, "journalctl", l.arguments()...)
	journalctl.Stderr = &stderr
	entries, err := journalctl.StdoutPipe()
	if err == nil {
		err = journalctl.Start()
	}
	if err != nil {
		return 0, fmt.Errorf("reading the journal: %w", err)
	}
	lines, err := copyMasked(w, entries)
	if err != nil {
		stop()
	}
	if exit := journalctl.Wait(); err == nil && exit != nil && ctx.Err() == nil {
		return lines, fault.Fail("journalctl: %w: %s", exit, strings.TrimSpace(stderr.String())).Hint("try: sudo agent logs")
	}
	return lines, err
}

func copyMasked(w io.Writer, r io.Reader) (lines int, err error) {
	for reader := bufio.NewReader(r); ; lines++ {
		line, err := reader.ReadString('\n')
		if line == "" && errors.Is(err, io.EOF) {
			return lines, nil
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return lines, err
		}
		if _, err := io.WriteString(w, redact.Controls(redact.Secrets(line))); err != nil {
			return lines, err
		}
	}
}
