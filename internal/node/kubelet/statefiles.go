package kubelet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/unit"
)

// The kubelet's CPU manager and memory manager each keep a state file, and the kubelet exits rather
// than use one that disagrees with its settings or with the machine. A file that agrees must stay:
// it says which CPUs and memory the running containers were given.

// stateFile is what the agent reads of either file.
type stateFile struct {
	Policy string `json:"policyName"`

	SharedCPUs string `json:"defaultCpuSet"`
	// Entries holds a CPU set for each container in the CPU manager's file, and a list in the other.
	Entries    map[string]map[string]json.RawMessage `json:"entries"`
	PodEntries map[string]struct {
		CPUs string `json:"cpuSet"`
	} `json:"podEntries"`

	NUMANodes map[int32]struct {
		Memory map[corev1.ResourceName]struct {
			Reserved int64 `json:"systemReserved"`
		} `json:"memoryMap"`
	} `json:"machineState"`

	// Data is all of the above again, as JSON. Kubernetes 1.37 has some fields only there.
	Data string `json:"data"`
}

type manager struct {
	file, policy string
	// refusal is the start of the kubelet's error when it can't use the file.
	refusal string
	fits    func(stateFile) bool
}

// staleState is a state file that the kubelet would refuse, and why.
type staleState struct{ path, reason string }

// findStale returns the state files in dir that a kubelet configured as a would refuse. Unless the
// kubelet is about to start, only the policies are compared: a running kubelet changes the rest in
// several writes. exit is the kubelet's last error, which covers what can't be foreseen from its
// settings, such as a change in the machine's memory.
func findStale(v host.View, dir string, a allocation, starting bool, exit string) []staleState {
	var stale []staleState
	for _, m := range []manager{
		{"cpu_manager_state", a.CPUPolicy, "start cpu manager error", func(s stateFile) bool { return s.fitsCPUs(v, a) }},
		{"memory_manager_state", a.MemoryPolicy, "start memory manager error", func(s stateFile) bool { return s.fitsMemory(a) }},
	} {
		name := path.Join(dir, m.file)
		data, err := v.ReadFile(name)
		if err != nil {
			continue
		}
		var s stateFile
		if err = json.Unmarshal(data, &s); err == nil && s.Data != "" {
			err = json.Unmarshal([]byte(s.Data), &s)
		}
		switch understood := err == nil && s.Policy != ""; {
		case understood && s.Policy != m.policy:
			stale = append(stale, staleState{name, fmt.Sprintf("it is for the policy %q, not %q", s.Policy, m.policy)})
		case understood && starting && !m.fits(s):
			stale = append(stale, staleState{name, "it is for other reservations or another machine"})
		case strings.Contains(exit, m.refusal):
			stale = append(stale, staleState{name, "the kubelet refuses it"})
		}
	}
	return stale
}

// fitsCPUs follows validateState of the kubelet's static CPU policy. It returns true if it lacks the
// facts to decide.
func (s stateFile) fitsCPUs(v host.View, a allocation) bool {
	text, readErr := v.ReadFile("/sys/devices/system/cpu/online")
	online, onlineErr := cpuset.Parse(strings.TrimSpace(string(text)))
	shared, sharedErr := cpuset.Parse(s.SharedCPUs)
	reserved, reservedErr := cpuset.Parse(a.ReservedCPUs)
	if errors.Join(readErr, onlineErr, sharedErr, reservedErr) != nil || shared.IsEmpty() {
		return true
	}
	known := shared.Union(s.assignedCPUs())
	switch strict, _ := strconv.ParseBool(a.CPUOptions["strict-cpu-reservation"]); {
	case !strict:
		return known.Equals(online) && reserved.IsSubsetOf(shared)
	case reserved.IsEmpty():
		return known.IsSubsetOf(online) && online.Size()-known.Size() == a.reservedCPUCount()
	}
	return known.Equals(online.Difference(reserved))
}

func (s stateFile) assignedCPUs() cpuset.CPUSet {
	assigned := cpuset.New()
	add := func(text string) {
		if cpus, err := cpuset.Parse(text); err == nil {
			assigned = assigned.Union(cpus)
		}
	}
	for _, containers := range s.Entries {
		for _, quoted := range containers {
			add(strings.Trim(string(quoted), `"`))
		}
	}
	for _, pod := range s.PodEntries {
		add(pod.CPUs)
	}
	return assigned
}

func (s stateFile) fitsMemory(a allocation) bool {
	for number, node := range s.NUMANodes {
		for kind, memory := range node.Memory {
			if memory.Reserved != a.reservedBytes(number, kind) {
				return false
			}
		}
	}
	return true
}

// withoutState extends the unit's finding to remove stale state files while the kubelet is stopped.
// The new settings are written after that, so wherever a crash falls, the next check sees either
// the same difference again, or only a kubelet to start.
func withoutState(service engine.Finding, state host.UnitState, stale []staleState) engine.Finding {
	var changes []host.Change
	for _, s := range stale {
		changes = append(changes, host.Change{Summary: "remove " + s.path + ": " + s.reason})
	}
	changes = append(changes, service.Changes...)
	if restart := unit.Restart(Unit, state); state.Started() && !slices.Contains(changes, restart) {
		changes = append(changes, restart)
	}
	return engine.Finding{Changes: changes, Apply: engine.OnMachine(func(ctx context.Context, m *host.Machine) error {
		if state.Started() {
			if err := m.Units.Stop(ctx, Unit); err != nil {
				return err
			}
		}
		for _, s := range stale {
			if err := m.Remove(s.path); err != nil {
				return err
			}
		}
		if err := service.Apply.Run(ctx, m); err != nil {
			return err
		}
		// Until the node has joined, the unit's own action starts no kubelet that is stopped.
		if now, err := m.Unit(ctx, Unit); err != nil || now.Started() || !state.Started() {
			return err
		}
		return m.Units.Start(ctx, Unit)
	})}
}
