package rendezvous_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

// world is the AWS of one simulated schedule. While it is faulty, it does all that AWS is known
// or feared to do. It keeps a single promise: the cluster's record is created at most once.
type world struct {
	rand       *rand.Rand
	faulty     bool
	rate       float64 // of each kind of fault, per call
	values     map[string]ssm.Parameter
	names      []string    // in order of creation, since map order would not replay
	late       []ssm.Write // requests that timed out, and may still arrive
	terminated map[string]bool
	seen       map[string]int // how often each fault was dealt
}

var (
	errInjected = errors.New("throttled or timed out")
	errKilled   = errors.New("the process was killed")
)

func (w *world) deals(fault string) bool {
	if !w.faulty || w.rand.Float64() >= w.rate {
		return false
	}
	w.seen[fault]++
	return true
}

func (w *world) write(put ssm.Write) error {
	_, exists := w.values[put.Name]
	if !exists {
		w.names = append(w.names, put.Name)
	} else if !put.Overwrite && (!strings.Contains(put.Name, "/init/") || !w.deals("two winners")) {
		return ssm.ErrExists
	}
	w.values[put.Name] = ssm.Parameter{Value: put.Value, Modified: time.Now()}
	return nil
}

func (w *world) deliverLate() {
	if len(w.late) > 0 {
		_ = w.write(w.late[0]) // nobody is listening for the reply
		w.late = w.late[1:]
	}
}

// link is one process's view of the world. Before each call it hands control to the scheduler,
// so that a process can be overtaken, paused or killed between any two calls.
type link struct {
	*world
	yield func() bool
}

func (l link) begin() error {
	switch {
	case !l.yield():
		return errKilled
	case l.deals("throttling"):
		return errInjected
	}
	return nil
}

func (l link) read(wanted func(string) bool) (map[string]ssm.Parameter, error) {
	if err := l.begin(); err != nil {
		return nil, err
	}
	found := map[string]ssm.Parameter{}
	for _, name := range l.names {
		if wanted(name) && !l.deals("stale read") {
			found[name] = l.values[name]
		}
	}
	return found, nil
}

func (l link) Get(_ context.Context, names ...string) (map[string]ssm.Parameter, error) {
	return l.read(func(name string) bool { return slices.Contains(names, name) })
}

func (l link) List(_ context.Context, path string) (map[string]ssm.Parameter, error) {
	return l.read(func(name string) bool { return strings.HasPrefix(name, path) })
}

func (l link) Put(_ context.Context, put ssm.Write) error {
	if err := l.begin(); err != nil {
		return err
	}
	if l.deals("late write") {
		l.late = append(l.late, put)
		return errInjected
	}
	err := l.write(put)
	if l.deals("lost reply") {
		if l.rand.IntN(2) == 0 {
			return errInjected
		}
		return l.write(put) // the SDK's own retry
	}
	return err
}

func (l link) isTerminated(_ context.Context, id string, _ time.Time) (bool, error) {
	err := l.begin()
	return err == nil && l.terminated[id], err
}
