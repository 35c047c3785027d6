package kernel

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/system/undo"
)

const sysctlRecord undo.Record[setting] = "sysctls"

// setting is the record's entry for one sysctl.
type setting struct {
	// Values holds the value that the agent set. If that replaced an earlier value of the agent's, it
	// holds that too, since a crash may have come before the change.
	Values []string `json:"values"`
	// Before is nil if it is unknown, because an earlier release had set the value.
	Before *string `json:"before,omitempty"`
	// StaysForBoot is set if the setting was removed from the spec and could not be undone. It is the ID
	// of that boot.
	StaysForBoot *string `json:"staysForBoot,omitempty"`
}

// CheckAll is Check, and also takes back the settings that have left the spec.
func (s Sysctls) CheckAll(ctx context.Context, v host.View) (engine.Finding, error) {
	finding, err := s.Check(ctx, v)
	if err != nil {
		return finding, err
	}
	entries, err := sysctlRecord.Read(v)
	if err != nil {
		return finding, err
	}
	var staying []string
	for _, key := range s.leaving(v, entries) {
		if entry := entries[key]; entry.StaysForBoot != nil {
			staying = append(staying, key)
		} else if value, ok := entry.earlier(key); ok && !holds(v, key, value) {
			finding.Changes = append(finding.Changes, host.Change{Summary: fmt.Sprintf("set %s back to %s", key, value)})
		}
	}
	if len(staying) > 0 {
		finding.Warning = staying[0] + " has left the spec, and keeps its value until the next boot"
	}
	if len(staying) > 1 {
		finding.Warning += fmt.Sprintf(" (and %d more like it)", len(staying)-1)
	}
	finding.Apply = engine.OnMachine(s.applyAll)
	return finding, nil
}

// applyAll forgets a setting only once the boot file no longer has it.
func (s Sysctls) applyAll(ctx context.Context, m *host.Machine) error {
	entries, err := sysctlRecord.Read(m)
	if err != nil {
		return err
	}
	for key, value := range setAtBoot(m).own(m) {
		if _, known := entries[key]; !known {
			entries[key] = setting{Values: []string{value}}
		}
	}
	own := s.own(m)
	for key, value := range own {
		entry, known := entries[key]
		if !known || entry.StaysForBoot != nil && *entry.StaysForBoot != host.BootID(m) {
			now, _ := m.ReadFile(procPath(key)) // own has just read it
			entry.Before = new(strings.TrimSuffix(string(now), "\n"))
		}
		replaced := slices.DeleteFunc(entry.Values, func(old string) bool { return old == value || !holds(m, key, old) })
		entries[key] = setting{Values: append(replaced, value), Before: entry.Before}
	}
	if err := sysctlRecord.Write(m, entries); err != nil {
		return err
	}

	staying := map[string]bool{}
	for _, key := range s.leaving(m, entries) {
		// The kernel refuses to undo some settings, such as kernel.kexec_load_disabled.
		value, ok := entries[key].earlier(key)
		staying[key] = !ok || m.WriteKernel(procPath(key), value+"\n") != nil
	}
	if err := s.apply(ctx, m); err != nil {
		return err
	}
	for key, entry := range entries {
		if _, wanted := own[key]; staying[key] {
			entry.StaysForBoot = new(host.BootID(m))
			entries[key] = entry
		} else if !wanted {
			delete(entries, key)
		}
	}
	return sysctlRecord.Write(m, entries)
}

// leaving returns the recorded keys that s no longer names, and that still have the agent's value.
func (s Sysctls) leaving(v host.View, entries map[string]setting) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(entries)), func(key string) bool {
		entry := entries[key]
		return s.names(key) || entry.StaysForBoot != nil && *entry.StaysForBoot != host.BootID(v) ||
			!slices.ContainsFunc(entry.Values, func(value string) bool { return holds(v, key, value) })
	})
}

// earlier returns the value to go back to. For a setting that Kubernetes needs, that is Kubernetes'
// value, because the machine's original one would break the node.
func (e setting) earlier(key string) (string, bool) {
	if value, needed := Forwarding().With(KubeletDefaults())[key]; needed {
		return value, true
	}
	if forwarding, _ := path.Match("net.ipv4.conf.*.forwarding", strings.ReplaceAll(key, "/", "_")); forwarding {
		return "1", true
	}
	if e.Before == nil {
		return "", false
	}
	return *e.Before, true
}

// own returns the machine's settings that s names, with globs expanded. It leaves out the implied
// ones, which never leave the spec.
func (s Sysctls) own(v host.View) Sysctls {
	own := s.on(v)
	maps.DeleteFunc(own, func(key, _ string) bool {
		_, err := v.ReadFile(procPath(key))
		return err != nil || implied()[key] != "" || !s.names(key)
	})
	return own
}

func (s Sysctls) names(key string) bool {
	for pattern := range s {
		if matched, _ := path.Match(procPath(Dotted(pattern)), procPath(key)); matched {
			return true
		}
	}
	return false
}

// setAtBoot returns what the agent's boot file has now.
func setAtBoot(v host.View) Sysctls {
	s := Sysctls{}
	text, _ := v.ReadFile(SysctlFile) // there is none before the first apply
	for line := range strings.Lines(string(text)) {
		if key, value, ok := strings.Cut(strings.TrimSuffix(line, "\n"), " = "); ok {
			s[key] = value
		}
	}
	return s
}

func holds(v host.View, key, value string) bool { return len(Sysctls{key: value}.unset(v)) == 0 }
