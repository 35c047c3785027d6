package kernel

import (
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

const swappiness = "vm.swappiness"

// converge applies once, and returns the warning of the check that follows.
func converge(t *testing.T, h *hosttest.Host, s Sysctls) string {
	t.Helper()
	err := enginetest.Fix(t, h.Machine, s.CheckAll)
	finding, checkErr := s.CheckAll(t.Context(), h)
	if err != nil || checkErr != nil || len(finding.Changes) > 0 {
		t.Fatalf("still to do %v: %v, %v", finding.Changes, err, checkErr)
	}
	return finding.Warning
}

func TestSysctlThatLeavesTheSpecGoesBack(t *testing.T) {
	for _, c := range []struct{ named, key, before, set, want string }{
		{swappiness, swappiness, "60", "1", "60"},
		{"vm/swappiness", swappiness, "60", "60", "60"},
		{reservedPorts, reservedPorts, "", "8080", ""},
		{"net.ipv4.conf.*.rp_filter", "net.ipv4.conf.eth0.rp_filter", "2", "0", "2"},
		{"net.ipv4.ip_forward", "net.ipv4.ip_forward", "0", "1", "1"},
		{"net.ipv4.conf.*.forwarding", "net.ipv4.conf.eth0/7.forwarding", "0", "1", "1"},
		{"kernel.panic", "kernel.panic", "0", "30", "10"},
		{"fs.inotify.max_user_instances", "fs.inotify.max_user_instances", "128", "20000", "8192"},
	} {
		h := builtIn(t)
		h.Put(procPath(c.key), c.before+"\n")
		converge(t, h, Sysctls{c.named: "7"})
		converge(t, h, Sysctls{c.named: c.set})
		if warning := converge(t, h, nil); h.Get(procPath(c.key)) != c.want+"\n" || warning != "" || h.Exists("/var/lib/nodeboot/undo/sysctls.json") {
			t.Errorf("%s: got %q, and warned %q", c.named, h.Get(procPath(c.key)), warning)
		}
	}
}

func TestSysctlThatSomebodyElseHasSetSinceStays(t *testing.T) {
	h := builtIn(t)
	h.Put(procPath(swappiness), "60\n")
	converge(t, h, Sysctls{swappiness: "1"})
	h.Put(procPath(swappiness), "30\n")
	if converge(t, h, nil); h.Get(procPath(swappiness)) != "30\n" {
		t.Errorf("got %q", h.Get(procPath(swappiness)))
	}
}

func TestSysctlFromBeforeTheRecordStaysUntilTheNextBoot(t *testing.T) {
	for _, meanwhile := range []string{"1", "2"} {
		h := builtIn(t)
		h.Put(procPath(swappiness), "60\n")
		if err := enginetest.Fix(t, h.Machine, Sysctls{swappiness: "1"}.Check); err != nil {
			t.Fatal(err)
		}
		converge(t, h, Sysctls{swappiness: meanwhile})
		if warning := converge(t, h, nil); !strings.HasPrefix(warning, swappiness+" has left the spec") || strings.Contains(h.Get(SysctlFile), swappiness) {
			t.Errorf("warned %q, and the boot file has\n%s", warning, h.Get(SysctlFile))
		}
		h.Put("/proc/sys/kernel/random/boot_id", "the next\n")
		if warning := converge(t, h, nil); warning != "" {
			t.Errorf("after a boot: %q", warning)
		}
	}
}

func TestMisspeltSysctlDoesNotLoseAnEarlierValue(t *testing.T) {
	h := builtIn(t)
	h.Put(procPath(swappiness), "60\n")
	converge(t, h, Sysctls{swappiness: "1"})
	if err := enginetest.Fix(t, h.Machine, Sysctls{swappiness: "2", "vm.nope": "1"}.CheckAll); err == nil {
		t.Fatal("it was accepted")
	}
	if converge(t, h, nil); h.Get(procPath(swappiness)) != "60\n" {
		t.Errorf("got %q", h.Get(procPath(swappiness)))
	}
}
