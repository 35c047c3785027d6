package network

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func TestFindsTheInterfaceOfAnAddressOrWaits(t *testing.T) {
	if got, err := Find(netip.MustParseAddr("127.0.0.1")); err != nil || got.Interface != "lo" || got.MTU == 0 {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Find(netip.MustParseAddr("240.0.0.9")); err == nil || fault.Failed(err) {
		t.Errorf("got %v, want to wait", err)
	}
}

func TestRangeThatOverlapsTheVPCIsRefused(t *testing.T) {
	k := spec.Kubernetes{PodCIDR: "192.168.0.0/16", ServiceCIDR: "10.96.0.0/12"}
	for second, want := range map[string]string{"172.31.0.0/16": "", "192.168.4.0/24": "podCIDR", "10.100.0.0/16": "serviceCIDR"} {
		err := CheckRanges(k, []netip.Prefix{netip.MustParsePrefix("10.0.0.0/16"), netip.MustParsePrefix(second)})
		if fault.Failed(err) != (want != "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", second, err)
		}
	}
}

// A network manager that restarts takes Calico's routes and links with it.
func TestCalicosLinksAreUnmanagedWithoutARestart(t *testing.T) {
	h := hosttest.New(t)
	h.SetUnit("systemd-networkd.service", host.UnitState{Active: "active"})
	h.Handle("networkctl", func(host.Command) (string, error) { return "", nil })
	if err := unmanage(t.Context(), h.Machine); err != nil {
		t.Fatal(err)
	}
	if calls := h.Calls(); !slices.Equal(calls, []string{"networkctl reload"}) {
		t.Errorf("did %q", calls)
	}
	for name, want := range map[string]string{
		"/etc/systemd/network/00-nodeboot-calico.network": "Name=cali* tunl* vxlan.calico",
		"/etc/systemd/networkd.conf.d/nodeboot.conf":      "ManageForeignRoutes=no",
		"/etc/NetworkManager/conf.d/nodeboot-calico.conf": "interface-name:cali*;interface-name:tunl*;interface-name:vxlan.calico",
	} {
		if !strings.Contains(h.Get(name), want) {
			t.Errorf("%s lacks %q", name, want)
		}
	}
}

// A custom DHCP domain has named the host, and cloud-init would do so again at the next boot.
func TestNameIsKeptAndResolvesLocally(t *testing.T) {
	const hosts = "127.0.0.1 localhost\n127.0.1.1 ip-10-0-0-5.corp.example"
	long := strings.Repeat("a", 40) + "." + strings.Repeat("b", 40)
	for node, want := range map[string]struct{ hostname, line string }{
		"k8s-master": {"k8s-master", "10.0.0.5 k8s-master # nodeboot\n"},
		long:         {long[:40], "10.0.0.5 " + long + " " + long[:40] + " # nodeboot\n"},
	} {
		h, name := hosttest.New(t), Name{node, netip.MustParseAddr("10.0.0.5")}
		h.Put("/etc/hosts", "10.0.0.9 of-the-image # nodeboot\n"+hosts)
		h.Put("/proc/sys/kernel/hostname", "ip-10-0-0-5.corp.example\n")
		h.Handle("hostname", func(c host.Command) (string, error) {
			return "", h.WriteKernel("/proc/sys/kernel/hostname", c.Args[0]+"\n")
		})
		if err := name.apply(t.Context(), h.Machine); err != nil {
			t.Fatal(err)
		}
		if found, err := name.Check(t.Context(), h); len(found.Changes) > 0 || err != nil {
			t.Errorf("still to do: %v, %v", found.Changes, err)
		}
		if h.Get("/etc/hosts") != want.line+hosts || h.Get("/etc/hostname") != want.hostname+"\n" {
			t.Errorf("got %q and %q", h.Get("/etc/hosts"), h.Get("/etc/hostname"))
		}
		if !strings.Contains(h.Get("/etc/cloud/cloud.cfg.d/99-nodeboot.cfg"), "preserve_hostname: true") {
			t.Error("cloud-init may rename the host")
		}
	}
}

func TestNameAddsOneEntryOrIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := rapid.StringMatching(`[a-z]{1,9}[\n #.\x1b-]?[a-z]{0,9}`).Draw(t, "name")
		files, err := Name{node, netip.MustParseAddr("10.0.0.5")}.Files("")
		if err != nil {
			return
		}
		if got := string(files[2].Data); strings.Count(got, "\n") != 1 || strings.Count(got, "#") != 1 || len(strings.Fields(got)) != 4 {
			t.Fatalf("got %q", got)
		}
	})
}
