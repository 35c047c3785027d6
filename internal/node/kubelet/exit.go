package kubelet

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// settling is how long after an exit the kubelet is still suspect. One that keeps exiting is up
// for a moment each time, and status shouldn't flicker with it.
const settling = 5 * time.Second

// Monitor tells whether the kubelet keeps exiting. Its zero value is ready for use.
type Monitor struct {
	last error
	seen time.Time
}

// Check returns the kubelet's own last error while it keeps exiting, and nil otherwise.
func (mon *Monitor) Check(ctx context.Context, v host.View) error {
	state, err := v.Unit(ctx, Unit)
	if err != nil {
		return err
	}
	if state.Active == "failed" || strings.HasPrefix(state.Sub, "auto-restart") {
		journal, _ := v.Query(ctx, "journalctl", "--boot", "--unit", Unit, "--lines", "400", "--output", "cat", "--no-pager")
		mon.seen, mon.last = time.Now(), fault.Wait("the kubelet exits: %s", lastError(string(journal))).
			Hint("correct kubelet.config or kubelet.extraArgs in the spec; for more: journalctl -u kubelet")
	}
	if time.Since(mon.seen) < settling {
		return mon.last
	}
	return nil
}

// lastError picks the reason for an exit from the kubelet's journal, less klog's changing prefix.
func lastError(journal string) string {
	lines := strings.Split(journal, "\n")
	for _, pattern := range []string{
		`"(?:command failed|Failed to start ContainerManager|Failed to run kubelet)" err=(".*")`,
		`^(?:Error: |panic: |F\d{4} [^\]]*\] )(.*)`,
		`^E\d{4} [^\]]*\] (.*)`,
		`^kubelet\.service: (Failed (?:to|at) .*)`,
	} {
		reason := regexp.MustCompile(pattern)
		for _, line := range slices.Backward(lines) {
			match := reason.FindStringSubmatch(line)
			if match == nil {
				continue
			}
			if text, err := strconv.Unquote(match[1]); err == nil {
				return text
			}
			return match[1]
		}
	}
	return "its journal gives no reason"
}
