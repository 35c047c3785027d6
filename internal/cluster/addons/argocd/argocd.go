// Package argocd is the add-on that installs Argo CD itself.
package argocd

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/calico"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/podroles"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Names in Argo CD's manifest. Its ClusterRoleBindings allow no other namespace.
const (
	Namespace  = "argocd"
	APIVersion = "argoproj.io/v1alpha1"
	RedisName  = "argocd-redis"

	controllerName = "argocd-application-controller"
	repoServerName = "argocd-repo-server"
	serverName     = "argocd-server"
	paramsName     = "argocd-cmd-params-cm"
	configName     = "argocd-cm"
)

// A patch may replace Redis or CoreDNS with something of another name.
var (
	controller = kube.Workload{Kind: kube.StatefulSet, Namespace: Namespace, Name: controllerName}
	repoServer = kube.Workload{Kind: kube.Deployment, Namespace: Namespace, Name: repoServerName}
	redis      = kube.Workload{Kind: kube.Deployment, Namespace: Namespace, Name: RedisName, Optional: true}
	server     = kube.Workload{Kind: kube.Deployment, Namespace: Namespace, Name: serverName, Optional: true}
	coreDNS    = kube.Workload{Kind: kube.Deployment, Namespace: metav1.NamespaceSystem, Name: "coredns", Optional: true}
)

// New returns the add-on. It needs Calico applied, not running: Argo CD's CRDs keep the API server
// busy for a second or two, and so go in while Calico's pods start.
func New(env addon.Env) addon.Addon {
	c := env.Spec
	if !c.ArgoCDEnabled() {
		return addon.Addon{Env: env, Name: "argocd", Disabled: "not enabled"}
	}
	// Redis comes first, because the others fail without it.
	file, workloads := "core-install.yaml", []kube.Workload{redis, repoServer, controller}
	if c.ArgoCD.Flavor == spec.Full {
		file, workloads = "install.yaml", append(workloads, server)
	}
	return addon.Addon{
		Env:   env,
		Name:  "argocd",
		Needs: append([]string{"calico"}, podroles.Before(c)...),
		Source: &addon.Source{
			Name: "argo-cd", File: file,
			URL:     "https://raw.githubusercontent.com/argoproj/argo-cd/VERSION/manifests",
			Version: c.ArgoCD.Version, DefaultVersion: spec.ArgoCDVersion,
		},
		Render: func(ctx context.Context, upstream *manifest.Upstream) ([]manifest.Object, error) {
			return render(ctx, upstream, c)
		},
		Input:     input(c),
		Workloads: workloads,
		Cause:     func(ctx context.Context) error { return calico.Outage(ctx, env.Kube) },
		Gate:      calico.NetworkGate(env),
		Anchor:    &addon.Ref{APIVersion: "apps/v1", Kind: "StatefulSet", Namespace: Namespace, Name: controllerName},
	}
}

func input(c *spec.Cluster) string {
	a := c.ArgoCD
	a.Enabled, a.Repositories, a.Projects, a.RootApp = nil, nil, nil, nil // other add-ons render these
	return manifest.Digest(a, knownHosts(c), c.Kubernetes.ImageSources(), manifest.Tolerations(c, a.NodeSelector))
}

// ReadyGate holds Applications back until Argo CD can compare one with Git. An Application that is
// made sooner shows an error for minutes afterwards.
func ReadyGate(env addon.Env) *addon.Gate {
	return &addon.Gate{
		Wait: func(ctx context.Context) error {
			if err := env.Kube.WorkloadReady(ctx, repoServer, redis, coreDNS); err != nil {
				return cmp.Or(calico.Outage(ctx, env.Kube), err)
			}
			return nil
		},
		Watch: func(ctx context.Context, changed func()) {
			kube.WatchAll(
				kube.Watch(env.Kube.AppsV1().Deployments(Namespace), metav1.ListOptions{}),
				kube.Watch(env.Kube.AppsV1().Deployments(coreDNS.Namespace), kube.Named(coreDNS.Name)),
			)(ctx, changed)
		},
	}
}

// Outage returns the failure of a workload without which nothing syncs, whoever installed Argo CD.
func Outage(ctx context.Context, client *kube.Client) error {
	needed := []kube.Workload{redis, repoServer, controller}
	for i := range needed {
		needed[i].Optional = true
	}
	if err := client.WorkloadHealth(ctx, needed...); err != nil {
		return cmp.Or(calico.Outage(ctx, client), err)
	}
	return nil
}
