//go:build e2e && full

package chaos

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/test/chaos/trip"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const (
	oldMinor = "1.33.4"
	// A cluster can go back and forth between these two as often as it likes.
	onePatch, otherPatch = "1.34.3", "1.34.0"
)

// upgradeSpec takes the version. Without a bucket, the steward's backup is a file that the tripwire can see.
const upgradeSpec = `
name: chaos
kubernetes: {endpoint: "` + lab.Endpoint + `", version: %s}
argocd: {enabled: false}
backup: {enabled: false}
rollout: {timeout: 3m}
`

// upgrade is one upgrade, cut at each of its points by power loss, or else by SIGKILL.
type upgrade struct {
	name         string
	minor, power bool
}

// upgradeCluster is a cluster and the upgrades that it goes through. A minor one comes first.
type upgradeCluster struct {
	name     string
	profiles []string
	upgrades []upgrade
}

func upgradeClusters() []upgradeCluster {
	const plane = "control-plane"
	return []upgradeCluster{
		{"upgrade-one", []string{plane, "worker"}, []upgrade{{"one-minor", true, true}, {"one-kill", false, false}, {"one-power", false, true}}},
		{"upgrade-three", []string{plane, plane, plane}, []upgrade{{"three-minor", true, false}, {"three-kill", false, false}, {"three-power", false, true}}},
	}
}

func isUpgrade(name string) bool {
	return slices.ContainsFunc(upgradeClusters(), func(c upgradeCluster) bool {
		return slices.ContainsFunc(c.upgrades, func(u upgrade) bool { return u.name == name })
	})
}

func runUpgrades(t *testing.T, record *results, name string) {
	tripwire := buildTripwire(t)
	for _, layout := range upgradeClusters() {
		upgrades := slices.DeleteFunc(layout.upgrades, func(u upgrade) bool { return !record.wants(name, u.name) })
		if len(upgrades) == 0 {
			continue
		}
		t.Run(layout.name, func(t *testing.T) {
			// Each upgrade's version follows from the one before.
			versions := []string{onePatch}
			if upgrades[0].minor {
				versions = []string{oldMinor}
			}
			for i := range upgrades {
				versions = append(versions, map[string]string{oldMinor: onePatch, onePatch: otherPatch, otherPatch: onePatch}[versions[i]])
			}
			lab.UseKubernetes(t, versions[0], versions[1:]...)
			c := &cluster{Lab: lab.Up(t, fmt.Sprintf(upgradeSpec, versions[0])), tripwire: tripwire}
			rollouts := c.Rollouts(t, "chaos")
			for _, profile := range layout.profiles {
				await(t, c.launchWired(t, profile), trip.Order{})
			}
			c.requireWhole(t)
			rollouts.Becomes(t, "done")

			for i, u := range upgrades {
				var result result
				result.Passed = t.Run(u.name, func(t *testing.T) { c.upgrade(t, rollouts, u, versions[i+1], &result) })
				if record.put(t, u.name, result); !result.Passed {
					return
				}
			}
		})
	}
}

// victim is a node during one upgrade.
type victim struct {
	*lab.Node
	plan
	lab   *lab.Lab
	power bool
	// software is what the node had before.
	software string
	// points are those of the present attempt that haven't been reached.
	points []trip.Point
	kills  []string
}

// victims gives each node its plan. Of several control planes, one that isn't the steward gets all of planePlan.
func (c *cluster) victims(t *testing.T, u upgrade) (victims []*victim) {
	steward := c.Steward(t)
	chosen := false
	for _, node := range c.Nodes(t) {
		var p plan
		switch worker := node.Profile == "worker"; {
		case worker && u.minor:
			p = minorWorkerPlan()
		case worker:
			p = workerPlan()
		case u.minor:
			p = minorPlanePlan()
		case len(c.planes) == 1:
			p = stewardPlan(planePlan())
		case strings.HasPrefix(steward, node.InstanceID):
			p = stewardPlan(plan{})
			p.first, p.second = append(p.first, p.second...), nil
		case !chosen:
			p, chosen = planePlan(), true
		default:
			p.first = []trip.Point{entered(applying), {Name: "healthy", Leaves: applying, Enters: "done"}}
		}
		victims = append(victims, &victim{Node: node, plan: p, lab: c.Lab, power: u.power, software: node.Software(t), points: p.first})
	}
	return victims
}

// upgrade requires that each attempt ends upgraded, or with the node that gave up as it was before.
func (c *cluster) upgrade(t *testing.T, rollouts *lab.Rollouts, u upgrade, version string, result *result) {
	victims := c.victims(t, u)
	miss := func(v *victim, points []trip.Point) {
		for _, p := range points {
			if p.Name != again {
				result.Missed = append(result.Missed, v.Name+" "+p.Name)
				t.Log("missed", v.Name, p.Name)
			}
		}
	}
	defer func() {
		for _, v := range victims {
			result.Kills = append(result.Kills, v.kills...)
			miss(v, slices.Concat(v.points, v.second))
		}
	}()

	begin := func() { c.Publish(t, fmt.Sprintf(upgradeSpec, version)) }
	for {
		status := attempt(t, rollouts, victims, begin)
		if status.Phase == "done" {
			break
		}
		at := slices.IndexFunc(victims, func(v *victim) bool { return strings.HasPrefix(status.Why, v.PrivateDNS) })
		if status.Phase != "halted" || at < 0 || victims[at].pivot == "" || len(victims[at].kills) < 4 {
			t.Fatalf("no turn had reason to give up, but the rollout is %s: %s", status.Phase, status.Why)
		}
		v := victims[at]
		c.requireWhole(t)
		if got := v.Software(t); got != v.software {
			t.Fatalf("%s has gone back. It had:\n%sand has:\n%s", v.Name, v.software, got)
		}
		c.WaitKubectl(t, "", "get", "nodes", "--field-selector=spec.unschedulable=true", "--output=name")
		c.WaitNoDrift(t)
		miss(v, v.points)
		v.points, v.plan = v.second, plan{}
		begin = func() { rollouts.Run(t, "resume") }
	}

	c.requireWhole(t)
	c.WaitKubernetes(t, version)
	for _, node := range c.planes {
		if etcd := node.EtcdVersion(t); etcd.Cluster != "3.6.0" {
			t.Errorf("etcd on %s is %+v", node.Name, etcd)
		}
		if strings.Contains(node.Shell(t, "cat /var/log/pods/kube-system_etcd-*/etcd/*.log"), "downgrade detected") {
			t.Errorf("etcd on %s has replayed the log of 3.5, and may have too few voters at its next start", node.Name)
		}
	}
	c.WaitNoDrift(t)
	for _, v := range victims {
		if v.pivot != "" {
			t.Errorf("%s never went back", v.Name)
		}
	}
	if !slices.ContainsFunc(victims, func(v *victim) bool { return len(v.kills) > 0 }) {
		t.Error("no kill landed")
	}
}

// attempt torments all the victims at once, from begin until the rollout is no longer going.
func attempt(t *testing.T, rollouts *lab.Rollouts, victims []*victim, begin func()) lab.RolloutStatus {
	ctx, dismiss := context.WithCancel(t.Context())
	var all sync.WaitGroup
	defer all.Wait()
	defer dismiss()
	for _, v := range victims {
		ended := make(chan struct{})
		all.Go(func() {
			defer close(ended)
			if err := v.torment(ctx, t); err != nil {
				t.Error(err)
			}
		})
		all.Go(func() {
			<-ctx.Done()
			for {
				select {
				case <-ended:
					return
				case <-time.After(500 * time.Millisecond):
					_, _ = v.TryExec("touch", trip.Dismissed) // its power may be off just now
				}
			}
		})
	}
	begin()
	return rollouts.Follow(t, "its end", func(s lab.RolloutStatus) bool {
		if t.Failed() {
			t.FailNow()
		}
		return s.Phase != "going"
	})
}

// again is the point at which a restarted agent is killed once more, so that its turn gives up.
const again = "again"

func (v *victim) torment(ctx context.Context, t *testing.T) error {
	// The agent must get as far as counting its start, so each try gives it longer.
	patience := time.Second
	for kill := false; ; {
		// An order without points still ends a frozen agent, or lets that of a new boot start.
		order := trip.Order{Rollout: true, Kill: kill}
		if ctx.Err() == nil {
			order.Points = v.points
		}
		landing, err := tryAwait(v.Node, order)
		if err != nil || len(order.Points) == 0 {
			return err
		}
		if kill = false; landing.Point == "" {
			continue
		}
		reached := append([]string{landing.Point}, landing.Passed...)
		v.points = slices.DeleteFunc(slices.Clone(v.points), func(p trip.Point) bool { return slices.Contains(reached, p.Name) })
		if slices.Contains(reached, v.pivot) || landing.Point == again {
			patience += 500 * time.Millisecond
			v.points = append(v.points, trip.Point{Name: again, Turn: applying, After: patience})
		}

		how := "SIGKILL"
		if kill = !v.power || landing.Point == again; !kill {
			how = "power-off"
		}
		v.kills = append(v.kills, fmt.Sprintf("%s of %s at %s: %s", how, v.Name, strings.Join(reached, " and "), landing.Seen))
		t.Log(time.Now().UTC().Format(time.TimeOnly), v.kills[len(v.kills)-1])
		if !kill {
			if _, err := v.lab.Try("poweroff", v.Name, "--lose-unsynced"); err != nil {
				return err
			}
			if _, err := v.lab.Try("start", v.Name); err != nil {
				return err
			}
		}
	}
}
