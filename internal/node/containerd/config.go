package containerd

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// table is a TOML table, or the free-form YAML that stands for one.
type table = map[string]any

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
	newest := newestFormat(s.Version)
	if newest == 0 {
		return nil, fault.Fail("containerd %s is not supported", s.Version).Hint("install 1.7 or 2.x, or remove it and the agent will")
	}
	user := merge(table{}, s.Config)
	plugins, _ := user["plugins"].(table)
	format := int64(3)
	switch {
	case newest == 2:
		format = 2
		rejoin(plugins)
	case len(moved(plugins)) > 0 && len(split(plugins)) == 0:
		format = 2 // written for 1.7: containerd 2 moves the settings itself as it reads them
	}
	if asked, ok := user["version"]; ok {
		if format, _ = asked.(int64); format < 2 || format > newest {
			return nil, fault.Fail("containerd.config.version is %v, which containerd %s doesn't read", asked, s.Version).
				Hint("leave it out, or give a number from 2 to %d", newest)
		}
	}
	config := merge(s.defaults(format), user)
	if err := vet(config, format); err != nil {
		return nil, err
	}
	text, err := toml.Marshal(config)
	if err != nil {
		return nil, fault.Fail("containerd.config can't be written as TOML: %w", err)
	}
	return append([]byte(header), text...), nil
}

func (s Settings) defaults(format int64) table {
	runtimes := table{
		"default_runtime_name": "runc",
		"runtimes":             table{"runc": table{"runtime_type": "io.containerd.runc.v2", "options": table{"SystemdCgroup": true}}},
	}
	// One directory: containerd 2.2 silently ignores a list of them.
	registry := table{"config_path": mirrorDir}
	plugins := table{
		runtimePlugin: table{"containerd": runtimes},
		imagesPlugin:  table{"pinned_images": table{"sandbox": s.Pause}, "registry": registry},
	}
	if format == 2 {
		plugins = table{criPlugin: table{"containerd": runtimes, "sandbox_image": s.Pause, "registry": registry}}
	}
	return table{"version": format, "plugins": plugins}
}

// vet refuses settings that containerd would ignore without a word, or that no kubelet can use.
func vet(config table, format int64) error {
	plugins, _ := config["plugins"].(table)
	runtime, images := runtimePlugin, imagesPlugin
	ignored := moved(plugins)
	if format == 2 {
		runtime, images, ignored = criPlugin, criPlugin, split(plugins)
	}
	disabled, _ := config["disabled_plugins"].([]any)
	switch {
	case len(ignored) > 0:
		return fault.Fail("containerd.config: format %d of config.toml has no plugins.%s", format, ignored[0]).
			Hint("leave version out, and put CRI's settings either all under %s, or all under %s and %s", criPlugin, runtimePlugin, imagesPlugin)
	case slices.ContainsFunc(disabled, func(name any) bool { return name == "cri" || name == criPlugin || name == runtime || name == images }):
		return fault.Fail("containerd.config.disabled_plugins turns off CRI, which the kubelet needs").Hint("take it off that list")
	case lookup(plugins, runtime, "containerd", "runtimes", "runc", "options", "SystemdCgroup") != true:
		return fault.Fail("containerd.config turns off runc's SystemdCgroup, and the kubelet uses systemd's cgroups").Hint("leave that setting out")
	case lookup(plugins, images, "registry", "mirrors") != nil:
		return fault.Fail("containerd.config has registry.mirrors, with which the CRI plugin doesn't load").Hint("use containerd.mirrors")
	}
	return nil
}

func lookup(value any, keys ...string) any {
	for _, key := range keys {
		inner, _ := value.(table)
		value = inner[key]
	}
	return value
}

// merge copies overlay into base, table by table. TOML has no null, so those are left out.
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

// quote returns text as a TOML string, and refuses what would need an escape.
func quote(text string) (string, error) {
	if strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' || r == '"' || r == '\\' }) {
		return "", fmt.Errorf("%q holds a character that no URL has", text)
	}
	return `"` + text + `"`, nil
}
