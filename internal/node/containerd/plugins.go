package containerd

import (
	"maps"
	"slices"
	"strings"
)

// Format 2 has one CRI plugin. Format 3 splits it in three, and leaves only the streaming server under
// the old name.
const (
	criPlugin     = "io.containerd.grpc.v1.cri"
	runtimePlugin = "io.containerd.cri.v1.runtime"
	imagesPlugin  = "io.containerd.cri.v1.images"
)

// pluginsOf returns the plugins that have CRI's runtime settings and image settings in a format.
func pluginsOf(format int64) (runtime, images string) {
	if format <= 2 {
		return criPlugin, criPlugin
	}
	return runtimePlugin, imagesPlugin
}

// split returns those of format 3's plugins that have settings.
func split(plugins table) []string {
	return slices.DeleteFunc([]string{runtimePlugin, imagesPlugin}, func(name string) bool { return plugins[name] == nil })
}

// moved returns the settings under the old name that format 3 has elsewhere.
func moved(plugins table) (settings []string) {
	old, _ := plugins[criPlugin].(table)
	for _, key := range slices.Sorted(maps.Keys(old)) {
		if !strings.Contains(key, "stream") && key != "disable_tcp_service" {
			settings = append(settings, key)
		}
	}
	return settings
}

// convert rewrites settings in the given format for a containerd that reads none past newest, so that
// one spec works with every supported version.
func convert(settings table, format, newest int64) {
	plugins, _ := settings["plugins"].(table)
	if format == 4 && newest < 4 {
		unplugListeners(settings, plugins)
	}
	if newest > 2 {
		return
	}
	rejoin(plugins)
	// containerd 2 prints an empty bin_dir beside its bin_dirs. 1.7 knows only bin_dir.
	if cni, ok := lookup(plugins, criPlugin, "cni").(table); ok && cni["bin_dir"] == "" {
		delete(cni, "bin_dir")
		if dirs, _ := cni["bin_dirs"].([]any); len(dirs) > 0 {
			cni["bin_dir"] = dirs[0]
		}
	}
	// 1.7 refuses 1 where it wants 1.0.
	for plugin, key := range map[string]string{"io.containerd.internal.v1.tracing": "sampling_ratio", "io.containerd.gc.v1.scheduler": "pause_threshold"} {
		if whole, ok := lookup(plugins, plugin, key).(int64); ok {
			section, _ := plugins[plugin].(table)
			section[key] = float64(whole)
		}
	}
}

// unplugListeners moves the listeners, which are plugins in format 4, to their older tables.
func unplugListeners(settings, plugins table) {
	const server = "io.containerd.server.v1."
	for _, name := range []string{"grpc", "ttrpc", "debug", "metrics"} {
		merge(settings, table{name: plugins[server+name]})
		delete(plugins, server+name)
	}
	for _, key := range []string{"address", "tls_ca", "tls_cert", "tls_key", "tls_common_name"} {
		if value := lookup(plugins, server+"grpc-tcp", key); value != nil {
			merge(settings, table{"grpc": table{"tcp_" + key: value}})
		}
	}
	delete(plugins, server+"grpc-tcp")
}

// rejoin puts format 3's settings where containerd 1.7 has them.
func rejoin(plugins table) {
	for _, name := range split(plugins) {
		settings, _ := plugins[name].(table)
		delete(plugins, name)
		for key, value := range settings {
			old := table{key: value}
			switch key {
			case "snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers":
				old = table{"containerd": old}
			case "pinned_images":
				old = table{"sandbox_image": lookup(value, "sandbox")}
			}
			merge(plugins, table{criPlugin: old})
		}
	}
}
