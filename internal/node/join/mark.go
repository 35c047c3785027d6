package join

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/node/kubelet"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// MarkPath lies with what it describes, so that clearing the agent's own state doesn't lose it.
const MarkPath = "/etc/kubernetes/nodeboot/mark.json"

const markFormat = 1

// Stage says how far a node has come. Each is written before the work that it permits, and only
// once all that it vouches for is on the disk.
type Stage string

const (
	// Preparing: kubeadm's files may be incomplete. On a control plane, nothing has run from them.
	Preparing Stage = "preparing"
	// Abandoned: this attempt's etcd ran, holds no vote in the published cluster, and is to be set aside.
	Abandoned Stage = "abandoned"

	// Founding: the files of a new cluster are whole, and nobody else knows of it.
	Founding Stage = "founding"
	// Committing: the cluster may have been published. Only the record can say that it wasn't.
	Committing Stage = "committing"
	// Reviving: the shared PKI and etcd's data are those of a cluster being restored.
	Reviving Stage = "reviving"
	// Seeding: the cluster is this node's, and may lack kubeadm's objects.
	Seeding Stage = "seeding"

	// Queuing: a joining control plane's files are whole, but for etcd's manifest.
	Queuing Stage = "queuing"
	// Admitted: etcd has a learner for this node, which has never started.
	Admitted Stage = "admitted"
	// Learning: the learner may be running, and may have been promoted.
	Learning Stage = "learning"
	// Voting: the member has its vote.
	Voting Stage = "voting"

	// Joined is for ever: no stage follows it but by `agent reset` or `agent restore`.
	Joined Stage = "joined"
)

// Mark ties what kubeadm left on a disk to the instance and the cluster that it was made for.
// It holds no secret.
type Mark struct {
	Format       int    `json:"format"`
	Instance     string `json:"instance"`
	ClusterID    string `json:"clusterID"`
	ControlPlane bool   `json:"controlPlane"`
	Adopted      bool   `json:"adopted,omitempty"`
	Stage        Stage  `json:"stage"`
	CAHash       string `json:"caHash,omitempty"`
	// Input is a hash of the configuration that a founder's files were made from.
	Input string `json:"input,omitempty"`
	// MemberID and Peers are this node's etcd member, and the addresses of all, while it joins.
	MemberID uint64       `json:"memberID,omitempty,string"`
	Peers    []netip.Addr `json:"peers,omitempty"`
}

// ReadMark returns the zero Mark if there is none, or none that can be read. The disk is then
// judged by what else is on it, and nothing on it is the agent's to clear.
func ReadMark(v host.View) (Mark, error) {
	data, err := v.ReadFile(MarkPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Mark{}, nil
	}
	if err != nil {
		return Mark{}, err
	}
	var mark Mark
	if whole := json.Unmarshal(data, &mark) == nil && mark.Format > 0; !whole {
		return Mark{}, nil
	}
	if mark.Format > markFormat {
		return Mark{}, fault.Fail("%s has format %d, and this agent knows %d", MarkPath, mark.Format, markFormat).
			Hint("install the newer agent again")
	}
	return mark, nil
}

// Adopted reports whether something other than the agent made this machine a node.
func Adopted(v host.View) bool {
	if mark, _ := ReadMark(v); mark.Stage != "" {
		return mark.Adopted
	}
	return v.Exists(kubeadm.KubeletConf) && !v.Exists(kubelet.DropIn)
}

// BelongsTo refuses a disk that was marked for another instance.
func (mark Mark) BelongsTo(instance string) error {
	if mark.Stage == "" || mark.Instance == instance {
		return nil
	}
	return fault.Fail("this disk holds the node of instance %s, and this is %s: its image was made from a node that had joined", mark.Instance, instance).
		Hint("build images with agent bake; to use this copy anyway: agent reset, then systemctl start nodeboot")
}

// CheckData refuses a control plane whose etcd has run in the cluster, and whose data is now
// missing, as when its volume isn't mounted. That etcd would start an empty cluster under the real CA.
func (mark Mark) CheckData(v host.View) error {
	ran := slices.Contains([]Stage{Committing, Seeding, Voting, Joined}, mark.Stage)
	if !ran || !mark.ControlPlane || mark.Adopted || v.Exists(kubeadm.EtcdMemberDir) {
		return nil
	}
	return fault.Fail("this control plane has joined, but %s holds no data", kubeadm.EtcdDataDir).
		Hint("mount its volume again; or replace the instance; or, if it was the only one: agent restore")
}

// at returns the mark moved to another stage.
func (mark Mark) at(stage Stage) Mark {
	mark.Stage = stage
	return mark
}

func (mark Mark) write(m *host.Machine) error {
	data, err := json.MarshalIndent(mark, "", "  ")
	if err == nil {
		err = m.Write(host.File{Path: MarkPath, Data: append(data, '\n')})
	}
	if err != nil {
		return fmt.Errorf("record the stage %s: %w", mark.Stage, err)
	}
	return nil
}
