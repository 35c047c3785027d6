package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// JoinPath is the join state's file. It lies beside kubeadm's files, which it describes, so that
// clearing the agent's own directory doesn't lose it.
const JoinPath = "/etc/kubernetes/nodeboot/mark.json"

// JoinFormat is the version of the join state that this agent writes.
const JoinFormat = 1

// Stage says how far an init or a join has come. A stage is written once all the files that it
// relies on are synced, and before any of the work that it permits.
type Stage string

const (
	// Preparing: kubeadm's files may be incomplete. On a control plane, nothing has run from them.
	Preparing Stage = "preparing"
	// Abandoned: this attempt's etcd has run, but is no voter in the published cluster. Its files are to
	// be set aside.
	Abandoned Stage = "abandoned"

	// Founding: the files of a new cluster are complete, and nobody else knows of it.
	Founding Stage = "founding"
	// Committing: the cluster may have been published. Only the cluster record in SSM can show that it
	// wasn't.
	Committing Stage = "committing"
	// Restoring: this node holds the claim to restore, and a backup's files may be partly in place.
	Restoring Stage = "restoring"
	// Reviving: the shared PKI and etcd's data are those of a cluster being restored.
	Reviving Stage = "reviving"
	// Seeding: this node has founded or restored the cluster, which may still lack kubeadm's objects.
	Seeding Stage = "seeding"

	// Queuing: a joining control plane's files are complete, except for etcd's manifest.
	Queuing Stage = "queuing"
	// Admitted: etcd has a learner for this node, which has never started.
	Admitted Stage = "admitted"
	// Learning: the learner may be running, and may have been promoted.
	Learning Stage = "learning"
	// Voting: this node's etcd member is a voter.
	Voting Stage = "voting"

	// Joined is final: only `agent reset` and `agent restore` leave it.
	Joined Stage = "joined"
)

// Join is the join state. It says which instance and cluster kubeadm's files on this disk were made
// for, and how far the init or join has come. It holds no secret.
type Join struct {
	Format       int    `json:"format"`
	Instance     string `json:"instance"`
	ClusterID    string `json:"clusterID"`
	ControlPlane bool   `json:"controlPlane"`
	Adopted      bool   `json:"adopted,omitempty"`
	Stage        Stage  `json:"stage"`
	CAHash       string `json:"caHash,omitempty"`
	// Input is a hash of the configuration that a control plane's files were made from.
	Input string `json:"input,omitempty"`
	// Revival is set while a restored control plane is started.
	Revival *Revival `json:"revival,omitempty"`
	// MemberID is this node's etcd member, and Peers the addresses of all members. They are set while it
	// joins. In the Learning stage, Peers are the members that etcd's manifest lists.
	MemberID uint64       `json:"memberID,omitempty,string"`
	Peers    []netip.Addr `json:"peers,omitempty"`
}

// Revival is how a restored control plane's configuration was chosen.
type Revival struct {
	// FromSpec says that the static pods have the spec's flags, and not those that the cluster last ran with.
	FromSpec bool `json:"fromSpec,omitempty"`
	// DatabaseSize is in bytes. etcd's quota must leave room above it.
	DatabaseSize int64 `json:"databaseSize"`
}

// ReadJoin returns the zero Join if the file is missing or damaged. The node is then judged by
// kubeadm's own files, and the agent clears none of them.
func ReadJoin(v host.View) (Join, error) {
	data, err := v.ReadFile(JoinPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Join{}, nil
	}
	if err != nil {
		return Join{}, err
	}
	var j Join
	if whole := json.Unmarshal(data, &j) == nil && j.Format > 0; !whole {
		return Join{}, nil
	}
	if j.Format > JoinFormat {
		return Join{}, fault.Fail("%s has format %d, and this agent knows %d", JoinPath, j.Format, JoinFormat).
			Hint("install the newer agent again")
	}
	return j, nil
}

// BelongsTo refuses a disk whose node belongs to another instance.
func (j Join) BelongsTo(instance string) error {
	if j.Stage == "" || j.Instance == instance {
		return nil
	}
	return fault.Fail("this disk holds the node of instance %s, and this is %s: its image was made from a node that had joined", j.Instance, instance).
		Hint("build images with agent bake; to use this copy anyway: agent reset, then systemctl start nodeboot")
}

// Bound reports whether the node is tied to its cluster ID and role. Both may still change until the
// Preparing stage is over.
func (j Join) Bound() bool { return j.Stage != "" && j.Stage != Preparing }

// CheckData refuses a control plane whose etcd has run in the cluster, and whose data is now
// missing, as when its volume isn't mounted. That etcd would start an empty cluster under the real CA.
func (j Join) CheckData(v host.View) error {
	ran := slices.Contains([]Stage{Committing, Seeding, Voting, Joined}, j.Stage)
	if !ran || !j.ControlPlane || j.Adopted || v.Exists(kubeadm.EtcdMemberDir) {
		return nil
	}
	return fault.Fail("this control plane has joined, but %s holds no data, so etcd is kept from starting an empty cluster", kubeadm.EtcdDataDir).
		Hint("mount its volume again, or move member/ back; only if the data is lost for good, see docs/backup.md")
}

// At returns a copy at another stage.
func (j Join) At(stage Stage) Join {
	j.Stage = stage
	return j
}

// Write stores the join state durably.
func (j Join) Write(m *host.Machine) error {
	data, err := json.MarshalIndent(j, "", "  ")
	if err == nil {
		err = m.Write(host.File{Path: JoinPath, Data: append(data, '\n')})
	}
	if err != nil {
		return fmt.Errorf("record the stage %s: %w", j.Stage, err)
	}
	return nil
}
