package kubeadmobjects

import (
	"context"
	"fmt"
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// minReadySeconds is how long a new kube-proxy must run before the next is replaced. It has no readiness
// probe, so without this one that exits at once would count as available, and reach every node.
const minReadySeconds = 10

// carryOut edits the ConfigMap first, so that new pods find it ready. A write fails if its object has
// changed since the check.
func (a Addons) carryOut(ctx context.Context, installed program, p plan) error {
	if slices.ContainsFunc(slices.Collect(maps.Keys(p.edits)), inConfigMap) {
		data := manifest.Section(p.configMap.Object, "data")
		if p.name == coreDNS {
			data[keyCorefile] = p.edits[keyCorefile].To
		} else if err := a.editProxyFiles(data, p.edits); err != nil {
			return err
		}
		if err := a.update(ctx, p.configMap); err != nil {
			return err
		}
	}
	if e, changes := p.edits[keyInstalled]; changes && e.To == "" {
		return a.remove(ctx, p.workload)
	} else if changes {
		return a.install(ctx, installed, p)
	}

	image, newImage := p.edits[keyImage]
	restart, restarts := p.edits[keyRestart]
	if !newImage && !restarts {
		return nil
	}
	if newImage {
		p.container()["image"] = image.To
	}
	if restarts {
		annotations := manifest.Section(p.workload.Object, "spec", "template", "metadata", "annotations")
		if annotations[restartAnnotation] = restart.To; restart.To == "" {
			delete(annotations, restartAnnotation)
		}
	}
	if seconds, _, _ := unstructured.NestedInt64(p.workload.Object, "spec", "minReadySeconds"); p.name == kubeProxy {
		manifest.Section(p.workload.Object, "spec")["minReadySeconds"] = max(seconds, minReadySeconds)
	}
	return a.update(ctx, p.workload)
}

func (a Addons) update(ctx context.Context, object *unstructured.Unstructured) error {
	resource, err := a.Kube.Resource(ctx, object.GroupVersionKind(), object.GetNamespace())
	if err == nil {
		_, err = resource.Update(ctx, object, metav1.UpdateOptions{FieldManager: kube.Manager})
	}
	if err != nil {
		return fmt.Errorf("update its %s: %w", object.GetKind(), err)
	}
	return nil
}

// remove deletes only the workload. Whatever replaces CoreDNS usually takes over its Service, and the
// ConfigMap may hold edits that are wanted again.
func (a Addons) remove(ctx context.Context, workload *unstructured.Unstructured) error {
	resource, err := a.Kube.Resource(ctx, workload.GroupVersionKind(), workload.GetNamespace())
	if err == nil {
		err = resource.Delete(ctx, workload.GetName(), *metav1.NewPreconditionDeleteOptions(string(workload.GetUID())))
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete its %s: %w", workload.GetKind(), err)
	}
	return nil
}

// install makes those of kubeadm's objects that are missing. The workload comes last, so that an
// installation which is cut off is repeated.
func (a Addons) install(ctx context.Context, installed program, p plan) error {
	// The installed kubeadm may refuse the spec's other settings, or an earlier version.
	version, err := installed.version(ctx)
	if err != nil {
		return err
	}
	s := a.Settings
	settings := kubeadm.Settings{Name: s.Name, Version: version, Endpoint: s.Endpoint, PodCIDR: s.PodCIDR, ServiceCIDR: s.ServiceCIDR, KubeProxy: s.KubeProxy}
	if networking, ok := s.Extra["networking"]; ok {
		settings.Extra = kubeadm.Fields{"networking": networking}
	}
	printed, err := installed.phase(ctx, settings, "addon "+p.name, "--print-manifest")
	if err != nil {
		return err
	}
	all, err := manifest.Parse(ctx, printed)
	if err != nil {
		return fmt.Errorf("read the objects that kubeadm printed: %w", err)
	}
	at := slices.IndexFunc(all, func(o manifest.Object) bool {
		return objects{name: p.name, workload: o.Unstructured}.container() != nil
	})
	if at < 0 {
		return fmt.Errorf("kubeadm printed no workload with a container %s", p.name)
	}
	workload := []manifest.Object{all[at]}
	objects{name: p.name, workload: all[at].Unstructured}.container()["image"] = p.want[keyImage]
	if p.name == kubeProxy {
		manifest.Section(all[at].Object, "spec")["minReadySeconds"] = int64(minReadySeconds)
	} else if workload, err = a.patchCoreDNS(ctx, workload); err != nil {
		return err
	}
	for _, o := range append(slices.Delete(all, at, at+1), workload...) {
		if err := a.createIfMissing(ctx, o); err != nil {
			return fmt.Errorf("create %s: %w", o, err)
		}
	}
	return nil
}

// createIfMissing looks first, because a second Service with DNS's address is refused as invalid.
func (a Addons) createIfMissing(ctx context.Context, o manifest.Object) error {
	if live, err := a.Kube.Get(ctx, o.Unstructured); live != nil || err != nil {
		return err
	}
	resource, err := a.Kube.Resource(ctx, o.GroupVersionKind(), o.GetNamespace())
	if err == nil {
		_, err = resource.Create(ctx, o.Unstructured, metav1.CreateOptions{FieldManager: kube.Manager})
	}
	return err
}
