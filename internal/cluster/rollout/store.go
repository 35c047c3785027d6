package rollout

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

// This file keeps the State in the cluster, and its account and the revisions in SSM.

const (
	// StateName is the ConfigMap in kube-system that holds the State.
	StateName   = "nodeboot-rollout"
	stateKey    = "state"
	stateFormat = 1
)

type stored struct {
	Format int `json:"format"`
	State
}

// Load returns the cluster's State, and its ConfigMap's resource version. The State is zero if there is
// none, or if it is damaged.
func Load(ctx context.Context, client *kube.Client) (State, string, error) {
	object, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, StateName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return State{}, "", nil
	} else if err != nil {
		return State{}, "", fmt.Errorf("read the ConfigMap %s: %w", StateName, err)
	}
	var s stored
	damaged := json.Unmarshal([]byte(object.Data[stateKey]), &s) != nil
	if s.Format > stateFormat {
		return State{}, "", fault.Fail("the ConfigMap %s has format %d, and this agent knows %d", StateName, s.Format, stateFormat).
			Hint("install the newer agent on every control plane")
	}
	if damaged || s.Format != stateFormat {
		s.State = State{}
	}
	return s.State, object.ResourceVersion, nil
}

// load reads both copies, and takes the newer. The one in SSM is newer after a restore of etcd.
func (d *Director) load(ctx context.Context) error {
	s, version, err := Load(ctx, d.Kube)
	if err != nil {
		return err
	}
	account, found, err := d.Records.Rollout(ctx)
	if err != nil && !fault.Failed(err) { // a damaged account is written again
		if s.Target != "" && d.state.Target == "" {
			d.follow(ctx, s) // the add-ons needn't wait for SSM
		}
		return err
	}
	d.stored, d.storedVersion, d.account = s, version, account
	switch {
	case found && account.Serial > s.Serial:
		s = Recover(account)
	case s.Target == "":
		s = Begin(d.Own, time.Now())
	}
	d.state, d.loaded, d.slotsChecked = s, time.Now(), false
	return nil
}

// store writes what has changed. The revisions come first, since the state names them. The account comes
// last, so that it never tells of a state that another steward has overruled.
func (d *Director) store(ctx context.Context, next State) error {
	if err := d.storeRevisions(ctx, next); err != nil {
		return err
	}
	if !same(next, d.stored) {
		next.Serial++
		data, err := json.Marshal(stored{stateFormat, next})
		if err != nil {
			return err
		}
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: StateName, ResourceVersion: d.storedVersion}, Data: map[string]string{stateKey: string(data)}}
		if objects := d.Kube.CoreV1().ConfigMaps(metav1.NamespaceSystem); d.storedVersion == "" {
			object, err = objects.Create(ctx, object, metav1.CreateOptions{})
		} else {
			object, err = objects.Update(ctx, object, metav1.UpdateOptions{})
		}
		if err != nil {
			d.loaded = time.Time{}
			return fmt.Errorf("write the ConfigMap %s: %w", StateName, err)
		}
		d.stored, d.storedVersion = next, object.ResourceVersion
	}
	d.state = next
	// The account of a rollout that is going is rewritten now and then: nodes take an old one to mean that
	// there is no steward.
	if d.account.Serial == next.Serial && (next.Phase != rendezvous.Going || time.Since(d.account.Written) < refreshAccount) {
		return nil
	}
	// SSM allows three writes a second, and turns can end faster than that.
	if gap := time.Second + time.Duration(next.Nodes)*time.Millisecond; time.Since(d.account.Written) < gap && onlyProgress(d.account, next.Rollout) {
		return nil
	}
	if err := d.Records.PutRollout(ctx, next.Rollout); err != nil {
		return err
	}
	d.account, d.account.Written = next.Rollout, time.Now()
	return nil
}

// onlyProgress reports whether two accounts of a rollout that is going differ only in what people read.
func onlyProgress(a, b rendezvous.Rollout) bool {
	a.Serial, a.Written, a.Moved, a.Why, a.Nodes, a.Updated, a.Turns = b.Serial, b.Written, b.Moved, b.Why, b.Nodes, b.Updated, b.Turns
	return b.Phase == rendezvous.Going && same(State{Rollout: a}, State{Rollout: b})
}

// same compares two states as they are stored.
func same(a, b State) bool {
	first, errA := json.Marshal(a)
	second, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}

// storeRevisions writes the revisions that are new in the history. After each load, it also puts back
// those that SSM has lost of the ones that new nodes start with.
func (d *Director) storeRevisions(ctx context.Context, next State) error {
	for _, entry := range next.History {
		text := d.Memory.Library.Get(entry.Name).Text
		before, listed := d.stored.Find(entry.Name)
		needed := slices.Contains([]string{next.Target, next.ControlPlanes.Revision, next.Workers.Revision}, entry.Name)
		if text == nil || listed && before.Slot == entry.Slot && (d.slotsChecked || !needed) {
			continue
		}
		_, err := d.Records.ReadRevision(ctx, entry)
		if errors.Is(err, rendezvous.ErrNotKept) {
			err = d.Records.PutRevision(ctx, entry.Slot, text)
		}
		if err != nil {
			return err
		}
	}
	d.slotsChecked = true
	return nil
}

// fetch puts some revisions of the history into the library. One that SSM has lost is no error.
func (d *Director) fetch(ctx context.Context, s State, names ...string) error {
	for _, name := range names {
		entry, listed := s.Find(name)
		if !listed || d.Memory.Library.Get(name).Spec != nil {
			continue
		}
		text, err := d.Records.ReadRevision(ctx, entry)
		if errors.Is(err, rendezvous.ErrNotKept) {
			continue
		} else if err != nil {
			return err
		}
		if opened, err := d.Open.Open("revision "+name, text); err == nil {
			d.Memory.Library.Add(opened)
		}
	}
	return nil
}
