package containerd

import (
	"bytes"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const mirrorDir = "/etc/containerd/certs.d"

var registryPattern = regexp.MustCompile(`^(_default|[A-Za-z0-9][A-Za-z0-9.-]*(:[0-9]+)?)$`)

// mirrorFiles writes hosts.toml by hand: the order of its tables is the order in which mirrors
// are tried, and an encoder would sort them.
func mirrorFiles(mirrors map[string][]string) ([]host.File, error) {
	var files []host.File
	for _, registry := range slices.Sorted(maps.Keys(mirrors)) {
		if !registryPattern.MatchString(registry) {
			return nil, fault.Fail("containerd.mirrors: %q is not a registry's host", registry)
		}
		text := []byte(header)
		for i, mirror := range mirrors[registry] {
			// A profile's list is added to the defaults', and TOML refuses a table named twice.
			if slices.Index(mirrors[registry], mirror) < i {
				continue
			}
			key, err := quote(mirror)
			if err != nil {
				return nil, fault.Fail("containerd.mirrors.%s: %w", registry, err)
			}
			text = fmt.Appendf(text, "\n[host.%s]\ncapabilities = [\"pull\", \"resolve\"]\n", key)
			// A path that has the API's root in it, as an ECR pull-through cache's does, is whole.
			if u, err := url.Parse(mirror); err == nil && strings.HasPrefix(u.Path, "/v2/") {
				text = append(text, "override_path = true\n"...)
			}
		}
		files = append(files, host.File{Path: path.Join(mirrorDir, registry, "hosts.toml"), Data: text})
	}
	return files, nil
}

// StaleMirrors returns, as absent files, the mirrors that the agent wrote and s no longer has.
func (s Settings) StaleMirrors(v host.View) []host.File {
	var stale []host.File
	entries, _ := v.ReadDir(mirrorDir) // there is none until there is a mirror
	for _, entry := range entries {
		name := path.Join(mirrorDir, entry.Name(), "hosts.toml")
		if _, wanted := s.Mirrors[entry.Name()]; wanted {
			continue
		}
		if text, err := v.ReadFile(name); err == nil && bytes.HasPrefix(text, []byte(header)) {
			stale = append(stale, host.File{Path: name, Absent: true})
		}
	}
	return stale
}
