package csrapprover

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
)

// This file gathers what EC2 and the cluster show of each request, for the rules to judge.

// pausePerRefusal spaces out the questions about refused requests by their number, so that thousands cost
// a few calls to EC2 a minute. One that is proven to come from an instance doesn't wait for the others.
const pausePerRefusal = 60 * time.Millisecond

// judgeAll returns the approvals and denials of some requests, and why the others get neither.
func (a *Approver) judgeAll(ctx context.Context, requests []request) (verdicts []engine.Finding, refusals []string, err error) {
	if len(requests) == 0 {
		a.refused = nil
		return nil, nil, nil
	}
	answers, err := a.lookUp(ctx, requests)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := a.kube.CachedNodes().List(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("list the Nodes: %w", err)
	}
	ca, err := pki.ReadCert(a.files, pki.CACert)
	if err != nil {
		return nil, nil, err
	}
	owners, whys := make([]instances.Entry, len(requests)), make([]error, len(requests))
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(concurrentCalls)
	for i, r := range requests {
		e := evidence{Answer: answers[r.node], node: kube.Find(nodes, r.node), ca: ca}
		owners[i], whys[i] = judge(r, e)
		// The cache might not show a Node that has only just registered, so it is trusted only to
		// repeat an earlier refusal. Every other verdict is made again from the live Node.
		if len(e.Entries) > 0 && (whys[i] == nil || errors.Is(whys[i], errTooEarly) || !a.refused[r.UID]) {
			reads.Go(fault.Recovered(func() (err error) {
				e.node, err = a.liveNode(ctx, r.node)
				owners[i], whys[i] = judge(r, e)
				return err
			}))
		}
	}
	if err := reads.Wait(); err != nil {
		return nil, nil, err
	}
	refused := map[types.UID]bool{}
	for i, r := range requests {
		switch why := whys[i]; {
		case why == nil:
			verdicts = append(verdicts, a.approve(r, owners[i].ID))
		case errors.Is(why, errTooEarly):
			verdicts = append(verdicts, a.deny(r, why))
		default:
			refused[r.UID], refusals = true, append(refusals, refusal(r.Name, why))
		}
	}
	a.refused = refused
	return verdicts, refusals, nil
}

// lookUp asks which instances would get the names that are requested.
func (a *Approver) lookUp(ctx context.Context, requests []request) (map[string]instances.Answer, error) {
	tolerated, proven := map[string]time.Duration{}, map[string][]instances.Candidate{}
	for _, r := range requests {
		// EC2 is asked less and less often about a request that goes on failing.
		age := time.Since(r.CreationTimestamp.Time) / 4
		if a.refused[r.UID] && r.origin.instance == "" {
			age = max(age, time.Duration(len(a.refused))*pausePerRefusal)
		}
		age = min(age, 5*time.Minute)
		if other, ok := tolerated[r.node]; !ok || age < other {
			tolerated[r.node] = age
		}
		if r.origin.instance != "" {
			proven[r.node] = append(proven[r.node], instances.Candidate{ID: r.origin.instance})
		}
	}
	return a.instances.Lookup(ctx, tolerated, func(name string) []instances.Candidate {
		// Without its Node, a request for a serving certificate only waits for the next check.
		if node, err := a.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err == nil {
			if candidate, ok := instances.CandidateOf(node); ok {
				return []instances.Candidate{candidate}
			}
		}
		return proven[name]
	})
}

// liveNode returns nil if the name isn't registered.
func (a *Approver) liveNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := a.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return node, err
}
