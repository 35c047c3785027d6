// Package checkpoint is the record of what the agent has done since the machine booted.
//
// It is for people and for `agent status`. No step decides anything by it, so losing it
// loses only timings and past errors. It holds no secret, and anyone may read it.
package checkpoint

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	// FormatVersion is the version of the file that this agent writes.
	FormatVersion = 1
	// Path is the checkpoint on disk.
	Path = host.StateDir + "/checkpoint.json"
	// LivePath is its copy in memory, which can still be written when the disk is full.
	LivePath = host.RunDir + "/checkpoint.json"
)

// Record is the content of the checkpoint.
type Record struct {
	FormatVersion int    `json:"formatVersion"`
	AgentVersion  string `json:"agentVersion"`
	// PID is the daemon that wrote it, during the boot BootID, which began at BootTime.
	PID      int       `json:"pid"`
	BootID   string    `json:"bootID"`
	BootTime time.Time `json:"bootTime,omitzero"`
	Updated  time.Time `json:"updated"`

	Identity
	// Resolved says that Steps is the node's whole list. Until the spec is known it holds only
	// the steps that find it.
	Resolved bool            `json:"resolved"`
	Steps    []engine.Status `json:"steps"`
	// Steward holds the cluster-wide steps while this node has the Lease.
	Steward []engine.Status `json:"steward,omitempty"`
	// Warnings are about the checkpoint itself: it was damaged, or can't be written.
	Warnings []string `json:"warnings,omitempty"`
}

// Identity says which node of which cluster this is, as far as that is known.
type Identity struct {
	InstanceID string `json:"instanceID,omitempty"`
	Zone       string `json:"zone,omitempty"`
	Address    string `json:"address,omitempty"`
	Cluster    string `json:"cluster,omitempty"`
	ClusterID  string `json:"clusterID,omitempty"`
	Profile    string `json:"profile,omitempty"`
	Role       string `json:"role,omitempty"`
	NodeName   string `json:"nodeName,omitempty"`
	Adopted    bool   `json:"adopted,omitempty"`
	// Revision is the one in force on the node.
	Revision string `json:"revision,omitempty"`
	// Kubernetes, Kubelet and Containerd are the installed versions, written like 1.34.3. Kubernetes is
	// that of kubeadm, and so of a control plane's static pods.
	Kubernetes string `json:"kubernetes,omitempty"`
	Kubelet    string `json:"kubelet,omitempty"`
	Containerd string `json:"containerd,omitempty"`
}

// Ready reports whether the node works now: every step that it can't do without has settled, and
// those include the ones that judge its health.
func (r Record) Ready() bool {
	return r.Resolved && !slices.ContainsFunc(r.Steps, func(s engine.Status) bool { return !s.Advisory && !s.State.Settled() })
}

// SetUp reports whether the node has finished setting itself up, however healthy it is.
func (r Record) SetUp() bool {
	return r.Resolved && !slices.ContainsFunc(r.Steps, func(s engine.Status) bool { return !s.Advisory && s.Health == "" && !s.State.Settled() })
}

// ClusterHealth returns the steps by which a control plane judges the cluster.
func (r Record) ClusterHealth() []engine.Status {
	return slices.DeleteFunc(slices.Clone(r.Steps), func(s engine.Status) bool { return s.Health != engine.ClusterHealth })
}

// ClusterVerdict reports whether all of those steps are done. There is no verdict on a worker, nor
// while some have yet to look and none has found trouble.
func (r Record) ClusterVerdict() (healthy, judged bool) {
	steps := r.ClusterHealth()
	healthy = len(steps) > 0
	for _, s := range steps {
		if looking := s.Error == nil && (s.State == engine.Pending || s.State == engine.Running); looking {
			healthy = false
		} else if s.State != engine.Done {
			return false, true
		}
	}
	return healthy, healthy
}

// Parse reads a checkpoint.
func Parse(data []byte) (Record, error) {
	var r Record
	if err := json.Unmarshal(data, &r); err != nil {
		return Record{}, fmt.Errorf("it is damaged: %w", err)
	}
	if r.FormatVersion != FormatVersion {
		return Record{}, fmt.Errorf("it has format version %d, and this agent reads version %d", r.FormatVersion, FormatVersion)
	}
	return r, nil
}

// Load reads the machine's checkpoint. The error is fs.ErrNotExist if the agent has never run.
func Load(v host.View) (Record, error) {
	if r, err := load(v, LivePath); err == nil {
		return r, nil
	}
	return load(v, Path)
}

func load(v host.View, name string) (Record, error) {
	data, err := v.ReadFile(name)
	if err != nil {
		return Record{}, err
	}
	r, err := Parse(data)
	if err != nil {
		return Record{}, fmt.Errorf("%s: %w", name, err)
	}
	return r, nil
}

// ThisBoot reports whether r was written since the machine last booted.
func (r Record) ThisBoot(v host.View) bool { return r.BootID == host.BootID(v) }

// DaemonRunning reports whether the daemon that wrote r is still there.
func (r Record) DaemonRunning(v host.View) bool {
	return r.ThisBoot(v) && v.Exists(fmt.Sprintf("/proc/%d", r.PID))
}
