//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// What is timed. The first four are stages of one bootstrap, each counted from launch.
const (
	registered = "first_node"
	ready      = "all_ready"
	repoServer = "repo_server"
	synced     = "synced"
	join       = "join"
	rerun      = "rerun"
	// cpu is what the whole machine used until Synced, in core-seconds.
	cpu = "cpu_until_synced"

	flagChange = "flag"
	upgrade    = "upgrade"
	// These two count the requests through the balancer that failed meanwhile.
	flagFailures    = "flag_failed_requests"
	upgradeFailures = "upgrade_failed_requests"
	// recovery is compared with freshReady, the time that the same cluster took at first.
	recovery   = "recovery"
	freshReady = "all_ready_before_loss"
)

var names = []string{"nodeboot", "script", "tuned", "ansible"}

// series has a value for each round.
type series []float64

func (s series) median() float64 {
	if len(s) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) String() string {
	if len(s) == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f (%.1f to %.1f)", s.median(), slices.Min(s), slices.Max(s))
}

// results is bin/bench.json.
type results struct {
	Cores int `json:"cores"`
	// Seconds are by contender, then by what is timed.
	Seconds map[string]map[string]series `json:"seconds"`

	SyncedVsScript   float64 `json:"synced_vs_script"`
	SyncedVsAnsible  float64 `json:"synced_vs_ansible"`
	SyncedVsTuned    float64 `json:"synced_vs_tuned_script"`
	UpgradeVsAnsible float64 `json:"upgrade_vs_ansible"`
	FlagVsAnsible    float64 `json:"flag_vs_ansible"`
	// UpgradeFailedRequests is the sum of all rounds.
	UpgradeFailedRequests float64 `json:"upgrade_failed_requests"`
	RecoveryVsBootstrap   float64 `json:"recovery_vs_bootstrap"`
	JoinVsScript          float64 `json:"join_vs_script"`
	RerunVsAnsible        float64 `json:"rerun_vs_ansible"`
	StatusMS              float64 `json:"status_ms"`
	IdleRSSMB             float64 `json:"idle_rss_mb"`
	IdleAnonMB            float64 `json:"idle_anon_mb"`
	IdleColdRSSMB         float64 `json:"idle_cold_rss_mb"`
	IdleCPUPercent        float64 `json:"idle_cpu_percent"`
	BinaryMB              float64 `json:"binary_mb"`
}

func newResults() *results {
	r := &results{Cores: runtime.NumCPU(), Seconds: map[string]map[string]series{}}
	for _, name := range names {
		r.Seconds[name] = map[string]series{}
	}
	return r
}

func (r *results) add(t *testing.T, contender, measure string, seconds float64) {
	t.Helper()
	t.Logf("%s: %.1f", measure, seconds)
	r.Seconds[contender][measure] = append(r.Seconds[contender][measure], math.Round(seconds*100)/100)
}

// over returns nodeboot's median over a rival's.
func (r *results) over(rival, measure string) float64 {
	return ratio(r.Seconds["nodeboot"][measure], r.Seconds[rival][measure])
}

// ratio is 0 if either race was not run.
func ratio(a, b series) float64 {
	if len(b) == 0 {
		return 0
	}
	return a.median() / b.median()
}

func (r *results) report(t *testing.T) {
	r.SyncedVsScript, r.SyncedVsAnsible = r.over("script", synced), r.over("ansible", synced)
	r.JoinVsScript, r.RerunVsAnsible = r.over("script", join), r.over("ansible", rerun)
	r.SyncedVsTuned, r.UpgradeVsAnsible, r.FlagVsAnsible = r.over("tuned", synced), r.over("ansible", upgrade), r.over("ansible", flagChange)
	own := r.Seconds["nodeboot"]
	r.RecoveryVsBootstrap = ratio(own[recovery], own[freshReady])
	for _, failed := range own[upgradeFailures] {
		r.UpgradeFailedRequests += failed
	}
	fmt.Printf("\n%s\n%s\n", r.tables(), r.chart())

	data, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = os.WriteFile(filepath.Join(lab.Checkout(t), "bin", "bench.json"), append(data, '\n'), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (r *results) tables() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "seconds: median (range)\t%s\n", strings.Join(names, "\t"))
	for _, measure := range []string{registered, ready, repoServer, synced, cpu, join, rerun, flagChange, flagFailures, upgrade, upgradeFailures, freshReady, recovery} {
		fmt.Fprint(table, measure)
		for _, name := range names {
			fmt.Fprint(table, "\t", r.Seconds[name][measure])
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "\nmeasure\tresult\ttarget")
	fmt.Fprintf(table, "synced_vs_tuned_script\t%.3g\tnone\n", r.SyncedVsTuned)
	for _, row := range []struct {
		name         string
		result, most float64
	}{
		{"synced_vs_script", r.SyncedVsScript, 0.55},
		{"synced_vs_ansible", r.SyncedVsAnsible, 0.4},
		{"join_vs_script", r.JoinVsScript, 0.8},
		{"rerun_vs_ansible", r.RerunVsAnsible, 0.05},
		{"upgrade_vs_ansible", r.UpgradeVsAnsible, 0.5},
		{"flag_vs_ansible", r.FlagVsAnsible, 1},
		{"upgrade_failed_requests", r.UpgradeFailedRequests, 0},
		{"recovery_vs_bootstrap", r.RecoveryVsBootstrap, 1.5},
		{"status_ms", r.StatusMS, 50},
		{"idle_anon_mb", r.IdleAnonMB, 20},
		{"idle_cpu_percent", r.IdleCPUPercent, 0.3},
		{"binary_mb", r.BinaryMB, 60},
	} {
		verdict := "met"
		if row.result > row.most {
			verdict = "MISSED"
		} else if row.result == 0 && (row.most > 0 || len(r.Seconds["nodeboot"][upgradeFailures]) == 0) {
			verdict = "NOT RUN"
		}
		fmt.Fprintf(table, "%s\t%.3g\tat most %g: %s\n", row.name, row.result, row.most, verdict)
	}
	_ = table.Flush() // a Builder takes every write
	return text.String()
}

// chart draws each contender's median bootstrap, stage after stage.
func (r *results) chart() string {
	const secondsPerMark = 2
	text := fmt.Sprintf("A mark is %d s, until:  # first Node   = all Ready   + repo-server answers   > Synced\n\n", secondsPerMark)
	for _, name := range names {
		bar := ""
		for i, stage := range []string{registered, ready, repoServer, synced} {
			end := int(math.Round(r.Seconds[name][stage].median() / secondsPerMark))
			bar += strings.Repeat("#=+>"[i:i+1], max(end-len(bar), 0))
		}
		text += fmt.Sprintf("%-9s %s %.0f s\n", name, bar, r.Seconds[name][synced].median())
	}
	return text
}
