package rendezvous_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

const schedules = 10_000

func TestEveryScheduleEndsInOneCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		seen := map[string]int{}
		for seed := range uint64(schedules) {
			if err := simulate(t.Context(), seed, intact, seen); err != nil {
				t.Fatalf("seed %d: %v", seed, err)
			}
		}
		t.Logf("%d schedules: %v", schedules, seen)
		for _, event := range []string{
			"crash", "pause", "termination", "throttling", "stale read", "lost reply", "late write",
			"two winners", "lost commit", "formed",
		} {
			if seen[event] < 100 {
				t.Errorf("%q happened only %d times, so the simulation says little about it", event, seen[event])
			}
		}
	})
}

// A flaw is one rule of the protocol, broken on purpose.
type flaw string

const (
	intact          flaw = ""
	overwriteRecord flaw = "the record is not create-only"
	trustClaim      flaw = "a claim is enough to publish"
	forgetCommit    flaw = "a commit is not noted on disk"
	eternalClaims   flaw = "claims never time out"
)

func TestSimulationCatchesABrokenProtocol(t *testing.T) {
	for flaw, want := range map[flaw]string{
		overwriteRecord: "two clusters", trustClaim: "two clusters", forgetCommit: "is lost", eternalClaims: "no cluster formed",
	} {
		synctest.Test(t, func(t *testing.T) {
			for seed := range uint64(schedules) {
				if err := simulate(t.Context(), seed, flaw, map[string]int{}); err != nil && strings.Contains(err.Error(), want) {
					t.Logf("if %s: seed %d: %v", flaw, seed, err)
					return
				}
			}
			t.Errorf("no schedule notices that %s", flaw)
		})
	}
}

// flawed breaks the protocol's use of the store.
type flawed struct {
	link
	flaw flaw
}

func (f flawed) Put(ctx context.Context, w ssm.Write) error {
	w.Overwrite = w.Overwrite || f.flaw == overwriteRecord && strings.HasSuffix(w.Name, "/cluster")
	return f.link.Put(ctx, w)
}

func (f flawed) List(ctx context.Context, path string) (map[string]ssm.Parameter, error) {
	found, err := f.link.List(ctx, path)
	if f.flaw == eternalClaims {
		for name, p := range found {
			found[name] = ssm.Parameter{Value: p.Value, Modified: time.Now()}
		}
	}
	return found, err
}

// machine is an instance: its disk, which outlives a crash, and its process, which doesn't.
type machine struct {
	id     string
	worker bool

	pki        string // the hash of the CA that it made
	committing bool
	cluster    string // the hash of the CA that it has published or joined

	asleepUntil int // a tick
	step        func() (struct{}, bool)
	kill        func()
}

type simulation struct {
	world
	flaw     flaw
	machines []*machine
	pkis     int
	used     []string // every CA that was ever published or joined
}

// attempt is one try of the step that founds or joins, with kubeadm left out.
func (s *simulation) attempt(ctx context.Context, m *machine, l link) error {
	c := rendezvous.New(flawed{l, s.flaw}, prefix).Records("one")
	self := candidate(m.id)
	self.Terminated = l.isTerminated
	if !m.worker && !m.committing {
		d, err := c.Decide(ctx, self)
		if err != nil {
			return err
		}
		if d.Action == rendezvous.Found {
			s.pkis++
			m.pki = caHash(s.pkis)
		}
		if d.Action != rendezvous.Join {
			m.committing = s.flaw != forgetCommit
		} else {
			m.pki = ""
		}
	}
	if m.pki != "" {
		record, err := c.Commit(ctx, m.id, m.pki)
		if err != nil {
			return err
		}
		if record.CAHash == m.pki || s.flaw == trustClaim {
			s.use(m.pki)
			if err := c.PublishJoinData(ctx, joinData(m.pki)); err != nil {
				return err
			}
			m.cluster = m.pki
			return nil
		}
		s.seen["lost commit"]++
		m.pki, m.committing = "", false
	}
	data, err := c.JoinData(ctx)
	if err != nil {
		return err
	}
	s.use(data.CAHash)
	m.cluster = data.CAHash
	return nil
}

func (s *simulation) use(ca string) {
	if !slices.Contains(s.used, ca) {
		s.used = append(s.used, ca)
	}
}

// run lets a machine make one more call, starting its process if need be.
func (s *simulation) run(ctx context.Context, m *machine) {
	if m.step == nil {
		m.step, m.kill = iter.Pull(func(yield func(struct{}) bool) {
			alive := true
			l := link{&s.world, func() bool {
				alive = alive && yield(struct{}{})
				return alive
			}}
			for alive && s.attempt(ctx, m, l) != nil {
				continue // as the engine does
			}
		})
	}
	m.step()
}

func (m *machine) crash() {
	if m.step != nil {
		m.kill()
		m.step = nil
	}
}

func (s *simulation) launch(worker bool) {
	s.machines = append(s.machines, &machine{id: fmt.Sprint("i-", len(s.machines)), worker: worker})
}

const (
	faultyTicks = 100
	forever     = 1 << 30
)

// simulate plays one schedule: a spell of faults, then a calm in which a cluster must form.
func simulate(ctx context.Context, seed uint64, flaw flaw, seen map[string]int) error {
	r := rand.New(rand.NewPCG(seed, 0))
	s := &simulation{flaw: flaw, world: world{
		rand: r, faulty: true, rate: r.Float64() * 0.4, seen: seen,
		values: map[string]ssm.Parameter{}, terminated: map[string]bool{},
	}}
	defer func() {
		for _, m := range s.machines {
			m.crash()
		}
	}()
	s.launch(true)
	for range 1 + r.IntN(6) {
		s.launch(false)
	}
	for tick := range r.IntN(faultyTicks) {
		s.disturb(ctx, tick)
	}

	s.faulty = false
	for len(s.late) > 0 {
		s.deliverLate()
	}
	s.launch(false) // a replacement, so that there is always one candidate
	for range 40 {
		busy := false
		for _, m := range s.machines {
			if s.awake(m, forever-1) && m.cluster == "" {
				s.run(ctx, m)
				busy = true
			}
		}
		if !busy || s.founderIsDown() {
			break
		}
		time.Sleep(time.Minute)
	}
	return s.verdict()
}

func (s *simulation) awake(m *machine, tick int) bool {
	return !s.terminated[m.id] && m.asleepUntil <= tick
}

func (s *simulation) disturb(ctx context.Context, tick int) {
	m := s.machines[s.rand.IntN(len(s.machines))]
	switch roll := s.rand.IntN(100); {
	case roll < 4:
		s.deliverLate()
	case roll < 8:
		time.Sleep(time.Duration(s.rand.IntN(12)) * time.Minute)
	case !s.awake(m, tick):
	case roll < 13:
		s.seen["crash"]++
		m.crash()
	case roll < 16:
		s.seen["pause"]++
		m.asleepUntil = tick + s.rand.IntN(faultyTicks/2)
	case roll < 17:
		m.asleepUntil = forever // stopped, which is not terminated
	case roll < 18:
		s.seen["termination"]++
		s.terminated[m.id] = true
	case m.cluster == "":
		s.run(ctx, m)
	}
}

// founder returns the machine that the stored record names, and the record's text.
func (s *simulation) founder() (*machine, string) {
	record := s.values[prefix+"/state/one/cluster"].Value
	for _, m := range s.machines {
		if strings.Contains(record, `"`+m.id+`"`) {
			return m, record
		}
	}
	return nil, ""
}

// founderIsDown reports the one case in which no cluster can form: its only member committed,
// and was terminated or stopped before it published join data.
func (s *simulation) founderIsDown() bool {
	m, _ := s.founder()
	_, published := s.values[prefix+"/join/one"]
	return m != nil && !s.awake(m, forever-1) && !published
}

func (s *simulation) verdict() error {
	if len(s.used) > 1 {
		return errors.New("two clusters were published or joined")
	}
	if m, record := s.founder(); m != nil && (m.pki == "" || !strings.Contains(record, m.pki)) {
		return fmt.Errorf("the CA that %s committed is lost", m.id)
	}
	if s.founderIsDown() {
		s.seen["founder down"]++
		return nil
	}
	for _, m := range s.machines {
		if s.awake(m, forever-1) && m.cluster == "" {
			return fmt.Errorf("no cluster formed around %s", m.id)
		}
	}
	s.seen["formed"]++
	return nil
}
