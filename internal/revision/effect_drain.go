package revision

import (
	"maps"
	"slices"
	"strings"
)

// movesContainers reports a change to where containers are kept, or to which CPUs, memory and cgroups they
// were given. The restarted program would lose track of those that run, or leave them on the old terms.
func (c comparison) movesContainers() bool {
	for _, setting := range [][2]string{
		{"cpuManagerPolicy", "cpu-manager-policy"}, {"cpuManagerPolicyOptions", "cpu-manager-policy-options"}, {"reservedSystemCPUs", "reserved-cpus"},
		{"memoryManagerPolicy", "memory-manager-policy"}, {"reservedMemory", "reserved-memory"},
		{"topologyManagerPolicy", "topology-manager-policy"}, {"topologyManagerScope", "topology-manager-scope"},
		{"cgroupDriver", "cgroup-driver"}, {"cgroupRoot", "cgroup-root"}, {"cgroupsPerQOS", "cgroups-per-qos"},
		{"containerRuntimeEndpoint", "container-runtime-endpoint"}, {"podLogsDir", ""}, {"userNamespaces", ""}, {"", "root-dir"},
	} {
		if c.changesKubelet(setting[0], setting[1]) {
			return true
		}
	}
	// The static policy takes the number of reserved CPUs from these.
	static := c.next.Kubelet.Config["cpuManagerPolicy"] == "static" || c.next.kubeletFlag("cpu-manager-policy") == "static"
	if static && (c.changesKubelet("kubeReserved", "kube-reserved") || c.changesKubelet("systemReserved", "system-reserved")) {
		return true
	}
	was, is := c.old.Containerd.Config, c.next.Containerd.Config
	return differ(was["root"], is["root"]) || differ(was["state"], is["state"]) ||
		differ(valuesOf(was, "snapshotter"), valuesOf(is, "snapshotter")) ||
		slices.Contains(valuesOf(was, "SystemdCgroup"), any(false)) != slices.Contains(valuesOf(is, "SystemdCgroup"), any(false))
}

func (c comparison) changesKubelet(field, flag string) bool {
	return differ(c.old.Kubelet.Config[field], c.next.Kubelet.Config[field]) || c.old.kubeletFlag(flag) != c.next.kubeletFlag(flag)
}

// kubeletFlag takes either spelling of a flag, as the kubelet does.
func (n nodeSpec) kubeletFlag(name string) string {
	for flag, value := range n.Kubelet.ExtraArgs {
		if dashed(flag) == name {
			return value
		}
	}
	return ""
}

func dashed(flag string) string { return strings.ReplaceAll(flag, "_", "-") }

// valuesOf finds a key at any depth, since each format of config.toml has it in another table.
func valuesOf(table map[string]any, key string) (found []any) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if inner, ok := table[name].(map[string]any); ok {
			found = append(found, valuesOf(inner, key)...)
		} else if name == key {
			found = append(found, table[name])
		}
	}
	return found
}
