package kubelet

import (
	"bytes"
	"fmt"

	"github.com/nodeboot/nodeboot/internal/host"
)

// Machine is what the kubelet's settings take from the machine.
type Machine struct {
	CPUs, MemoryMiB int
	ResolvConf      string
}

// ReadMachine looks at the machine.
func ReadMachine(v host.View) (Machine, error) {
	cpus, memory, err := size(v)
	return Machine{CPUs: cpus, MemoryMiB: memory, ResolvConf: resolvConf(v)}, err
}

func size(v host.View) (cpus, memoryMiB int, err error) {
	// runtime.NumCPU would count only the CPUs in the agent's own affinity mask.
	cpuinfo, err := v.ReadFile("/proc/cpuinfo")
	if err != nil {
		return 0, 0, err
	}
	for line := range bytes.Lines(cpuinfo) {
		if bytes.HasPrefix(line, []byte("processor")) {
			cpus++
		}
	}
	meminfo, err := v.ReadFile("/proc/meminfo")
	if err != nil {
		return 0, 0, err
	}
	var kiB int
	if _, err := fmt.Sscanf(string(meminfo), "MemTotal: %d kB", &kiB); err != nil {
		return 0, 0, fmt.Errorf("/proc/meminfo: %w", err)
	}
	return cpus, kiB / 1024, nil
}

// resolvConf returns the file that pods' DNS settings come from. systemd-resolved's stub is on
// the loopback, where CoreDNS would find only itself.
func resolvConf(v host.View) string {
	const stock, resolved = "/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"
	if text, _ := v.ReadFile(stock); bytes.Contains(text, []byte("nameserver 127.0.0.53")) {
		return resolved
	}
	return stock
}
