package addons

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

// CheckStalled finds, for each workload, the old pod that must go for its update to go on.
func CheckStalled(ctx context.Context, client *kube.Client, workloads []kube.Workload) (engine.Finding, error) {
	var finding engine.Finding
	for _, w := range workloads {
		pod, err := client.StalledPod(ctx, w)
		if err != nil {
			return engine.Finding{}, err
		}
		if pod == nil {
			continue
		}
		finding.Also(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
			err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("delete the pod %s/%s: %w", pod.Namespace, pod.Name, err)
			}
			return nil
		}), "replace the pod %s, since the update of %s has stalled", pod.Name, w))
	}
	return finding, nil
}
