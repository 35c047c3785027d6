package addon

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// fillData gives a ConfigMap or a Secret the values that rendering can't know.
func (a Addon) fillData(ctx context.Context, object *unstructured.Unstructured, t task) error {
	if !t.holdsData() {
		return nil
	}
	values, err := a.readSSM(ctx, t.item)
	if err != nil {
		return err
	}
	manifest.SetAll(object.Object, values, "data")
	if a.Policy == Seed {
		return nil
	}

	live, err := t.Get(ctx, a.Env.Kube)
	if err != nil {
		return err
	}
	if t.random != "" {
		manifest.Section(object.Object, "data")[t.random] = base64.StdEncoding.EncodeToString([]byte(rand.Text() + rand.Text()))
	}
	if live == nil {
		return nil
	}
	// A random value is made only once, and a seed's value wins over the add-on's own.
	data, _ := object.Object["data"].(manifest.Fields)
	for _, key := range append(ownedKeys(live, seedManager), t.random) {
		if value := manifest.Text(live.Object, "data", key); value != "" && data[key] != nil {
			data[key] = value
		}
	}
	return nil
}

// readSSM returns a Secret's values from SSM, by key, in base64.
func (a Addon) readSSM(ctx context.Context, secret item) (map[string]string, error) {
	if len(secret.fromSSM) == 0 {
		return nil, nil
	}
	parameters, err := a.Env.Secrets(ctx, slices.Collect(maps.Values(secret.fromSSM))...)
	if err != nil {
		return nil, err
	}
	values := map[string]string{}
	for key, name := range secret.fromSSM {
		value := parameters[name]
		// A private key has several lines, and needs its last newline.
		if trimmed := strings.TrimSpace(value); secret.trimValues && !strings.Contains(trimmed, "\n") {
			value = trimmed
		}
		values[key] = base64.StdEncoding.EncodeToString([]byte(value))
	}
	return values, nil
}

// checkSecrets finds the Secrets whose values have changed in SSM.
func (a Addon) checkSecrets(ctx context.Context) (finding engine.Finding, err error) {
	if finding.Warning, err = a.skippedSecrets(ctx); err != nil {
		return finding, err
	}
	var stale []task
	for _, secret := range a.Secrets {
		packed, err := pack(secret)
		if err != nil {
			return finding, err
		}
		live, err := packed.Get(ctx, a.Env.Kube)
		if err != nil {
			return finding, err
		}
		manager := ownerOfAll(live, dataKeys(secret))
		if manager == "" {
			continue
		}
		values, err := a.readSSM(ctx, packed)
		if err != nil {
			// The Secret still has its value, so nothing that needs it has to wait.
			finding.Warning = strings.TrimPrefix(fmt.Sprintf("%s; %s can't follow SSM: %v", finding.Warning, packed.Ref, err), "; ")
			continue
		}
		maps.DeleteFunc(values, func(key, value string) bool { return manifest.Text(live.Object, "data", key) == value })
		if len(values) > 0 {
			stale = append(stale, task{packed, update, manager})
			finding.Changes = append(finding.Changes, host.Change{
				Summary: fmt.Sprintf("update %s from SSM (%s)", packed.Ref, strings.Join(slices.Sorted(maps.Keys(values)), ", ")),
			})
		}
	}
	if len(stale) > 0 {
		finding.Apply = engine.OnCluster(func(ctx context.Context) (err error) {
			for _, t := range stale {
				_, failed := a.applyObject(ctx, t)
				err = errors.Join(err, failed)
			}
			return err
		})
	}
	return finding, nil
}

// skippedSecrets returns a warning that names the Secrets whose change in the spec was not applied.
func (a Addon) skippedSecrets(ctx context.Context) (string, error) {
	if a.Policy != Seed {
		return "", nil
	}
	r, err := loadRecord(ctx, a.Env.Kube, a.Name)
	if err != nil {
		return "", err
	}
	var warnings []string
	for _, e := range r.Objects {
		if e.Skipped {
			warnings = append(warnings, fmt.Sprintf("%s has been taken over, so its change in the spec is not applied; undo the change, or delete the Secret to have it seeded again", e.Ref))
		}
	}
	return strings.Join(warnings, "; "), nil
}

// ownerOfAll returns the agent's field manager that still owns all of these keys. It returns ""
// if something else manages the Secret, or has changed one of the keys. They may belong together,
// as an access key and its ID do, so the agent then sets none of them.
func ownerOfAll(live *unstructured.Unstructured, keys []string) string {
	if live == nil || Claimed(live) {
		return ""
	}
	for _, manager := range []string{seedManager, kube.Manager} {
		if containsAll(ownedKeys(live, manager), keys) {
			return manager
		}
	}
	return ""
}
