package backup

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Schedule keeps a recent backup in the bucket. It learns what has been done from the bucket alone,
// so a new steward carries on where the last left off. It is not for concurrent use.
type Schedule struct {
	Bucket    *Bucket
	ClusterID string
	Interval  time.Duration
	Keep      int
	Take      func(context.Context) (Entry, error)

	latest     Entry
	quietUntil time.Time // S3 needn't be asked before this
}

// Check finds whether a backup is due, or old ones should be deleted.
func (s *Schedule) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	if time.Now().Before(s.quietUntil) {
		return engine.Finding{Note: "latest " + s.latest.Name()}, nil
	}
	entries, err := s.Bucket.List(ctx, s.ClusterID)
	if err != nil {
		return engine.Finding{}, err
	}
	s.latest = Newest(entries)
	next := s.latest.Time.Add(s.Interval)
	switch {
	case !time.Now().Before(next):
		return engine.Fix(engine.OnCluster(s.backUp), "back up to %s", s.Bucket), nil
	case len(entries) > s.Keep:
		return engine.Fix(engine.OnCluster(s.prune), "prune the backups to %d", s.Keep), nil
	}
	s.quietUntil = next
	return engine.Finding{Note: "latest " + s.latest.Name()}, nil
}

func (s *Schedule) backUp(ctx context.Context) error {
	entry, err := s.Take(ctx)
	if err != nil {
		return err
	}
	s.latest = entry
	if err := s.prune(ctx); err != nil {
		return err
	}
	s.quietUntil = time.Now().Add(s.Interval)
	return nil
}

// prune runs only when a recent backup exists.
func (s *Schedule) prune(ctx context.Context) error {
	if err := s.Bucket.Prune(ctx, s.ClusterID, s.Keep, s.latest); err != nil {
		return fmt.Errorf("prune: %w", err)
	}
	return nil
}

// Newest returns the last of some backups, or the zero Entry. It passes over one that is dated in the
// future: a clock that was far ahead must not postpone all other backups.
func Newest(entries []Entry) Entry {
	for _, e := range slices.Backward(entries) {
		if time.Until(e.Time) < time.Minute {
			return e
		}
	}
	return Entry{}
}
