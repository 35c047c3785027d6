package rollout

import (
	"maps"
	"sync"

	"github.com/nodeboot/nodeboot/internal/revision"
)

// Library keeps the revisions that the steward has read, and what going from one to another does. It is
// safe for concurrent use, and its zero value is empty.
type Library struct {
	mu       sync.Mutex
	opened   map[string]revision.Opened
	effects  map[move]revision.Effect
	clusters map[move]revision.Cluster
}

type move struct{ profile, from, to string }

// Add keeps a revision.
func (l *Library) Add(o revision.Opened) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.opened == nil {
		l.opened = map[string]revision.Opened{}
	}
	if _, has := l.opened[o.Name()]; !has {
		l.opened[o.Name()], l.effects, l.clusters = o, nil, nil
	}
}

// Get returns a revision. Its Spec is nil if the library lacks it.
func (l *Library) Get(name string) revision.Opened {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.opened[name]
}

// keep drops the revisions that aren't wanted.
func (l *Library) keep(wanted func(name string) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.opened, func(name string, _ revision.Opened) bool { return !wanted(name) })
}

// effectOn returns what going from one revision to another does to the nodes of a profile. The second
// revision must be in the library.
func (l *Library) effectOn(profile, from, to string) revision.Effect {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cached(&l.effects, move{profile, from, to}, func() revision.Effect {
		return revision.EffectOn(profile, l.opened[from].Spec, l.opened[to].Spec)
	})
}

// clusterEffect is effectOn for the cluster as a whole. It finds no effect if the library lacks the first revision.
func (l *Library) clusterEffect(from, to string) revision.Cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	return cached(&l.clusters, move{"", from, to}, func() revision.Cluster {
		if l.opened[from].Spec == nil {
			return revision.Cluster{}
		}
		return revision.ClusterEffect(l.opened[from].Spec, l.opened[to].Spec)
	})
}

// cached returns the known result for a move, and calls work only if there is none.
func cached[T any](known *map[move]T, m move, work func() T) T {
	result, has := (*known)[m]
	if !has {
		if result = work(); *known == nil {
			*known = map[move]T{}
		}
		(*known)[m] = result
	}
	return result
}
