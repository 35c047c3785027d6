package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

// countsLag is how far the written count of a step's attempts may be behind.
const countsLag = 2 * time.Second

// Keeper holds the record while the agent runs. Steps change it in memory and never wait for the
// disk; Run writes it out.
type Keeper struct {
	machine *host.Machine
	// write replaces a file.
	write   func(name string, data []byte) error
	changed chan struct{}

	mu      sync.Mutex
	record  Record
	damaged string
	// unwritten has, by its path, a warning for each copy that can't be written.
	unwritten map[string]string
}

// NewKeeper continues from the machine's checkpoint if that is of this boot, and else starts afresh.
func NewKeeper(m *host.Machine, agentVersion string) *Keeper {
	k := &Keeper{machine: m, changed: make(chan struct{}, 1), unwritten: map[string]string{}}
	k.write = func(name string, data []byte) error { return m.WriteFrom(name, 0o644, bytes.NewReader(data)) }
	onDisk, err := load(m, Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		k.damaged = err.Error() + "; it was rebuilt by looking at the machine"
	}
	if live, err := load(m, LivePath); err == nil {
		k.record = live
	} else if onDisk.ThisBoot(m) {
		k.record = onDisk
	}
	r := &k.record
	r.FormatVersion, r.AgentVersion, r.PID, r.BootID = FormatVersion, agentVersion, os.Getpid(), host.BootID(m)
	if r.BootTime.IsZero() {
		r.BootTime = bootTime(m)
	}
	r.Steward = nil // the Lease has to be won again
	// Timings and first errors carry over, but a result counts only if this daemon has seen it.
	for i := range r.Steps {
		r.Steps[i].State, r.Steps[i].Doing = engine.Pending, ""
	}
	return k
}

func bootTime(v host.View) time.Time {
	uptime, known := host.Uptime(v) // only the timeline wants it
	if !known {
		return time.Time{}
	}
	return time.Now().Add(-uptime)
}

// Record returns a copy of the record as it is now.
func (k *Keeper) Record() Record {
	k.mu.Lock()
	defer k.mu.Unlock()
	r := k.record
	r.Steps, r.Steward = slices.Clone(r.Steps), slices.Clone(r.Steward)
	r.Warnings = slices.DeleteFunc([]string{k.damaged, k.unwritten[Path], k.unwritten[LivePath]}, func(s string) bool { return s == "" })
	return r
}

// Identify records who this node is. Its versions are left to SetVersions.
func (k *Keeper) Identify(id Identity) {
	k.update(func(r *Record) bool {
		id.Kubernetes, id.Kubelet, id.Containerd = r.Kubernetes, r.Kubelet, r.Containerd
		changed := r.Identity != id
		r.Identity = id
		return changed
	})
}

// SetVersions records the installed versions.
func (k *Keeper) SetVersions(kubernetes, kubelet, containerd string) {
	k.update(func(r *Record) bool {
		before := r.Identity
		r.Kubernetes, r.Kubelet, r.Containerd = kubernetes, kubelet, containerd
		return r.Identity != before
	})
}

// SetSteps records the node's whole list of steps, keeping what is known of each.
func (k *Keeper) SetSteps(steps []engine.Step) {
	k.update(func(r *Record) bool { r.Steps, r.Resolved = enlist(steps, r.Steps), true; return true })
}

// SetStewardSteps does the same for the steward's list, which is empty on any other node.
func (k *Keeper) SetStewardSteps(steps []engine.Step) {
	k.update(func(r *Record) bool { r.Steward = enlist(steps, r.Steward); return true })
}

func enlist(steps []engine.Step, known []engine.Status) []engine.Status {
	var statuses []engine.Status
	for _, step := range steps {
		status := engine.Status{Name: step.Name, Needs: step.Needs, Advisory: step.Advisory, Health: step.Health, State: engine.Pending}
		if at := index(known, step.Name); at >= 0 {
			status = known[at]
		}
		statuses = append(statuses, status)
	}
	return statuses
}

// Node returns the record of the node's steps.
func (k *Keeper) Node() engine.StatusStore { return list{k, &k.record.Steps} }

// Steward returns the record of the steward's steps.
func (k *Keeper) Steward() engine.StatusStore { return list{k, &k.record.Steward} }

func (k *Keeper) update(change func(*Record) (changed bool)) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !change(&k.record) {
		return
	}
	k.record.Updated = time.Now()
	signal(k.changed)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// list is one of the record's two lists of statuses.
type list struct {
	keeper   *Keeper
	statuses *[]engine.Status
}

func (l list) Get(step string) engine.Status {
	l.keeper.mu.Lock()
	defer l.keeper.mu.Unlock()
	if at := index(*l.statuses, step); at >= 0 {
		return (*l.statuses)[at]
	}
	return engine.Status{}
}

func (l list) Put(s engine.Status) {
	l.keeper.update(func(*Record) bool {
		at := index(*l.statuses, s.Name)
		if at < 0 {
			*l.statuses = append(*l.statuses, s)
			return true
		}
		before := (*l.statuses)[at]
		(*l.statuses)[at] = s
		// A waiting step may try several times a second. Its count alone is worth a write only now and then.
		if time.Since(l.keeper.record.Updated) < countsLag {
			before.Attempts = s.Attempts
		}
		return !reflect.DeepEqual(before, s)
	})
}

func index(statuses []engine.Status, name string) int {
	return slices.IndexFunc(statuses, func(s engine.Status) bool { return s.Name == name })
}
