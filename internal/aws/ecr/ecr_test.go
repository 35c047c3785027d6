package ecr

import (
	"strings"
	"testing"

	kubelet "k8s.io/kubelet/config/v1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

const registry = "123456789012.dkr.ecr.eu-west-1.amazonaws.com"

func TestConfigIsOneThatTheKubeletReads(t *testing.T) {
	var config kubelet.CredentialProviderConfig
	if err := yaml.UnmarshalStrict(Config().Data, &config); err != nil {
		t.Fatal(err)
	}
	if p := config.Providers[0]; p.Name != program || !matches(p.MatchImages[0], registry) {
		t.Errorf("got %+v", p)
	}
}

func TestOnlyECRGetsTheInstancesCredentials(t *testing.T) {
	h := hosttest.New(t)
	h.Handle(artifact.CredentialProviderDir+"/"+program, func(c host.Command) (string, error) {
		if !strings.Contains(string(c.Stdin), `"image":"`+registry+`/pause:3.10"`) {
			t.Errorf("asked for %s", c.Stdin)
		}
		return `{"auth": {"` + registry + `": {"username": "AWS", "password": "secret"}}}`, nil
	})
	for image, want := range map[string]string{
		registry + "/pause:3.10":                 "secret",
		"registry.k8s.io/pause:3.10":             "",
		registry + ".example.com/pause:3.10":     "",
		"1.dkr.ecr.a.b.amazonaws.com/pause:3.10": "",
	} {
		if _, password, err := (Provider{Machine: h.Machine}).Login(t.Context(), image); password != want || err != nil {
			t.Errorf("%s: got %q, %v", image, password, err)
		}
	}
}

func TestGarbledAnswerStaysOutOfTheError(t *testing.T) {
	h := hosttest.New(t)
	h.Handle(artifact.CredentialProviderDir+"/"+program, func(host.Command) (string, error) { return `{"auth": "secret"}`, nil })
	if _, _, err := (Provider{Machine: h.Machine}).Login(t.Context(), registry+"/pause"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
