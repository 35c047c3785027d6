// Package seed stands in for kubeadm's bootstrap-token phase, which can't be run without making a
// token whose holder can get a certificate for any node's name.
package seed

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	bootstrap "k8s.io/cluster-bootstrap/token/api"
	"sigs.k8s.io/yaml"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

//go:embed seed.yaml
var objects []byte

const (
	// KubeadmConfig names kubeadm's ConfigMap in kube-system.
	KubeadmConfig = "kubeadm-config"
	// InputAnnotation is where the steward notes, on that ConfigMap, what it was last made from.
	InputAnnotation = "nodeboot/input"
)

// Hash changes when an agent brings other objects.
func Hash() string { return engine.Hash(string(objects)) }

// Apply makes the bindings that nodes need to join, and the ConfigMap cluster-info, which sends them
// to a server such as "https://10.0.0.5:6443".
func Apply(ctx context.Context, client *kube.Client, server string, ca []byte) error {
	info, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"": {Server: server, CertificateAuthorityData: ca}},
	})
	if err != nil {
		return err
	}
	for document := range bytes.SplitSeq(objects, []byte("\n---\n")) {
		object := &unstructured.Unstructured{}
		if err := yaml.Unmarshal(document, &object.Object); err != nil {
			return fmt.Errorf("seed.yaml: %w", err)
		}
		if object.GetName() == bootstrap.ConfigMapClusterInfo {
			object.Object["data"] = map[string]any{bootstrap.KubeConfigKey: string(info)}
		}
		if _, err := client.Apply(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// ForgetInput removes InputAnnotation. A restore must: it has kubeadm write other settings into
// kubeadm-config, and kubeadm keeps the annotation that came with the backup.
func ForgetInput(ctx context.Context, client *kube.Client) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, InputAnnotation)
	_, err := client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Patch(ctx, KubeadmConfig, types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the annotation %s from %s: %w", InputAnnotation, KubeadmConfig, err)
	}
	return nil
}
