package steps

import (
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/engine"
)

// backups keeps a recent copy of etcd and the PKI in S3, and no more copies than the spec says.
func backups(e *Env) engine.Step {
	if e.Backups == nil {
		return idleStep("backup", "not enabled")
	}
	settings := e.Spec.Backup
	schedule := &backup.Schedule{Bucket: e.Backups.Bucket, ClusterID: e.ClusterID, Interval: settings.Interval, Keep: settings.Keep, Take: e.Backups.Take}
	return engine.Step{
		Name:       "backup",
		Mode:       engine.Duty,
		Advisory:   true,
		Interval:   min(settings.Interval/10, time.Minute),
		MaxBackoff: 5 * time.Minute, // each try costs etcd a snapshot
		Timeout:    time.Hour,
		Check:      schedule.Check,
	}
}
