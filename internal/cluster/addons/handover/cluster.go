package handover

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Cluster is a running cluster, and where its add-ons come from.
type Cluster struct {
	Client  *kube.Client
	Spec    *spec.Cluster
	Source  addons.Source
	Secrets Secrets
	// Image tells which manifests this machine holds. Their versions count only for a first
	// installation, or each control plane with another image would bring its own.
	Image func() artifact.Inventory
}

// Calico returns the pod network, whose pods reach the API server at endpoint.
func (c Cluster) Calico(endpoint string) *Addon {
	return &Addon{
		client: c.Client, name: "calico", input: addons.CalicoInput(c.Spec, endpoint), owned: true,
		render: func(ctx context.Context, installed string) ([]addons.Object, string, error) {
			if err := c.refuseOtherBackend(ctx, installed); err != nil {
				return nil, "", err
			}
			id := addons.CalicoManifest(c.Spec, cmp.Or(installed, c.Image().Calico))
			objects, err := addons.Calico(ctx, c.Spec, c.Source, id, endpoint)
			return objects, id.Version, err
		},
	}
}

// ArgoCD returns Argo CD itself. Its CRDs go in while the pod network starts, and its pods after.
func (c Cluster) ArgoCD() *Addon {
	return &Addon{
		client: c.Client, name: "argocd", input: addons.ArgoCDInput(c.Spec),
		anchor: &ref{"apps/v1", "StatefulSet", addons.ArgoNamespace, addons.ArgoController},
		gate:   c.networkUp, late: func(i item) bool { return i.workload },
		opens: kube.WatchAll(
			kube.Watch(c.Client.CoreV1().Nodes(), metav1.ListOptions{}),
			kube.Watch(c.Client.CoreV1().Pods(addons.CalicoNamespace), metav1.ListOptions{LabelSelector: calicoPods}),
		),
		render: func(ctx context.Context, installed string) ([]addons.Object, string, error) {
			id := addons.ArgoCDManifest(c.Spec, cmp.Or(installed, c.Image().ArgoCD))
			objects, err := addons.ArgoCD(ctx, c.Spec, c.Source, id)
			return objects, id.Version, err
		},
	}
}

// Seeds returns what must exist before the root Application.
func (c Cluster) Seeds() *Addon {
	return &Addon{
		client: c.Client, name: "seeds", input: addons.SeedsInput(c.Spec), secrets: c.Secrets, seeds: true,
		render: func(ctx context.Context, _ string) ([]addons.Object, string, error) {
			objects, err := addons.Seeds(ctx, c.Spec, c.Source)
			return objects, "", err
		},
	}
}

// RootApp returns the root Application. One that is made before repo-server answers shows an
// error for minutes after it does.
func (c Cluster) RootApp() *Addon {
	return &Addon{
		client: c.Client, name: "root-app", input: addons.Digest(c.Spec.ArgoCD.RootApp), seeds: true,
		gate: c.ArgoAnswers, late: func(item) bool { return true },
		opens: kube.WatchAll(
			kube.Watch(c.Client.AppsV1().Deployments(addons.ArgoNamespace), metav1.ListOptions{}),
			kube.Watch(c.Client.AppsV1().Deployments(metav1.NamespaceSystem), kube.Named(coreDNS)),
		),
		render: func(context.Context, string) ([]addons.Object, string, error) {
			return addons.RootApp(c.Spec), "", nil
		},
	}
}
