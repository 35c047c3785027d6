package kube

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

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
