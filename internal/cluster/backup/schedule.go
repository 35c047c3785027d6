package backup

import (
	"context"
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// Schedule keeps a recent backup in the bucket. The bucket is its only memory, so a new steward
// carries on where the last left off. It is not for concurrent use.
type Schedule struct {
	Bucket    *Bucket
	ClusterID string
	Interval  time.Duration
	Keep      int
	Take      func(context.Context, *host.Machine) (Entry, error)

	latest     Entry
	due        bool
	quietUntil time.Time // S3 needn't be asked before
}

// Check says whether a backup is due, or old ones are.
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
		// One from a clock that was far ahead must not put all others off.
		if time.Until(e.Time) < time.Minute {
			s.latest = e
		}
	}
	next := s.latest.Time.Add(s.Interval)
	switch s.due = !time.Now().Before(next); {
	case s.due:
		return engine.Differs("back up to %s", s.Bucket), nil
	case len(entries) > s.Keep:
		return engine.Differs("prune the backups to %d", s.Keep), nil
	}
	s.quietUntil = next
	return engine.Finding{Note: "latest " + s.latest.Name()}, nil
}

// Apply does what Check has just found. Nothing is pruned unless a recent backup exists.
func (s *Schedule) Apply(ctx context.Context, m *host.Machine) error {
	if s.due {
		entry, err := s.Take(ctx, m)
		if err != nil {
			return err
		}
		s.latest = entry
	}
	if err := s.Bucket.Prune(ctx, s.ClusterID, s.Keep, s.latest); err != nil {
		return fmt.Errorf("prune: %w", err)
	}
	if s.due {
		s.quietUntil = time.Now().Add(s.Interval)
	}
	return nil
}
