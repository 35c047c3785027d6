package revision

import (
	"encoding/json"
	"fmt"
)

// The annotations of a Node through which it takes part in rollouts. The steward writes the first, and
// the node the second.
const (
	OrderAnnotation  = "nodeboot/order"
	ReportAnnotation = "nodeboot/report"
)

// format is the version of both annotations.
const format = 1

// Order gives a node its turn.
type Order struct {
	// ID is larger than that of every earlier order. A node ignores one that isn't, such as one that a
	// restore of etcd has brought back.
	ID int64 `json:"id"`
	// Rollout is the number of the rollout that the order belongs to.
	Rollout  int    `json:"rollout"`
	Revision string `json:"revision"`
	Versions `json:"versions,omitzero"`
	Restarts Permit `json:"restarts,omitempty"`
	// Canary has the node stay healthy for longer before it reports success.
	Canary bool `json:"canary,omitempty"`
	// Alone says that the cluster has no other node, so a drain would achieve nothing.
	Alone bool `json:"alone,omitempty"`
	// Outage says that a person has accepted that etcd, which has two members, loses its quorum for a moment.
	Outage bool `json:"outage,omitempty"`
	// Reboot, if set, is the ID of the request for which the node is drained and rebooted.
	Reboot int64 `json:"reboot,omitempty"`
	// FetchOnly has the node download and verify what the revision needs, and change nothing.
	FetchOnly bool `json:"fetchOnly,omitempty"`
	// Withdrawn has the node give the turn up, unless it has begun to restart programs. The node didn't accept
	// in time, or the rollout has halted or been replaced.
	Withdrawn bool `json:"withdrawn,omitempty"`
}

// Permit says which programs a turn may restart.
type Permit string

const (
	// AsNeeded permits the programs whose settings or versions the turn changes.
	AsNeeded Permit = ""
	// All also lets the turn correct differences that were there before it. A person has accepted those.
	All Permit = "all"
	// None leaves whatever needs a restart as drift.
	None Permit = "none"
)

// Stage says how far a turn has come.
type Stage string

// The stages of a turn. It ends in Done, Failed or Dropped.
const (
	Fetching   Stage = "fetching"
	Draining   Stage = "draining"
	Applying   Stage = "applying"
	GoingBack  Stage = "going-back"
	Recovering Stage = "recovering"
	Done       Stage = "done"
	Failed     Stage = "failed"
	// Dropped: the turn was given up for a newer revision, through no fault of its own.
	Dropped Stage = "dropped"
)

// Active reports whether a turn in this stage has begun, and not ended.
func (s Stage) Active() bool { return s != "" && s != Done && s != Failed && s != Dropped }

// Report is what a node says of itself. It is made from the record on the node's disk.
type Report struct {
	// Revision is the last that the node has held. During a turn it is the one from before.
	Revision string `json:"revision"`
	Profile  string `json:"profile"`
	// Versions are those that are installed. Etcd is taken from the image's tag.
	Versions `json:"versions,omitzero"`
	// Adopted says that the agent changes nothing on this node.
	Adopted bool `json:"adopted,omitempty"`
	// Pending names the programs with differences that wait for a restart.
	Pending []string `json:"pending,omitempty"`
	// Trouble names the first step that keeps the node from being ready. Worse says that some step is in
	// trouble which wasn't before the last turn.
	Trouble string `json:"trouble,omitempty"`
	Worse   bool   `json:"worse,omitempty"`
	// Corrected is the last rollout in which the node has finished a turn that permitted All.
	Corrected int `json:"corrected,omitempty"`
	// Rebooted is the last Order.Reboot that the node has carried out.
	Rebooted int64 `json:"rebooted,omitempty"`
	Turn     Turn  `json:"turn,omitzero"`
}

// Turn is a node's present or last turn.
type Turn struct {
	// ID is that of the last order which the node has accepted, and Rollout the number of its rollout.
	ID      int64 `json:"id,omitempty"`
	Rollout int   `json:"rollout,omitempty"`
	// Revision is the one that the turn is for.
	Revision string `json:"revision"`
	Stage    Stage  `json:"stage"`
	// Changed says that the turn has changed the node.
	Changed bool `json:"changed,omitempty"`
	// Etcd is the version that the revision would give this control plane. It is known once it has fetched.
	Etcd string `json:"etcd,omitempty"`
	// Why is what the turn waits for, or what made it fail, in the program's own words.
	Why  string `json:"why,omitempty"`
	Hint string `json:"hint,omitempty"`
}

// Annotation returns an Order or a Report as it is stored on the Node.
func Annotation[T Order | Report](value T) string {
	fields, _ := json.Marshal(value) // strings, numbers and booleans always encode
	return fmt.Sprintf(`{"format":%d,%s`, format, fields[1:])
}

// OrderOf returns the order among a Node's annotations, or the zero Order.
func OrderOf(annotations map[string]string) Order { return parse[Order](annotations[OrderAnnotation]) }

// ReportOf returns the report among a Node's annotations. It is zero if the node's agent makes none.
func ReportOf(annotations map[string]string) Report {
	return parse[Report](annotations[ReportAnnotation])
}

func parse[T Order | Report](text string) T {
	var value, none T
	var header struct{ Format int }
	if json.Unmarshal([]byte(text), &header) != nil || header.Format != format || json.Unmarshal([]byte(text), &value) != nil {
		return none
	}
	return value
}
