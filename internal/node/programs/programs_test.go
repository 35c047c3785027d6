package programs

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

// packagedPrograms gives a machine what a package manager would.
func packagedPrograms(h *hosttest.Host, kubernetes, containerd string) {
	for name, version := range map[string]string{"kubeadm": kubernetes, "kubelet": kubernetes, "kubectl": kubernetes, "containerd": containerd} {
		h.Put("/usr/bin/"+name, "")
		h.Handle(h.Path("/usr/bin/"+name), func(host.Command) (string, error) {
			return name + " " + version, nil
		})
	}
	for _, p := range artifact.Accessories() {
		h.Put(p.Path, "")
	}
}

func TestProgramsAreReplacedOnlyBeforeANodeJoins(t *testing.T) {
	const older = "1.33.4"
	for name, c := range map[string]struct {
		spec, containerd string
		joined           bool
		install          []string
		warning          string
	}{
		"matching versions are left alone": {spec: "1.35.1", containerd: "1.7.24~ds1"},
		"the image decides by default":     {containerd: "v2.0.5"},
		"the spec decides for a new node":  {spec: older, containerd: "1.6.20", install: []string{"kubeadm", "kubelet", "kubectl", "containerd"}},
		"an upgrade is never undone":       {spec: older, containerd: "1.6.20", joined: true, warning: "runs Kubernetes v1.35.1 and the spec says v1.33.4"},
	} {
		t.Run(name, func(t *testing.T) {
			set, h := Set{Kubernetes: c.spec}, hosttest.New(t)
			packagedPrograms(h, "v1.35.1", c.containerd)
			if c.joined {
				h.Put("/etc/kubernetes/kubelet.conf", "")
			}
			missing, _, err := set.missing(t.Context(), h)
			if err != nil || !slices.EqualFunc(missing, c.install, func(p artifact.Program, name string) bool { return p.Name() == name }) {
				t.Errorf("would install %v, %v", missing, err)
			}
			finding, err := set.Check(t.Context(), h)
			if err != nil || !strings.Contains(finding.Warning, c.warning) || (finding.Warning == "") != (c.warning == "") {
				t.Errorf("warned %q, %v", finding.Warning, err)
			}
		})
	}
}
