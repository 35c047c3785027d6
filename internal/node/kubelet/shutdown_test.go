package kubelet

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const unsetPeriods = "shutdownGracePeriod: 0s\nshutdownGracePeriodCriticalPods: 0s\n"

func TestGracefulShutdownIsOnUnlessTheUserHasConfiguredIt(t *testing.T) {
	const (
		standard   = "shutdownGracePeriod: 2m0s\nshutdownGracePeriodCriticalPods: 30s\n"
		byPriority = "shutdownGracePeriodByPodPriority: [{priority: 0, shutdownGracePeriodSeconds: 40}, {priority: 9, shutdownGracePeriodSeconds: 5}]"
	)
	for name, c := range map[string]struct {
		shared, config, gates string
		// periods is the agent's own setting, and delay is logind's limit.
		periods, delay string
	}{
		"by default":                  {shared: unsetPeriods, periods: standard, delay: "120"},
		"the user's period":           {config: "shutdownGracePeriod: 3m", delay: "180"},
		"the user's priorities":       {config: byPriority, delay: "45"},
		"priorities for the cluster":  {shared: unsetPeriods + byPriority, delay: "45"},
		"a period for the cluster":    {shared: "shutdownGracePeriod: 1m", delay: "60"},
		"no period":                   {config: "shutdownGracePeriod: 0s"},
		"the gate is off":             {config: "featureGates: {GracefulNodeShutdown: false}"},
		"a flag turns every beta off": {gates: "AllBeta=false"},
		"but for this one":            {config: "featureGates: {GracefulNodeShutdown: true}", gates: "AllBeta=false", periods: standard, delay: "120"},
	} {
		t.Run(name, func(t *testing.T) {
			h := runningKubelet(t)
			h.Put(kubeadm.KubeletConfigFile, c.shared)
			if err := enginetest.Fix(t, h.Machine, keeperFor(t, c.config, map[string]string{"feature-gates": c.gates}).Check); err != nil {
				t.Fatal(err)
			}
			config, _ := h.ReadFile(shutdownConfig)
			logind, _ := h.ReadFile(logindConfig)
			_, periods, _ := strings.Cut(string(config), "KubeletConfiguration\n")
			_, delay, _ := strings.Cut(strings.TrimSpace(string(logind)), "InhibitDelayMaxSec=")
			if periods != c.periods || delay != c.delay {
				t.Errorf("got\n%s%s", config, logind)
			}
		})
	}
}

func TestGracefulShutdownIsAddedWithoutARestart(t *testing.T) {
	h := runningKubelet(t)
	if err := h.Write(host.File{Path: shutdownConfig, Absent: true}, host.File{Path: logindConfig, Absent: true}); err != nil {
		t.Fatal(err)
	}
	finding, err := keeperFor(t, "", nil).Check(t.Context(), h)
	disrupts := slices.ContainsFunc(finding.Changes, host.Change.Disruptive)
	if err = enginetest.Apply(t, h.Machine, finding, err); err != nil || disrupts || !h.Exists(shutdownConfig) {
		t.Errorf("got %v, after %q", err, enginetest.Summaries(finding))
	}
	if calls := h.Calls(); len(calls) > 0 {
		t.Errorf("it called %q", calls)
	}
}
