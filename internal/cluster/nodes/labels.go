// Package nodes keeps the Node objects right: their labels and taints follow their profiles, and
// those of terminated instances are deleted.
package nodes

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/spec"
)

const (
	// tagsAge is how old EC2's answer about an instance's tags may be.
	tagsAge = 5 * time.Minute
	// newFor is how long a Node's first labels count as part of its joining, rather than as repair.
	newFor = 15 * time.Minute
)

// Labeller makes the labels and taints of Nodes follow their profiles.
type Labeller struct {
	Kube   *kube.Client
	Cache  *kube.Cache[*corev1.Node]
	Roster *instances.Roster
}

// Check finds the Nodes to change. One whose instance has no profile by its tags is left alone.
func (l Labeller) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	var finding engine.Finding
	nodes, err := l.Cache.List(ctx)
	if err != nil {
		return finding, fmt.Errorf("list the Nodes: %w", err)
	}
	tolerated := map[string]time.Duration{}
	for _, node := range nodes {
		// What EC2 said before the Node existed may be about an earlier holder of its name.
		tolerated[node.Name] = min(time.Since(node.CreationTimestamp.Time), tagsAge)
	}
	named, err := l.Roster.Lookup(ctx, tolerated)
	if err != nil {
		return finding, err
	}
	for _, node := range nodes {
		instance, err := instances.Owner(node.Name, named[node.Name], node)
		if err != nil || instance.Profile == nil || len(conform(node.DeepCopy(), instance.Profile)) == 0 {
			continue
		}
		// The cache may be a moment behind our own last write.
		live, err := l.Kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			continue
		} else if err != nil {
			return finding, err
		}
		_, labelled := live.Labels[sealLabel]
		if edits := conform(live, instance.Profile); len(edits) > 0 {
			finding.Also(engine.Fix(engine.OnCluster(func(ctx context.Context) error {
				return update(ctx, l.Kube, node, instance.Profile)
			}), "%s: %s", node.Name, strings.Join(edits, ", ")))
			finding.Changes[len(finding.Changes)-1].Initial = !labelled && time.Since(live.CreationTimestamp.Time) < newFor
		}
	}
	return finding, nil
}

// update rewrites the whole Node, since taints are one list that others change too.
func update(ctx context.Context, client *kube.Client, judged *corev1.Node, profile *spec.Profile) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, judged.Name, metav1.GetOptions{})
		if err != nil || node.UID != judged.UID {
			return err
		}
		conform(node, profile)
		_, err = client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("label the Node %s: %w", judged.Name, err)
	}
	return nil
}
