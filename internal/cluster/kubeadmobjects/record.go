package kubeadmobjects

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/kube"
)

const (
	recordName   = "nodeboot-kubeadm-addons"
	recordKey    = "record.json"
	recordFormat = 1
)

// values are the parts of an add-on's objects that the agent may set, by key. An empty one is the default.
type values map[string]string

// The keys of values. kube-proxy also has one for each field of its configuration.
const (
	// keyInstalled is "true" if the workload exists.
	keyInstalled = "installed"
	keyImage     = "image"
	// keyServer is the API server that kube-proxy talks to, unless that is this control plane.
	keyServer = "server"
	// keyRestart is an annotation of the pods. A new value replaces them.
	keyRestart  = "restart"
	keyCorefile = "Corefile"
)

// record is what the agent has asked of kube-proxy and CoreDNS, kept where every control plane can read it.
type record struct {
	Format int `json:"format"`
	// DNSTags holds kubeadm's choice of CoreDNS for each version that the cluster has had. A newer kubeadm
	// can't say what an older one chose.
	DNSTags map[string]string `json:"dnsTags"`
	Addons  map[string]ledger `json:"addons"`

	stored *corev1.ConfigMap
}

// ledger is the last change to one add-on.
type ledger struct {
	// Wanted is what the spec and the version asked for, and Earlier what they asked before that.
	Wanted  values `json:"wanted"`
	Earlier values `json:"earlier,omitempty"`
	// Edits led from one to the other. They are recorded before they are made.
	Edits      map[string]edit `json:"edits,omitempty"`
	Unfinished bool            `json:"unfinished,omitempty"`
}

type edit struct {
	From string `json:"from"`
	To   string `json:"to"`
}

// targets returns the values to set so that live objects have what is now wanted. They are those that the
// spec has changed, so all else that people have edited stays.
func (l ledger) targets(want, live values) values {
	targets := values{}
	if l.Unfinished {
		for key, e := range l.Edits {
			targets[key] = e.To
		}
	}
	for key := range l.Wanted {
		if _, kept := want[key]; !kept {
			targets[key] = ""
		}
	}
	for key, value := range want {
		if old, had := l.Wanted[key]; !had || old != value {
			targets[key] = value
		}
	}
	if maps.Equal(want, l.Earlier) {
		// Going back restores what was really there, unless somebody has changed it since.
		for key, e := range l.Edits {
			if live[key] == e.To || live[key] == e.From {
				targets[key] = e.From
			}
		}
	}
	return targets
}

// next returns the ledger with which edits begin.
func (l ledger) next(want values, edits map[string]edit) ledger {
	if maps.Equal(want, l.Wanted) { // it finishes what was cut off
		all := map[string]edit{}
		maps.Copy(all, edits)
		maps.Copy(all, l.Edits)
		return ledger{Wanted: want, Earlier: l.Earlier, Edits: all, Unfinished: len(edits) > 0}
	}
	return ledger{Wanted: want, Earlier: l.Wanted, Edits: edits, Unfinished: len(edits) > 0}
}

// loadRecord returns an empty record for one that is missing or damaged.
func loadRecord(ctx context.Context, client *kube.Client) (*record, error) {
	r := &record{}
	stored, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, recordName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		stored = nil
	case err != nil:
		return nil, fmt.Errorf("read the ConfigMap %s: %w", recordName, err)
	default:
		err = json.Unmarshal([]byte(stored.Data[recordKey]), r)
	}
	if r.Format > recordFormat {
		return nil, newerFormat(recordName, r.Format, recordFormat)
	}
	if err != nil || r.DNSTags == nil || r.Addons == nil {
		r = &record{Format: recordFormat, DNSTags: map[string]string{}, Addons: map[string]ledger{}}
	}
	r.stored = stored
	return r, nil
}

func (r *record) text() string {
	data, _ := json.Marshal(r) // strings, numbers and booleans always encode
	return string(data)
}

func (r *record) saved() bool { return r.stored != nil && r.stored.Data[recordKey] == r.text() }

// save fails if another control plane has written the record since it was loaded.
func (r *record) save(ctx context.Context, client *kube.Client) (err error) {
	configMaps, data := client.CoreV1().ConfigMaps(metav1.NamespaceSystem), map[string]string{recordKey: r.text()}
	switch {
	case r.stored == nil:
		r.stored, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: recordName}, Data: data}, metav1.CreateOptions{})
	case !r.saved():
		r.stored.Data = data
		r.stored, err = configMaps.Update(ctx, r.stored, metav1.UpdateOptions{})
	}
	if err != nil {
		return fmt.Errorf("write the ConfigMap %s: %w", recordName, err)
	}
	return nil
}
