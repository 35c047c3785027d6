package handover

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons"
	"github.com/nodeboot/nodeboot/internal/fault"
)

const calicoPods = "k8s-app=" + addons.CalicoNode

// CalicoOperator names the object that shows Calico's operator to be in charge, or returns "".
// A second owner would take the network down.
func (c Cluster) CalicoOperator(ctx context.Context) (string, error) {
	for _, sign := range []ref{
		{"apps/v1", "Deployment", "tigera-operator", "tigera-operator"},
		{"apps/v1", "DaemonSet", "calico-system", addons.CalicoNode},
	} {
		live, err := c.Client.Get(ctx, sign.stub())
		if err != nil {
			return "", fmt.Errorf("look for Calico's operator: %w", err)
		}
		if live != nil {
			return sign.String(), nil
		}
	}
	return "", nil
}

// refuseOtherBackend keeps the agent from taking over a Calico that routes by BGP. Its pool would
// stay IP-in-IP, with no BIRD left to spread the routes.
func (c Cluster) refuseOtherBackend(ctx context.Context, installed string) error {
	if installed != "" {
		return nil
	}
	config, err := c.Client.CoreV1().ConfigMaps(addons.CalicoNamespace).Get(ctx, addons.CalicoConfig, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err != nil:
		return fmt.Errorf("look for another Calico: %w", err)
	case config.Data["calico_backend"] != "vxlan":
		return fault.Fail("this cluster has a Calico whose backend is %q, and the agent installs only VXLAN", config.Data["calico_backend"]).
			Hint("set calico.enabled: false, or first move its pools and its backend to VXLAN")
	}
	return nil
}

// networkUp returns nil once some node can give a pod an address. A node is Ready as soon as
// Calico's CNI file is there, but pods fail, and back off, until calico-node itself runs.
func (c Cluster) networkUp(ctx context.Context) error {
	nodes, err := c.Client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the nodes: %w", err)
	}
	pods, err := c.Client.CoreV1().Pods(addons.CalicoNamespace).List(ctx, metav1.ListOptions{LabelSelector: calicoPods})
	if err != nil {
		return fmt.Errorf("list Calico's pods: %w", err)
	}
	starting := map[string]bool{}
	for _, pod := range pods.Items {
		starting[pod.Spec.NodeName] = pod.Status.Phase != corev1.PodRunning
	}
	for _, node := range nodes.Items {
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue && !starting[node.Name] {
				return nil
			}
		}
	}
	if trouble := podTrouble(pods.Items); trouble != nil {
		return fmt.Errorf("no node has a pod network yet: %w", trouble)
	}
	if !c.Spec.CalicoEnabled() {
		return fault.Wait("no node has a pod network yet").Hint("Calico is off: install another CNI, for instance under manifests")
	}
	return fault.Wait("no node has a pod network yet")
}
