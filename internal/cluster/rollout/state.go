// Package rollout is the steward's side of a rollout: it decides which node has the turn.
//
// [Next] makes every decision, from the stored [State] and from what the cluster shows now. It works
// out what is left to do from the live Nodes each time, so any steward can go on where another
// stopped. [Director] gathers the facts, stores the state, and hands out the orders.
package rollout

import (
	"maps"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
)

// State is all that the steward remembers of rollouts.
type State struct {
	rendezvous.Rollout

	// Orders are the turns that have been given and haven't ended, by the Node's name.
	Orders    map[string]Given `json:"orders,omitempty"`
	LastOrder int64            `json:"lastOrder,omitempty"`
	// Asks is what `agent rollout resume` would accept now.
	Asks Question `json:"asks,omitempty"`
	// Installed is the version that rollouts last installed. A node that was away then gets it later.
	Installed string `json:"installed,omitempty"`
	// BackedUpFor is the version of the last upgrade for which a backup was taken.
	BackedUpFor string `json:"backedUpFor,omitempty"`

	Progress Progress `json:"progress,omitzero"`
	Gate     Gate     `json:"gate,omitzero"`
}

// Given is an order, and when it was given.
type Given struct {
	revision.Order `json:"order"`
	At             time.Time `json:"at"`
	// Changes says that the turn does more than record the revision. Once it has begun, the node's report
	// no longer shows that.
	Changes bool `json:"changes,omitempty"`
}

// Question is something that only a person may accept.
type Question string

const (
	manualMode  Question = "manual"
	differences Question = "differences"
	removedAPIs Question = "removed-apis"
	twoMembers  Question = "two-members"
)

// Progress is how far the present rollout has come, where the Nodes don't show that.
type Progress struct {
	// Open is false once the rollout is over. Nodes that it missed still get their turn.
	Open     bool       `json:"open,omitempty"`
	Accepted []Question `json:"accepted,omitempty"`
	Checked  bool       `json:"checked,omitempty"`
	Fetched  bool       `json:"fetched,omitempty"`
	BackedUp bool       `json:"backedUp,omitempty"`
	// Keys says that the keys of the revision's new issuer are published.
	Keys bool `json:"keys,omitempty"`
	// Etcd is the version that the revision gives etcd.
	Etcd   string `json:"etcd,omitempty"`
	Addons bool   `json:"addons,omitempty"`
	// Worse is when a node that the rollout has changed was first seen to have got worse.
	Worse time.Time `json:"worse,omitzero"`
}

// Gate is the add-ons' part of the state.
type Gate struct {
	// Kubernetes is the version of kube-proxy and CoreDNS.
	Kubernetes string `json:"kubernetes,omitempty"`
	// Good is the last revision and version on which the add-ons were healthy.
	Good rendezvous.Baseline `json:"good,omitzero"`
	// Changing names the add-ons that may be restarted, and are judged.
	Changing []string `json:"changing,omitempty"`
	// Trailing says that only kube-proxy has pods left to replace, and that its first new one is good. From then
	// on the others aren't judged, since a drain moves their pods.
	Trailing bool `json:"trailing,omitempty"`
	// Mark changes whenever their update advances, which it last did at Since.
	Mark  string    `json:"mark,omitempty"`
	Since time.Time `json:"since,omitzero"`
}

// Begin returns the state of a cluster that has had no rollout, and runs on a revision.
func Begin(inForce revision.Opened, now time.Time) State {
	name := inForce.Name()
	baseline := rendezvous.Baseline{Revision: name}
	return State{
		Rollout: rendezvous.Rollout{
			Seen: name, Target: name, Addons: name, Phase: rendezvous.Done, ControlPlanes: baseline, Workers: baseline,
			History: []rendezvous.Revision{{Name: name, Kubernetes: inForce.Spec.Kubernetes.Version, Time: now, Outcome: rendezvous.Done}},
		},
		Gate: Gate{Good: baseline},
	}
}

// Recover returns the state that an account in SSM stands for. That is newer than the cluster's own
// after a restore of etcd. What the account doesn't tell is done again, or asked again.
func Recover(account rendezvous.Rollout) State {
	account.Written = time.Time{}
	s := State{Rollout: account}
	reached := []string{account.ControlPlanes.Revision, account.Workers.Revision, account.Addons}
	s.Progress.Open = slices.ContainsFunc(reached, func(name string) bool { return name != account.Target }) || account.Upgrade != "" || account.Reboot != nil
	// The workers' baseline moves only once the add-ons have been judged, so it is the last that is known to be good.
	s.Gate = Gate{Kubernetes: account.Workers.Kubernetes, Good: account.Workers}
	if s.addonsBegun() {
		s.Gate.Kubernetes = account.ControlPlanes.Kubernetes
	}
	return s
}

func (s State) clone() State {
	s.Orders, s.History = maps.Clone(s.Orders), slices.Clone(s.History)
	s.Progress.Accepted = slices.Clone(s.Progress.Accepted)
	return s
}

// addonsBegun reports whether the add-ons have been told to take the target, and have yet to prove it.
func (s State) addonsBegun() bool { return s.Addons == s.Target && s.Gate.Good.Revision != s.Target }

func (s State) accepted(q Question) bool { return slices.Contains(s.Progress.Accepted, q) }

// remember puts a revision last in the history. It takes the slot of the oldest that nothing needs.
func (s *State) remember(entry rendezvous.Revision) {
	needed := []string{s.Target, s.Addons, s.Gate.Good.Revision, s.ControlPlanes.Revision, s.Workers.Revision}
	at := slices.IndexFunc(s.History, func(h rendezvous.Revision) bool { return h.Name == entry.Name })
	if at < 0 && len(s.History) == rendezvous.Slots {
		at = slices.IndexFunc(s.History, func(h rendezvous.Revision) bool { return !slices.Contains(needed, h.Name) })
	}
	if entry.Slot = len(s.History); at >= 0 {
		entry.Slot = s.History[at].Slot
		s.History = slices.Delete(s.History, at, at+1)
	}
	s.History = append(s.History, entry)
}

// conclude records in the history what has become of the target.
func (s *State) conclude(outcome rendezvous.Phase) {
	for i, h := range s.History {
		if h.Name == s.Target && h.Outcome != rendezvous.Done {
			s.History[i].Outcome = outcome
		}
	}
}
