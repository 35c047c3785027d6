package turn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/node/state"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// This file has the stages before the node changes. A turn that fails in them has nothing to undo.

// openTimeout stands in for rollout.timeout until the revision has been read.
const openTimeout = 5 * time.Minute

func (t *Taker) fetch(ctx context.Context) error {
	if t.record.Turn.Next.Spec == nil {
		target, err := t.Node.Open(ctx, t.record.Turn.Order.Revision)
		if err != nil {
			return t.retryOrFail(err)
		}
		turn, changes := scope(t.record, t.self, target)
		if !changes && !turn.Order.FetchOnly {
			return t.enter(revision.Done, func(r *state.Turns) { r.Turn = turn }, succeed)
		}
		if err := t.update(func(r *state.Turns) { r.Turn = turn }); err != nil {
			return err
		}
	}
	if t.record.Turn.Downloads {
		if err := t.download(ctx); err != nil {
			return t.retryOrFail(err)
		}
	}
	turn := t.record.Turn
	if turn.Order.FetchOnly {
		return t.enter(revision.Done)
	}
	if err := t.claim(ctx); errors.Is(err, ErrTaken) {
		t.waiting, t.clocks.erringSince = err.Error(), time.Time{}
		return nil
	} else if err != nil && turn.Origin == state.Ordered { // a turn of another origin may be meant to bring the API back
		return t.retryOrFail(err)
	}
	var before []string
	for _, trouble := range t.Node.Judge(ctx, t.Now()) {
		before = append(before, trouble.Step)
	}
	note := func(r *state.Turns) { r.Turn.Before = before }
	if turn.Drains {
		return t.enter(revision.Draining, note)
	}
	return t.start(ctx, note)
}

// scope works out what a record's turn does, and whether that is more than recording the revision.
func scope(record state.Turns, self Self, target Target) (turn state.Turn, changes bool) {
	turn = record.Turn
	order, effect := &turn.Order, target.Effect
	turn.Next, turn.Timeout, turn.DrainTimeout = target.Revision, target.Rollout.Timeout, target.Rollout.DrainTimeout
	if self.Adopted || target.ReportOnly && turn.Origin != state.ByHand {
		effect, order.Versions, order.Restarts = revision.Effect{}, revision.Versions{}, revision.None
	}
	if order.Restarts == revision.None {
		effect.Restarts, effect.Drains = nil, false
	}
	permits := slices.Clone(effect.Restarts)
	if order.Restarts == revision.All {
		permits = revision.Programs()
	}
	if order.Kubernetes != "" || order.Kubelet != "" {
		permits = append(permits, revision.Containerd) // its configuration names the version's pause image
	}
	if order.Kubelet != "" {
		permits = append(permits, revision.Kubelet)
	}
	if self.ControlPlane && (order.Kubernetes != "" || order.Etcd != "") {
		permits = append(permits, revision.StaticPods()...)
	}
	if self.ControlPlane && order.Issuers != "" {
		permits = append(permits, string(kubeadm.APIServer))
	}
	kubeletDrains := target.Crowds || record.OwesDrain
	// A control plane's kubelet gets the new version in a later turn, and its settings may need that version.
	if order.Kubernetes != "" && order.Kubelet == "" && self.Installed.Kubelet != order.Kubernetes {
		permits = slices.DeleteFunc(permits, func(program string) bool { return program == revision.Kubelet })
		turn.DefersDrain = kubeletDrains || effect.Drains && slices.Contains(effect.Restarts, revision.Kubelet)
	}
	turn.Permits = slices.Compact(slices.Sorted(slices.Values(permits)))
	// A static pod's step sees by itself that a file which the pod reads has changed.
	turn.Restarts = slices.DeleteFunc(slices.Clone(effect.Restarts), func(program string) bool {
		return !slices.Contains(permits, program) || slices.Contains(revision.StaticPods(), program)
	})
	turn.Downloads = effect.Downloads || order.Versions != revision.Versions{}
	newMinor := revision.MinorSteps(self.Installed.Kubelet, order.Kubelet) != 0
	if newMinor && self.ControlPlane {
		// A kubelet of another minor version may take its static pods for new ones, and end the old at any moment.
		turn.Restarts = append(turn.Restarts, revision.StaticPods()...)
	}
	kubeletDrains = kubeletDrains && slices.Contains(permits, revision.Kubelet)
	turn.Drains = (effect.Drains || kubeletDrains || order.Reboot != 0 || newMinor) && !order.Alone && turn.Origin == state.Ordered
	return turn, effect.Changes || len(permits) > 0 || order.Reboot != 0
}

func (t *Taker) download(ctx context.Context) error {
	fetched, err := t.Node.Fetch(ctx, t.record.Turn)
	if err != nil {
		return err
	}
	unneeded := func(images []string) []string {
		return slices.DeleteFunc(slices.Clone(images), func(image string) bool { return slices.Contains(fetched.Needs, image) })
	}
	return t.update(func(r *state.Turns) {
		r.Turn.Downloads, r.Turn.Etcd, r.Turn.Replaces, r.OldImages = false, fetched.Etcd, unneeded(fetched.Had), unneeded(r.OldImages)
	})
}

// disturbs reports whether the turn takes a control plane away from the others for a while.
func (t *Taker) disturbs() bool {
	return t.self.ControlPlane && (len(t.record.Turn.Permits) > 0 || t.record.Turn.Order.Reboot != 0)
}

// mayStop returns nil if etcd can do without this control plane for a while. A turn that the steward didn't
// order is always let through, since it may be meant to repair etcd.
func (t *Taker) mayStop(ctx context.Context) error {
	if !t.disturbs() || t.record.Turn.Origin != state.Ordered {
		return nil
	}
	members, err := t.Node.OthersHealthy(ctx)
	turn := t.record.Turn
	if stops := turn.Order.Reboot != 0 || slices.Contains(slices.Concat(turn.Permits, turn.Restarts), string(kubeadm.Etcd)); err == nil && stops && members == 2 && !turn.Order.Outage {
		return fault.Wait("etcd has only two members left, and would lose its quorum").Hint("add a third control plane")
	}
	return err
}

func (t *Taker) claim(ctx context.Context) error {
	if !t.disturbs() {
		return nil
	}
	if !t.record.Claimed {
		if err := t.update(func(r *state.Turns) { r.Claimed = true }); err != nil {
			return err
		}
	}
	// The steward frees the turn of a node whose report shows none, so the report comes first.
	if err := t.talk(ctx); err != nil {
		return err
	}
	if t.record.Turn.Stage != revision.Fetching {
		return ErrTaken
	}
	return t.Cluster.Claim(ctx)
}

func (t *Taker) drain(ctx context.Context) error {
	err := t.cordon(ctx)
	if err == nil {
		err = t.Cluster.Evict(ctx, t.record.Turn.Since)
	}
	switch limit := t.record.Turn.DrainTimeout; {
	case err == nil:
		return t.start(ctx)
	case ctx.Err() == nil && t.Now().Sub(t.clocks.began) > limit:
		return t.enter(revision.Failed, because(fmt.Sprintf("the drain was given up after %v: %v", limit, err), "make room in that budget, or raise rollout.drainTimeout"))
	}
	t.waiting = err.Error()
	return nil
}

// cordon first takes the node out of load balancers. It records only a cordon of its own, so that one by
// a person outlasts the turn.
func (t *Taker) cordon(ctx context.Context) error {
	if !t.record.Excluded {
		if err := t.update(func(r *state.Turns) { r.Excluded = true }); err != nil {
			return err
		}
	}
	if err := t.Cluster.Exclude(ctx, true); err != nil {
		return err
	}
	if cordoned, err := t.Cluster.Cordoned(ctx); err != nil || cordoned {
		return err
	}
	if err := t.update(func(r *state.Turns) { r.Cordoned = true }); err != nil {
		return err
	}
	return t.Cluster.Cordon(ctx, true)
}

// start saves what the node has, and then lets it change.
func (t *Taker) start(ctx context.Context, also ...func(*state.Turns)) error {
	if err := t.mayStop(ctx); err != nil {
		return t.retryOrFail(err)
	}
	if err := t.update(func(r *state.Turns) { r.Saved = true }); err != nil {
		return err
	}
	if err := t.Node.Save(ctx, t.record.Turn); err != nil {
		return t.retryOrFail(fmt.Errorf("can't save the node's files: %w", err))
	}
	return t.enter(revision.Applying, append(also, func(r *state.Turns) { r.Turn.Applied, r.Turn.BootID = t.Now(), t.self.BootID })...)
}

// retryOrFail ends the turn for an error that needs a person, or that has lasted for rollout.timeout.
// After any other, the stage is tried again.
func (t *Taker) retryOrFail(err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	if t.waiting = err.Error(); t.clocks.erringSince.IsZero() {
		t.clocks.erringSince = t.Now()
	}
	if !fault.Failed(err) && t.Now().Sub(t.clocks.erringSince) < cmp.Or(t.record.Turn.Timeout, openTimeout) {
		return nil
	}
	return t.enter(revision.Failed, because(err.Error(), fault.Remedy(err)))
}
