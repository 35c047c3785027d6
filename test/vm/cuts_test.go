//go:build vm

package vm

import (
	"cmp"
	"flag"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

var (
	cases  = flag.String("case", "", "cut the power only in the cases that match this `regexp`")
	resume = flag.Bool("resume", false, "go on with the power cuts that the cache records, and with their seed")
	seed   = flag.Uint64("seed", 1, "the seed of the power cuts")
	budget = flag.Duration("budget", 0, "make no power cut after this long, and end once the node is healthy")
)

// victim is a part that the guest plays. The cluster's other node is one of the lab's own.
type victim struct {
	name, profile, other string
	// activities start with the bootstrap.
	activities []activity
}

// activity is what the node does while its power is cut, and how many cuts that is to get.
type activity struct {
	name string
	cuts int
	run  func(*cluster, *testing.T, *cutter)
}

// A control plane gets half of the cuts, though each takes it twice as long as a worker.
var victims = []victim{
	{"founder", "control-plane", "worker", []activity{
		{"bootstrap", 19, bootstrap(founderMilestones)}, {"rollout", 11, (*cluster).rollOut}, {"backup", 8, (*cluster).backUp},
	}},
	{"worker", "worker", "control-plane", []activity{
		{"bootstrap", 32, bootstrap(workerMilestones)}, {"rollout", 18, (*cluster).rollOut},
	}},
	// With two voters, each cut after the promotion also takes etcd's quorum away.
	{"second", "control-plane", "control-plane", []activity{
		{"bootstrap", 12, bootstrap(joinerMilestones)},
	}},
}

// campaign is one run of the power cuts.
type campaign struct {
	*record
	cases    *regexp.Regexp
	deadline time.Time // zero without a budget
}

func TestPowerCuts(t *testing.T) {
	pattern, err := regexp.Compile(*cases)
	if err != nil {
		t.Fatalf("-case: %v", err)
	}
	c := campaign{record: openRecord(t, *seed, *resume), cases: pattern}
	if *budget > 0 {
		c.deadline = time.Now().Add(*budget)
	}
	lab.ServeOtherRunc(t)
	for !t.Failed() && !c.spent() {
		next := slices.MaxFunc(victims, func(a, b victim) int { return cmp.Compare(c.due(a, a.activities...), c.due(b, b.activities...)) })
		if c.due(next, next.activities...) == 0 {
			break
		}
		ran := false
		t.Run(next.name, func(t *testing.T) { ran = true; c.live(t, next) })
		if !ran {
			t.Fatal("choose among the power cuts with -case, and not with -run")
		}
	}

	var survived, wanted int
	for _, v := range victims {
		for _, a := range v.activities {
			n := c.survived(v.name + "-" + a.name)
			t.Logf("%s-%s: %d of %d", v.name, a.name, n, a.cuts)
			survived, wanted = survived+n, wanted+a.cuts
		}
	}
	if t.Logf("%d of %d power cuts with the seed %d have converged; see %s", survived, wanted, c.Seed, c.path); survived < wanted {
		t.Error("the run is not complete; make power-cuts RESUME=1 goes on")
	}
}

func (c campaign) spent() bool { return !c.deadline.IsZero() && time.Now().After(c.deadline) }

// due counts the cuts that this run has yet to make in the activities.
func (c campaign) due(v victim, activities ...activity) (cuts int) {
	for _, a := range activities {
		if name := v.name + "-" + a.name; c.cases.MatchString(name) {
			cuts += max(0, a.cuts-c.survived(name))
		}
	}
	return cuts
}

// live makes a cluster, and takes it through each activity. It repeats the later ones only when no
// further cluster is needed for the bootstrap's sake.
func (c campaign) live(t *testing.T, v victim) {
	cl := startCluster(t, v)
	first, later := v.activities[0], v.activities[1:]
	if !c.run(t, cl, first) {
		return
	}
	for again := true; again; again = c.due(v, first) == 0 && c.due(v, later...) > 0 {
		for _, a := range later {
			if c.spent() || c.due(v, a) > 0 && !c.run(t, cl, a) {
				return
			}
		}
	}
}

// run makes one series of cuts, checks the cluster, and records the outcome.
func (c campaign) run(t *testing.T, cl *cluster, a activity) (passed bool) {
	name, began := cl.victim.name+"-"+a.name, time.Now()
	k := &cutter{
		Rand:    rand.New(rand.NewPCG(c.Seed, uint64(crc32.ChecksumIEEE([]byte(name)))<<32|uint64(c.passed(name)))),
		guest:   cl.guest,
		allowed: func(made int) bool { return made < c.due(cl.victim, a) && !c.spent() },
	}
	// This isn't a subtest, since the guest must outlive it.
	defer func() {
		if len(k.cuts) > 0 || c.due(cl.victim, a) > 0 {
			c.add(t, series{name, passed, k.cuts, cl.agent, int(time.Since(began).Seconds())})
		}
	}()
	a.run(cl, t, k)
	cl.requireWhole(t)
	t.Logf("%s: whole after %d cuts, in %.0f s", name, len(k.cuts), time.Since(began).Seconds())
	return !t.Failed()
}

// cutter cuts the power at seeded moments.
type cutter struct {
	*rand.Rand
	guest   *guest
	allowed func(made int) bool
	cuts    []string
}

func (k *cutter) wanted() bool { return k.allowed(len(k.cuts)) }

// within returns a moment in the span.
func (k *cutter) within(span time.Duration) time.Duration {
	return time.Duration(k.Float64() * float64(span))
}

func (k *cutter) cut(t *testing.T, where string) {
	t.Helper()
	k.cuts = append(k.cuts, where)
	t.Logf("%s cut %s", time.Now().Format(time.TimeOnly), where)
	k.guest.cutPower(t)
}

// cluster is the guest, one lab node, and what must outlast each cut.
type cluster struct {
	*lab.Lab
	victim      victim
	guest       *guest
	node, other *lab.Node
	agent       string // its version
	spec        draft
	// identity is the UID of the namespace kube-system, once the cluster is published.
	identity string
	writer   *lab.Writer
}

// draft is the spec. It differs from the baked image, so that the steps before kubeadm have work to do.
type draft struct {
	// generation is the number of rollouts so far.
	generation     int
	backupInterval string
	balanced       bool
	profile        string // the guest's
}

func (d draft) String() string {
	text := fmt.Sprintf(`name: vm
argocd: {enabled: false}
backup: {bucket: backups, keep: 2, interval: %s}
rollout: {timeout: %s}
`, cmp.Or(d.backupInterval, "1h"), convergeLimit) + emulatedKubernetes
	if d.profile == "control-plane" {
		text += fmt.Sprintf("    apiServer: {extraArgs: [{name: event-ttl, value: %dm}]}\n", d.number())
	}
	if d.balanced {
		text += "  endpoint: " + lab.Endpoint + "\n"
	}
	runc, other := "", map[string]string{"control-plane": "worker", "worker": "control-plane"}[d.profile]
	if d.generation > 0 {
		runc = "runcVersion: " + lab.OtherRunc + ", "
	}
	return text + fmt.Sprintf(`profiles:
  %s: {}
  %s:
    files: [{path: /etc/generation, content: "%[3]d"}]
    kubelet: {config: {maxPods: %[3]d}}
    containerd: {%[4]sconfig: {plugins: {io.containerd.cri.v1.runtime: {max_container_log_line_size: 16%[3]d}}}}
`, other, d.profile, d.number(), runc)
}

// number is the value of each setting that a rollout changes.
func (d draft) number() int { return 100 + d.generation }

// startCluster returns with the guest booted, and its agent not yet installed.
func startCluster(t *testing.T, v victim) *cluster {
	c := &cluster{victim: v, guest: newVolatileGuest(t, v.profile), spec: draft{profile: v.profile, balanced: v.profile == v.other}}
	c.Lab = lab.Start(t)
	c.S3(t, "PUT", "/backups", "")
	c.Publish(t, c.spec.String())
	c.agent = strings.TrimSpace(c.Run(t, "agent", "--", "version"))
	c.other = c.Launch(t, v.other)
	c.guest.attach(t, c.Lab, v.profile)
	c.node = c.Nodes(t)[1]
	c.guest.start(t)
	c.guest.awaitBoot(t)
	if v.other == "control-plane" {
		c.WaitDone(t, c.other)
		c.noteIdentity()
	}
	return c
}

func (c *cluster) readIdentity() (string, error) {
	return c.TryKubectl("get", "namespace", "kube-system", "--request-timeout=30s", "--output=jsonpath={.metadata.uid}")
}

// noteIdentity tries once, so as not to put a cut off.
func (c *cluster) noteIdentity() {
	if c.identity != "" {
		return
	}
	if uid, err := c.readIdentity(); err == nil {
		c.identity = uid
	}
}

// startWriter writes slowly, since each write costs the guest time, and flushes its disk.
func (c *cluster) startWriter(t *testing.T) {
	if c.writer == nil {
		c.writer = c.StartWriterEvery(t, 3*time.Second)
	}
}

// requireWhole only looks.
func (c *cluster) requireWhole(t *testing.T) {
	t.Helper()
	c.guest.awaitHealthy(t)
	c.guest.awaitReady(t, c.Lab, c.node)
	awaitFleet(t, c.Lab, 2)
	if now, err := c.readIdentity(); err != nil || now != c.identity {
		t.Errorf("the cluster was %q, and is %q (%v)", c.identity, now, err)
	}
	c.writer.Stop(t)
	c.writer = nil
	c.requireWholeBackups(t)
	lab.Within(t, patience, "agent plan to find nothing", func() error {
		_, err := c.guest.try("agent plan")
		return err
	})
	c.guest.expect(t, "failed units", "systemctl --failed --no-legend", "")
}
