package rollout_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const hour = int(time.Hour / tick)

// cluster returns a world that is at rest on its first revision, and gives one worker the turn at a time.
func cluster(t *testing.T, planes, workers int) *world {
	w := newWorld(t, 1, planes, workers, 1)
	w.settle()
	return w
}

func (w *world) mustBe(phase rendezvous.Phase, why ...string) {
	w.t.Helper()
	if w.account.Phase != phase || slices.ContainsFunc(why, func(part string) bool { return !strings.Contains(w.account.Why, part) }) {
		w.failf("the rollout is %s (%s), want %s with %q", w.account.Phase, w.account.Why, phase, why)
	}
}

func (w *world) mustFinish() {
	w.t.Helper()
	w.settle()
	w.mustHold()
}

// mustBeUntouched fails if a turn has changed one of some machines.
func (w *world) mustBeUntouched(machines []*machine) {
	w.t.Helper()
	for _, m := range machines {
		if m.saved != (software{}) || m.cordoned {
			w.failf("%s has been changed to %+v, cordoned %t", m.name, m.has, m.cordoned)
		}
	}
}

// first runs until some machine is as wanted, and returns that.
func (w *world) first(wanted func(*machine) bool) *machine {
	w.t.Helper()
	for range hour {
		if found := w.where(wanted); len(found) > 0 {
			return found[0]
		}
		w.run(1)
	}
	w.failf("no machine gets there within an hour")
	return nil
}

func (w *world) others(m *machine) []*machine {
	return w.where(func(other *machine) bool { return other != m })
}

func applying(m *machine) bool { return m.record.Turn.Stage == revision.Applying }

func TestBadAPIFlagHarmsOneControlPlaneWhichGoesBack(t *testing.T) {
	for _, planes := range []int{1, 3} {
		t.Run(fmt.Sprint(planes), func(t *testing.T) {
			w := cluster(t, planes, 2)
			good := w.published
			w.publish("1.33.4", badAPIFlag)
			w.settle()
			w.mustBe(rendezvous.Halted, "kube-apiserver exits", "went back to revision "+good)
			if serving := len(w.where((*machine).apiUp)); len(w.harmed) != 1 || serving != planes || w.account.ControlPlanes.Revision != good {
				w.failf("harmed: %v; %d API servers are up; new control planes get %s", w.harmed, serving, w.account.ControlPlanes.Revision)
			}
			w.publish("1.33.4", apiFlag)
			w.mustFinish()
		})
	}
}

func TestBadKubeletSettingHarmsOneWorkerAndReachesNoNewOne(t *testing.T) {
	w := cluster(t, 3, 4)
	good := w.published
	w.publish("1.33.4", badKubeletSetting)
	canary := w.first(applying)
	during := w.launch(false)
	w.settle()
	w.mustBe(rendezvous.Halted, canary.name+": kubelet: the kubelet exits")
	after := w.launch(false)
	w.run(hour)
	if len(w.harmed) != 1 || !canary.kubeletUp() || during == nil || after == nil || after.report.Revision != good {
		w.failf("harmed: %v; new workers get %s, want %s", w.harmed, w.account.Workers.Revision, good)
	}
	w.mustBeUntouched(w.others(canary))
	w.publish("1.33.4", plain) // as agent rollout undo does
	w.mustFinish()
}

func TestMissingImageHaltsBeforeAnyRestart(t *testing.T) {
	w := cluster(t, 3, 2)
	w.withheld = "1.34.3"
	w.publish("1.34.3", plain)
	w.settle()
	w.mustBe(rendezvous.Halted, "kube-proxy:v1.34.3: not found")
	w.mustBeUntouched(w.machines)
	w.withheld = ""
	w.ask(rendezvous.VerbResume)
	w.mustFinish()
}

func TestBlockingBudgetUncordonsAndHalts(t *testing.T) {
	w := cluster(t, 1, 2)
	w.budgetBlocks = true
	w.publish("1.34.3", plain)
	w.first(func(m *machine) bool { return m.cordoned && !m.controlPlane })
	w.settle()
	w.mustBe(rendezvous.Halted, "a disruption budget holds shop/web")
	w.mustBeUntouched(w.workers())
	w.budgetBlocks = false
	w.ask(rendezvous.VerbResume)
	w.mustFinish()
}

func TestDeadEtcdMemberHoldsTheRollout(t *testing.T) {
	for version, change := range map[string]change{"1.33.4": apiFlag, "1.34.3": plain} {
		t.Run(version, func(t *testing.T) {
			w := cluster(t, 3, 1)
			dead := w.planes()[1]
			dead.powerOff(w.now.Add(2 * time.Hour))
			w.publish(version, change)
			w.run(hour)
			w.mustBe(rendezvous.Going, dead.name)
			w.mustBeUntouched(w.machines)
			w.mustFinish()
		})
	}
}

func TestTerminatedHolderLosesItsTurn(t *testing.T) {
	for name, change := range map[string]change{"control plane": apiFlag, "worker": kubeletSetting} {
		t.Run(name, func(t *testing.T) {
			w := cluster(t, 3, 3)
			w.publish("1.33.4", change)
			w.first(applying).terminate()
			w.mustFinish()
		})
	}
}

func TestStoppedHolderKeepsItsTurnForHours(t *testing.T) {
	for name, change := range map[string]change{"control plane": apiFlag, "worker": kubeletSetting} {
		t.Run(name, func(t *testing.T) {
			w := cluster(t, 3, 3)
			w.publish("1.33.4", change)
			holder := w.first(applying)
			holder.powerOff(w.now.Add(5 * time.Hour))
			w.run(4 * hour)
			w.mustBe(rendezvous.Going, holder.name)
			w.mustBeUntouched(w.others(holder))
			w.mustFinish()
		})
	}
}

func TestTwoEtcdMembersPauseTheirRestart(t *testing.T) {
	for name, goOn := range map[string]func(*world){
		"until a person agrees": func(w *world) { w.ask(rendezvous.VerbResume) },
		"until a third joins":   func(w *world) { w.launch(true); w.run(5) },
	} {
		t.Run(name, func(t *testing.T) {
			w := cluster(t, 2, 1)
			w.publish("1.33.4", apiFlag) // which leaves etcd alone
			w.mustFinish()
			w.publish("1.33.6", plain)
			w.settle()
			w.mustBe(rendezvous.Paused, "etcd has two members")
			if versions := slices.Compact(w.versions()); !slices.Equal(versions, []string{"1.33.4"}) {
				w.failf("the nodes have %v", versions)
			}
			goOn(w)
			w.mustFinish()
		})
	}
}

func TestEveryMemberGetsTheEtcdFloorBeforeTheNextMinor(t *testing.T) {
	w := cluster(t, 3, 1)
	w.publish("1.34.3", plain)
	ahead := w.first(func(m *machine) bool { return m.has.etcd == etcdOf["1.34.3"] })
	for _, m := range w.planes() {
		if m != ahead && (m.has.etcd != "3.5.32" || m.has.pods != "1.33.4") {
			w.failf("%s has %+v", m.name, m.has)
		}
	}
	w.mustFinish()
}

func TestBadProxySettingTakesTheAddonsBack(t *testing.T) {
	w := cluster(t, 1, 2)
	good := w.published
	bad := w.publish("1.33.4", badProxySetting)
	w.first(func(*machine) bool { return w.account.Addons == bad })
	w.settle()
	w.mustBe(rendezvous.Halted, "kube-proxy exits", "went back to revision "+good)
	if w.account.Addons != good || w.account.Workers.Revision != good {
		w.failf("the add-ons follow %s, and new workers get %s", w.account.Addons, w.account.Workers.Revision)
	}
	corrected := w.publish("1.33.4", proxySetting)
	if w.mustFinish(); w.account.Addons != corrected {
		w.failf("the add-ons follow %s", w.account.Addons)
	}
}

func TestPauseLetsTheTurnEndAndGivesNoOtherUntilResume(t *testing.T) {
	w := cluster(t, 1, 3)
	w.publish("1.33.4", kubeletSetting)
	holder := w.first(applying)
	w.ask(rendezvous.VerbPause)
	if w.run(hour); holder.report.Revision != w.published {
		w.failf("%s has not finished its turn", holder.name)
	}
	w.publish("1.33.4", sysctl) // a new spec doesn't end the pause
	w.run(hour)
	w.mustBe(rendezvous.Paused)
	w.mustBeUntouched(w.others(holder))
	w.ask(rendezvous.VerbResume)
	w.mustFinish()
}

func TestRebootTakesEachNodeOnceAndDrained(t *testing.T) {
	for profile, planeBoots := range map[string]int{"": 1, "worker": 0} {
		t.Run("profile "+profile, func(t *testing.T) {
			w := cluster(t, 3, 2)
			w.ask(rendezvous.VerbReboot)
			w.request.Profile = profile
			if m := w.first(func(m *machine) bool { return !m.on() }); !m.cordoned {
				w.failf("%s reboots without a drain", m.name)
			}
			late := w.launch(false)
			w.mustFinish()
			for _, m := range w.machines {
				want := 1
				if m == late {
					want = 0
				} else if m.controlPlane {
					want = planeBoots
				}
				if m.boots != want {
					w.failf("%s has rebooted %d times, want %d", m.name, m.boots, want)
				}
			}
		})
	}
}

func TestPersonsCordonOutlastsATurn(t *testing.T) {
	w := cluster(t, 1, 1)
	worker := w.workers()[0]
	worker.cordoned = true
	w.publish("1.34.3", plain)
	if w.settle(); !worker.cordoned {
		w.failf("the cordon is gone")
	}
	worker.cordoned = false
	w.mustHold()
}

func TestWorkerThatWasOffIsUpgradedWhenItReturns(t *testing.T) {
	w := cluster(t, 1, 2)
	away := w.workers()[0]
	away.powerOff(w.now.Add(time.Hour + time.Minute))
	w.publish("1.34.3", plain)
	w.run(hour)
	w.mustBe(rendezvous.Done)
	w.mustBeUntouched([]*machine{away})
	w.first(func(m *machine) bool { return m == away && applying(m) })
	w.mustFinish()
}

func TestMinorDowngradeAndSkippedMinorAreRefused(t *testing.T) {
	for _, c := range []struct{ from, to, why string }{
		{"1.34.3", "1.33.6", "can't go back"},
		{"1.33.4", "1.35.2", "2 minor versions ahead"},
	} {
		t.Run(c.why, func(t *testing.T) {
			w := cluster(t, 1, 1)
			w.publish(c.from, plain)
			w.mustFinish()
			orders := w.state.LastOrder
			w.publish(c.to, plain)
			w.settle()
			w.ask(rendezvous.VerbResume)
			w.settle()
			w.mustBe(rendezvous.Halted, "is refused", c.why)
			if w.state.LastOrder != orders || !strings.Contains(w.account.Refusal, c.why) {
				w.failf("an order was given, or resume was not refused: %q", w.account.Refusal)
			}
			w.publish(c.from, plain)
			w.mustFinish()
		})
	}
}

// The world checks at every tick that each API server accepts every issuer that has ever signed.
func TestNoTokenIsRefusedWhileTheIssuerChanges(t *testing.T) {
	w := cluster(t, 3, 1)
	for _, c := range []change{oneIssuer, otherIssuer, plain} {
		w.publish("1.33.4", c)
		w.mustFinish()
		w.planes()[0].terminate()
		w.run(12)
		w.launch(true)
		w.mustFinish()
	}
	if len(w.signed.List()) != 2 {
		w.failf("tokens were signed as %q", w.signed)
	}
	w.mustBeUntouched(w.workers())
}

func TestNothingSignsAsAnIssuerWhoseKeysAreNotPublished(t *testing.T) {
	w := cluster(t, 3, 1)
	w.keysRefused = errors.New("no such bucket")
	w.publish("1.33.4", oneIssuer)
	w.run(hour)
	w.mustBe(rendezvous.Going, "no such bucket")
	w.mustBeUntouched(w.machines)
	w.keysRefused = nil
	w.mustFinish()
}

func TestAnAdoptedControlPlaneHaltsANewIssuer(t *testing.T) {
	w := cluster(t, 3, 1)
	w.planes()[1].adopted = true
	w.run(2)
	w.publish("1.33.4", oneIssuer)
	w.settle()
	w.mustBe(rendezvous.Halted, "plane-2 was adopted")
	w.mustBeUntouched(w.machines)
}

func TestTheFirstTurnAtTheTargetIsACanaryAfterAnEarlierStage(t *testing.T) {
	w := cluster(t, 3, 0)
	target := w.publish("1.33.4", oneIssuer)
	if first := w.first(func(m *machine) bool { return m.record.Turn.Order.Revision == target }); !first.record.Turn.Order.Canary {
		w.failf("%s got %+v", first.name, first.record.Turn.Order)
	}
}

func TestOnlyTheFirstNewKubeletOfTheControlPlanesIsACanary(t *testing.T) {
	w := cluster(t, 3, 0)
	w.publish("1.34.3", 0)
	hasKubeletTurn := func(m *machine) bool { return m.record.Turn.Order.Kubelet != "" && !m.record.Turn.Order.FetchOnly }
	first := w.first(hasKubeletTurn)
	canary := first.record.Turn.Order.Canary
	second := w.first(func(m *machine) bool { return m != first && hasKubeletTurn(m) })
	if !canary || second.record.Turn.Order.Canary {
		w.failf("the first is a canary: %t, and the second got %+v", canary, second.record.Turn.Order)
	}
}

func TestKubeletsFollowAStepBackThatWasLeftHalfway(t *testing.T) {
	w := cluster(t, 1, 1)
	w.publish("1.33.6", plain)
	w.mustFinish()
	w.publish("1.33.4", plain)
	w.first(func(m *machine) bool { return m.has.pods == "1.33.4" })
	w.withheld = "1.33.6"
	w.publish("1.33.6", sysctl)
	w.settle()
	w.mustBe(rendezvous.Halted, "not found")
	w.withheld = ""
	w.publish("1.33.4", sysctl)
	w.mustFinish()
}
