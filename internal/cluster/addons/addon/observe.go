package addon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// concurrency is how many requests are in flight at once.
const concurrency = 8

// observation is what the installer needs to know of a live object.
type observation struct {
	exists, claimed bool
	digest          string
	// uid is that of a seed's ConfigMap or Secret.
	uid types.UID
	// manager is the field manager under which to apply it.
	manager string
	// incomplete says that a seed and an add-on share this object, and that only the other one's
	// fields are there. That happens when the object is deleted, and the other makes it again first.
	incomplete bool
	// erased says that the add-on's manager owns no key but a seed's. An earlier release applied seeds
	// under that manager, which erased the add-on's keys. Applying the object once settles it.
	erased bool
	// foreignKeys are the keys of a seeded Secret that somebody else has set or changed.
	foreignKeys []string
}

// observe reads the objects of these entries, and returns what it saw in the same order.
func (a Addon) observe(ctx context.Context, entries []entry, r *record) ([]observation, error) {
	seen := make([]observation, len(entries))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrency)
	others := sync.OnceValues(func() (*record, error) { return loadOtherRecords(ctx, a.Env.Kube, a.Name) })
	for i, e := range entries {
		group.Go(fault.Recovered(func() (err error) {
			seen[i], err = a.observeOne(ctx, e, r.find(e.Ref), others)
			return err
		}))
	}
	return seen, group.Wait()
}

func (a Addon) observeOne(ctx context.Context, e entry, old *entry, others func() (*record, error)) (seen observation, err error) {
	recorded := old != nil
	seen.manager = kube.Manager
	if a.Policy == Seed {
		seen.manager = seedManager
	}
	if e.Serves != "" && recorded {
		if seen.exists, err = served(ctx, a.Env.Kube, e); seen.exists || err != nil {
			return seen, err
		}
	}
	live, err := e.Get(ctx, a.Env.Kube)
	if live == nil {
		return seen, err
	}
	seen.exists, seen.claimed, seen.digest = true, Claimed(live), liveDigest(live)
	if a.Policy == Seed && e.holdsData() {
		seen.uid = live.GetUID()
	}

	byAgent, bySeed := appliedBy(live, kube.Manager) != nil, appliedBy(live, seedManager) != nil
	switch {
	case a.Policy != Seed:
		seen.incomplete = bySeed && !byAgent
		seen.erased = bySeed && byAgent && e.holdsData() && !seen.claimed && (old == nil || !old.Whole) &&
			containsAll(ownedKeys(live, seedManager), ownedKeys(live, kube.Manager))
	case byAgent && !bySeed && recorded:
		addons, err := others()
		if err != nil {
			return seen, err
		}
		if addons.find(e.Ref) == nil {
			seen.manager = kube.Manager
		} else {
			seen.incomplete = seen.uid != old.UID // in the same object, somebody has changed all of the seed's keys
		}
	}
	if a.Policy == Seed && e.Kind == "Secret" {
		seen.foreignKeys = foreignKeys(live)
	}
	seen.incomplete = seen.incomplete && e.holdsData() && !seen.claimed
	return seen, nil
}

// liveDigest changes when someone edits an object. It is empty for a Secret, whose values must not
// reach a record, and for a CRD, which is not read again once it is served.
func liveDigest(live *unstructured.Unstructured) string {
	if kind := live.GetKind(); kind == "Secret" || kind == manifest.CRDKind {
		return ""
	}
	content := maps.Clone(live.Object)
	delete(content, "metadata")
	delete(content, "status")
	return manifest.Digest(content)
}

// served reports whether a CRD is established. Asking discovery costs far less than reading the CRD.
func served(ctx context.Context, client *kube.Client, crd entry) (bool, error) {
	list, err := client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, crd.Serves)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("list the kinds of %s: %w", crd.Serves, err)
	}
	plural, _, _ := strings.Cut(crd.Name, ".")
	return slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == plural }), nil
}
