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
)

var names = []string{"nodeboot", "script", "ansible"}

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

	SyncedVsScript  float64 `json:"synced_vs_script"`
	SyncedVsAnsible float64 `json:"synced_vs_ansible"`
	JoinVsScript    float64 `json:"join_vs_script"`
	RerunVsAnsible  float64 `json:"rerun_vs_ansible"`
	StatusMS        float64 `json:"status_ms"`
	IdleRSSMB       float64 `json:"idle_rss_mb"`
	IdleAnonMB      float64 `json:"idle_anon_mb"`
	IdleColdRSSMB   float64 `json:"idle_cold_rss_mb"`
	IdleCPUPercent  float64 `json:"idle_cpu_percent"`
	BinaryMB        float64 `json:"binary_mb"`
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
	t.Logf("%s: %.1f s", measure, seconds)
	r.Seconds[contender][measure] = append(r.Seconds[contender][measure], math.Round(seconds*100)/100)
}

// over returns nodeboot's median over a rival's.
func (r *results) over(rival, measure string) float64 {
	return r.Seconds["nodeboot"][measure].median() / r.Seconds[rival][measure].median()
}

func (r *results) report(t *testing.T) {
	r.SyncedVsScript, r.SyncedVsAnsible = r.over("script", synced), r.over("ansible", synced)
	r.JoinVsScript, r.RerunVsAnsible = r.over("script", join), r.over("ansible", rerun)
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
	for _, measure := range []string{registered, ready, repoServer, synced, cpu, join, rerun} {
		fmt.Fprint(table, measure)
		for _, name := range names {
			fmt.Fprint(table, "\t", r.Seconds[name][measure])
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table, "\nmeasure\tresult\ttarget")
	for _, row := range []struct {
		name         string
		result, most float64
	}{
		{"synced_vs_script", r.SyncedVsScript, 0.8},
		{"synced_vs_ansible", r.SyncedVsAnsible, 0.5},
		{"join_vs_script", r.JoinVsScript, 1.1},
		{"rerun_vs_ansible", r.RerunVsAnsible, 0.05},
		{"status_ms", r.StatusMS, 50},
		{"idle_anon_mb", r.IdleAnonMB, 20},
		{"idle_cpu_percent", r.IdleCPUPercent, 0.2},
		{"binary_mb", r.BinaryMB, 60},
	} {
		verdict := "met"
		if row.result > row.most {
			verdict = "MISSED"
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
