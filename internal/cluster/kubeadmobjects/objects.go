package kubeadmobjects

import (
	"bytes"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const (
	restartAnnotation = "nodeboot.io/settings"
	// kubeadmManager is the field manager under which kubeadm writes.
	kubeadmManager = "kubeadm"
)

// objects are an add-on's workload and ConfigMap as the cluster has them. Either may be nil. They stay
// untyped, so that fields which are newer than the agent survive.
type objects struct {
	name                string
	workload, configMap *unstructured.Unstructured
}

func workloadOf(name string) kube.Workload {
	w := kube.Workload{Kind: kube.Deployment, Namespace: metav1.NamespaceSystem, Name: name}
	if name == kubeProxy {
		w.Kind, w.Seamless = kube.DaemonSet, true // its rules stay in the kernel
	}
	return w
}

func (a Addons) get(ctx context.Context, apiVersion, kind, name string) (*unstructured.Unstructured, error) {
	return addon.Ref{APIVersion: apiVersion, Kind: kind, Namespace: metav1.NamespaceSystem, Name: name}.Get(ctx, a.Kube)
}

func (a Addons) read(ctx context.Context, name string) (live objects, err error) {
	live.name = name
	if live.workload, err = a.get(ctx, "apps/v1", string(workloadOf(name).Kind), name); err != nil {
		return live, err
	}
	live.configMap, err = a.get(ctx, "v1", "ConfigMap", name)
	return live, err
}

// takenOver reports whether Argo CD or Helm runs the add-on, or the workload holds some other program.
func (o objects) takenOver() bool {
	return o.workload != nil && (addon.Claimed(o.workload) || o.container() == nil)
}

func (o objects) container() manifest.Fields {
	if o.workload == nil {
		return nil
	}
	return manifest.Named(manifest.Object{Unstructured: o.workload}.Pod(), "containers", o.name)
}

func (o objects) image() string { return manifest.Text(o.container(), "image") }

// data returns an entry of the ConfigMap, or "".
func (o objects) data(key string) string {
	if o.configMap == nil {
		return ""
	}
	return manifest.Text(o.configMap.Object, "data", key)
}

// values returns what the objects have now.
func (a Addons) values(live objects) (have values, err error) {
	have = values{keyCorefile: live.data(keyCorefile)}
	if live.name == kubeProxy {
		if have, err = a.liveProxyValues(live); err != nil {
			return nil, err
		}
	}
	if live.workload != nil {
		have[keyInstalled], have[keyImage] = "true", live.image()
		have[keyRestart] = manifest.Text(live.workload.Object, "spec", "template", "metadata", "annotations", restartAnnotation)
	}
	return have, nil
}

// lastWrite returns the write by kubeadm or by this package that last set a field of this name. It returns
// nil if somebody else did, or if the object is nil.
func lastWrite(object *unstructured.Unstructured, field string) *metav1.ManagedFieldsEntry {
	if object == nil {
		return nil
	}
	entries := object.GetManagedFields()
	at := slices.IndexFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return (e.Manager == kubeadmManager || e.Manager == kube.Manager) && e.Operation == metav1.ManagedFieldsOperationUpdate &&
			e.FieldsV1 != nil && bytes.Contains(e.FieldsV1.GetRawBytes(), []byte(`"f:`+field+`"`))
	})
	if at < 0 {
		return nil
	}
	return &entries[at]
}

// madeByKubeadm reports whether the workload is kubeadm's, and not one that a user runs in its place.
// A selector never changes, so it stays with whoever made the object.
func (o objects) madeByKubeadm() bool { return lastWrite(o.workload, "selector") != nil }
