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

// settling is how long an exit of the kubelet is still reported. A kubelet that keeps exiting is up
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
	if state.Active == "failed" || state.Exiting() {
		mon.seen, mon.last = time.Now(), fault.Crash("the kubelet exits: %s", LastExit(ctx, v)).Hint(ExitHint)
	}
	if time.Since(mon.seen) < settling {
		return mon.last
	}
	return nil
}

// ExitHint is what to do about a kubelet that exits.
const ExitHint = "correct kubelet.config or kubelet.extraArgs in the spec; for more: journalctl -u kubelet"

// LastExit returns the kubelet's own reason for its last exit.
func LastExit(ctx context.Context, v host.View) string { return lastError(host.Journal(ctx, v, Unit)) }

var (
	podError = regexp.MustCompile(`^E\d{4} [^\]]*\] "[^"]*" err=("(?:[^"\\]|\\.)*").* pod="([^"]*)"`)
	// sandboxID differs at each try, and would make one repeated error look like many different ones.
	sandboxID = regexp.MustCompile(` \\*"[0-9a-f]{64}\\*"`)
)

// PodError returns the kubelet's last error about a pod, given as NAMESPACE/NAME, or "". A sandbox
// that can't be made shows only there and in events, which a kubelet's credentials may not read.
func PodError(ctx context.Context, v host.View, pod string) string {
	found := ""
	for _, line := range slices.Backward(strings.Split(host.Journal(ctx, v, Unit), "\n")) {
		match := podError.FindStringSubmatch(line)
		// A static pod runs without its mirror pod, so an error about that explains nothing.
		if match == nil || match[2] != pod || strings.Contains(line, "mirror pod") {
			continue
		}
		text, _ := strconv.Unquote(match[1])
		// The kubelet logs an error at each layer that passes it up. The innermost reads best.
		inner, fromRuntime := strings.CutPrefix(text, "rpc error: ")
		if _, desc, ok := strings.Cut(inner, "desc = "); fromRuntime && ok {
			return sandboxID.ReplaceAllString(desc, "")
		}
		if found == "" {
			found = sandboxID.ReplaceAllString(text, "")
		}
	}
	return found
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
