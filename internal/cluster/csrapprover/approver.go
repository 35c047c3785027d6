// Package csrapprover decides which kubelets get certificates, by which instance a request is
// proven to come from, and by what EC2 says of that instance.
//
// A request that fails the checks is usually left pending, not denied: EC2 may not have caught up yet,
// and an administrator can still approve a machine that the steward knows nothing of.
package csrapprover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/cluster/instances"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/kube"
	"github.com/nodeboot/nodeboot/internal/pki"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// pausePerRefusal spaces out the questions about refused requests by their number, so that thousands cost
// a few calls to EC2 a minute. One that is proven to come from an instance doesn't wait for the others.
const pausePerRefusal = 60 * time.Millisecond

// Approver judges one cluster's requests. Only Watch may be called concurrently.
type Approver struct {
	kube      *kube.Client
	instances *instances.Cache
	files     pki.Files
	spec      *spec.Cluster
	proofs    proofs

	pending *kube.Cache[*certificatesv1.CertificateSigningRequest]
	// decided holds requests that the cache may still show as pending.
	decided map[types.UID]bool
	// refused holds those that the last check refused for what EC2 or their Node showed.
	refused map[types.UID]bool
	parsed  kube.Derived[*certificatesv1.CertificateSigningRequest, parsed]
}

// parsed is a request, or what is wrong with it.
type parsed struct {
	request
	err error
}

// New returns an approver that finds the cluster's CA in files.
func New(client *kube.Client, instances *instances.Cache, verify VerifyFunc, files pki.Files, cluster *spec.Cluster) *Approver {
	return &Approver{
		kube: client, instances: instances, files: files, spec: cluster,
		proofs: proofs{verify: verify}, pending: client.CachePendingRequests(),
	}
}

// Watch calls changed for each new request, and when blanketBinding is created again.
func (a *Approver) Watch(ctx context.Context, changed func()) {
	keepNodes := func(ctx context.Context, _ func()) { a.kube.CachedNodes().Watch(ctx, func() {}) }
	kube.WatchAll(a.pending.Watch, keepNodes, kube.Watch(a.kube.RbacV1().ClusterRoleBindings(), kube.Named(blanketBinding)))(ctx, changed)
}

// Check finds the approvals that are due. Its warning says why a request is not among them.
func (a *Approver) Check(ctx context.Context, _ host.View) (engine.Finding, error) {
	finding, proofRequired, err := a.checkPolicy(ctx)
	if err != nil || len(finding.Changes) > 0 {
		return finding, err // this must not wait for AWS
	}
	requests, refusals, err := a.requests(ctx)
	if err != nil {
		return finding, err
	}
	a.proofs.establish(ctx, requests)
	var eligible []request
	unverified := 0
	for _, r := range requests {
		switch err := r.origin.err; {
		case errors.Is(err, errExpired): // the worker has made another, and a denied request is cleared away sooner
			finding.Also(a.deny(r, err))
		case err == nil || !proofRequired:
			eligible = append(eligible, r)
		case errors.Is(err, errUnverified):
			unverified++
		default:
			refusals = append(refusals, refusal(r.Name, err))
		}
	}
	verdicts, more, err := a.judgeAll(ctx, eligible)
	if err != nil {
		return finding, err
	}
	finding.Also(verdicts)
	refusals = append(refusals, more...)
	finding.Warning = a.warning(refusals, finding.Warning)
	// An error would hold back the changes, so it is left to the check that follows them.
	if unverified > 0 && a.proofs.outage != nil && len(finding.Changes) == 0 {
		return finding, fault.Wait("no worker can join while this control plane can't use STS: %w", a.proofs.outage).
			Hint("give control planes a route to STS; a VPC without NAT needs the interface endpoint com.amazonaws.REGION.sts")
	}
	return finding, nil
}

// judgeAll returns the approvals and denials of some requests, and why the others get neither.
func (a *Approver) judgeAll(ctx context.Context, requests []request) (verdicts engine.Finding, refusals []string, err error) {
	if len(requests) == 0 {
		a.refused = nil
		return verdicts, nil, nil
	}
	answers, err := a.lookUp(ctx, requests)
	if err != nil {
		return verdicts, nil, err
	}
	nodes, err := a.kube.CachedNodes().List(ctx)
	if err != nil {
		return verdicts, nil, fmt.Errorf("list the Nodes: %w", err)
	}
	ca, err := pki.ReadCert(a.files, pki.CACert)
	if err != nil {
		return verdicts, nil, err
	}
	refused := map[types.UID]bool{}
	for _, r := range requests {
		e := evidence{Answer: answers[r.node], node: kube.Find(nodes, r.node), ca: ca}
		instance, why := judge(r, e)
		// The cache might not show a Node that has only just registered, so it can only uphold a refusal.
		if len(e.Entries) > 0 && (why == nil || errors.Is(why, errTooEarly) || !a.refused[r.UID]) {
			if e.node, err = a.liveNode(ctx, r.node); err != nil {
				return verdicts, nil, err
			}
			instance, why = judge(r, e)
		}
		switch {
		case why == nil:
			verdicts.Also(a.approve(r, instance.ID))
		case errors.Is(why, errTooEarly):
			verdicts.Also(a.deny(r, why))
		default:
			refused[r.UID], refusals = true, append(refusals, refusal(r.Name, why))
		}
	}
	a.refused = refused
	return verdicts, refusals, nil
}

func refusal(name string, why error) string { return fmt.Sprintf("%q is not approved: %v", name, why) }

// warning names one refusal and counts the rest, and adds what the policy leaves open.
func (a *Approver) warning(refusals []string, open string) string {
	var parts []string
	if len(refusals) > 0 {
		parts = append(parts, "certificate request "+slices.Min(refusals))
	}
	if len(refusals) > 1 {
		parts[0] += fmt.Sprintf(" (and %d more)", len(refusals)-1)
	}
	if open != "" {
		parts = append(parts, open)
	}
	if open != "" && a.proofs.outage != nil {
		parts = append(parts, "first give control planes a route to STS: "+a.proofs.outage.Error())
	}
	return strings.Join(parts, "; ")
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

func (a *Approver) approve(r request, instance string) engine.Finding {
	why := "it matches what EC2 says of " + instance
	if r.origin.instance != "" {
		why += ", and STS says that it comes from there"
	}
	return engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		return a.decide(ctx, r, certificatesv1.CertificateApproved, why)
	}), "approve the %s certificate of %s (%s)", r.kind(), r.node, instance)
}

func (a *Approver) deny(r request, why error) engine.Finding {
	return engine.Fix(engine.OnCluster(func(ctx context.Context) error {
		return a.decide(ctx, r, certificatesv1.CertificateDenied, why.Error())
	}), "deny the request %q: %v", r.Name, why)
}

// requests returns the pending requests that are well-formed, and what is wrong with the others.
func (a *Approver) requests(ctx context.Context) (requests []request, refusals []string, err error) {
	pending, err := a.pending.List(ctx)
	if err != nil {
		return nil, nil, fmt.Errorf("list the certificate requests: %w", err)
	}
	decided := map[types.UID]bool{}
	pending = slices.DeleteFunc(pending, func(csr *certificatesv1.CertificateSigningRequest) bool {
		if a.decided[csr.UID] {
			decided[csr.UID] = true
		}
		return a.decided[csr.UID] || !concerns(csr)
	})
	for i, p := range a.parsed.Of(pending, func(csr *certificatesv1.CertificateSigningRequest) (p parsed) {
		p.request, p.err = parse(csr)
		return p
	}) {
		if p.err != nil {
			refusals = append(refusals, refusal(pending[i].Name, p.err))
		} else {
			requests = append(requests, p.request)
		}
	}
	a.decided = decided
	return requests, refusals, nil
}

// liveNode returns nil if the name isn't registered.
func (a *Approver) liveNode(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := a.kube.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return node, err
}

// decide fails if the request has been replaced since it was judged: the update carries its UID.
func (a *Approver) decide(ctx context.Context, r request, verdict certificatesv1.RequestConditionType, why string) error {
	csr := r.DeepCopy()
	csr.Status.Conditions = []certificatesv1.CertificateSigningRequestCondition{{
		Type: verdict, Status: corev1.ConditionTrue, LastUpdateTime: metav1.Now(),
		Reason: "NodebootSteward", Message: why,
	}}
	if _, err := a.kube.CertificatesV1().CertificateSigningRequests().UpdateApproval(ctx, csr.Name, csr, metav1.UpdateOptions{}); err != nil {
		return fmt.Errorf("answer the request %q: %w", csr.Name, err)
	}
	a.decided[csr.UID] = true
	return nil
}
