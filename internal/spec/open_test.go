package spec_test

import (
	"fmt"
	"testing"

	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

func TestOpenKeepsASpecThatBreaksOnlyANewerRule(t *testing.T) {
	noAdoption := func(r *yamldoc.Reader, root *yamldoc.Value, _ *spec.Cluster) {
		r.ReportTolerable(root.Get("adopt"), "no longer allowed")
	}
	const text = "name: demo\nadopt: true\n"
	c, violations, err := spec.Open("c.yaml", []byte(text), noAdoption)
	if err != nil {
		t.Fatal(err)
	}
	same(t, c, parse(t, text))
	same(t, fmt.Sprint(violations), "c.yaml:2:1: adopt: no longer allowed")

	c, err = spec.Parse("c.yaml", []byte(text), noAdoption)
	if c != nil || fmt.Sprint(err) != violations.Error() {
		t.Errorf("Parse gave %v, %v; want the refusal", c, err)
	}
}

func TestOpenRefusesWhatNoReleaseAccepts(t *testing.T) {
	for _, refusal := range refusals {
		if c, _, err := spec.Open("c.yaml", []byte("name: demo\n"+refusal[0])); c != nil || err == nil {
			t.Errorf("opened %s", refusal[0])
		}
	}
}

func TestUnknownFieldsAreToldFromOtherProblems(t *testing.T) {
	for text, want := range map[string]bool{
		"hibernation: {}": true,
		"defaults: {kubelet: {config: {novel: 1}}}": true,
		"reconcile: {mode: gentle}":                 true,
		"reconcile: {interval: soon}":               false,
		"[":                                         false,
	} {
		_, _, err := spec.Open("c.yaml", []byte("name: demo\n"+text))
		if got := spec.HasUnknownField(fmt.Errorf("reading: %w", err)); got != want {
			t.Errorf("%s: got %t for %v", text, got, err)
		}
	}
}
