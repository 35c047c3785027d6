package status

import (
	"log/slog"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func judgingRecord(cluster engine.State, gauges map[string]float64) checkpoint.Record {
	return checkpoint.Record{Resolved: true, Steps: []engine.Status{
		{Name: "certificates", State: engine.Done, Gauges: gauges},
		{Name: "steward", State: cluster, Health: engine.ClusterHealth, Advisory: true, Gauges: gauges},
	}}
}

func TestAlertRulesNameOnlyMetricsThatAreWritten(t *testing.T) {
	rules, err := os.ReadFile("../../../packaging/alerts.yaml")
	if err != nil {
		t.Fatal(err)
	}
	gauges := map[string]float64{}
	for name := range gaugeHelp() {
		gauges[name] = 1
	}
	written := Metrics(judgingRecord(engine.Done, gauges), time.Now())
	names := regexp.MustCompile(`nodeboot_\w+`).FindAllString(string(rules), -1)
	if len(names) == 0 {
		t.Fatal("the rules name no metric")
	}
	for _, name := range names {
		if !regexp.MustCompile(`(?m)^` + name + `[ {]`).Match(written) {
			t.Errorf("the agent writes no %s", name)
		}
	}
}

func TestOnlyANodeThatJudgesTheClusterReportsOnIt(t *testing.T) {
	for state, want := range map[engine.State]string{engine.Done: "1", engine.Waiting: "0", engine.Drifted: "0"} {
		if got := string(Metrics(judgingRecord(state, nil), time.Now())); !strings.Contains(got, "\nnodeboot_cluster_healthy "+want+"\n") {
			t.Errorf("%s:\n%s", state, got)
		}
	}
	worker := checkpoint.Record{Resolved: true, Steps: []engine.Status{{Name: "join", State: engine.Done}}}
	if got := string(Metrics(worker, time.Now())); strings.Contains(got, "cluster_healthy") {
		t.Errorf("a worker:\n%s", got)
	}
}

// node_exporter refuses a series that is there twice.
func TestGaugeOfTwoStepsIsWrittenOnce(t *testing.T) {
	got := string(Metrics(judgingRecord(engine.Done, map[string]float64{"backup_last_timestamp_seconds": 1790000000}), time.Now()))
	if strings.Count(got, "\nnodeboot_backup_last_timestamp_seconds 1790000000\n") != 1 || !strings.Contains(got, "# HELP nodeboot_backup_last_timestamp_seconds When") {
		t.Errorf("got\n%s", got)
	}
}

func TestHeartbeatGoesOnUntilTheDaemonStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hosttest.New(t)
		announcer := NewAnnouncer(h.Machine, slog.New(slog.DiscardHandler))
		age := func() time.Duration {
			_, rest, _ := strings.Cut(h.Get(MetricsPath), "\nnodeboot_heartbeat_timestamp_seconds ")
			seconds, _ := strconv.ParseInt(strings.Fields(rest)[0], 10, 64)
			return time.Since(time.Unix(seconds, 0))
		}
		announcer.Observe(judgingRecord(engine.Done, nil))
		time.Sleep(5*time.Minute + time.Second)
		if age() > time.Minute || !strings.Contains(h.Get(MetricsPath), "\nnodeboot_ready 1\n") {
			t.Errorf("at rest, %s old:\n%s", age(), h.Get(MetricsPath))
		}
		announcer.Close()
		time.Sleep(5 * time.Minute)
		if got := h.Get(MetricsPath); age() < 5*time.Minute || !strings.Contains(got, "\nnodeboot_ready 0\n") || strings.Contains(got, "cluster_healthy") {
			t.Errorf("stopped, %s old:\n%s", age(), got)
		}
	})
}

func TestRevisionVersionsAndRolloutAreShown(t *testing.T) {
	r := ready()
	r.Revision, r.Kubernetes, r.Kubelet, r.Containerd = "7f3a1b2c", "1.34.3", "1.33.4", "2.3.7"
	r.Steward = []engine.Status{{Name: "rollout", State: engine.Failed, Gauges: map[string]float64{"rollout_halted": 1}}}
	got := string(Metrics(r, time.Now())) + Report{Record: r}.Screen(false)
	for _, want := range []string{
		"\n" + `nodeboot_software_info{revision="7f3a1b2c",kubernetes="1.34.3",kubelet="1.33.4",containerd="2.3.7"} 1` + "\n",
		"# HELP nodeboot_rollout_halted Whether", "\nnodeboot_rollout_halted 1\n",
		"\nrevision 7f3a1b2c, Kubernetes 1.34.3, kubelet 1.33.4, containerd 2.3.7\n",
	} {
		if !strings.Contains(got, want) {
			t.Errorf("no %q in:\n%s", want, got)
		}
	}
}
