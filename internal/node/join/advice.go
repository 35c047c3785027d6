package join

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// Evidence is what EC2 says about other instances. A hint advises a destructive action, such as a
// restore or a termination, only if this evidence supports it.
type Evidence struct {
	OtherControlPlanes func(context.Context) (ec2.Census, error)
	Census             func(ctx context.Context, recorded map[string]time.Time) (ec2.Census, error)
	// HasBackups says that backups are set up.
	HasBackups bool

	// A join is retried every second, so the last answer is kept for a while.
	about  string
	asked  time.Time
	answer ec2.Census
}

// ask returns the census of a subject, from the cache if it is recent. The census is empty if AWS
// doesn't answer.
func (e *Evidence) ask(ctx context.Context, about string, census func(context.Context) (ec2.Census, error)) ec2.Census {
	const lasts = 15 * time.Second
	if e.about != about || time.Since(e.asked) > lasts {
		ctx, cancel := context.WithTimeout(ctx, probeLimit)
		defer cancel()
		e.answer, _ = census(ctx)
		e.about, e.asked = about, time.Now()
	}
	return e.answer
}

func (n *Joiner) otherControlPlanes(ctx context.Context) ec2.Census {
	if !n.ControlPlane {
		return ec2.Census{} // IAM doesn't let a worker read the control planes' records
	}
	return n.Evidence.ask(ctx, "control planes", n.Evidence.OtherControlPlanes)
}

// unjoinable explains why this node can't join, and picks a hint by the state of the other control
// planes. ifRunning is the hint if one of them is running, and ifUnknown if EC2 gave no answer.
func (n *Joiner) unjoinable(ctx context.Context, cause error, ifRunning, ifUnknown string) error {
	others := n.otherControlPlanes(ctx)
	if others.String() == "" {
		return fault.Wait("%w", cause).Hint("%s", ifUnknown)
	}
	err := fault.Wait("%w; of its control planes, %s", cause, others)
	switch {
	case len(others.Running) > 0:
		return err.Hint("%s", ifRunning)
	case len(others.Stopped) > 0:
		return err.Hint("start %s", strings.Join(others.Stopped, " and "))
	case n.Restorer != nil && n.Restorer.WhyNot() != nil:
		why := n.Restorer.WhyNot()
		return fault.Wait("%w; it is not restored, because %w", err, why).Hint("%s", fault.Remedy(why))
	case n.Evidence.HasBackups:
		return err.Hint("to bring the cluster back from its latest backup, run here: sudo agent restore")
	}
	return err.Hint("the cluster has no backups, so it is lost; to build a new, empty one: agent publish --new-cluster")
}

func (n *Joiner) explainOnlyOneControlPlane(ctx context.Context) error {
	return n.unjoinable(ctx, errors.New("the cluster was founded without kubernetes.endpoint, so no second control plane can join"),
		"add kubernetes.endpoint to the spec, and this node joins after the rollout; if this instance is not needed, terminate it", "check the state of the first control plane: agent fleet")
}

func (n *Joiner) explainSilentEndpoint(ctx context.Context, endpoint string, cause error) error {
	if refused, ok := errors.AsType[refusal](cause); ok {
		return fault.Wait("the API server at %s answers %d %s to the anonymous request for cluster-info", endpoint, refused, http.StatusText(int(refused))).
			Hint("a join begins with that request: look for anonymous-auth=false on the API server, and for the RoleBinding kube-public/kubeadm:bootstrap-signer-clusterinfo")
	}
	hint := "check the security groups, and see the control planes in agent fleet"
	if n.Cluster.Endpoint != "" {
		hint = "this is normal at first, as a load balancer takes minutes to use a new target; if it lasts, " + hint
	}
	return n.unjoinable(ctx, fmt.Errorf("the cluster exists, but its endpoint %s does not answer: %w", endpoint, cause), hint, hint)
}

func (n *Joiner) explainHeldName(ctx context.Context, node *corev1.Node) error {
	held := func(holder string) *fault.Error {
		return fault.Wait("the name %s is held by the Node of %s, and this is %s", n.Name, holder, n.Instance)
	}
	if node.Spec.ProviderID == "" {
		return held("a machine with no provider ID").Hint("give this instance another name, or take that machine out of the cluster")
	}
	id := path.Base(node.Spec.ProviderID)
	holder := n.Evidence.ask(ctx, id, func(ctx context.Context) (ec2.Census, error) {
		return n.Evidence.Census(ctx, map[string]time.Time{id: node.CreationTimestamp.Time})
	})
	const eitherOr = "if this instance replaces it, terminate %s; otherwise give this one another name"
	switch {
	case len(holder.Terminated) > 0:
		return held("instance " + id + ", which is terminated").Hint("nothing: the steward deletes that Node within about a minute")
	case len(holder.Running) > 0:
		return held("instance "+id+", which is running").Hint(eitherOr, id)
	case len(holder.Stopped) > 0:
		return held("instance "+id+", which is stopped").Hint(eitherOr, id)
	}
	return held("instance " + id).Hint("check the state of that instance: agent fleet")
}
