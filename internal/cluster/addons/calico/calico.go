// Package calico is the add-on that gives pods their network.
package calico

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// Names in Calico's manifest.
const (
	namespace          = metav1.NamespaceSystem
	nodeName           = "calico-node"
	controllersName    = "calico-kube-controllers"
	configName         = "calico-config"
	endpointConfigName = "kubernetes-services-endpoint"
)

// New returns the add-on. The agent repairs its objects when someone changes them.
func New(env addon.Env) addon.Addon {
	c := env.Spec
	if !c.CalicoEnabled() {
		return addon.Addon{Env: env, Name: "calico", Disabled: "not enabled"}
	}
	return addon.Addon{
		Env:  env,
		Name: "calico",
		Source: &addon.Source{
			Name: "calico", File: "calico-vxlan.yaml",
			URL:     "https://raw.githubusercontent.com/projectcalico/calico/VERSION/manifests",
			Version: c.Calico.Version, DefaultVersion: spec.CalicoVersion,
		},
		Render: func(ctx context.Context, upstream *manifest.Upstream) ([]manifest.Object, error) {
			return render(ctx, upstream, c, env.Endpoint)
		},
		Input: manifest.Digest(c.Calico, c.Kubernetes.PodCIDR, c.Kubernetes.ImageSources(), manifest.Tolerations(c, nil), env.Endpoint),
		Workloads: []kube.Workload{
			{Kind: kube.DaemonSet, Namespace: namespace, Name: nodeName},
			{Kind: kube.Deployment, Namespace: namespace, Name: controllersName, Optional: true},
		},
		Policy:    addon.Enforce,
		Operator:  func(ctx context.Context) (string, error) { return findOperator(ctx, env.Kube) },
		Preflight: func(ctx context.Context) error { return refuseOtherBackend(ctx, env.Kube) },
	}
}

// findOperator looks for Calico's operator. Two installations of Calico would take the network down.
func findOperator(ctx context.Context, client *kube.Client) (warning string, err error) {
	for _, sign := range []addon.Ref{
		{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "tigera-operator", Name: "tigera-operator"},
		{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: "calico-system", Name: nodeName},
	} {
		live, err := sign.Get(ctx, client)
		if err != nil {
			return "", fmt.Errorf("look for Calico's operator: %w", err)
		}
		if live != nil {
			return "Calico is left to its operator (" + sign.String() + "); set calico.enabled: false", nil
		}
	}
	return "", nil
}

// refuseOtherBackend keeps the agent from taking over a Calico that routes by BGP. Its pool would
// stay IP-in-IP, with no BIRD left to spread the routes.
func refuseOtherBackend(ctx context.Context, client *kube.Client) error {
	config, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, configName, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("look for another Calico: %w", err)
	}
	// A seed may have made this ConfigMap first, with only its own keys.
	if backend, ok := config.Data["calico_backend"]; ok && backend != "vxlan" {
		return fault.Fail("this cluster has a Calico whose backend is %q, and the agent installs only VXLAN", backend).
			Hint("set calico.enabled: false, or first move its pools and its backend to VXLAN")
	}
	return nil
}
