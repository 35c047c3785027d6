package argocd

import (
	"strings"
	"testing"
	"time"

	lua "github.com/yuin/gopher-lua"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// judge runs the health check with the libraries that Argo CD gives it. In the Application, which is
// written as YAML, NEW stands for a minute ago, OLD for six minutes ago and OLDER for an hour ago.
func judge(t *testing.T, application string) string {
	t.Helper()
	ago := func(d time.Duration) string { return time.Now().Add(-d).UTC().Format(time.RFC3339) }
	var object manifest.Fields
	text := strings.NewReplacer("NEW", ago(time.Minute), "OLDER", ago(time.Hour), "OLD", ago(6*time.Minute)).Replace(application)
	if err := yaml.Unmarshal([]byte(text), &object); err != nil {
		t.Fatal(err)
	}
	manifest.SetAll(object, map[string]string{"name": "child", "namespace": "argocd"}, "metadata")

	state := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer state.Close()
	for _, open := range []lua.LGFunction{lua.OpenPackage, lua.OpenBase, lua.OpenTable, lua.OpenOs} {
		open(state)
	}
	state.SetGlobal("obj", toLua(state, object))
	if err := state.DoString(applicationHealth(5 * time.Minute)); err != nil {
		t.Fatal(err)
	}
	return state.GetField(state.Get(-1), "status").String()
}

func toLua(state *lua.LState, value any) lua.LValue {
	table := state.NewTable()
	switch value := value.(type) {
	case string:
		return lua.LString(value)
	case float64:
		return lua.LNumber(value)
	case []any:
		for _, item := range value {
			table.Append(toLua(state, item))
		}
	case manifest.Fields:
		for key, item := range value {
			table.RawSetString(key, toLua(state, item))
		}
	}
	return table
}

func TestChildHoldsItsWaveUntilItIsHealthyOrOutOfTime(t *testing.T) {
	const (
		progressing = "sync: {status: Synced}, health: {status: Progressing}"
		missing     = "sync: {status: OutOfSync}, health: {status: Missing}"
		deployed    = progressing + ", history: [{deployedAt: OLDER}]"
	)
	for _, tc := range []struct {
		name, created, status string
		holds                 bool
	}{
		{"not compared yet", "NEW", "", true},
		{"healthy before its first sync", "NEW", "sync: {status: OutOfSync}, health: {status: Healthy}", true},
		{"starting", "NEW", progressing, true},
		{"degraded", "NEW", "sync: {status: Synced}, health: {status: Degraded}", true},
		{"retrying", "NEW", missing + ", operationState: {phase: Running, startedAt: NEW}", true},
		{"a wrong path", "NEW", "sync: {status: Unknown}, health: {status: Healthy}, conditions: [{type: ComparisonError}]", true},
		{"a later sync", "OLDER", deployed + ", operationState: {phase: Succeeded, startedAt: NEW}", true},

		{"healthy", "NEW", "sync: {status: Synced}, health: {status: Healthy}", false},
		{"differs from Git after a good sync", "NEW", "sync: {status: OutOfSync}, health: {status: Healthy}, operationState: {phase: Succeeded}", false},
		{"gave up", "NEW", missing + ", operationState: {phase: Failed, startedAt: NEW}", false},
		{"never compared", "OLD", "", false},
		{"retrying for too long", "OLD", missing + ", operationState: {phase: Running, startedAt: OLD}", false},
		{"a first sync that began late", "OLD", progressing + ", history: [{deployedAt: NEW}], operationState: {phase: Succeeded, startedAt: OLD}", false},
		{"a later sync that takes too long", "OLDER", deployed + ", operationState: {phase: Running, startedAt: OLD}", false},
		{"healing itself over and over", "OLDER", deployed + ", operationState: {phase: Running, startedAt: NEW, operation: {sync: {autoHealAttemptsCount: 3}}}", false},
	} {
		got := judge(t, "{metadata: {creationTimestamp: "+tc.created+"}, spec: {syncPolicy: {automated: {}}}, status: {"+tc.status+"}}")
		if want := map[bool]string{true: "Progressing", false: "Healthy"}[tc.holds]; got != want {
			t.Errorf("%s: got %s, want %s", tc.name, got, want)
		}
	}
}

func TestNoWaveWaitsForAPersonOrForItself(t *testing.T) {
	for _, application := range []string{
		"{metadata: {creationTimestamp: NEW}, spec: {}, status: {sync: {status: OutOfSync}, health: {status: Missing}}}",
		`{metadata: {creationTimestamp: NEW, annotations: {argocd.argoproj.io/tracking-id: "child:argoproj.io/Application:argocd/child"}}, spec: {}}`,
	} {
		if got := judge(t, application); got != "Healthy" {
			t.Errorf("%s is %s", application, got)
		}
	}
}

func TestWaveTimeoutReachesArgoCD(t *testing.T) {
	inputs := map[string]bool{}
	for setting, want := range map[string]string{"": "local timeoutSeconds = 300", "5m": "local timeoutSeconds = 300", "90s": "local timeoutSeconds = 90", "0s": ""} {
		a := New(addonstest.Offline(t, "argocd:\n  waveTimeout: "+setting))
		config := addonstest.Find(t, addonstest.Render(t, a), "ConfigMap argocd/argocd-cm")
		if got, _, _ := strings.Cut(manifest.Text(config.Object, "data", spec.ApplicationHealthKey), "\n"); got != want || inputs[a.Input] {
			t.Errorf("%q: the check starts with %q; its input is another setting's: %t", setting, got, inputs[a.Input])
		}
		inputs[a.Input] = true
	}
}
