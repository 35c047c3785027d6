package rendezvous

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// Rollout is the steward's account of the cluster's revisions. New nodes take their spec and their
// versions from it, and `agent rollout` shows it. The steward decides by its own copy in the cluster.
type Rollout struct {
	// Serial rises with each change, which tells the newer of two copies.
	Serial int64 `json:"serial"`
	// Number counts the rollouts that have begun.
	Number int `json:"number"`
	// Seen is the published revision as the steward last read it, also if it refused that.
	Seen string `json:"seen"`
	// Target is the revision that the present rollout leads to, or that the last one led to.
	Target string `json:"target"`
	// Upgrade is the Kubernetes version that the present rollout installs, if any.
	Upgrade string  `json:"upgrade,omitempty"`
	Reboot  *Reboot `json:"reboot,omitempty"`
	// Unrebooted is what was left of a reboot when the target ended it.
	Unrebooted Unrebooted `json:"unrebooted,omitzero"`

	Phase Phase `json:"phase"`
	// Held says that a person has paused rollouts.
	Held bool `json:"held,omitempty"`
	// Stage is the part of the rollout that is under way, such as "control-planes".
	Stage string `json:"stage,omitempty"`
	// Why says what the rollout waits for, or what halted it. Hint says what a person can do.
	Why  string `json:"why,omitempty"`
	Hint string `json:"hint,omitempty"`
	// Began is when the rollout began, and Moved when a node last finished a turn or the phase changed.
	Began time.Time `json:"began,omitzero"`
	Moved time.Time `json:"moved,omitzero"`
	// Updated counts the Nodes that need no further turn, out of Nodes.
	Updated int `json:"updated"`
	Nodes   int `json:"nodes"`
	// Turns lists the first few nodes that have a turn now.
	Turns []TurnHolder `json:"turns,omitempty"`

	// ControlPlanes and Workers are what a new node of that role starts with. The workers' revision is
	// the last that has completed.
	ControlPlanes Baseline `json:"controlPlanes"`
	Workers       Baseline `json:"workers"`
	// Addons is the revision that the add-ons and the steward's other steps follow.
	Addons string `json:"addons"`
	// History lists the revisions whose text is kept, oldest first.
	History []Revision `json:"history"`
	// Handled is the ID of the last Request that the steward has dealt with, and Refusal says why it
	// refused that one, if it did.
	Handled int64  `json:"handled,omitempty"`
	Refusal string `json:"refusal,omitempty"`

	Written time.Time `json:"-"` // by SSM's clock; set on reading
}

// Phase says whether a rollout moves.
type Phase string

const (
	// Done: every node that can be reached has the published revision.
	Done Phase = "done"
	// Going: the rollout moves, or waits for something that can come by itself.
	Going Phase = "going"
	// Paused: something waits for `agent rollout resume`.
	Paused Phase = "paused"
	// Halted: the revision has failed or was refused. A corrected spec, or resume, continues the rollout.
	Halted Phase = "halted"
)

// Reboot is a rollout that reboots the nodes of a profile, or all if that is empty.
type Reboot struct {
	ID      int64  `json:"id"`
	Profile string `json:"profile,omitempty"`
}

// Unrebooted counts the nodes that a Reboot of a profile has left.
type Unrebooted struct {
	Nodes   int    `json:"nodes"`
	Profile string `json:"profile,omitempty"`
}

// TurnHolder is a node that has a turn.
type TurnHolder struct {
	Instance string `json:"instance"`
	// Stage is a revision.Stage, or empty until the node has accepted its order.
	Stage string `json:"stage,omitempty"`
}

// Baseline is a revision, and the versions that have worked with it. Versions are written like 1.34.3.
type Baseline struct {
	Revision   string `json:"revision"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Etcd is the version of the oldest member.
	Etcd string `json:"etcd,omitempty"`
	// Issuers are the last few under which the cluster has signed tokens for AWS, or is about to.
	Issuers kubeadm.Issuers `json:"issuers,omitempty"`
	// Applied says that the static pods have been made from this revision. An earlier release accepted
	// changes to them that it never made.
	Applied bool `json:"applied,omitempty"`
}

// Revision is one entry of the history.
type Revision struct {
	Name string `json:"name"`
	// Slot says which parameter holds its text.
	Slot int `json:"slot"`
	// Kubernetes is its kubernetes.version.
	Kubernetes string    `json:"kubernetes,omitempty"`
	Time       time.Time `json:"time"`
	// Outcome is Done, Halted, or empty for a revision that has been neither.
	Outcome Phase `json:"outcome,omitempty"`
}

// Slots is how many revisions are kept. Control planes may overwrite parameters, but not delete them.
const Slots = 10

// MostTurnsListed limits Rollout.Turns.
const MostTurnsListed = 10

var revisionPattern = regexp.MustCompile(`^[0-9a-f]{8}$`)

func (r Rollout) valid() bool {
	names := []string{r.Seen, r.Target, r.Addons, r.ControlPlanes.Revision, r.Workers.Revision}
	return !slices.ContainsFunc(names, func(name string) bool { return !revisionPattern.MatchString(name) }) &&
		!slices.ContainsFunc(r.History, func(h Revision) bool { return h.Slot < 0 || h.Slot >= Slots })
}

// Find returns the history's entry for a revision.
func (r Rollout) Find(name string) (Revision, bool) {
	if at := slices.IndexFunc(r.History, func(h Revision) bool { return h.Name == name }); at >= 0 {
		return r.History[at], true
	}
	return Revision{}, false
}

// The account and the revisions lie below the join data, where every node may read and only control
// planes may write.
func (c *Records) rolloutName() string      { return c.joinName() + "/rollout" }
func (c *Records) slotName(slot int) string { return c.joinName() + "/spec-" + strconv.Itoa(slot) }

// Rollout returns the steward's account, and whether the read found one.
func (c *Records) Rollout(ctx context.Context) (Rollout, bool, error) {
	return c.rollout(ctx)
}

// RolloutAhead is Rollout for a node that has yet to join. The same call reads the join data, which spares
// JoinData a call of its own under [ssm.Sparingly].
func (c *Records) RolloutAhead(ctx context.Context) (Rollout, bool, error) {
	r, found, err := c.rollout(ctx, c.joinName(), c.state("cluster"))
	if err != nil && !aws.Throttled(err) { // only the account must be readable now
		return c.rollout(ctx)
	}
	return r, found, err
}

// rollout reads the account, and asks for the parameters named by ahead in the same call.
func (c *Records) rollout(ctx context.Context, ahead ...string) (Rollout, bool, error) {
	found, err := c.store.params.Get(ctx, append([]string{c.rolloutName()}, ahead...)...)
	p, ok := found[c.rolloutName()]
	if !ok {
		return Rollout{}, false, err
	}
	r, err := decode[Rollout](c.rolloutName(), p)
	r.Written = p.Modified
	return r, err == nil, err
}

// PutRollout replaces the account. It shortens the texts as far as it must.
func (c *Records) PutRollout(ctx context.Context, r Rollout) error {
	for limit := 1200; ; limit = limit * 7 / 8 {
		r.Why, r.Hint, r.Refusal = Shorten(r.Why, limit), Shorten(r.Hint, limit), Shorten(r.Refusal, limit)
		value, err := encode(r)
		if err != nil {
			return err
		}
		value = escapeBraces(value)
		if len(value) <= maxValue || limit == 0 {
			return c.store.params.Put(ctx, ssm.Write{Name: c.rolloutName(), Value: value, Overwrite: true})
		}
	}
}

// ErrNotKept is wrapped by the error for a revision whose text SSM doesn't hold.
var ErrNotKept = errors.New("SSM does not hold that revision")

// ReadRevision returns the text of a revision in the history.
func (c *Records) ReadRevision(ctx context.Context, r Revision) ([]byte, error) {
	name := c.slotName(r.Slot)
	p, ok, err := c.store.get(ctx, name)
	if err != nil {
		return nil, err
	}
	var text []byte
	if ok {
		// A text that is damaged or half replaced counts as missing, which has the steward write it again.
		if text, err = c.store.decodeSpec(ctx, name, p.Value); err != nil && !fault.Failed(err) && !errors.Is(err, ErrPartial) {
			return nil, err
		}
	}
	if revision.Name(text) != r.Name {
		return nil, fault.Wait("%w: %s is not in %s", ErrNotKept, r.Name, name)
	}
	return text, nil
}

// PutRevision stores a revision's text in a slot.
func (c *Records) PutRevision(ctx context.Context, slot int, text []byte) error {
	return c.store.putSpec(ctx, c.slotName(slot), text)
}
