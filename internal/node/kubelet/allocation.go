package kubelet

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	kubeletconfig "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// allocation is the part of the kubelet's configuration that its state files must agree with.
type allocation struct {
	CPUPolicy      string                            `json:"cpuManagerPolicy"`
	CPUOptions     map[string]string                 `json:"cpuManagerPolicyOptions"`
	ReservedCPUs   string                            `json:"reservedSystemCPUs"`
	KubeReserved   map[string]string                 `json:"kubeReserved"`
	SystemReserved map[string]string                 `json:"systemReserved"`
	MemoryPolicy   string                            `json:"memoryManagerPolicy"`
	ReservedMemory []kubeletconfig.MemoryReservation `json:"reservedMemory"`
}

// configLayers returns the kubelet's configuration files in the order in which it merges them, as
// they will be once wanted is written.
func configLayers(v host.View, wanted []host.File) [][]byte {
	dropIns := map[string][]byte{}
	entries, _ := v.ReadDir(ConfigDir) // there is none before the first apply
	for _, entry := range entries {
		dropIns[entry.Name()], _ = v.ReadFile(path.Join(ConfigDir, entry.Name()))
	}
	for _, f := range wanted {
		if path.Dir(f.Path) == ConfigDir {
			dropIns[path.Base(f.Path)] = f.Data
		}
	}
	shared, _ := v.ReadFile(kubeadm.KubeletConfigFile) // the join step reports a missing one
	layers := [][]byte{shared}
	for _, name := range slices.Sorted(maps.Keys(dropIns)) {
		if path.Ext(name) == ".conf" {
			layers = append(layers, dropIns[name])
		}
	}
	return layers
}

// layerCache saves parsing the same YAML every few seconds.
type layerCache[T any] struct {
	layers [][]byte
	parsed T
	err    error
}

func (c *layerCache[T]) get(layers [][]byte, parse func([][]byte) (T, error)) (T, error) {
	if !slices.EqualFunc(layers, c.layers, bytes.Equal) {
		c.layers = layers
		c.parsed, c.err = parse(layers)
	}
	return c.parsed, c.err
}

// allocation merges as the kubelet does: each file over the one before, and flags over all.
func (s Settings) allocation(layers [][]byte) (allocation, error) {
	var a allocation
	for _, layer := range layers {
		earlier := a.ReservedMemory
		a.ReservedMemory = nil // a list is replaced whole, where decoding would merge its items
		if err := yaml.Unmarshal(layer, &a); err != nil {
			return a, err
		}
		if a.ReservedMemory == nil {
			a.ReservedMemory = earlier
		}
	}
	for name, value := range s.Flags {
		var err error
		switch strings.ReplaceAll(name, "_", "-") {
		case "cpu-manager-policy":
			a.CPUPolicy = value
		case "cpu-manager-policy-options":
			a.CPUOptions = pairs(value)
		case "reserved-cpus":
			a.ReservedCPUs = value
		case "kube-reserved":
			a.KubeReserved = pairs(value)
		case "system-reserved":
			a.SystemReserved = pairs(value)
		case "memory-manager-policy":
			a.MemoryPolicy = value
		case "reserved-memory":
			a.ReservedMemory, err = parseReservedMemory(value)
		}
		if err != nil {
			return a, fmt.Errorf("--%s: %w", name, err)
		}
	}
	a.CPUPolicy, a.MemoryPolicy = cmp.Or(a.CPUPolicy, "none"), cmp.Or(a.MemoryPolicy, "None")
	return a, nil
}

// pairs reads a flag such as cpu=1,memory=1Gi.
func pairs(text string) map[string]string {
	values := map[string]string{}
	for pair := range strings.SplitSeq(text, ",") {
		if key, value, ok := strings.Cut(pair, "="); ok {
			values[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return values
}

// parseReservedMemory reads a flag such as 0:memory=1Gi,hugepages-1Gi=2Gi;1:memory=2Gi.
func parseReservedMemory(text string) ([]kubeletconfig.MemoryReservation, error) {
	var reservations []kubeletconfig.MemoryReservation
	for item := range strings.SplitSeq(text, ";") {
		number, amounts, _ := strings.Cut(item, ":")
		node, err := strconv.ParseInt(number, 10, 32)
		if err != nil {
			return nil, err
		}
		limits := corev1.ResourceList{}
		for name, amount := range pairs(amounts) {
			if limits[corev1.ResourceName(name)], err = resource.ParseQuantity(amount); err != nil {
				return nil, err
			}
		}
		reservations = append(reservations, kubeletconfig.MemoryReservation{NumaNode: int32(node), Limits: limits})
	}
	return reservations, nil
}

// reservedCPUCount is how many whole CPUs the static policy keeps from pods if none are named.
func (a allocation) reservedCPUCount() int {
	total := a.reserved(corev1.ResourceCPU)
	return int(total.Value()) // it rounds up
}

func (a allocation) reservedBytes(node int32, kind corev1.ResourceName) int64 {
	for _, r := range a.ReservedMemory {
		if amount, ok := r.Limits[kind]; ok && r.NumaNode == node {
			return amount.Value()
		}
	}
	return 0
}

// reserved is how much of a resource is kept from pods.
func (a allocation) reserved(name corev1.ResourceName) (total resource.Quantity) {
	for _, reserved := range []map[string]string{a.KubeReserved, a.SystemReserved} {
		if amount, err := resource.ParseQuantity(reserved[string(name)]); err == nil {
			total.Add(amount)
		}
	}
	return total
}
