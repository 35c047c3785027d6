package addon

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const (
	recordFormat = 1
	recordPrefix = "nodeboot-addon-"
	recordKey    = "record.json"
)

// record is what has been installed of one add-on. It lives in a ConfigMap, where every control
// plane can read it, and holds nothing that is derived from a secret's value.
type record struct {
	Format int `json:"format"`
	// Input is that of the last installation that finished, or "" while one is under way.
	Input string `json:"input"`
	// Finished says that some installation has finished.
	Finished bool    `json:"finished"`
	Version  string  `json:"version,omitempty"`
	Objects  []entry `json:"objects"`
	// Earlier is the last good revision and its version, from when a rollout changed that. The revision may name none.
	Earlier earlier `json:"earlier,omitzero"`

	stored *corev1.ConfigMap
}

type earlier struct {
	Revision string `json:"revision"`
	Version  string `json:"version"`
}

// provenVersion returns the version for a spec that names none, or "" before the first installation. While a
// rollout is trying a new one, that is still the one from before.
func (r *record) provenVersion(lastGood string) string {
	if lastGood != "" && lastGood == r.Earlier.Revision {
		return r.Earlier.Version
	}
	return r.Version
}

// setVersion remembers what a rollout that changes the version would have to go back to.
func (r *record) setVersion(version, lastGood string) {
	if lastGood != r.Earlier.Revision {
		r.Earlier = earlier{}
		if lastGood != "" && r.Version != "" && r.Version != version {
			r.Earlier = earlier{lastGood, r.Version}
		}
	}
	r.Version = version
}

// entry is one object of a record.
type entry struct {
	Ref
	// Rendered is a digest of the object as it was last rendered.
	Rendered string `json:"rendered"`
	// Live is a digest of what the API server made of it, kept under the policy Enforce.
	Live string `json:"live,omitempty"`
	// Serves is, for a CRD, the group and version under which its kind appears.
	Serves string `json:"serves,omitempty"`
	// Skipped says that a change to a seeded Secret was not applied, because it has been taken over.
	Skipped bool `json:"skipped,omitempty"`
	// Whole says that an add-on's ConfigMap or Secret was applied by an agent whose seeds have their
	// own field manager, so that no seed has erased its keys.
	Whole bool `json:"whole,omitempty"`
	// UID is that of a seeded ConfigMap or Secret, when the seed was last applied, or first left alone.
	UID types.UID `json:"uid,omitempty"`
}

// loadRecord returns an empty record for one that is missing or damaged. The next apply rebuilds it.
func loadRecord(ctx context.Context, client *kube.Client, addon string) (*record, error) {
	stored, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, recordPrefix+addon, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return &record{}, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the record of %s: %w", addon, err)
	}
	r := &record{}
	err = json.Unmarshal([]byte(stored.Data[recordKey]), r)
	if r.Format > recordFormat {
		return nil, fault.Fail("the ConfigMap kube-system/%s has format %d, and this agent knows %d", stored.Name, r.Format, recordFormat).
			Hint("upgrade the agent on this control plane")
	}
	if err != nil {
		r = &record{}
	}
	r.stored = stored
	return r, nil
}

// loadOtherRecords returns, as one record, the objects of every add-on but this one.
func loadOtherRecords(ctx context.Context, client *kube.Client, addon string) (*record, error) {
	list, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("read the add-ons' records: %w", err)
	}
	all := &record{}
	for _, stored := range list.Items {
		var r record
		name, ok := strings.CutPrefix(stored.Name, recordPrefix)
		if ok && name != addon && json.Unmarshal([]byte(stored.Data[recordKey]), &r) == nil {
			all.Objects = append(all.Objects, r.Objects...)
		}
	}
	return all, nil
}

// save fails if another control plane has written the record since it was loaded.
func (r *record) save(ctx context.Context, client *kube.Client, addon string) error {
	r.Format = recordFormat
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	configMaps := client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	content := map[string]string{recordKey: string(data)}
	switch {
	case r.stored == nil:
		_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: recordPrefix + addon}, Data: content}, metav1.CreateOptions{})
	case r.stored.Data[recordKey] != string(data):
		r.stored.Data = content
		_, err = configMaps.Update(ctx, r.stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the record of %s: %w", addon, err)
	}
	return nil
}

func (r *record) find(object Ref) *entry {
	for i := range r.Objects {
		if r.Objects[i].same(object) {
			return &r.Objects[i]
		}
	}
	return nil
}

func (r *record) put(e entry) {
	if old := r.find(e.Ref); old != nil {
		*old = e
		return
	}
	r.Objects = append(r.Objects, e)
}
