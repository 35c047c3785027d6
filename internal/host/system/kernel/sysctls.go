package kernel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	// SysctlFile applies the settings at boot.
	SysctlFile    = "/etc/sysctl.d/99-zz-nodeboot.conf"
	reservedPorts = "net.ipv4.ip_local_reserved_ports"
)

var sysctlPattern = regexp.MustCompile(`^[a-z0-9_]+([./][A-Za-z0-9_:@*?-]+)+$`)

// Sysctls are a profile's kernel settings. Those that Kubernetes needs are always added. As in
// sysctl.d, a key may be a glob, which stands for each setting that no other key names exactly.
type Sysctls map[string]string

func implied() Sysctls {
	return Sysctls{
		"net.bridge.bridge-nf-call-iptables":  "1",
		"net.bridge.bridge-nf-call-ip6tables": "1",
		"net.ipv4.ip_forward":                 "1",
	}
}

// Forwarding returns the settings without which pods' traffic stops. Setting ip_forward sets the last two.
func Forwarding() Sysctls {
	return implied().With(Sysctls{"net.ipv4.conf.all.forwarding": "1", "net.ipv4.conf.default.forwarding": "1"})
}

// KubeletDefaults returns what the kubelet sets as it starts. With protectKernelDefaults it exits
// instead, unless they are set already.
func KubeletDefaults() Sysctls {
	return Sysctls{
		"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1",
		"kernel.keys.root_maxkeys": "1000000", "kernel.keys.root_maxbytes": "25000000",
	}
}

// minimums are raised on a machine that has less, unless the profile sets them.
func minimums() map[string]int {
	// The default of 128 inotify instances is used up at about 50 pods, and then new containers fail to
	// start.
	return map[string]int{"fs.inotify.max_user_instances": 8192}
}

// With returns s with more laid over it, and every key in its dotted form.
func (s Sysctls) With(more Sysctls) Sysctls {
	all := Sysctls{}
	for _, layer := range []Sysctls{s, more} {
		for _, key := range slices.Sorted(maps.Keys(layer)) {
			all[Dotted(key)] = layer[key]
		}
	}
	return all
}

// ChangedBy returns the name of a setting in s that key=value would change, or "". The key may be a
// glob.
func (s Sysctls) ChangedBy(key, value string) string {
	for _, name := range slices.Sorted(maps.Keys(s)) {
		if matched, _ := path.Match(procPath(Dotted(key)), procPath(name)); matched && !sameValue(value, s[name]) {
			return name
		}
	}
	return ""
}

// Files returns the files that apply the settings at boot. The minimums sort early, so that an image's
// higher values hold. The rest sort after the distributions' 99-sysctl.conf.
func (s Sysctls) Files() ([]host.File, error) {
	all, least, text := implied().With(s), []byte(header), []byte(header)
	for _, key := range slices.Sorted(maps.Keys(minimums())) {
		least = fmt.Appendf(least, "%s = %d\n", key, minimums()[key])
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if !sysctlPattern.MatchString(key) {
			return nil, fault.Fail("sysctls: %q is not a kernel setting's name", key)
		}
		if strings.ContainsFunc(all[key], func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			return nil, fault.Fail("sysctls.%s: %q is not one line of text", key, all[key])
		}
		text = fmt.Appendf(text, "%s = %s\n", key, all[key])
	}
	return []host.File{
		{Path: "/etc/sysctl.d/10-nodeboot-minimums.conf", Data: least},
		{Path: SysctlFile, Data: text},
	}, nil
}

// Check finds how the machine differs from s.
func (s Sysctls) Check(_ context.Context, v host.View) (engine.Finding, error) {
	files, err := s.Files()
	if err != nil {
		return engine.Finding{}, err
	}
	changes, err := host.Diff(v, files...)
	wanted := s.on(v)
	for _, key := range wanted.unset(v) {
		changes = append(changes, host.Change{Summary: fmt.Sprintf("set %s to %s", key, wanted[key])})
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(s.apply)}, err
}

// apply sets the kernel's values. If a name is misspelt nothing is set, and the files are written only
// once the kernel has taken every value.
func (s Sysctls) apply(_ context.Context, m *host.Machine) error {
	files, err := s.Files()
	if err != nil {
		return err
	}
	named, wanted := implied().With(s), s.on(m)
	unset := wanted.unset(m)
	for _, key := range unset {
		if _, err := m.Stat(procPath(key)); errors.Is(err, fs.ErrNotExist) && named[key] != "" {
			return fault.Fail("this kernel has no setting %s", key).Hint("correct sysctls in the spec, or add the module that brings it to modules")
		}
	}
	for _, key := range unset {
		// A setting that a glob matched may no longer exist, as pods' interfaces are created and deleted.
		if err := m.WriteKernel(procPath(key), wanted[key]+"\n"); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fault.Fail("set %s to %s: %w", key, wanted[key], err).Hint("correct sysctls in the spec")
		}
	}
	return m.Write(files...)
}

// on returns the value that each setting should have on a machine, with globs expanded. A glob
// that can never match stays as it is, and so is reported like any other misspelt name.
func (s Sysctls) on(v host.View) Sysctls {
	wanted, named := Sysctls{}, implied().With(s)
	for key, least := range minimums() {
		text, _ := v.ReadFile(procPath(key)) // a kernel that lacks the setting needs no minimum
		if have, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil && have < least {
			wanted[key] = strconv.Itoa(least)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(named)) {
		if !strings.ContainsAny(key, "*?") {
			continue
		}
		for _, match := range expand(v, key) {
			wanted[match] = named[key]
		}
		// net.ipv4.conf.cali*.rp_filter is right even before there is such an interface.
		if len(expand(v, globbedDirectory.ReplaceAllString(key, "*."))) > 0 {
			delete(named, key)
		}
	}
	return wanted.With(named)
}

var globbedDirectory = regexp.MustCompile(`[^.]*[*?][^.]*\.`)

// expand returns the machine's settings that a glob matches.
func expand(v host.View, glob string) []string {
	var keys []string
	root := os.DirFS(v.Path("/proc/sys"))
	names, _ := fs.Glob(root, swapSeparators(glob)) // its only error is a bad pattern
	for _, name := range names {
		if info, err := fs.Stat(root, name); err == nil && info.Mode().IsRegular() && info.Mode()&0o600 == 0o600 {
			keys = append(keys, swapSeparators(name))
		}
	}
	return keys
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

// Dotted returns a key's form with dots. As in sysctl.d, its first separator says which form it
// has, and the other character is part of a name: net.ipv4.conf.vxlan/calico.rp_filter.
func Dotted(key string) string {
	if i := strings.IndexAny(key, "./"); i >= 0 && key[i] == '/' {
		return swapSeparators(key)
	}
	return key
}

func procPath(key string) string { return "/proc/sys/" + swapSeparators(key) }

func swapSeparators(key string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(key) }
