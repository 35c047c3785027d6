package status

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// Announcer tells those who have no shell on the node: Prometheus, and whoever
// reads the serial console. It is not for concurrent use.
type Announcer struct {
	machine *host.Machine
	log     *slog.Logger

	metrics []byte
	ready   bool
	// told holds what the console has heard of each step's present trouble.
	told map[string][]string
}

// NewAnnouncer returns an announcer that has said nothing yet.
func NewAnnouncer(m *host.Machine, log *slog.Logger) *Announcer {
	return &Announcer{machine: m, log: log, told: map[string][]string{}}
}

// Observe passes on what is new in the record. Neither audience may hold a node
// back, so a failure to reach one is only logged.
func (a *Announcer) Observe(r checkpoint.Record) {
	if err := errors.Join(a.writeMetrics(r), a.writeConsole(a.news(r))); err != nil {
		a.log.Debug("can't announce the node's status", "error", err)
	}
}

func (a *Announcer) writeMetrics(r checkpoint.Record) error {
	metrics := Metrics(r)
	if bytes.Equal(metrics, a.metrics) {
		return nil
	}
	if err := a.machine.Write(host.File{Path: MetricsPath, Data: metrics}); err != nil {
		return err
	}
	a.metrics = metrics
	return nil
}

// news is each failure, each wait that comes with a remedy, and the node becoming ready.
func (a *Announcer) news(r checkpoint.Record) []string {
	// EC2 keeps only the console's last 64 KB. Failures get as many lines again
	// as waits, so that a long wait can't silence one.
	const mostWaits = 10
	var lines []string
	for _, s := range slices.Concat(r.Steps, r.Steward) {
		if s.State.Settled() {
			delete(a.told, s.Name)
		}
		if s.Error == nil || s.State != engine.Failed && s.Error.Hint == "" {
			continue
		}
		line := s.Name + ": " + string(s.State) + ": " + s.Error.Message
		if s.Error.Hint != "" {
			line += " (" + s.Error.Hint + ")"
		}
		most := mostWaits
		if s.State == engine.Failed {
			most *= 2
		}
		if told := a.told[s.Name]; len(told) < most && !slices.Contains(told, line) {
			a.told[s.Name], lines = append(told, line), append(lines, line)
		}
	}
	if r.Ready() && !a.ready {
		lines = append(lines, "the node is ready")
	}
	a.ready = r.Ready()
	return lines
}

func (a *Announcer) writeConsole(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	// The console must neither become the daemon's terminal nor block it.
	console, err := os.OpenFile(a.machine.Path("/dev/console"), os.O_WRONLY|os.O_APPEND|syscall.O_NOCTTY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	_ = console.SetWriteDeadline(time.Now().Add(time.Second)) // a file that takes no deadline doesn't block either
	var text strings.Builder
	for _, line := range lines {
		text.WriteString("nodeboot: " + strings.Join(strings.Fields(redact.Controls(line)), " ") + "\n")
	}
	_, err = console.WriteString(text.String())
	return errors.Join(err, console.Close())
}
