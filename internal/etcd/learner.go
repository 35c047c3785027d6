package etcd

import "time"

// etcd allows one learner at a time, so a learner that is stuck keeps every other control plane out.
const (
	learnerStartLimit   = 2 * time.Minute
	learnerCatchUpLimit = 10 * time.Minute
)

// LearnerTimer times etcd's learner from when it was first seen. Its zero value is ready for use.
type LearnerTimer struct {
	id    uint64
	since time.Time
}

// Overdue reports whether a learner has taken too long to start, or to catch up. Anybody may then
// remove it: it has no vote, and its node starts over when it notices.
func (t *LearnerTimer) Overdue(learner Member) bool {
	if t.id != learner.ID {
		*t = LearnerTimer{learner.ID, time.Now()}
	}
	if learner.Name == "" {
		return time.Since(t.since) > learnerStartLimit
	}
	return time.Since(t.since) > learnerCatchUpLimit
}
