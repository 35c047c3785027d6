package validate

import (
	"maps"
	"slices"

	"github.com/nodeboot/nodeboot/internal/host/system/kernel"
)

func (p profile) checkSysctls() {
	spellings := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(p.Sysctls)) {
		at, value := p.at("sysctls", key), p.Sysctls[key]
		if name := kernel.Forwarding().ChangedBy(key, value); name != "" {
			p.refuse(at, "pods and Services need %s to be 1; leave this out, as the agent sets it", name)
		}
		if name := kernel.KubeletDefaults().ChangedBy(key, value); name != "" && p.Kubelet.ProtectsKernelDefaults() {
			p.refuse(at, "with protectKernelDefaults the kubelet exits unless %s is %s; leave one of the two out", name, kernel.KubeletDefaults()[name])
		}
		if other, ok := spellings[kernel.Dotted(key)]; ok && p.Sysctls[other] != value {
			p.refuse(at, "%s is the same setting, and has another value; spell both alike", other)
		}
		spellings[kernel.Dotted(key)] = key
	}
}
