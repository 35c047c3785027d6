// Package coredns is the add-on that lets kubeadm's CoreDNS run on tainted control planes, and keeps its
// replicas on different nodes.
package coredns

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addon"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const name = "coredns"

// New returns the add-on. It renders nothing, since kubeadm makes the Deployment, with KubeadmPatch.
// It follows later changes to the control planes' taints, and `kubeadm upgrade`, which writes the
// Deployment again.
func New(env addon.Env) addon.Addon {
	if env.Spec.Adopt {
		return addon.Addon{Env: env, Name: name, Disabled: "left alone in an adopted cluster"}
	}
	return addon.Addon{
		Env: env, Name: name,
		FollowUp: func(ctx context.Context) (engine.Finding, error) { return checkDeployment(ctx, env) },
	}
}

// KubeadmPatch returns a JSON patch for kubeadm to apply to the Deployment as it makes it.
func KubeadmPatch(c *spec.Cluster) []byte {
	const podSpec = "/spec/template/spec"
	patch := []manifest.Fields{{"op": "add", "path": "/metadata/annotations", "value": manifest.Fields{spreadAnnotation: "true"}}}
	for _, t := range manifest.Tolerations(c, nil)[1:] { // kubeadm's CoreDNS has the first
		patch = append(patch, manifest.Fields{"op": "add", "path": podSpec + "/tolerations/-", "value": manifest.TolerationFields(t)})
	}
	probe := manifest.QuickProbe()
	for _, key := range slices.Sorted(maps.Keys(probe)) {
		patch = append(patch, manifest.Fields{"op": "add", "path": podSpec + "/containers/0/readinessProbe/" + key, "value": probe[key]})
	}
	data, _ := json.MarshalIndent(patch, "", "  ") // strings and numbers always encode
	return append(data, '\n')
}

// deployment returns nil if the cluster has another DNS server.
func deployment(ctx context.Context, client *kube.Client) (*appsv1.Deployment, error) {
	found, err := client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read CoreDNS's Deployment: %w", err)
	}
	return found, nil
}

// checkDeployment finds nothing to do if Argo CD manages CoreDNS.
func checkDeployment(ctx context.Context, env addon.Env) (engine.Finding, error) {
	dns, err := deployment(ctx, env.Kube)
	if dns == nil || dns.Annotations[addon.TrackingAnnotation] != "" {
		return engine.Finding{}, err
	}

	var change host.Change
	edit := manifest.Fields{"metadata": manifest.Fields{"resourceVersion": dns.ResourceVersion}}
	present := dns.Spec.Template.Spec.Tolerations
	switch lacking := manifest.Lacking(present, manifest.Tolerations(env.Spec, nil)); {
	case len(lacking) > 0:
		change = host.Change{Summary: "give CoreDNS the control plane's tolerations", Initial: dns.Status.ReadyReplicas == 0}
		manifest.Section(edit, "spec", "template", "spec")["tolerations"] = slices.Concat(present, lacking)
	case dns.Annotations[spreadAnnotation] == "" && env.Spec.Kubeadm().HasCoreDNS() && !addon.Claimed(dns):
		// An earlier agent made this cluster. A budget can hold up its drains, so a person decides when it comes.
		change = host.Change{Summary: "keep CoreDNS's replicas on different nodes, with a disruption budget", Restarts: name}
		manifest.Section(edit, "metadata", "annotations")[spreadAnnotation] = "true"
	default:
		return engine.Finding{}, nil
	}
	return engine.Finding{Changes: []host.Change{change}, Apply: engine.OnCluster(func(ctx context.Context) error { return editDeployment(ctx, env.Kube, edit) })}, nil
}

// editDeployment sends only the edit, so that fields which are newer than the agent survive.
func editDeployment(ctx context.Context, client *kube.Client, edit manifest.Fields) error {
	patch, err := json.Marshal(edit)
	if err == nil {
		_, err = client.AppsV1().Deployments(metav1.NamespaceSystem).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.Manager})
	}
	if err != nil {
		return fmt.Errorf("edit CoreDNS's Deployment: %w", err)
	}
	return nil
}
