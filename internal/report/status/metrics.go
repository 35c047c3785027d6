package status

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// MetricsPath is the file for node_exporter's textfile collector. Under /run it
// can be written on a full disk, and no earlier boot's figures linger.
const MetricsPath = host.RunDir + "/metrics/nodeboot.prom"

// gaugeHelp describes the gauges that steps give.
func gaugeHelp() map[string]string {
	return map[string]string{
		"backup_last_timestamp_seconds":        "When the cluster's newest backup was taken.",
		"restore_last_timestamp_seconds":       "When the cluster was last restored.",
		"backup_overdue":                       "Whether the cluster's newest backup is overdue.",
		"certificate_expiry_timestamp_seconds": "When the first of this node's certificates expires.",
		"issuer_readable":                      "Whether the issuer can be read as STS reads it. It is absent if the steward gets no answer.",
		"rollout_going":                        "Whether a rollout is under way.",
		"rollout_paused":                       "Whether a rollout waits for agent rollout resume.",
		"rollout_halted":                       "Whether a revision has failed or was refused.",
		"rollout_nodes":                        "How many Nodes the rollout covers.",
		"rollout_nodes_updated":                "How many of those need no further turn.",
		"rollout_moved_timestamp_seconds":      "When a node last finished a turn, or the rollout's phase changed.",
	}
}

// Metrics returns the record in Prometheus's text format, with now as the daemon's heartbeat.
func Metrics(r checkpoint.Record, now time.Time) []byte {
	var out bytes.Buffer
	family := func(name, kind, help string) func(value float64, labels ...string) {
		fmt.Fprintf(&out, "# HELP nodeboot_%s %s\n# TYPE nodeboot_%[1]s %[3]s\n", name, help, kind)
		return func(value float64, labels ...string) {
			fmt.Fprintf(&out, "nodeboot_%s%s %s\n", name, labelSet(labels), strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	steps := slices.Concat(r.Steps, r.Steward)

	family("info", "gauge", "Which node this is.")(1,
		"version", r.AgentVersion, "cluster", r.Cluster, "profile", r.Profile, "role", r.Role)
	// These labels change, and on nodeboot_info that would break the rules that join on it.
	family("software_info", "gauge", "The revision in force on this node, and the versions that it has installed.")(1,
		"revision", r.Revision, "kubernetes", r.Kubernetes, "kubelet", r.Kubelet, "containerd", r.Containerd)
	family("ready", "gauge", "Whether the node works now.")(truth(r.Ready()))
	family("steward", "gauge", "Whether this node does the cluster-wide work.")(truth(len(r.Steward) > 0))
	family("heartbeat_timestamp_seconds", "gauge", "When the daemon last wrote these metrics.")(float64(now.Unix()))
	if healthy, judged := r.ClusterVerdict(); judged {
		family("cluster_healthy", "gauge", "Whether this control plane finds the cluster healthy.")(truth(healthy))
	}

	gauges := map[string]float64{}
	for _, s := range steps {
		maps.Copy(gauges, s.Gauges)
	}
	for _, name := range slices.Sorted(maps.Keys(gauges)) {
		family(name, "gauge", cmp.Or(gaugeHelp()[name], "A figure that a step reports."))(gauges[name])
	}

	sample := family("step_state", "gauge", "1 for the state that a step is in.")
	for _, s := range steps {
		for _, state := range []engine.State{engine.Pending, engine.Running, engine.Waiting, engine.Failed, engine.Drifted, engine.Done} {
			sample(truth(s.State == state), "step", s.Name, "state", string(state))
		}
	}
	sample = family("step_duration_seconds", "gauge", "How long a step took to settle after boot.")
	for _, s := range steps {
		if !s.Finished.IsZero() {
			sample(s.Finished.Sub(s.Started).Seconds(), "step", s.Name)
		}
	}
	sample = family("step_applies_total", "counter", "How often a step has tried to change something since boot.")
	for _, s := range steps {
		sample(float64(s.Applies), "step", s.Name)
	}
	return out.Bytes()
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func labelSet(namesAndValues []string) string {
	if len(namesAndValues) == 0 {
		return ""
	}
	var labels []string
	for pair := range slices.Chunk(namesAndValues, 2) {
		labels = append(labels, pair[0]+`="`+labelEscaper.Replace(pair[1])+`"`)
	}
	return "{" + strings.Join(labels, ",") + "}"
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
