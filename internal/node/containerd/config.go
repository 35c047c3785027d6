package containerd

import (
	"bytes"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

// table is a TOML table, or the free-form YAML that stands for one.
type table = map[string]any

const runcType = "io.containerd.runc.v2"

// dropIns matches the files that config.toml imports. GPU operators write theirs there.
const dropIns = "/etc/containerd/conf.d/*.toml"

// IsDropIn reports whether containerd reads the file as a part of its configuration.
func IsDropIn(name string) bool {
	matched, _ := path.Match(dropIns, name) // its only error is a bad pattern
	return matched
}

// Lines returns one version for each series of containerd releases that reads config.toml differently,
// newest first.
func Lines() []string { return []string{"2.3", "2.0", "1.7"} }

// Supported reports whether the agent can configure this version of containerd.
func Supported(installed string) bool { return newestFormat(installed) != 0 }

// newestFormat returns the highest `version` of config.toml that a release reads, or 0.
func newestFormat(installed string) int64 {
	v, err := version.ParseGeneric(installed)
	switch {
	case err != nil, v.Major() > 2, v.LessThan(version.MajorMinor(1, 7)):
		return 0
	case v.Major() == 1:
		return 2
	case v.Minor() < 3:
		return 3
	}
	return 4
}

func (s Settings) config() ([]byte, error) {
	config, err := s.tables()
	if err != nil {
		return nil, err
	}
	text, err := toml.Marshal(config)
	if err != nil {
		return nil, fault.Fail("containerd.config can't be written as TOML: %w", err)
	}
	return append([]byte(header), text...), nil
}

// tables returns the content of config.toml: the spec's settings over the agent's, in a format
// that the installed containerd reads.
func (s Settings) tables() (table, error) {
	newest := newestFormat(s.Version)
	if newest == 0 {
		return nil, fault.Fail("containerd %s is not supported", s.Version).Hint("install 1.7 or 2.x, or remove it and the agent will")
	}
	user := merge(table{}, s.Config)
	format, err := formatOf(user)
	if err != nil {
		return nil, err
	}
	convert(user, format, newest)
	format = min(format, newest)
	config := merge(s.defaults(format), user)
	config["version"] = format
	if s.Packaged {
		s.nameCNIDir(config, format)
	}
	if err := vet(config, format); err != nil {
		return nil, err
	}
	switch imports, isList := config["imports"].([]any); {
	case slices.Contains(imports, any(dropIns)), !isList && config["imports"] != nil:
	case newest == 2:
		s.inlineDropIns(config)
	case !s.noImports:
		config["imports"] = append(imports, dropIns)
	}
	return config, nil
}

// formatOf returns the format of config.toml that the spec's settings are written in.
func formatOf(user table) (int64, error) {
	if asked, ok := user["version"]; ok {
		format, _ := asked.(int64)
		if format < 2 || format > 4 {
			return 0, refuse([]string{"version"}, "the format must be 2, 3 or 4", "leave it out")
		}
		return format, nil
	}
	if plugins, _ := user["plugins"].(table); len(moved(plugins)) > 0 && len(split(plugins)) == 0 {
		return 2, nil // containerd 2 moves these settings itself as it reads them
	}
	return 3, nil
}

// inlineDropIns merges the spec's drop-ins into config, for containerd 1.7. There an import
// replaces a plugin's whole section, and would take the agent's own settings away.
func (s Settings) inlineDropIns(config table) {
	for _, file := range s.sortedDropIns() {
		var settings table
		if toml.Unmarshal(file.Data, &settings) != nil {
			continue // validation refuses such a file; in an older spec it never had an effect
		}
		format, _ := settings["version"].(int64)
		delete(settings, "version")
		convert(settings, format, 2)
		merge(config, settings)
	}
}

func (s Settings) sortedDropIns() []host.File {
	return slices.SortedFunc(slices.Values(s.DropIns), func(a, b host.File) int { return strings.Compare(a.Path, b.Path) })
}

func (s Settings) defaults(format int64) table {
	runtimes := table{
		"default_runtime_name": "runc",
		"runtimes":             table{"runc": table{"runtime_type": runcType, "options": table{"SystemdCgroup": true}}},
	}
	// config_path is a single directory, because containerd 2.2 silently ignores a list of them.
	registry := table{"config_path": MirrorDir}
	// Otherwise containerd records a layer as unpacked before its files are on disk. After a power cut
	// they are empty, and the image is never pulled again.
	const sync = "image_pull_with_sync_fs"
	plugins := table{
		runtimePlugin: table{"containerd": runtimes},
		imagesPlugin:  table{"pinned_images": table{"sandbox": s.Pause}, "registry": registry, sync: true},
	}
	if format == 2 {
		plugins = table{criPlugin: table{"containerd": runtimes, "sandbox_image": s.Pause, "registry": registry, sync: true}}
	}
	return table{"version": format, "plugins": plugins}
}

// nameCNIDir has containerd look for CNI plugins where the agent and every CNI put them, unless the spec
// names a place. Debian's build looks in /usr/lib/cni, so its Node is Ready and no pod gets a network.
func (s Settings) nameCNIDir(config table, format int64) {
	const dir = "/opt/cni/bin"
	runtime, _ := pluginsOf(format)
	own, _ := lookup(config, "plugins", runtime, "cni").(table)
	inDropIn := slices.ContainsFunc(s.DropIns, func(f host.File) bool { return bytes.Contains(f.Data, []byte("bin_dir")) })
	if own["bin_dir"] != nil || own["bin_dirs"] != nil || inDropIn {
		return
	}
	cni := table{"bin_dir": dir}
	if v, err := version.ParseGeneric(s.Version); err == nil && format > 2 && v.AtLeast(version.MajorMinor(2, 1)) {
		cni = table{"bin_dirs": []any{dir}}
	}
	merge(config, table{"plugins": table{runtime: table{"cni": cni}}})
}

// vet refuses settings with which containerd or the kubelet can't work at all. A node runs it on
// whatever spec it has, so a new rule belongs in [Settings.Problems] instead.
func vet(config table, format int64) error {
	plugins, _ := config["plugins"].(table)
	runtime, images := pluginsOf(format)
	ignored := moved(plugins)
	if format == 2 {
		ignored = split(plugins)
	}
	disabled, _ := config["disabled_plugins"].([]any)
	mirrors, _ := lookup(plugins, images, "registry", "mirrors").(table)
	systemd := []string{"plugins", runtime, "containerd", "runtimes", "runc", "options", "SystemdCgroup"}
	switch {
	case len(ignored) > 0:
		keys := []string{"plugins", ignored[0]}
		if format > 2 {
			keys = []string{"plugins", criPlugin, ignored[0]}
		}
		return refuse(keys, fmt.Sprintf("format %d of config.toml has no %s", format, strings.Join(keys, ".")),
			fmt.Sprintf("leave version out, and put CRI's settings either all under %s, or all under %s and %s", criPlugin, runtimePlugin, imagesPlugin))
	case slices.ContainsFunc(disabled, func(name any) bool { return name == "cri" || name == criPlugin || name == runtime || name == images }):
		return refuse([]string{"disabled_plugins"}, "disabled_plugins turns off CRI, which the kubelet needs", "take it off that list")
	case lookup(config, systemd...) != true:
		return refuse(systemd, "this turns off runc's SystemdCgroup, and the kubelet uses systemd's cgroups", "set it to true, or leave it out")
	case len(mirrors) > 0:
		return refuse([]string{"plugins", images, "registry", "mirrors"}, "the CRI plugin doesn't load with registry.mirrors", "use containerd.mirrors")
	}
	return nil
}

func refuse(keys []string, reason, remedy string) error {
	return fault.Fail("containerd.config: %w", Problem{Keys: keys, Reason: reason, Remedy: remedy}).Hint("%s", remedy)
}

func lookup(value any, keys ...string) any {
	for _, key := range keys {
		inner, _ := value.(table)
		value = inner[key]
	}
	return value
}

// merge copies overlay into base, table by table. Null values are left out, as TOML has none.
func merge(base, overlay table) table {
	for key, value := range overlay {
		inner, isTable := value.(table)
		old, hadTable := base[key].(table)
		switch {
		case value == nil:
		case isTable && hadTable:
			merge(old, inner)
		default:
			base[key] = forTOML(value)
		}
	}
	return base
}

// forTOML copies a value. Whole numbers become integers, since containerd refuses 5.0 for a count.
func forTOML(value any) any {
	switch v := value.(type) {
	case table:
		return merge(table{}, v)
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = forTOML(v[i])
		}
		return list
	case int:
		return int64(v)
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<53 {
			return int64(v)
		}
	}
	return value
}
