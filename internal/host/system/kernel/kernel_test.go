package kernel

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

// builtIn returns a machine whose kernel has overlay and br_netfilter built in.
func builtIn(t *testing.T) *hosttest.Host {
	h := hosttest.New(t)
	h.Put("/proc/filesystems", "nodev\toverlay\n")
	for _, key := range []string{"net/bridge/bridge-nf-call-iptables", "net/bridge/bridge-nf-call-ip6tables", "net/ipv4/ip_forward"} {
		h.Put("/proc/sys/"+key, "0\n")
	}
	return h
}

func TestLoadsOnlyModulesThatTheKernelLacks(t *testing.T) {
	h, mods := builtIn(t), Modules{"nvme-tcp", "vxlan", "overlay"}
	var loads []string
	h.Handle("modprobe", func(c host.Command) (string, error) {
		switch c.String() {
		case "modprobe --dry-run --verbose vxlan":
			return "", nil // built in
		case "modprobe --dry-run --verbose nvme-tcp":
			return "insmod nvme-tcp.ko\n", nil
		}
		loads = append(loads, c.Args...)
		return "", h.MkdirAll("/sys/module/nvme_tcp", 0o755)
	})
	err := mods.apply(t.Context(), h.Machine)
	found, checkErr := mods.Check(t.Context(), h)
	if err != nil || checkErr != nil || len(found.Changes) > 0 || !slices.Equal(loads, []string{"nvme-tcp"}) {
		t.Errorf("loaded %q, with %v to do: %v, %v", loads, found.Changes, err, checkErr)
	}
	if got := h.Get("/etc/modules-load.d/nodeboot.conf"); got != header+"overlay\nbr_netfilter\nnvme-tcp\nvxlan\n" {
		t.Errorf("got %q", got)
	}
}

func TestUnknownModuleIsNotKeptForTheNextBoot(t *testing.T) {
	h := builtIn(t)
	h.Handle("modprobe", func(host.Command) (string, error) { return "", errors.New("module not found") })
	err := Modules{"nope"}.apply(t.Context(), h.Machine)
	if !fault.Failed(err) || !strings.Contains(err.Error(), "load module nope") || h.Exists("/etc/modules-load.d") {
		t.Errorf("got %v", err)
	}
}

func TestSysctlsAreSetNowAndKept(t *testing.T) {
	h := builtIn(t)
	h.Put("/proc/sys/net/ipv4/conf/vxlan.calico/rp_filter", "1\n")
	s := Sysctls{"net/ipv4/conf/vxlan.calico/rp_filter": "2", "net/bridge/bridge-nf-call-ip6tables": "0"}
	err := s.apply(t.Context(), h.Machine)
	if found, checkErr := s.Check(t.Context(), h); err != nil || checkErr != nil || len(found.Changes) > 0 || h.Get("/proc/sys/net/ipv4/ip_forward") != "1\n" {
		t.Errorf("still to do %v: %v, %v", found.Changes, err, checkErr)
	}
	want := header + `net.bridge.bridge-nf-call-ip6tables = 0
net.bridge.bridge-nf-call-iptables = 1
net.ipv4.conf.vxlan/calico.rp_filter = 2
net.ipv4.ip_forward = 1
`
	if got := h.Get("/etc/sysctl.d/99-zz-nodeboot.conf"); got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestMisspeltSysctlChangesNothing(t *testing.T) {
	h := builtIn(t)
	err := Sysctls{"vm.swapiness": "0"}.apply(t.Context(), h.Machine)
	if !fault.Failed(err) || !strings.Contains(err.Error(), "vm.swapiness") || h.Exists("/etc") || h.Get("/proc/sys/net/ipv4/ip_forward") != "0\n" {
		t.Errorf("got %v", err)
	}
}

func TestGlobSetsWhatNoOtherKeyNames(t *testing.T) {
	h := builtIn(t)
	filter := func(link string) string { return "/proc/sys/net/ipv4/conf/" + link + "/rp_filter" }
	for _, link := range []string{"default", "eth0", "vxlan.calico"} {
		h.Put(filter(link), "2\n")
	}
	s := Sysctls{"net.ipv4.conf.*.rp_filter": "0", "net.ipv4.conf.eth0.rp_filter": "1", "net.ipv4.conf.cali*.rp_filter": "1"}
	err := s.apply(t.Context(), h.Machine)
	found, checkErr := s.Check(t.Context(), h)
	if got := h.Get(filter("default")) + h.Get(filter("eth0")) + h.Get(filter("vxlan.calico")); got != "0\n1\n0\n" || len(found.Changes) > 0 || err != nil || checkErr != nil {
		t.Errorf("got %q, with %v still to do: %v, %v", got, found.Changes, err, checkErr)
	}
	if err := (Sysctls{"net.ipv4.conf.*.rp_fitler": "0"}).apply(t.Context(), h.Machine); !fault.Failed(err) {
		t.Errorf("a misspelt glob: %v", err)
	}
}

func TestMinimumIsRaisedButNeverLowered(t *testing.T) {
	const key = "fs.inotify.max_user_instances"
	for _, c := range []struct {
		have, want string
		s          Sysctls
	}{{"128\n", "8192\n", nil}, {"65536\n", "65536\n", nil}, {"128\n", "1024\n", Sysctls{key: "1024"}}} {
		h := builtIn(t)
		h.Put(procPath(key), c.have)
		if err := c.s.apply(t.Context(), h.Machine); err != nil || h.Get(procPath(key)) != c.want {
			t.Errorf("%+v: got %q, %v", c, h.Get(procPath(key)), err)
		}
	}
}

func TestKernelsOwnSpellingOfAValueIsNoDrift(t *testing.T) {
	for _, c := range []struct {
		want, have string
		same       bool
	}{
		{"1024 65535", "1024\t65535\n", true}, {"0x10", "16\n", true}, {"3", "3\t4\t1\t7\n", true}, {"", "\n", true},
		{"1", "10\n", false}, {"1 2", "1\n", false}, {"reno", "reno cubic\n", false}, {"", "1\n", false},
	} {
		if sameValue(c.want, c.have) != c.same {
			t.Errorf("%q and %q: want %t", c.want, c.have, c.same)
		}
	}
}

func TestReservedPortsInAnyOrderAreNoDrift(t *testing.T) {
	for _, c := range []struct {
		want, have string
		same       bool
	}{
		{"9100,8080,8081", "8080-8081,9100\n", true}, {"30000-32767,10250", "10250,30000-32767\n", true}, {"5-5", "5\n", true}, {"", "\n", true},
		{"8080", "8080-8081\n", false}, {"8080", "\n", false}, {"", "80\n", false}, {"http", "\n", false},
	} {
		h := hosttest.New(t)
		h.Put(procPath(reservedPorts), c.have)
		if unset := (Sysctls{reservedPorts: c.want}).unset(h); (len(unset) == 0) != c.same {
			t.Errorf("%q and %q: want %t", c.want, c.have, c.same)
		}
	}
}

func TestUsersTextAddsOneLineOrIsRefused(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringMatching(`x[a-z]{0,3}[\n\r\x00\x1b =./]{0,2}[a-z]{1,3}`)
		key := "vm." + text.Draw(t, "key")
		if files, err := (Sysctls{key: text.Draw(t, "value")}).Files(); err == nil {
			file := files[1]
			if strings.Count(string(file.Data), "\n") != 5 || strings.ContainsAny(string(file.Data), "\r\x00\x1b") || strings.Contains(procPath(key), "..") {
				t.Fatalf("got %q", file.Data)
			}
		}
		if file, err := (Modules{text.Draw(t, "module")}).File(); err == nil {
			if lines := strings.TrimPrefix(string(file.Data), header); len(strings.Fields(lines)) != 3 {
				t.Fatalf("got %q", lines)
			}
		}
	})
}

func TestSwapIsOffNowAndAfterAReboot(t *testing.T) {
	const titles, kept = "Filename Type Size Used Priority\n", "LABEL=swap / ext4 defaults 0 1\n#/old none swap sw 0 0\n"
	h := hosttest.New(t)
	h.Put("/proc/swaps", titles+"/dev/zram0 partition 1024 0 100\n")
	h.Put("/etc/fstab", kept+"/swap.img\tnone\tswap\tsw\t0 0")
	h.Put("/run/systemd/generator/dev-zram0.swap", "[Swap]\n")
	h.Put("/etc/systemd/system/mine.swap", "[Swap]\n")
	h.Handle("swapoff", func(host.Command) (string, error) { return "", h.WriteKernel("/proc/swaps", titles) })
	if found, err := CheckSwap(t.Context(), h); len(found.Changes) != 4 {
		t.Fatalf("found %v, %v", found.Changes, err)
	}

	err := disableSwap(t.Context(), h.Machine)
	if found, checkErr := CheckSwap(t.Context(), h); err != nil || checkErr != nil || len(found.Changes) > 0 {
		t.Errorf("still to do %v: %v, %v", found.Changes, err, checkErr)
	}
	if got := h.Get("/etc/fstab"); got != kept+"# turned off by nodeboot: /swap.img\tnone\tswap\tsw\t0 0" {
		t.Errorf("fstab is %q", got)
	}
	for _, unit := range []string{"dev-zram0.swap", "mine.swap"} {
		if target, _ := h.Readlink(unitDir + "/" + unit); target != os.DevNull {
			t.Errorf("%s is not masked", unit)
		}
	}
	if h.Get(unitDir+"/mine.swap.nodeboot-off") != "[Swap]\n" {
		t.Error("the user's unit was lost")
	}
}

func TestRunningTimeServiceIsPreferredToStartingAnother(t *testing.T) {
	h := hosttest.New(t)
	h.SetUnit("chrony.service", host.UnitState{Load: "masked"})
	if unit, started, err := timeService(t.Context(), h); unit != "chronyd.service" || started || err != nil {
		t.Errorf("got %s, %t, %v", unit, started, err)
	}
	h.SetUnit("systemd-timesyncd.service", host.UnitState{Load: "loaded", Active: "active"})
	if unit, started, err := timeService(t.Context(), h); unit != "systemd-timesyncd.service" || !started || err != nil {
		t.Errorf("got %s, %t, %v", unit, started, err)
	}
}
