package backup

import (
	"context"
	"encoding/json"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// NotePath exists from when a restore first changes this machine until Settle has run.
const NotePath = host.StateDir + "/restoring.json"

func writeNote(m *host.Machine, from string) error {
	data, err := json.Marshal(struct {
		FormatVersion int    `json:"formatVersion"`
		From          string `json:"from"`
	}{formatVersion, from})
	if err != nil {
		return err
	}
	return m.Write(host.File{Path: NotePath, Data: append(data, '\n')})
}

// Settle ends a restore by replacing kube-proxy's pods, which read the API server's address only
// when they start. They go all at once: a rolling update would stall at the first dead node.
// Their rules stay in the kernel meanwhile.
func Settle(ctx context.Context, m *host.Machine, client *kube.Client) error {
	pods := client.CoreV1().Pods(metav1.NamespaceSystem)
	list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: "k8s-app=kube-proxy"})
	if err != nil {
		return fmt.Errorf("list kube-proxy's pods: %w", err)
	}
	for _, pod := range list.Items {
		if err := pods.Delete(ctx, pod.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("restart %s: %w", pod.Name, err)
		}
	}
	return m.Remove(NotePath)
}
