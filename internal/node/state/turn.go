package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// TurnPath is the record of the node's turns in rollouts. It exists from the first turn on.
const TurnPath = host.StateDir + "/turn.json"

const turnFormat = 1

// Turns says which revision a node holds, and how far its present turn has come. A stage is written
// before any of the work that it permits, so the node can go on, or go back, with nothing but its disk.
type Turns struct {
	Format int      `json:"format"`
	Held   Revision `json:"held"`
	// Turn is the present turn, or the last.
	Turn Turn `json:"turn"`

	// Corrected and Rebooted are as in revision.Report.
	Corrected int   `json:"corrected,omitempty"`
	Rebooted  int64 `json:"rebooted,omitempty"`
	// Reverted says that the node has gone back to files which differ from its spec. A boot leaves them.
	Reverted bool `json:"reverted,omitempty"`
	// Halfway says that a control plane holds an upgrade's spec, and still has the kubelet from before.
	Halfway bool `json:"halfway,omitempty"`
	// OwesDrain says that the spec has settings for that kubelet which need a drain.
	OwesDrain bool `json:"owesDrain,omitempty"`
	// Rescue is the last revision that the node has tried to take by itself. It tries each only once.
	Rescue string `json:"rescue,omitempty"`

	// The rest is what turns have left to be cleared away. Each is recorded before it is made.
	Cordoned  bool     `json:"cordoned,omitempty"`
	Excluded  bool     `json:"excluded,omitempty"` // from load balancers
	Claimed   bool     `json:"claimed,omitempty"`
	Saved     bool     `json:"saved,omitempty"`
	OldImages []string `json:"oldImages,omitempty"`
}

// Revision is a spec's text, and the profile that it gives this node.
type Revision struct {
	Spec    []byte `json:"spec"`
	Profile string `json:"profile"`
}

// Origin says who has begun a turn.
type Origin string

// The origins of a turn.
const (
	Ordered Origin = ""
	ByHand  Origin = "apply"
	Rescue  Origin = "rescue"
)

// Turn is one move of a node from what it holds to something else.
type Turn struct {
	// Order has the ID of the steward's last order, also in a turn of another origin.
	Order  revision.Order `json:"order"`
	Origin Origin         `json:"origin,omitempty"`
	Stage  revision.Stage `json:"stage"`
	// Since is when the stage began, and Applied when the node began to change.
	Since   time.Time `json:"since"`
	Applied time.Time `json:"applied,omitzero"`
	BootID  string    `json:"bootID,omitempty"`
	// Starts counts the starts of the agent since Applied.
	Starts int `json:"starts,omitempty"`

	Next         Revision      `json:"next,omitzero"`
	Timeout      time.Duration `json:"timeout,omitempty"`
	DrainTimeout time.Duration `json:"drainTimeout,omitempty"`
	// Downloads and Drains say what must be done before the node changes.
	Downloads bool `json:"downloads,omitempty"`
	Drains    bool `json:"drains,omitempty"`
	// DefersDrain says that the turn leaves a later one to restart the kubelet, which must drain for that.
	DefersDrain bool `json:"defersDrain,omitempty"`
	// Permits names the programs that the turn may restart, and Restarts those that it must.
	Permits  []string `json:"permits,omitempty"`
	Restarts []string `json:"restarts,omitempty"`
	// Restarted says that this stage has restarted the programs in Restarts.
	Restarted bool `json:"restarted,omitempty"`
	// Before names the steps that were in trouble before the turn.
	Before []string `json:"before,omitempty"`
	// Replaces lists the images that are of no more use if the turn succeeds.
	Replaces []string `json:"replaces,omitempty"`

	// These are as in revision.Turn.
	Etcd string `json:"etcd,omitempty"`
	Why  string `json:"why,omitempty"`
	Hint string `json:"hint,omitempty"`
}

// InForce returns the revision that the node's steps follow.
func (t Turns) InForce() Revision {
	if t.Turn.Stage == revision.Applying {
		return t.Turn.Next
	}
	return t.Held
}

// Leave is permission: what a node's steps may do beyond their everyday work.
type Leave struct {
	// Versions are those to install, and Restarts the programs that may be restarted.
	Versions revision.Versions
	Restarts []string
	// ByHand says that a person has asked for the repairs, which overrules report mode.
	ByHand bool
	// NotAtBoot forbids the restarts that a node may otherwise make from its boot until it is first ready.
	NotAtBoot bool
}

// Leave returns what the present turn allows.
func (t Turns) Leave() Leave {
	switch turn := t.Turn; {
	case turn.Stage == revision.Applying:
		return Leave{Versions: turn.Order.Versions, Restarts: turn.Permits, ByHand: turn.Origin == ByHand, NotAtBoot: true}
	case turn.Stage == revision.Recovering && turn.Order.Restarts != revision.All:
		// After a correction, the old spec too would undo the files that have just been put back.
		return Leave{Restarts: turn.Permits, NotAtBoot: true}
	}
	return Leave{NotAtBoot: t.Reverted || t.Halfway || t.Turn.Stage == revision.GoingBack}
}

// ReadTurns returns the zero Turns if the file is missing or damaged. The node then stays on the spec
// that it last saved.
func ReadTurns(v host.View) (Turns, error) {
	data, err := v.ReadFile(TurnPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Turns{}, nil
	}
	if err != nil {
		return Turns{}, err
	}
	var t Turns
	damaged := json.Unmarshal(data, &t) != nil
	if t.Format > turnFormat {
		return Turns{}, fault.Fail("%s has format %d, and this agent knows %d", TurnPath, t.Format, turnFormat).
			Hint("install the newer agent again")
	}
	if damaged || t.Format != turnFormat {
		return Turns{}, nil
	}
	return t, nil
}

// Write stores the record durably. Only root can read it, as a spec may hold a proxy's password.
func (t Turns) Write(records host.Records) error {
	t.Format = turnFormat
	data, err := json.MarshalIndent(t, "", "  ")
	if err == nil {
		err = records.Write(host.File{Path: TurnPath, Data: append(data, '\n'), Mode: 0o600})
	}
	if err != nil {
		return fmt.Errorf("record the turn's stage %s: %w", t.Turn.Stage, err)
	}
	return nil
}
