package daemon

import (
	"testing"

	"github.com/nodeboot/nodeboot/internal/daemon/checkpoint"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/node/state"
)

// restarting returns a change for each program. That for "" restarts nothing.
func restarting(programs ...string) (changes []host.Change) {
	for _, program := range programs {
		changes = append(changes, host.Change{Summary: "change " + program, Restarts: program})
	}
	return changes
}

func TestNodeRestartsOnlyWhatItsTurnOrItsBootPermits(t *testing.T) {
	turn := state.Leave{Restarts: []string{"kubelet", "etcd"}, NotAtBoot: true}
	byHand := turn
	byHand.ByHand = true
	for name, c := range map[string]struct {
		booting  bool
		work     Work
		restarts []string
		want     string
	}{
		"no restart":                   {restarts: []string{""}},
		"outside a turn":               {restarts: []string{"kubelet"}, want: heldDisruptive},
		"what the turn permits":        {work: Work{Leave: turn}, restarts: []string{"", "kubelet", "etcd"}},
		"more than the turn permits":   {work: Work{Leave: turn}, restarts: []string{"kubelet", "containerd"}, want: heldDisruptive},
		"the node's programs at boot":  {booting: true, restarts: []string{"kubelet", "containerd"}},
		"a static pod at boot":         {booting: true, restarts: []string{"kube-apiserver"}, want: heldDisruptive},
		"a boot during a turn":         {booting: true, work: Work{Leave: turn}, restarts: []string{"etcd"}},
		"a boot adds nothing to turns": {booting: true, work: Work{Leave: turn}, restarts: []string{"containerd"}, want: heldDisruptive},
		"a boot after going back":      {booting: true, work: Work{Leave: state.Leave{NotAtBoot: true}}, restarts: []string{"kubelet"}, want: heldDisruptive},
		"report mode in a turn":        {work: Work{Leave: turn, ReportOnly: true}, restarts: []string{"kubelet"}, want: heldReportOnly},
		"report mode at boot":          {booting: true, work: Work{ReportOnly: true}, restarts: []string{"kubelet"}, want: heldReportOnly},
		"report mode, by hand":         {work: Work{Leave: byHand, ReportOnly: true}, restarts: []string{"kubelet"}},
		"adopted, by hand":             {work: Work{Leave: byHand, Identity: checkpoint.Identity{Adopted: true}}, restarts: []string{""}, want: heldAdopted},
	} {
		t.Run(name, func(t *testing.T) {
			h := hosttest.New(t)
			if h.Put(everReadyPath, ""); !c.booting {
				h.Put(bootReadyPath, "")
			}
			if got := holdOnNode(h, c.work)(restarting(c.restarts...)); got != c.want {
				t.Errorf("held because %q, want %q", got, c.want)
			}
		})
	}
}

func TestStewardRestartsOnlyTheAddonsThatTheRolloutChanges(t *testing.T) {
	for _, c := range []struct {
		work           Work
		restarts, want string
	}{
		{Work{}, "", ""},
		{Work{}, "kube-proxy", ""},
		{Work{}, "coredns", heldAddon},
		{Work{ReportOnly: true}, "kube-proxy", heldReportOnly},
	} {
		if got := holdOnCluster(c.work, []string{"kube-proxy"})(restarting(c.restarts)); got != c.want {
			t.Errorf("a restart of %q is held because %q, want %q", c.restarts, got, c.want)
		}
	}
}

func TestNewDefaultsWaitForATurnEvenAtBoot(t *testing.T) {
	h := hosttest.New(t)
	h.Put(everReadyPath, "")
	changes := []host.Change{{Restarts: "kubelet", NewDefault: true}}
	if got := holdOnNode(h, Work{})(changes); got != heldDisruptive {
		t.Errorf("at boot, held because %q", got)
	}
	if got := holdOnNode(h, Work{Leave: state.Leave{Restarts: []string{"kubelet"}, NotAtBoot: true}})(changes); got != "" {
		t.Errorf("in a turn, held because %q", got)
	}
}
