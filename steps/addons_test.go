package steps

import (
	"net/netip"
	"testing"
)

func TestAddonsReachTheAPIServerAtTheEndpointOrElseAtThisNode(t *testing.T) {
	for sections, want := range map[string]string{
		"": "10.0.0.7:6443",
		"kubernetes: {endpoint: api.example.com}": "api.example.com:6443",
		"adopt: true": "",
	} {
		e, _ := newEnv(t, "control-plane", sections)
		e.Instance.PrivateIP = netip.MustParseAddr("10.0.0.7")
		if got := e.addonEnv().Endpoint; got != want {
			t.Errorf("%q: got %q, want %q", sections, got, want)
		}
	}
}

func TestGitOpsIsDoneAtOnceWithNoRootApp(t *testing.T) {
	e, _ := newEnv(t, "control-plane", "")
	step := gitOps(e)
	if _, err := step.Check(t.Context(), e.View); err != nil || len(step.Needs) > 0 || !step.Advisory {
		t.Errorf("got %v from %+v", err, step)
	}
}
