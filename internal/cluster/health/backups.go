package health

import (
	"cmp"
	"context"
	"time"

	"github.com/nodeboot/nodeboot/internal/cluster/backup"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Backups judges the age of the newest backup. It is not for concurrent use.
type Backups struct {
	// List returns the cluster's backups, oldest first.
	List     func(context.Context) ([]backup.Entry, error)
	Interval time.Duration
	// Since returns when this control plane joined. The first backup is awaited from then.
	Since func() time.Time

	listed, newest time.Time
}

// Check fails if the newest backup is overdue: older than the interval and as long again, or an
// hour more if that is less. If S3 doesn't answer, the newest that was seen there still counts.
func (b *Backups) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	const listEvery = time.Minute
	var finding engine.Finding
	var unlisted error
	if b.newest.IsZero() || time.Since(b.listed) >= min(listEvery, b.Interval/2) {
		if unlisted = b.list(ctx); unlisted != nil {
			finding.Warning = unlisted.Error()
		}
	}

	allowance := min(b.Interval, time.Hour)
	finding.Note, finding.Gauges = "none yet", map[string]float64{"backup_overdue": 0}
	due, overdue := b.Since().Add(min(allowance, 10*time.Minute)), fault.Wait("the cluster has no backup")
	if unlisted != nil {
		overdue = fault.Wait("can't see whether the cluster has a backup: %w", unlisted)
	}
	if !b.newest.IsZero() {
		finding.Note, finding.Gauges["backup_last_timestamp_seconds"] = clock(b.newest), float64(b.newest.Unix())
		due, overdue = b.newest.Add(b.Interval+allowance), fault.Wait("the newest backup is overdue: it is from %s, and one is due every %s", clock(b.newest), b.Interval)
	}
	if time.Now().Before(due) {
		return finding, nil
	}
	finding.Gauges["backup_overdue"] = 1
	return finding, overdue.Hint("%s", cmp.Or(fault.Remedy(unlisted), "see why under the steward's step backup, or try one: sudo agent backup"))
}

func (b *Backups) list(ctx context.Context) error {
	entries, err := b.List(ctx)
	if err != nil {
		return err
	}
	b.listed, b.newest = time.Now(), backup.Newest(entries).Time
	return nil
}
