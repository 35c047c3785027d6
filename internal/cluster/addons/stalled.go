package addons

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// CheckStalled finds the old pods that must go for the workloads' updates to go on at the rollout's pace.
func CheckStalled(ctx context.Context, client *kube.Client, workloads []kube.Workload, pace spec.Rollout) (engine.Finding, error) {
	var findings []engine.Finding
	for _, w := range workloads {
		pods, err := client.DuePods(ctx, w, pace.AtOnce)
		if err != nil {
			return engine.Finding{}, err
		}
		for _, pod := range pods {
			findings = append(findings, engine.Fix(engine.OnCluster(func(ctx context.Context) error {
				err := client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
				if err != nil && !apierrors.IsNotFound(err) {
					return fmt.Errorf("delete the pod %s/%s: %w", pod.Namespace, pod.Name, err)
				}
				return nil
			}), "replace the pod %s, for the update of %s", pod.Name, w))
		}
	}
	return engine.Batch(findings), nil
}
