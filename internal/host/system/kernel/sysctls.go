package kernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const reservedPorts = "net.ipv4.ip_local_reserved_ports"

var sysctlPattern = regexp.MustCompile(`^[a-z0-9_]+([./][A-Za-z0-9_:@-]+)+$`)

// Sysctls are a profile's kernel settings. Those that Kubernetes needs are implied.
type Sysctls map[string]string

func (s Sysctls) all() Sysctls {
	all := Sysctls{
		"net.bridge.bridge-nf-call-iptables":  "1",
		"net.bridge.bridge-nf-call-ip6tables": "1",
		"net.ipv4.ip_forward":                 "1",
	}
	for key, value := range s {
		all[dotted(key)] = value
	}
	return all
}

// File returns the file that sets them at boot. It sorts after the distributions' 99-sysctl.conf.
func (s Sysctls) File() (host.File, error) {
	all, text := s.all(), []byte(header)
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !sysctlPattern.MatchString(key) {
			return host.File{}, fault.Fail("sysctls: %q is not a kernel setting's name", key)
		}
		if strings.ContainsFunc(all[key], func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return host.File{}, fault.Fail("sysctls.%s: %q is not one line of text", key, all[key])
		}
		text = fmt.Appendf(text, "%s = %s\n", key, all[key])
	}
	return host.File{Path: "/etc/sysctl.d/99-zz-nodeboot.conf", Data: text}, nil
}

// Check finds how the machine differs from s.
func (s Sysctls) Check(_ context.Context, v host.View) (engine.Finding, error) {
	file, err := s.File()
	if err != nil {
		return engine.Finding{}, err
	}
	changes, err := host.Diff(v, file)
	all := s.all()
	for _, key := range all.unset(v) {
		changes = append(changes, host.Change{Summary: fmt.Sprintf("set %s to %s", key, all[key])})
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(s.apply)}, err
}

// apply sets them. A misspelt name changes nothing, and the file holds only what the kernel took.
func (s Sysctls) apply(_ context.Context, m *host.Machine) error {
	file, err := s.File()
	if err != nil {
		return err
	}
	all := s.all()
	unset := all.unset(m)
	for _, key := range unset {
		if _, err := m.Stat(procPath(key)); errors.Is(err, fs.ErrNotExist) {
			return fault.Fail("this kernel has no setting %s", key).Hint("correct sysctls in the spec, or add the module that brings it to modules")
		}
	}
	for _, key := range unset {
		if err := m.WriteKernel(procPath(key), all[key]+"\n"); err != nil {
			return fault.Fail("set %s to %s: %w", key, all[key], err).Hint("correct sysctls in the spec")
		}
	}
	return m.Write(file)
}

// unset returns the keys for which the kernel has another value, or none.
func (s Sysctls) unset(v host.View) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(key string) bool {
		have, err := v.ReadFile(procPath(key))
		if key == reservedPorts {
			return err == nil && samePorts(s[key], string(have))
		}
		return err == nil && sameValue(s[key], string(have))
	})
}

// sameValue allows for how the kernel prints what it was given: in decimal, with tabs, and with
// the rest of a vector of numbers of which only the start was set.
func sameValue(want, have string) bool {
	wanted, had := strings.Fields(want), strings.Fields(have)
	if slices.Equal(wanted, had) {
		return true
	}
	return len(wanted) > 0 && len(wanted) <= len(had) && slices.EqualFunc(wanted, had[:len(wanted)], func(a, b string) bool {
		number, err := strconv.ParseInt(a, 0, 64)
		return err == nil && strconv.FormatInt(number, 10) == b
	})
}

// samePorts compares lists of ports and ranges. The kernel sorts and merges what it was given:
// it prints 9100,8080,8081 as 8080-8081,9100.
func samePorts(want, have string) bool {
	wanted, wantErr := parsePorts(want)
	had, haveErr := parsePorts(have)
	return wantErr == nil && haveErr == nil && maps.Equal(wanted, had)
}

func parsePorts(list string) (map[uint64]bool, error) {
	ports := map[uint64]bool{}
	for item := range strings.FieldsFuncSeq(strings.TrimSpace(list), func(r rune) bool { return r == ',' }) {
		from, to, _ := strings.Cut(item, "-")
		first, firstErr := strconv.ParseUint(from, 0, 16)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 0, 16)
		if err := errors.Join(firstErr, lastErr); err != nil {
			return nil, err
		}
		for port := first; port <= last; port++ {
			ports[port] = true
		}
	}
	return ports, nil
}

// dotted returns a key's form with dots. As in sysctl.d, its first separator says which form it
// has, and the other character is part of a name: net.ipv4.conf.vxlan/calico.rp_filter.
func dotted(key string) string {
	if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '/' {
		return swapSeparators(key)
	}
	return key
}

func procPath(key string) string { return "/proc/sys/" + swapSeparators(key) }

func swapSeparators(key string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(key) }
