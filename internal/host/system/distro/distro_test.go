package distro

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/engine/enginetest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/hosttest"
)

// system returns a machine with a package manager and every program that Kubernetes needs.
func system(t *testing.T, manager string) *hosttest.Host {
	h := hosttest.New(t)
	for _, program := range []string{manager, "conntrack", "ip", "iptables", "modprobe"} {
		h.Put("/usr/bin/"+program, "")
	}
	h.Handle("dpkg-query", func(host.Command) (string, error) {
		return "installed\tmawk\tamd64\t1.3\tawk, other (= 2)\nconfig-files\tjq\tamd64\t1.6\t\n", nil
	})
	return h
}

// aptFails makes each of apt-get's verbs fail with its message, for as long as it has one.
func aptFails(h *hosttest.Host, messages map[string]string) {
	h.Handle("apt-get", func(c host.Command) (string, error) {
		if message := messages[c.Args[0]]; message != "" {
			return "", errors.New(message)
		}
		return "", nil
	})
}

func TestBakedImageRunsNoPackageManager(t *testing.T) {
	h := system(t, "apt-get")
	err := enginetest.Fix(t, h.Machine, Packages{}.Check)
	if calls := h.Calls(); err != nil || len(calls) > 0 {
		t.Errorf("ran %q, %v", calls, err)
	}
}

func TestInstalledDebIsKnownByAnyOfItsNames(t *testing.T) {
	missing, err := Packages{Names: []string{"mawk", "mawk:amd64", "mawk=1.3", "mawk=1.4", "awk", "other", "jq"}}.missing(t.Context(), system(t, "apt-get"))
	if !slices.Equal(missing, []string{"jq", "mawk=1.4"}) {
		t.Errorf("missing %q, %v", missing, err)
	}
}

func TestOnlyAPinnedDebMayBeDowngraded(t *testing.T) {
	for name, want := range map[string]bool{"mawk=1.2": true, "jq": false} {
		h := system(t, "apt-get")
		var last host.Command
		h.Handle("apt-get", func(c host.Command) (string, error) { last = c; return "", nil })
		if err := enginetest.Fix(t, h.Machine, Packages{Names: []string{name}}.Check); err != nil || slices.Contains(last.Args, "--allow-downgrades") != want {
			t.Errorf("ran %s: %v", last, err)
		}
	}
}

// unattended-upgrades holds the lock for minutes after a first boot.
func TestWaitsForTheDpkgLockAndNamesItsHolder(t *testing.T) {
	for want, messages := range map[string]map[string]string{
		"process 812 (unattended-upgr) to release /var/lib/dpkg/lock-frontend": {
			"install": "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 812 (unattended-upgr)\nN: Be aware",
		},
		"another package manager to release /var/lib/apt/lists/lock": {
			"update":  "E: Could not get lock /var/lib/apt/lists/lock - open (11: Resource temporarily unavailable)",
			"install": "E: Unable to locate package jq",
		},
	} {
		h, jq := system(t, "apt-get"), Packages{Names: []string{"jq"}}
		aptFails(h, messages)
		if err := enginetest.Fix(t, h.Machine, jq.Check); err == nil || fault.Failed(err) || err.Error() != want {
			t.Errorf("got %v, want to wait for %s", err, want)
		}
		clear(messages)
		if err := enginetest.Fix(t, h.Machine, jq.Check); err != nil {
			t.Errorf("with the lock free: %v", err)
		}
	}
}

func TestUnknownPackageFailsOnlyIfTheListsAreFresh(t *testing.T) {
	for update, failed := range map[string]bool{"": true, "E: Failed to fetch": false} {
		h := system(t, "apt-get")
		aptFails(h, map[string]string{"update": update, "install": "E: Unable to locate package qj"})
		if err := enginetest.Fix(t, h.Machine, (Packages{Names: []string{"qj"}}).Check); err == nil || fault.Failed(err) != failed {
			t.Errorf("after update said %q, got %v", update, err)
		}
	}
}

func TestInstallCutOffByPowerLossIsFinished(t *testing.T) {
	h, messages := system(t, "apt-get"), map[string]string{"install": "E: dpkg was interrupted, you must manually run"}
	aptFails(h, messages)
	h.Handle("dpkg", func(host.Command) (string, error) { clear(messages); return "", nil })
	if err := enginetest.Fix(t, h.Machine, (Packages{Names: []string{"jq"}}).Check); err != nil {
		t.Error(err)
	}
}

func TestDnfGetsItsOwnPackageNamesAndTheProxy(t *testing.T) {
	h := system(t, "dnf")
	if err := h.Remove("/usr/bin/conntrack"); err != nil {
		t.Fatal(err)
	}
	h.Handle("rpm", func(c host.Command) (string, error) {
		if c.String() == "rpm --query --whatprovides curl" {
			return "curl-minimal", nil
		}
		return "", errors.New("not installed")
	})
	var got host.Command
	h.Handle("dnf", func(c host.Command) (string, error) { got = c; return "", nil })
	err := enginetest.Fix(t, h.Machine, Packages{Names: []string{"curl", "jq"}, Env: []string{"https_proxy=p"}}.Check)
	if err != nil || !strings.HasSuffix(got.String(), "=False conntrack-tools jq") || !slices.Contains(got.Env, "https_proxy=p") {
		t.Errorf("ran %s with %q: %v", got, got.Env, err)
	}
}

func TestPackageNameIsNeverAnOption(t *testing.T) {
	h := system(t, "apt-get")
	for _, name := range []string{"--purge", "./local.deb", "a b", ""} {
		if err := enginetest.Fix(t, h.Machine, (Packages{Names: []string{name}}).Check); !fault.Failed(err) || len(h.Calls()) > 0 {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func TestTimezoneIsSetOnlyIfTheMachineHasIt(t *testing.T) {
	h := hosttest.New(t)
	h.Put(zoneDir+"Asia/Seoul", "KST")
	h.Put("/etc/timezone", "Etc/UTC\n")
	for _, zone := range []Timezone{"Asia/Seol", "Asia", "../../../etc/timezone"} {
		if err := zone.apply(t.Context(), h.Machine); !fault.Failed(err) || h.Exists(localtime) {
			t.Fatalf("%s: got %v", zone, err)
		}
	}
	zone := Timezone("Asia/Seoul")
	err := zone.apply(t.Context(), h.Machine)
	if found, _ := zone.Check(t.Context(), h); err != nil || len(found.Changes) > 0 || h.Get(localtime) != "KST" || h.Get("/etc/timezone") != "Asia/Seoul\n" {
		t.Errorf("still to do %v: %v", found.Changes, err)
	}
}
