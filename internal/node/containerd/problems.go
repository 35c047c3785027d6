package containerd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// Problem is a setting that containerd would ignore, or that would break the node.
type Problem struct {
	// DropIn is the path of the file that has the setting, or empty for containerd.config.
	DropIn string
	// Keys lead from the top of config.toml to the setting.
	Keys           []string
	Reason, Remedy string
}

func (p Problem) Error() string { return p.Reason }

// Needs are what the rest of a spec relies on containerd for.
type Needs struct {
	// Mirrors says that there are files under MirrorDir.
	Mirrors bool
	// Calico says that Calico installs its plugin and its configuration in the usual places.
	Calico bool
}

// Problems judges the settings of a new spec for every supported line of containerd. It ignores s.Version.
func (s Settings) Problems(needs Needs) []Problem {
	schema, _ := known()
	problems := checkKeys(nil, merge(table{}, s.Config), schema)
	if len(problems) > 0 {
		return problems
	}
	var config table
	for _, line := range Lines() {
		s.Version = line
		rendered, err := s.tables()
		if p, ok := errors.AsType[Problem](err); ok {
			return []Problem{p}
		}
		if config == nil {
			config = rendered
		}
	}
	format, _ := config["version"].(int64)
	if problems = checkEffect(config, format, needs, true); len(problems) > 0 {
		return problems
	}
	for _, file := range s.sortedDropIns() {
		if problems = checkDropIn(config, file.Data, needs); len(problems) > 0 {
			for i := range problems {
				problems[i].DropIn = file.Path
			}
			return problems
		}
	}
	return nil
}

// checkDropIn merges a drop-in into config, as containerd would, and lists what that breaks.
func checkDropIn(config table, text []byte, needs Needs) []Problem {
	var settings table
	if err := toml.Unmarshal(text, &settings); err != nil {
		return []Problem{{Reason: "not valid TOML (" + yamldoc.Quote(err.Error()) + "), so containerd would not start", Remedy: "correct the file"}}
	}
	schema, _ := known()
	if problems := checkKeys(nil, settings, schema); len(problems) > 0 {
		return problems
	}
	format, _ := config["version"].(int64)
	own, _ := settings["version"].(int64)
	if own > min(format, 3) {
		return []Problem{{
			Keys: []string{"version"}, Reason: fmt.Sprintf("some lines of containerd can't import format %d into this config.toml", own),
			Remedy: fmt.Sprintf("write the file in format %d", min(format, 3)),
		}}
	}
	// Both are brought to format 2, where each setting has one place.
	plugins, _ := settings["plugins"].(table)
	if old := moved(plugins); own == 3 && len(old) > 0 {
		return []Problem{{
			Keys: []string{"plugins", criPlugin, old[0]}, Reason: "format 3 has this setting elsewhere",
			Remedy: "put it under " + runtimePlugin + " or " + imagesPlugin,
		}}
	}
	convert(settings, own, 2)
	delete(settings, "version")
	base, _ := config["plugins"].(table)
	rejoin(base)
	merge(config, settings)
	if p, ok := errors.AsType[Problem](vet(config, 2)); ok {
		return []Problem{p}
	}
	return checkEffect(config, 2, needs, false)
}

// checkEffect lists the settings in config that undo what the agent or the kubelet relies on.
func checkEffect(config table, format int64, needs Needs, everyRuntime bool) []Problem {
	var problems []Problem
	// require adds a problem if a setting is given, and ok rejects its value.
	require := func(ok func(value any) bool, reason, remedy string, keys ...string) {
		if value := lookup(config, keys...); value != nil && !ok(value) {
			problems = append(problems, Problem{Keys: keys, Reason: reason, Remedy: remedy})
		}
	}
	oneOf := func(choices ...any) func(any) bool {
		return func(value any) bool { return slices.Contains(choices, value) }
	}
	runtime, images := pluginsOf(format)
	snapshotter, pause := []string{"plugins", images, "snapshotter"}, []string{"plugins", images, "pinned_images", "sandbox"}
	if format == 2 {
		snapshotter, pause = []string{"plugins", images, "containerd", "snapshotter"}, []string{"plugins", images, "sandbox_image"}
	}

	const socketReason = "the kubelet and the agent reach containerd at " + Socket
	require(oneOf("", Socket), socketReason, "leave address out", "grpc", "address")
	require(oneOf(Socket), socketReason, "leave address out", "plugins", "io.containerd.server.v1.grpc", "address")
	require(func(image any) bool { return image != "" }, "no pod can start without a pause image", "leave it out", pause...)
	require(func(name any) bool {
		text, _ := name.(string)
		schema, _ := known()
		_, builtIn := lookup(schema, "plugins", "io.containerd.snapshotter.v1."+text).(table)
		return builtIn || lookup(config, "proxy_plugins", text) != nil
	}, "containerd has no such snapshotter", "name a built-in one such as overlayfs, or add it to proxy_plugins", snapshotter...)
	for _, list := range []string{"disabled_plugins", "required_plugins"} {
		require(func(names any) bool {
			all, _ := names.([]any)
			return !slices.ContainsFunc(all, func(name any) bool { return strings.Count(fmt.Sprint(name), ".") < 3 })
		}, "containerd doesn't start with a plugin's short name here", "give its whole name, such as io.containerd.snapshotter.v1.zfs", list)
	}
	require(func(names any) bool {
		all, _ := names.([]any)
		return !slices.Contains(all, any("io.containerd.snapshotter.v1."+fmt.Sprint(cmp.Or(lookup(config, snapshotter...), any("overlayfs")))))
	}, "this turns off the snapshotter that CRI uses", "take it off that list", "disabled_plugins")
	if needs.Mirrors {
		require(oneOf(MirrorDir), "this config_path turns off the mirrors in "+MirrorDir, "leave it out, and use containerd.mirrors", "plugins", images, "registry", "config_path")
	}
	if needs.Calico {
		const binDir, confDir = "/opt/cni/bin", "/etc/cni/net.d"
		binDirs := []any{binDir, binDir + "/"}
		if format > 2 {
			binDirs = append(binDirs, "") // bin_dirs counts instead
		}
		require(oneOf(confDir, confDir+"/"), "Calico writes its configuration to "+confDir, "leave conf_dir out", "plugins", runtime, "cni", "conf_dir")
		require(oneOf(binDirs...), "Calico installs its plugin in "+binDir, "leave bin_dir out", "plugins", runtime, "cni", "bin_dir")
		require(func(dirs any) bool {
			all, _ := dirs.([]any)
			return len(all) == 0 || slices.ContainsFunc(all, oneOf(binDir, binDir+"/"))
		}, "Calico installs its plugin in "+binDir, "add that to bin_dirs", "plugins", runtime, "cni", "bin_dirs")
	}
	return append(problems, checkRuntimes(config, []string{"plugins", runtime, "containerd"}, everyRuntime)...)
}

// checkRuntimes checks the table at keys. The default runtime must use systemd's cgroups. If every is
// set, so must all other runtimes; otherwise those are refused only for an explicit SystemdCgroup =
// false.
func checkRuntimes(config table, keys []string, every bool) []Problem {
	at := func(more ...string) []string { return slices.Concat(keys, more) }
	runtimes, _ := lookup(config, at("runtimes")...).(table)
	standard, _ := lookup(config, at("default_runtime_name")...).(string)
	var problems []Problem
	if runtimes[standard] == nil {
		problems = append(problems, Problem{
			Keys: at("default_runtime_name"), Reason: "there is no runtime " + yamldoc.Quote(standard) + ", so the CRI plugin would not load", Remedy: "add it to runtimes",
		})
	}
	for _, name := range slices.Sorted(maps.Keys(runtimes)) {
		options, _ := lookup(runtimes, name, "options").(table)
		switch lookup(runtimes, name, "runtime_type") {
		case nil, "", "io.containerd.runc.v1", "io.containerd.runtime.v1.linux":
			problems = append(problems, Problem{
				Keys: at("runtimes", name, "runtime_type"), Reason: "the runtime " + yamldoc.Quote(name) + " has no runtime_type that containerd 2 runs",
				Remedy: "set it, for instance to " + runcType,
			})
		case runcType:
			_, runcOptions := known()
			problems = append(problems, checkKeys(at("runtimes", name, "options"), options, runcOptions)...)
			if systemd := options["SystemdCgroup"]; systemd == false || systemd == nil && (every || name == standard) {
				problems = append(problems, Problem{
					Keys:   at("runtimes", name, "options", "SystemdCgroup"),
					Reason: "the runtime " + yamldoc.Quote(name) + " would not use systemd's cgroups, and the kubelet does", Remedy: "add SystemdCgroup: true to its options",
				})
			}
		}
	}
	return problems
}
