package network

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

func TestHostsUnderLocalGoToTheDNSServers(t *testing.T) {
	h := hosttest.New(t)
	h.SetUnit(resolvedUnit, host.UnitState{Active: "active", File: "enabled"})
	h.Handle("resolvectl", func(host.Command) (string, error) { return "Link 2 (ens5): 10.0.0.2 10.0.0.3\n", nil })

	for _, c := range []struct {
		address string
		routed  bool
	}{
		{"api.example.com:6443", false},
		{"api.corp.local:6443", true},
		{"https://mirror.example.com/files.local/a", false},
		{"http://Proxy.CORP.LOCAL:3128", true},
		{"registry.corp.local/k8s", true},
		{"api.localdomain:6443", false},
	} {
		finding, err := CheckLocalNames(t.Context(), h.Machine, "ens5", []string{"", c.address})
		if err == nil && len(finding.Changes) > 0 {
			err = finding.Apply.Run(t.Context(), h.Machine)
		}
		if err != nil || host.RestartsOthers(finding.Changes, nil) {
			t.Fatalf("%s: %v, %v", c.address, finding.Changes, err)
		}
		if text, _ := h.ReadFile(resolvedDropIn); strings.HasSuffix(string(text), "Domains=~local\nDNS=10.0.0.2 10.0.0.3\n") != c.routed {
			t.Errorf("%s gives %q", c.address, text)
		}
	}
}
