package backup

import (
	"cmp"
	"context"
	"slices"
	"time"
)

// Retention says which backups of a cluster ID are kept.
type Retention struct {
	// Newest is how many of the newest are kept.
	Newest int
	// Days is how many days keep their last backup. Only days that have one count, so a cluster that
	// was stopped for a month doesn't lose them all to its next backup.
	Days int
}

// expired returns those of some backups, given oldest first, that are neither kept nor spared by name.
func (r Retention) expired(entries []Entry, spared ...string) []Entry {
	var expired []Entry
	newer, days := 0, map[string]bool{}
	for _, e := range slices.Backward(entries) {
		if e.inFuture() {
			continue
		}
		day := e.Time.UTC().Format(time.DateOnly)
		lastOfItsDay := !days[day]
		newer, days[day] = newer+1, true
		if kept := newer <= r.Newest || lastOfItsDay && len(days) <= r.Days || slices.Contains(spared, e.Name()); !kept {
			expired = append(expired, e)
		}
	}
	return expired
}

// prune spares the backup just taken, which after a clock has been set back may not look the newest,
// and those that the cluster was restored from, which are the only ones known to restore. One from
// before an upgrade is spared for Retention.Days, since trouble with the new version may show late.
func (j *Job) prune(ctx context.Context, taken Entry) error {
	restores, err := j.restores(ctx)
	if err != nil {
		return err
	}
	identity, err := j.Identity()
	if err != nil {
		return err
	}
	spared := []string{taken.Name()}
	for _, restore := range restores {
		spared = append(spared, restore.Backup)
	}
	entries, err := j.Bucket.List(ctx, j.ClusterID)
	if err != nil {
		return err
	}
	for _, e := range j.Retention.expired(entries, spared...) {
		// Another cluster's backup under this ID means that somebody has yet to choose between the two.
		has, err := j.Bucket.content(ctx, e)
		if has.beforeUpgrade && time.Since(e.Time) < time.Duration(j.Retention.Days)*24*time.Hour {
			continue
		}
		if err == nil && cmp.Or(has.caHash, identity.CAHash) == identity.CAHash {
			err = j.Bucket.objects.Delete(ctx, e.object())
		}
		if err != nil {
			return err
		}
	}
	return nil
}
