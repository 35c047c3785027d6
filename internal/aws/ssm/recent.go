package ssm

import (
	"context"
	"sync"
	"time"
)

// recentFor is how old a value may be that stands in for a read. A node rereads its spec about as often.
const recentFor = 5 * time.Minute

type sparingKey struct{}

// Sparingly marks the reads of a node that has yet to join. While SSM is throttling, [WithBackoff] answers
// them from the results of earlier such reads, so that many new nodes don't spend the quota on reading a value again.
func Sparingly(ctx context.Context) context.Context {
	return context.WithValue(ctx, sparingKey{}, true)
}

// recent holds the results of sparing reads.
type recent struct {
	mu    sync.Mutex
	reads map[string]read
}

type read struct {
	Parameter
	exists bool
	at     time.Time
}

func (r *recent) note(ctx context.Context, names []string, found map[string]Parameter) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if ctx.Value(sparingKey{}) == nil {
		return
	}
	if r.reads == nil {
		r.reads = map[string]read{}
	}
	for _, name := range names {
		p, exists := found[name]
		r.reads[name] = read{p, exists, time.Now()}
	}
}

// recall has no answer if the first name was missing, since the caller is waiting for that one.
func (r *recent) recall(ctx context.Context, names []string) (map[string]Parameter, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found := map[string]Parameter{}
	for i, name := range names {
		last := r.reads[name]
		if time.Since(last.at) > recentFor || i == 0 && !last.exists {
			return nil, false
		}
		if last.exists {
			found[name] = last.Parameter
		}
	}
	return found, ctx.Value(sparingKey{}) != nil
}
