package settings

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

func TestSettingsLeaveTheUsersTextAlone(t *testing.T) {
	spec, err := Add([]byte(`
name: a
artifacts:
kubernetes: {endpoint: k8s.example.com, ignorePreflightErrors: [NumCPU]}
defaults:
  labels: {version: 1.10, mode: 0644}
  kubelet: {config: {imageGCHighThresholdPercent: 99}}
`), Options{Balanced: true, SHA256: map[string]string{"runc/v1/runc.amd64": "0123", "crictl/v1/crictl": "abc"}})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"version: 1.10", "mode: 0644", "imageGCHighThresholdPercent: 99", "NumCPU", "SystemVerification", vpc.Mirror, `"runc/v1/runc.amd64": "0123"`, "abc"} {
		if !strings.Contains(string(spec), want) {
			t.Errorf("no %q in\n%s", want, spec)
		}
	}
	if summary, err := Summarize(spec); err != nil || !summary.Balanced() {
		t.Errorf("the endpoint is %q (%v)", summary.Kubernetes.Endpoint, err)
	}
	if again, err := Add(spec, Options{Balanced: true}); err != nil || string(again) != string(spec) {
		t.Errorf("a second time gives (%v)\n%s", err, again)
	}
}

func TestRoleFollowsProfileOrMatch(t *testing.T) {
	summary, err := Summarize([]byte("profiles: {master: {role: control-plane, match: {Name: k8s-m*}}, api: {role: worker}}"))
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{{"master", "", vpc.ControlPlane}, {"", "k8s-m1", vpc.ControlPlane}, {"api", "k8s-m1", vpc.Worker}, {"", "other", vpc.Worker}} {
		if got := summary.Role(c[0], map[string]string{"Name": c[1]}); got != c[2] {
			t.Errorf("profile %q, Name %q: %s", c[0], c[1], got)
		}
	}
}
