// Package coredns is the add-on that lets kubeadm's CoreDNS run on tainted control planes.
package coredns

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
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
		FollowUp: func(ctx context.Context) (engine.Finding, error) { return checkTolerations(ctx, env) },
	}
}

// KubeadmPatch returns a JSON patch for kubeadm to apply to the Deployment as it makes it.
func KubeadmPatch(c *spec.Cluster) []byte {
	const podSpec = "/spec/template/spec"
	var patch []manifest.Fields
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

// checkTolerations finds nothing to do if the cluster has another DNS server, or Argo CD manages this one.
func checkTolerations(ctx context.Context, env addon.Env) (engine.Finding, error) {
	deployment, err := env.Kube.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return engine.Finding{}, nil
	}
	if err != nil {
		return engine.Finding{}, fmt.Errorf("read CoreDNS's Deployment: %w", err)
	}
	present := deployment.Spec.Template.Spec.Tolerations
	lacking := manifest.Lacking(present, manifest.Tolerations(env.Spec, nil))
	if len(lacking) == 0 || deployment.Annotations[addon.TrackingAnnotation] != "" {
		return engine.Finding{}, nil
	}
	return engine.Finding{
		Changes: []host.Change{{Summary: "give CoreDNS the control plane's tolerations", Initial: deployment.Status.ReadyReplicas == 0}},
		Apply: engine.OnCluster(func(ctx context.Context) error {
			return setTolerations(ctx, env.Kube, deployment.ResourceVersion, slices.Concat(present, lacking))
		}),
	}, nil
}

// setTolerations sends only the tolerations, so that fields which are newer than the agent survive.
func setTolerations(ctx context.Context, client *kube.Client, resourceVersion string, tolerations []corev1.Toleration) error {
	change := manifest.Fields{"metadata": manifest.Fields{"resourceVersion": resourceVersion}}
	manifest.Section(change, "spec", "template", "spec")["tolerations"] = tolerations
	patch, err := json.Marshal(change)
	if err == nil {
		_, err = client.AppsV1().Deployments(metav1.NamespaceSystem).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.Manager})
	}
	if err != nil {
		return fmt.Errorf("add tolerations to CoreDNS: %w", err)
	}
	return nil
}
