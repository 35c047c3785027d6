package backup

import (
	"context"
	"fmt"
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
	s.latest = Entry{}
	for _, e := range entries {
		// One from a clock that was far ahead must not postpone all others.
		if time.Until(e.Time) < time.Minute {
			s.latest = e
		}
	}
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
