package build

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// pinsFile is the agent's table of pins. The lab is a module of its own, so it reads the file.
const pinsFile = "internal/pins/pins.json"

type pins struct {
	Versions map[string]string // Git tags, by project
	SHA256   map[string]string // by path in a mirror
}

func readPins(checkout string) (p pins, err error) {
	text, err := os.ReadFile(filepath.Join(checkout, pinsFile))
	if err != nil {
		return p, err
	}
	if err := json.Unmarshal(text, &p); err != nil {
		return p, fmt.Errorf("%s: %w", pinsFile, err)
	}
	return p, nil
}

// number returns a project's version without the v.
func (p pins) number(project string) string { return strings.TrimPrefix(p.Versions[project], "v") }

// differing returns the SHA-256 of each program in the mirrors that the table has another for.
// Manifests are left out: for those the agent goes by the mirror's checksum.
func (p pins) differing(mirrors []string) (map[string]string, error) {
	sums := map[string]string{}
	for file, pinned := range p.SHA256 {
		if filepath.Ext(file) == ".yaml" {
			continue
		}
		for _, mirror := range mirrors {
			line, err := os.ReadFile(filepath.Join(mirror, file+".sha256"))
			if errors.Is(err, fs.ErrNotExist) {
				continue
			} else if err != nil {
				return nil, err
			}
			if own, _, _ := strings.Cut(string(line), " "); own != pinned {
				sums[file] = own
			}
		}
	}
	return sums, nil
}
