package validate

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

// mapEntry is a value in one of the kubelet's maps. Its place is a key of kubelet.config, or a whole flag.
type mapEntry struct {
	at   *yamldoc.Value
	text string
}

// kubeletMap returns a map of kubelet.config, or the flag that overrides it. In the flag, the
// separator stands between each key and its value.
func (p profile) kubeletMap(field, flag, separator string) map[string]mapEntry {
	entries := map[string]mapEntry{}
	v := p.kubeletFlag(flag)
	if !given(v) {
		for _, entry := range p.entries("kubelet", "config", field) {
			if !entry.Null() {
				entries[entry.Key] = mapEntry{entry, entry.Text()}
			}
		}
	}
	for _, pair := range words(v) {
		if key, text, ok := strings.Cut(pair, separator); ok {
			entries[strings.TrimSpace(key)] = mapEntry{v, strings.TrimSpace(text)}
		} else if pair != "" {
			p.refuse(v, "the kubelet exits on %s; write KEY%sVALUE, or use kubelet.config.%s", yamldoc.Quote(pair), separator, field)
		}
	}
	return entries
}

// checkEntries refuses keys that are not among the known ones, and calls check for the others.
func (p profile) checkEntries(entries map[string]mapEntry, known []string, check func(key string, e mapEntry)) {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if slices.Contains(known, key) {
			check(key, entries[key])
		} else {
			p.refuse(entries[key].at, "the kubelet exits on the unknown key %s; want %s", yamldoc.Quote(key), yamldoc.OneOf(known))
		}
	}
}

func (p profile) checkReservations() {
	kube, system := p.kubeletMap("kubeReserved", "kube-reserved", "="), p.kubeletMap("systemReserved", "system-reserved", "=")
	for _, reserved := range []map[string]mapEntry{kube, system} {
		p.checkEntries(reserved, []string{"cpu", "memory", "ephemeral-storage", "pid"}, func(_ string, e mapEntry) { p.checkQuantity(e.at, e.text) })
	}
	// The agent's own reservation holds unless the spec replaces it: by its key, or with the flag.
	_, replaced := kube["cpu"]
	replaced = replaced || given(p.kubeletFlag("kube-reserved"))
	noCPU := replaced && !strings.ContainsAny(kube["cpu"].text+system["cpu"].text, "123456789")
	if v := p.kubeletSetting("cpuManagerPolicy", "cpu-manager-policy"); v.Text() == "static" && noCPU && p.kubeletSetting("reservedSystemCPUs", "reserved-cpus").Empty() {
		p.refuse(v, "the kubelet exits if the static policy has no reserved CPU; set kubeReserved.cpu above 0, or reservedSystemCPUs")
	}
}

func (p profile) checkEvictions() {
	signals := []string{
		"memory.available", "allocatableMemory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree",
		"containerfs.available", "containerfs.inodesFree", "pid.available",
	}
	checkAmount := func(_ string, e mapEntry) {
		if text, isShare := strings.CutSuffix(e.text, "%"); !isShare {
			p.checkQuantity(e.at, text)
		} else if share, err := strconv.ParseFloat(text, 64); err != nil || share < 0 || share > 100 {
			p.refuse(e.at, "want a share from 0%% to 100%%, or a quantity")
		}
	}
	gracePeriods := p.kubeletMap("evictionSoftGracePeriod", "eviction-soft-grace-period", "=")
	p.checkEntries(gracePeriods, signals, func(_ string, e mapEntry) {
		if d, err := time.ParseDuration(e.text); err != nil || d < 0 {
			p.refuse(e.at, "want a duration with its unit, such as 90s")
		}
	})
	p.checkEntries(p.kubeletMap("evictionHard", "eviction-hard", "<"), signals, checkAmount)
	p.checkEntries(p.kubeletMap("evictionMinimumReclaim", "eviction-minimum-reclaim", "="), signals, checkAmount)
	p.checkEntries(p.kubeletMap("evictionSoft", "eviction-soft", "<"), signals, func(signal string, e mapEntry) {
		checkAmount(signal, e)
		if off := e.text == "0%" || e.text == "100%"; !off && gracePeriods[signal].text == "" {
			p.refuse(e.at, "the kubelet exits unless evictionSoftGracePeriod has %s too", signal)
		}
	})
}

const listsAreAppended = "a profile's list is appended to that of the defaults, so set it in only one of them"

func (p profile) checkEnforcement() {
	seen := map[string]bool{}
	for _, v := range p.kubeletList("enforceNodeAllocatable", "enforce-node-allocatable") {
		for _, word := range words(v) {
			switch kind, _, _ := strings.Cut(word, "-"); strings.TrimSuffix(word, "-compressible") {
			case "pods", "none":
			case "system-reserved", "kube-reserved":
				if p.kubeletSetting(kind+"ReservedCgroup", kind+"-reserved-cgroup").Empty() {
					p.refuse(v, "%s needs %sReservedCgroup", word, kind)
				}
			default:
				p.refuse(v, "unknown value %s; want pods, system-reserved, kube-reserved or none", yamldoc.Quote(word))
			}
			if seen[word] || seen["none"] || word == "none" && len(seen) > 0 {
				p.refuse(v, "the kubelet exits if a value is repeated, or if none is not alone; %s", listsAreAppended)
			}
			seen[word] = true
		}
	}
	enforced := !given(p.kubeletSetting("enforceNodeAllocatable", "enforce-node-allocatable")) || len(seen) > 0 && !seen["none"]
	if v := p.kubeletSetting("cgroupsPerQOS", "cgroups-per-qos"); isFalse(v) && enforced {
		p.refuse(v, "the kubelet exits unless enforceNodeAllocatable is [none] too")
	}
}

func (p profile) checkReservedMemory() {
	reservations := p.kubeletList("reservedMemory", "reserved-memory")
	if v := p.kubeletSetting("memoryManagerPolicy", "memory-manager-policy"); v.Text() == "Static" && len(reservations) == 0 {
		p.refuse(v, "the Static policy needs reservedMemory")
	}
	type reservation struct {
		node     float64
		resource string
	}
	lines := map[reservation]int{}
	for _, v := range reservations {
		for _, limit := range v.Get("limits").Children {
			r := reservation{number(v.Get("numaNode"), 0), limit.Key}
			if line, repeated := lines[r]; repeated {
				p.refuse(limit, "line %d reserves this for NUMA node %v too, and the kubelet exits on that; %s", line, r.node, listsAreAppended)
			}
			lines[r] = limit.Line
		}
	}
}
