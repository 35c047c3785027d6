package kube

import (
	"context"
	"encoding/json"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/kubeadm"
)

// CachedNodes returns the client's one cache of the Nodes. It holds their metadata, spec, Ready condition and
// kubelet's version, and the control planes' addresses. A heartbeat is not a change.
func (c *Client) CachedNodes() *Cache[*corev1.Node] {
	c.nodesOnce.Do(func() { c.nodes = newCache(c.CoreV1().Nodes(), trimNode) })
	return c.nodes
}

func trimNode(node *corev1.Node) bool {
	kept := corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: node.Status.NodeInfo.KubeletVersion}}
	if _, marked := node.Labels[kubeadm.ControlPlaneRole]; marked {
		kept.Addresses = node.Status.Addresses
	}
	if c := readyCondition(node); c.Type != "" {
		kept.Conditions = []corev1.NodeCondition{{Type: c.Type, Status: c.Status, LastTransitionTime: c.LastTransitionTime}}
	}
	node.ResourceVersion, node.ManagedFields, node.Status = "", nil, kept
	node.Kind, node.APIVersion = "", ""
	return true
}

// readyCondition is zero if the Node has none.
func readyCondition(node *corev1.Node) corev1.NodeCondition {
	if at := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady }); at >= 0 {
		return node.Status.Conditions[at]
	}
	return corev1.NodeCondition{}
}

// NodeReady reports whether a Node is Ready, and when that last changed.
func NodeReady(node *corev1.Node) (ready bool, since time.Time) {
	if c := readyCondition(node); c.Type != "" {
		return c.Status == corev1.ConditionTrue, c.LastTransitionTime.Time
	}
	return false, node.CreationTimestamp.Time
}

// AnnotateNode sets one annotation of a Node, unless the Node has changed since it had that resource version.
func (c *Client) AnnotateNode(ctx context.Context, name, resourceVersion, key, value string) error {
	var change struct {
		Metadata struct {
			ResourceVersion string            `json:"resourceVersion"`
			Annotations     map[string]string `json:"annotations"`
		} `json:"metadata"`
	}
	change.Metadata.ResourceVersion, change.Metadata.Annotations = resourceVersion, map[string]string{key: value}
	patch, err := json.Marshal(change)
	if err == nil {
		_, err = c.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: Manager})
	}
	return err
}

// InternalIP returns a Node's first address of that type. It is not valid if there is none.
func InternalIP(node *corev1.Node) (first netip.Addr) {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP && !first.IsValid() {
			first, _ = netip.ParseAddr(address.Address)
		}
	}
	return first
}
