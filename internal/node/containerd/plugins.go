package containerd

import (
	"maps"
	"slices"
	"strings"
)

// Format 3 split format 2's one CRI plugin in three, and the old name kept only the streaming server.
const (
	criPlugin     = "io.containerd.grpc.v1.cri"
	runtimePlugin = "io.containerd.cri.v1.runtime"
	imagesPlugin  = "io.containerd.cri.v1.images"
)

// split returns those of format 3's plugins that have settings.
func split(plugins table) []string {
	return slices.DeleteFunc([]string{runtimePlugin, imagesPlugin}, func(name string) bool { return plugins[name] == nil })
}

// moved returns the settings under the old name that format 3 has elsewhere.
func moved(plugins table) (settings []string) {
	old, _ := plugins[criPlugin].(table)
	for _, key := range slices.Sorted(maps.Keys(old)) {
		if !strings.Contains(key, "stream") && key != "disable_tcp_service" {
			settings = append(settings, criPlugin+"."+key)
		}
	}
	return settings
}

// rejoin puts format 3's settings where containerd 1.7 has them, so that one spec serves both.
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
