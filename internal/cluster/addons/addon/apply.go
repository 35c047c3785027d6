package addon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// A CRD is usually established within milliseconds. After establishLimit, the engine retries the step.
const (
	establishPoll  = 200 * time.Millisecond
	establishLimit = 30 * time.Second
)

// apply carries the plan out, and records as much as it got done.
func (p *plan) apply(ctx context.Context) error {
	r := p.record
	err := p.applyTasks(ctx)
	if err == nil {
		err = p.deleteSurplus(ctx)
	}
	switch {
	case err == nil:
		r.Input, r.Finished = p.Input, true
		r.Objects = slices.DeleteFunc(r.Objects, func(e entry) bool {
			return !slices.ContainsFunc(p.tasks, func(t task) bool { return t.same(e.Ref) })
		})
	case r.Input != p.Input:
		// With the old input left in place, going back to the old spec would undo nothing.
		r.Input = ""
	}
	r.setVersion(p.version, p.Env.LastGood)
	return errors.Join(err, r.save(ctx, p.Env.Kube, p.Name))
}

func (p *plan) applyTasks(ctx context.Context) error {
	for _, stage := range p.stages() {
		if !p.gateOpen && slices.ContainsFunc(stage, p.gated) {
			if err := p.Gate.Wait(ctx); err != nil {
				return err
			}
		}
		if err := p.applyStage(ctx, stage); err != nil {
			return err
		}
	}
	return nil
}

func (p *plan) deleteSurplus(ctx context.Context) error {
	for _, object := range p.surplus {
		resource, err := p.Env.Kube.Resource(ctx, object.gvk(), object.Namespace)
		if err == nil {
			err = resource.Delete(ctx, object.Name, metav1.DeleteOptions{})
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("delete %s: %w", object, err)
		}
	}
	return nil
}

// stages groups tasks that can run at once. Workloads come last, since a pod that starts before
// its Secrets, rights and CRDs exist backs off for ten seconds.
func (p *plan) stages() [][]task {
	if p.Policy == Seed {
		return slices.Collect(slices.Chunk(p.tasks, 1))
	}
	var namespaces, others, workloads []task
	for _, t := range p.tasks {
		switch {
		case t.Kind == "Namespace":
			namespaces = append(namespaces, t)
		case t.workload:
			workloads = append(workloads, t)
		default:
			others = append(others, t)
		}
	}
	return [][]task{namespaces, others, workloads}
}

func (p *plan) applyStage(ctx context.Context, stage []task) error {
	done := make([]*entry, len(stage))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, t := range stage {
		if t.action == leave {
			done[i] = p.entryLeftAlone(t)
			continue
		}
		group.Go(fault.Recovered(func() (err error) {
			done[i], err = p.applyObject(ctx, t)
			return err
		}))
	}
	err := group.Wait()
	for _, e := range done {
		if e != nil {
			p.record.put(*e)
		}
	}
	return err
}

// entryLeftAlone returns the record's entry for an object that needed nothing.
func (p *plan) entryLeftAlone(t task) *entry {
	old := p.record.find(t.Ref)
	if old == nil {
		if t.Skipped {
			t.Rendered = "" // nothing has been applied, so the warning stays
		}
		return &t.entry
	}
	kept := *old
	if p.record.Input != p.Input {
		// A skipped change keeps the old digest, so that undoing the change ends the warning.
		if kept.Skipped = t.Skipped; !t.Skipped {
			kept.Rendered = t.Rendered
		}
	}
	return &kept
}

// applyObject returns the record's entry for the object.
func (a Addon) applyObject(ctx context.Context, t task) (*entry, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(t.body); err != nil {
		return nil, err
	}
	if err := a.fillData(ctx, object, t); err != nil {
		return nil, fmt.Errorf("%s: %w", t.Ref, err)
	}
	live, err := a.Env.Kube.ApplyAs(ctx, t.manager, object)
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return nil, fault.Fail("%w", err).Hint("correct %s in the spec; if the field can't be changed, delete the object and the agent makes it again", t.Ref)
	}
	if err != nil {
		return nil, err
	}
	if t.Serves != "" {
		err := wait.PollUntilContextTimeout(ctx, establishPoll, establishLimit, true, func(ctx context.Context) (bool, error) {
			return served(ctx, a.Env.Kube, t.entry)
		})
		if err != nil {
			return nil, fault.Wait("%s is not established yet: %w", t.Ref, err).Hint("its conditions say why: kubectl describe crd %s", t.Name)
		}
	}
	if a.Policy == Enforce {
		t.Live = liveDigest(live)
	}
	if a.Policy == Seed && t.holdsData() {
		t.UID = live.GetUID()
	}
	t.Skipped, t.Whole = false, a.Policy != Seed && t.holdsData()
	return &t.entry, nil
}
