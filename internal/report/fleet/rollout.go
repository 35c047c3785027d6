package fleet

import (
	"fmt"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/report/facts"
	"github.com/nodeboot/nodeboot/internal/report/redact"
)

// Rollout is the steward's account of one rollout, safe to print.
type Rollout struct {
	Phase  rendezvous.Phase `json:"phase"`
	Number int              `json:"number,omitempty"`
	// Revision is the one that it leads to, or that the steward has refused or holds back. Upgrade is the
	// Kubernetes version that it installs.
	Revision string             `json:"revision,omitempty"`
	Upgrade  string             `json:"upgrade,omitempty"`
	Reboot   *rendezvous.Reboot `json:"reboot,omitempty"`
	Stage    string             `json:"stage,omitempty"`
	Why      string             `json:"why,omitempty"`
	Hint     string             `json:"hint,omitempty"`
	Began    time.Time          `json:"began,omitzero"`
	Moved    time.Time          `json:"moved,omitzero"`
	// Updated counts the Nodes that need no further turn, out of Total.
	Updated int                     `json:"updated"`
	Total   int                     `json:"total"`
	Turns   []rendezvous.TurnHolder `json:"turns,omitempty"`
}

// RolloutOf returns what people are shown of an account. Why and Hint may have several lines.
func RolloutOf(a rendezvous.Rollout) Rollout {
	r := Rollout{
		Phase: rendezvous.Phase(oneLine(string(a.Phase))), Number: a.Number, Revision: a.Seen, Upgrade: oneLine(a.Upgrade), Stage: oneLine(a.Stage),
		Why: redact.Controls(redact.Secrets(a.Why)), Hint: redact.Controls(redact.Secrets(a.Hint)),
		Began: a.Began.UTC(), Moved: a.Moved.UTC(), Updated: a.Updated, Total: a.Nodes,
	}
	if a.Seen != a.Target {
		r.Upgrade = "" // that and any reboot belong to the rollout before
	} else if a.Reboot != nil {
		r.Reboot = &rendezvous.Reboot{ID: a.Reboot.ID, Profile: oneLine(a.Reboot.Profile)}
	}
	for _, turn := range a.Turns {
		r.Turns = append(r.Turns, rendezvous.TurnHolder{Instance: oneLine(turn.Instance), Stage: oneLine(turn.Stage)})
	}
	return r
}

// Headline says what is rolled out, and its phase.
func (r Rollout) Headline() string {
	subject := "The rollout of revision " + r.Revision
	switch {
	case r.Upgrade != "":
		subject = "The upgrade to Kubernetes " + r.Upgrade + " (revision " + r.Revision + ")"
	case r.Reboot != nil && r.Reboot.Profile != "":
		subject = "The reboot of the profile " + r.Reboot.Profile
	case r.Reboot != nil:
		subject = "The reboot of every node"
	}
	return subject + " is " + string(r.Phase)
}

// Progress says how far the rollout has come. It is empty if that isn't known.
func (r Rollout) Progress() string {
	count := ""
	if r.Total > 0 {
		count = fmt.Sprintf("%d of %d nodes updated", r.Updated, r.Total)
	}
	return facts.Line(facts.Labelled("stage", r.Stage), count, facts.Labelled("began", age(r.Began)), facts.Labelled("moved", age(r.Moved)))
}
