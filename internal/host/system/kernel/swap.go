package kernel

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

const unitDir = "/etc/systemd/system"

// swap is all that turns swap on, now or at the next boot.
type swap struct {
	active []string
	fstab  []host.File // as it should be, if it has a swap line
	units  []string    // not yet masked
}

func findSwap(v host.View) (s swap, err error) {
	swaps, err := v.ReadFile("/proc/swaps")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	for line := range strings.Lines(string(swaps)) {
		if strings.HasPrefix(line, "/") {
			s.active = append(s.active, strings.Fields(line)[0])
		}
	}

	fstab, err := v.ReadFile("/etc/fstab")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if text := withoutSwap(string(fstab)); text != string(fstab) {
		s.fstab = []host.File{{Path: "/etc/fstab", Data: []byte(text)}}
	}

	// Generators, for fstab, GPT partitions and zram, make a unit of each device that they find. People
	// write their own, and enable them. Masking disables both kinds.
	for _, dir := range []string{"/run/systemd/generator", "/run/systemd/generator.late", unitDir} {
		entries, _ := v.ReadDir(dir) // a generator's directory exists only if it wrote something
		for _, entry := range entries {
			if !strings.HasSuffix(entry.Name(), ".swap") {
				continue
			}
			if target, _ := v.Readlink(path.Join(unitDir, entry.Name())); target != os.DevNull {
				s.units = append(s.units, entry.Name())
			}
		}
	}
	return s, nil
}

// withoutSwap comments out an fstab's swap lines, and leaves every other byte alone.
func withoutSwap(fstab string) string {
	var out strings.Builder
	for line := range strings.Lines(fstab) {
		if fields := strings.Fields(line); len(fields) >= 3 && fields[2] == "swap" && !strings.HasPrefix(fields[0], "#") {
			out.WriteString("# turned off by nodeboot: ")
		}
		out.WriteString(line)
	}
	return out.String()
}

// CheckSwap finds what must change for there to be no swap, now or after a reboot.
func CheckSwap(_ context.Context, v host.View) (engine.Finding, error) {
	s, err := findSwap(v)
	if err != nil {
		return engine.Finding{}, err
	}
	changes, err := host.Diff(v, s.fstab...)
	for _, unit := range s.units {
		changes = append(changes, host.Change{Summary: "mask " + unit})
	}
	for _, device := range s.active {
		changes = append(changes, host.Change{Summary: "turn off swap on " + device})
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(disableSwap)}, err
}

// disableSwap makes the changes that CheckSwap finds.
func disableSwap(ctx context.Context, m *host.Machine) error {
	s, err := findSwap(m)
	if err != nil {
		return err
	}
	if err := m.Write(s.fstab...); err != nil {
		return err
	}
	for _, unit := range s.units {
		// A mask takes the place of a unit file in /etc, which is why systemctl refuses to make one.
		name := path.Join(unitDir, unit)
		if target, _ := m.Readlink(name); target != os.DevNull && m.Exists(name) {
			if err := m.Rename(name, name+".nodeboot-off"); err != nil {
				return err
			}
		}
		if err := m.Symlink(os.DevNull, name); err != nil {
			return err
		}
	}
	if len(s.fstab)+len(s.units) > 0 {
		if err := m.Units.Reload(ctx); err != nil {
			return err
		}
	}
	if len(s.active) > 0 {
		_, err = m.Run(ctx, "swapoff", "--all")
	}
	return err
}
