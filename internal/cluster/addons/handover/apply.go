package handover

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// A CRD is established within milliseconds. If not, the engine's own retries take over.
const (
	establishPoll  = 25 * time.Millisecond
	establishLimit = 10 * time.Second
)

// Apply makes the changes that Check has just found, and records as much as it got done.
func (a *Addon) Apply(ctx context.Context) error {
	p := a.plan
	if p == nil {
		return nil
	}
	a.plan = nil
	r := p.record
	err := a.carryOut(ctx, p)
	switch {
	case err == nil:
		r.Input, r.Finished = a.input, true
		r.Objects = slices.DeleteFunc(r.Objects, func(e entry) bool {
			return !slices.ContainsFunc(p.tasks, func(t task) bool { return t.same(e.ref) })
		})
	case r.Input != a.input:
		r.Input = "" // or going back to the old spec would find a half-changed add-on in order
	}
	r.Version = a.rendering.version
	if err = errors.Join(err, r.save(ctx, a.client, a.name)); err == nil {
		a.release()
	}
	return err
}

func (a *Addon) carryOut(ctx context.Context, p *plan) error {
	for _, stage := range a.stages(p.tasks) {
		if a.gate != nil && slices.ContainsFunc(stage, func(t task) bool { return t.action == create && a.late(t.item) }) {
			if err := a.gate(ctx); err != nil {
				a.atGate = true
				return err
			}
		}
		if err := a.runStage(ctx, stage, p.record); err != nil {
			return err
		}
	}
	for _, object := range p.surplus {
		resource, err := a.client.Resource(ctx, object.stub().GroupVersionKind(), object.Namespace)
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
func (a *Addon) stages(tasks []task) [][]task {
	if a.seeds {
		return slices.Collect(slices.Chunk(tasks, 1))
	}
	var namespaces, others, workloads []task
	for _, t := range tasks {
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

func (a *Addon) runStage(ctx context.Context, stage []task, r *record) error {
	done := make([]*entry, len(stage))
	var group errgroup.Group
	group.SetLimit(concurrency)
	for i, t := range stage {
		if t.action == leave {
			done[i] = a.leftAlone(t, r)
			continue
		}
		group.Go(func() (err error) {
			done[i], err = a.apply(ctx, t.item)
			return err
		})
	}
	err := group.Wait()
	for _, e := range done {
		if e != nil {
			r.put(*e)
		}
	}
	return err
}

// leftAlone returns the entry for an object that needed nothing.
func (a *Addon) leftAlone(t task, r *record) *entry {
	old := r.find(t.ref)
	if old == nil {
		return &t.entry
	}
	kept := *old
	if r.Input != a.input {
		kept.Rendered = t.Rendered
	}
	return &kept
}

func (a *Addon) apply(ctx context.Context, wanted item) (*entry, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(wanted.body); err != nil {
		return nil, err
	}
	if err := a.fill(ctx, object, wanted); err != nil {
		return nil, fmt.Errorf("%s: %w", wanted.ref, err)
	}
	live, err := a.client.Apply(ctx, object)
	if apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return nil, fault.Fail("%w", err).Hint("mend %s in the spec; if a field of it can't change, delete it, and the agent makes it anew", wanted.ref)
	}
	if err != nil {
		return nil, err
	}
	if wanted.Serves != "" {
		err := wait.PollUntilContextTimeout(ctx, establishPoll, establishLimit, true, func(ctx context.Context) (bool, error) {
			return served(ctx, a.client, wanted.entry)
		})
		if err != nil {
			return nil, fault.Wait("%s is not established yet: %w", wanted.ref, err).Hint("its conditions say why: kubectl describe crd %s", wanted.Name)
		}
	}
	if a.owned {
		wanted.Live = sight(live).digest
	}
	return &wanted.entry, nil
}

// fill puts the values into a Secret.
func (a *Addon) fill(ctx context.Context, secret *unstructured.Unstructured, wanted item) error {
	encoded := map[string]string{}
	if len(wanted.fromSSM) > 0 {
		values, err := a.secrets(ctx, slices.Collect(maps.Values(wanted.fromSSM))...)
		if err != nil {
			return err
		}
		for key, parameter := range wanted.fromSSM {
			encoded[key] = base64.StdEncoding.EncodeToString([]byte(values[parameter]))
		}
	}
	if key := wanted.random; key != "" {
		live, err := a.client.Get(ctx, secret)
		if err != nil {
			return err
		}
		if live != nil {
			encoded[key], _, _ = unstructured.NestedString(live.Object, "data", key)
		}
		if encoded[key] == "" {
			encoded[key] = base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text()))
		}
	}
	for key, value := range encoded {
		if err := unstructured.SetNestedField(secret.Object, value, "data", key); err != nil {
			return err
		}
	}
	return nil
}
