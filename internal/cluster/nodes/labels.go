// Package nodes makes each Node's labels and taints follow its profile, and deletes the Nodes of
// terminated instances.
package nodes

import (
	"context"
	"fmt"
	"slices"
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
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
	"github.com/nodeboot/nodeboot/kubeadm"
)

const (
	// tagsAge is how old EC2's answer about an instance's tags may be.
	tagsAge = 5 * time.Minute
	// newFor is how long a Node's first labels count as part of its joining, rather than as repair.
	newFor = 15 * time.Minute
	// unmarkedFor is how long a new control plane's Node may lack the label of its role. A kubelet
	// may not set that label, so the agent adds it once the Node exists.
	unmarkedFor = 2 * time.Minute
	// restPerNode spaces out the checks of Nodes that haven't changed, by a minute at 5,000.
	restPerNode = 12 * time.Millisecond
)

// Labeller makes the labels and taints of Nodes follow their profiles.
type Labeller struct {
	Kube      *kube.Client
	Instances *instances.Cache
	// SpecOf returns the spec of a revision that a Node reports. Each Node follows that one, so that a
	// bad taint reaches only the nodes that have had their turn. If SpecOf is nil or returns nil, the
	// Node follows the spec that Instances has.
	SpecOf func(ctx context.Context, revision string) *spec.Cluster

	seen kube.Derived[*corev1.Node, *seenNode]
	// edited holds the names of the Nodes that the last check found to edit.
	edited map[string]bool
	// conforming are the Nodes as the last check saw them, if it had nothing to do or to say. While they
	// stay so, they are not checked again before restUntil.
	conforming []*corev1.Node
	restUntil  time.Time
}

// seenNode is what the Labeller remembers of one version of a Node.
type seenNode struct {
	revision string
	// conformed is what the Node was last found to conform to.
	conformed basis
}

// basis is all that a Node's profile follows from: EC2's answer, known by its time, and the Node's spec.
type basis struct {
	asked time.Time
	spec  *spec.Cluster
}

// Check finds the Nodes to change. One is left alone if its instance's tags give it no profile, or
// a profile of the other role, which the node itself refuses to take.
func (l *Labeller) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	var finding engine.Finding
	nodes, err := l.Kube.CachedNodes().List(ctx)
	if err != nil {
		return finding, fmt.Errorf("list the Nodes: %w", err)
	}
	if time.Now().Before(l.restUntil) && slices.Equal(nodes, l.conforming) {
		return finding, nil
	}
	named, err := l.lookUp(ctx, nodes)
	if err != nil {
		return finding, err
	}
	seen := l.seen.Of(nodes, func(node *corev1.Node) *seenNode {
		return &seenNode{revision: revision.ReportOf(node.Annotations).Revision}
	})
	var mistagged []string
	var fixes []engine.Finding
	edited := map[string]bool{}
	specs := map[string]*spec.Cluster{"": nil}
	for i, node := range nodes {
		reported, known := specs[seen[i].revision]
		if !known && l.SpecOf != nil {
			reported = l.SpecOf(ctx, seen[i].revision)
			specs[seen[i].revision] = reported
		}
		now := basis{named[node.Name].Asked, reported}
		if seen[i].conformed == now {
			continue
		}
		switch instance, profile := profileOf(node, named[node.Name], reported); {
		case profile != nil && profile.Role != roleOf(node):
			if roleOf(node) == spec.ControlPlane || time.Since(node.CreationTimestamp.Time) >= unmarkedFor {
				mistagged = append(mistagged, fmt.Sprintf("%s is a %s, but the tags of %s give it the %s profile %q",
					node.Name, roleOf(node), instance, profile.Role, profile.Name))
			}
		case profile == nil || len(conform(node.DeepCopy(), profile)) == 0:
			seen[i].conformed = now
		default:
			fix, err := l.fix(ctx, node, profile)
			if err != nil {
				return finding, err
			}
			fixes, edited[node.Name] = append(fixes, fix), true
		}
	}
	finding, l.edited = engine.Batch(fixes), edited
	finding.Warning = roleWarning(mistagged)
	if l.conforming = nil; len(fixes)+len(mistagged) == 0 {
		l.conforming, l.restUntil = nodes, time.Now().Add(time.Duration(len(nodes))*restPerNode)
	}
	return finding, nil
}

func (l *Labeller) lookUp(ctx context.Context, nodes []*corev1.Node) (map[string]instances.Answer, error) {
	tolerated := make(map[string]time.Duration, len(nodes))
	for _, node := range nodes {
		// What EC2 said before the Node existed may be about an earlier holder of its name.
		tolerated[node.Name] = min(time.Since(node.CreationTimestamp.Time), tagsAge)
	}
	return l.Instances.Lookup(ctx, tolerated, func(name string) []instances.Candidate {
		if candidate, ok := instances.CandidateOf(kube.Find(nodes, name)); ok {
			return []instances.Candidate{candidate}
		}
		return nil
	})
}

// profileOf returns a Node's instance, and the profile that its tags select in the reported spec, if any.
func profileOf(node *corev1.Node, answer instances.Answer, reported *spec.Cluster) (id string, profile *spec.Profile) {
	instance, err := instances.Owner(node.Name, answer, node)
	if profile = instance.Profile; err == nil && reported != nil {
		profile = new(spec.Profile)
		*profile, err = reported.Select(instance.Tags, "")
	}
	if err != nil || profile == nil {
		return "", nil
	}
	if spec.LaunchedByKarpenter(instance.Tags) {
		profile = new(profile.WithoutKarpenterKeys())
	}
	return instance.ID, profile
}

// fix returns the edit of one Node. It reads the live Node if the last check found an edit too, since the
// cache may not show that write yet.
func (l *Labeller) fix(ctx context.Context, node *corev1.Node, profile *spec.Profile) (_ engine.Finding, err error) {
	live := node.DeepCopy()
	if l.edited[node.Name] {
		live, err = l.Kube.CoreV1().Nodes().Get(ctx, node.Name, metav1.GetOptions{})
	}
	if apierrors.IsNotFound(err) {
		return engine.Finding{}, nil
	} else if err != nil {
		return engine.Finding{}, err
	}
	_, labelled := live.Labels[sealLabel]
	edits := conform(live, profile)
	if len(edits) == 0 {
		return engine.Finding{}, nil
	}
	finding := engine.Fix(engine.OnCluster(func(ctx context.Context) error { return update(ctx, l.Kube, node, profile) }),
		"%s: %s", node.Name, strings.Join(edits, ", "))
	finding.Changes[0].Initial = !labelled && time.Since(live.CreationTimestamp.Time) < newFor
	return finding, nil
}

func roleOf(node *corev1.Node) spec.Role {
	if _, marked := node.Labels[kubeadm.ControlPlaneRole]; marked {
		return spec.ControlPlane
	}
	return spec.Worker
}

// roleWarning describes one Node and counts the rest, as a wrong tag may be on a whole group.
func roleWarning(mistagged []string) string {
	if len(mistagged) == 0 {
		return ""
	}
	warning := slices.Min(mistagged) + "; its labels and taints are left alone until the tags are corrected"
	if len(mistagged) > 1 {
		warning += fmt.Sprintf(" (and %d more like it)", len(mistagged)-1)
	}
	return warning
}

// update rewrites the whole Node, since taints are one list that others change too.
func update(ctx context.Context, client *kube.Client, judged *corev1.Node, profile *spec.Profile) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node, err := client.CoreV1().Nodes().Get(ctx, judged.Name, metav1.GetOptions{})
		if err != nil || node.UID != judged.UID || len(conform(node, profile)) == 0 {
			return err
		}
		_, err = client.CoreV1().Nodes().Update(ctx, node, metav1.UpdateOptions{})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("label the Node %s: %w", judged.Name, err)
	}
	return nil
}
