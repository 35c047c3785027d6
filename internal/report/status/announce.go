package status

import (
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// heartbeatInterval is how often the metrics are written while nothing changes.
const heartbeatInterval = 30 * time.Second

// Announcer reports to those who have no shell on the node: Prometheus, and whoever reads the
// serial console. Neither may hold a node back, so a failure to reach one is only logged.
type Announcer struct {
	machine *host.Machine
	log     *slog.Logger

	mu        sync.Mutex
	record    checkpoint.Record
	heartbeat *time.Timer // nil before the first record, and once closed
	ready     bool
	// told holds the lines written to the console about each step since it last settled.
	told map[string][]string
}

// NewAnnouncer returns an announcer that has reported nothing yet.
func NewAnnouncer(m *host.Machine, log *slog.Logger) *Announcer {
	return &Announcer{machine: m, log: log, told: map[string][]string{}}
}

// Observe passes on what is new in the record. The first call starts the heartbeat.
func (a *Announcer) Observe(r checkpoint.Record) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.heartbeat == nil {
		a.heartbeat = time.AfterFunc(heartbeatInterval, a.beat)
	}
	a.record = r
	a.writeMetrics()
	if err := a.writeConsole(a.news(r)); err != nil {
		a.log.Debug("can't write to the console", "error", err)
	}
}

func (a *Announcer) beat() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.heartbeat != nil {
		a.writeMetrics()
		a.heartbeat.Reset(heartbeatInterval)
	}
}

// Close ends the heartbeat. The metrics that it leaves say that the node isn't ready, and hold no
// results of steps, since nothing keeps those current.
func (a *Announcer) Close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.heartbeat != nil {
		a.heartbeat.Stop()
	}
	a.heartbeat, a.record = nil, checkpoint.Record{AgentVersion: a.record.AgentVersion, Identity: a.record.Identity}
	a.writeMetrics()
}

func (a *Announcer) writeMetrics() {
	if err := a.machine.Write(host.File{Path: MetricsPath, Data: Metrics(a.record, time.Now())}); err != nil {
		a.log.Debug("can't write the metrics", "error", err)
	}
}

// news returns the lines that the console doesn't have yet: one for each failure, one for each wait
// that has a hint, and one when the node becomes ready.
func (a *Announcer) news(r checkpoint.Record) []string {
	// EC2 keeps only the console's last 64 KB. So each step's lines are limited. The limit is twice as
	// high for failures, so that a long wait can't hide one.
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
