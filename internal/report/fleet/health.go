package fleet

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/redact"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// The steps and gauges of a control plane that the report treats specially.
const (
	gitOpsStep     = "gitops"
	lastBackupStep = "last-backup"
	backupGauge    = "backup_last_timestamp_seconds"
	restoreGauge   = "restore_last_timestamp_seconds"
	// restoreShownFor is how long a restore stays in the report. Status shows it for good.
	restoreShownFor = 30 * 24 * time.Hour
)

// judge returns the verdict, the steps behind it, the root Application, a recent restore, and the steward's troubles.
func judge(r checkpoint.Record) rendezvous.Health {
	report := rendezvous.Health{Cluster: r.Cluster, Author: r.InstanceID}
	report.Healthy, _ = r.ClusterVerdict()
	for _, s := range r.ClusterHealth() {
		report.Checks = append(report.Checks, checkOf(s, false))
		if seconds, ok := s.Gauges[backupGauge]; ok {
			report.LastBackup = time.Unix(int64(seconds), 0).UTC()
		}
	}
	if at := slices.IndexFunc(r.Steps, func(s engine.Status) bool { return s.Name == gitOpsStep }); at >= 0 {
		report.Checks = append(report.Checks, checkOf(r.Steps[at], true))
	}
	for _, s := range r.Steps {
		if seconds, ok := s.Gauges[restoreGauge]; ok && time.Since(time.Unix(int64(seconds), 0)) < restoreShownFor {
			report.Checks = append(report.Checks, checkOf(s, true))
		}
	}
	for _, t := range troubles(r.Steward) {
		report.Checks = append(report.Checks, rendezvous.Check{Step: t.step, State: string(t.state), Advisory: true, Trouble: t.text, Hint: t.hint})
	}
	return report
}

func checkOf(s engine.Status, advisory bool) rendezvous.Check {
	check := rendezvous.Check{Step: s.Name, State: string(s.State), Advisory: advisory, Note: s.Note}
	var texts []string
	for _, t := range troubles([]engine.Status{s}) {
		texts, check.Hint = append(texts, t.text), cmp.Or(check.Hint, t.hint)
	}
	check.Trouble = strings.Join(texts, "; ")
	return check
}

// notReady is in order of importance, since a long list is cut off. Control planes come first: Terraform
// counts the quorum by them. Then come the Nodes that changed last, which EC2 is least likely to know of.
func notReady(nodes []*corev1.Node) []string {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n *corev1.Node) bool { ready, _ := kube.NodeReady(n); return ready })
	rank := func(n *corev1.Node) int {
		if _, controlPlane := n.Labels[kubeadm.ControlPlaneRole]; controlPlane {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(nodes, func(a, b *corev1.Node) int {
		_, aSince := kube.NodeReady(a)
		_, bSince := kube.NodeReady(b)
		return cmp.Or(cmp.Compare(rank(a), rank(b)), bSince.Compare(aSince))
	})
	var names []string
	for _, n := range nodes {
		if strings.HasPrefix(n.Spec.ProviderID, "aws://") {
			names = append(names, path.Base(n.Spec.ProviderID))
		} else {
			names = append(names, n.Name)
		}
	}
	return names
}

func masked(report rendezvous.Health) rendezvous.Health {
	report.Checks = slices.Clone(report.Checks)
	for i := range report.Checks {
		c := &report.Checks[i]
		c.Note, c.Trouble, c.Hint = redact.Secrets(c.Note), redact.Secrets(c.Trouble), redact.Secrets(c.Hint)
	}
	return report
}
