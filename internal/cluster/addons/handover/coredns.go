package handover

import (
	"context"
	"encoding/json"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/kube"
)

const coreDNS = "coredns"

// CoreDNSUpdate returns CoreDNS's Deployment with the control plane's tolerations added, or nil
// if it has them all, or if the cluster has another DNS server.
func (c Cluster) CoreDNSUpdate(ctx context.Context) (*appsv1.Deployment, error) {
	deployment, err := c.Client.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, coreDNS, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read CoreDNS's Deployment: %w", err)
	}
	pod := &deployment.Spec.Template.Spec
	lacking := addons.Lacking(pod.Tolerations, addons.Tolerations(c.Spec))
	if len(lacking) == 0 || deployment.Annotations[trackingAnnotation] != "" {
		return nil, nil
	}
	pod.Tolerations = append(pod.Tolerations, lacking...)
	return deployment, nil
}

// TolerateCoreDNS makes the update that CoreDNSUpdate finds. Only the tolerations are sent, so
// that fields which are newer than the agent survive.
func (c Cluster) TolerateCoreDNS(ctx context.Context) error {
	deployment, err := c.CoreDNSUpdate(ctx)
	if deployment == nil {
		return err
	}
	patch, err := json.Marshal(map[string]any{
		"metadata": map[string]any{"resourceVersion": deployment.ResourceVersion},
		"spec":     map[string]any{"template": map[string]any{"spec": map[string]any{"tolerations": deployment.Spec.Template.Spec.Tolerations}}},
	})
	if err == nil {
		_, err = c.Client.AppsV1().Deployments(metav1.NamespaceSystem).Patch(ctx, coreDNS, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: kube.Manager})
	}
	if err != nil {
		return fmt.Errorf("add tolerations to CoreDNS: %w", err)
	}
	return nil
}
