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

// effectOn needs the library to hold to.
func (l *Library) effectOn(profile, from, to string) revision.Effect {
	l.mu.Lock()
	defer l.mu.Unlock()
	return once(&l.effects, move{profile, from, to}, func() revision.Effect {
		return revision.EffectOn(profile, l.opened[from].Spec, l.opened[to].Spec)
	})
}

// clusterEffect needs the library to hold to. It finds none if from is lost.
func (l *Library) clusterEffect(from, to string) revision.Cluster {
	l.mu.Lock()
	defer l.mu.Unlock()
	return once(&l.clusters, move{"", from, to}, func() revision.Cluster {
		if l.opened[from].Spec == nil {
			return revision.Cluster{}
		}
		return revision.ClusterEffect(l.opened[from].Spec, l.opened[to].Spec)
	})
}

func once[T any](known *map[move]T, m move, work func() T) T {
	result, has := (*known)[m]
	if !has {
		if result = work(); *known == nil {
			*known = map[move]T{}
		}
		(*known)[m] = result
	}
	return result
}
