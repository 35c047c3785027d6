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
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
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

// Approver judges one cluster's requests. Only Watch may be called concurrently.
type Approver struct {
	kube      *kube.Client
	instances *instances.Cache
	files     pki.Files
	spec      *spec.Cluster
	proofs    proofs

	pending *kube.Cache[*certificatesv1.CertificateSigningRequest]
	// decided holds requests that the cache may still show as pending.
	decided  map[types.UID]bool
	deciding sync.Mutex // among the actions of a batch
	// refused holds those that the last check refused for what EC2 or their Node showed.
	refused map[types.UID]bool
	parsed  kube.Derived[*certificatesv1.CertificateSigningRequest, parsed]
	// standing is the outcome of the last check, if that had only refusals.
	standing standing
}

// standing is a set of pending requests that were all refused. They are not judged again until one changes,
// or a time has passed that grows with their number.
type standing struct {
	pending  []*certificatesv1.CertificateSigningRequest
	refusals []string
	until    time.Time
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
	pending, err := a.pending.List(ctx)
	if err != nil {
		return finding, fmt.Errorf("list the certificate requests: %w", err)
	}
	if time.Now().Before(a.standing.until) && slices.Equal(pending, a.standing.pending) {
		finding.Warning = a.warning(a.standing.refusals, finding.Warning)
		return finding, nil
	}
	requests, refusals := a.requests(slices.Clone(pending))
	a.proofs.establish(ctx, requests)
	var eligible []request
	var verdicts []engine.Finding
	unverified := 0
	for _, r := range requests {
		switch err := r.origin.err; {
		case errors.Is(err, errExpired): // the worker has made another, and a denied request is cleared away sooner
			verdicts = append(verdicts, a.deny(r, err))
		case err == nil || !proofRequired:
			eligible = append(eligible, r)
		case errors.Is(err, errUnverified):
			unverified++
		default:
			refusals = append(refusals, refusal(r.Name, err))
		}
	}
	judged, refused, err := a.judgeAll(ctx, eligible)
	if err != nil {
		return finding, err
	}
	all := engine.Batch(append(verdicts, judged...))
	refusals, a.standing = append(refusals, refused...), standing{}
	finding.Changes, finding.Apply, finding.Warning = all.Changes, all.Apply, a.warning(refusals, finding.Warning)
	if len(all.Changes)+unverified == 0 {
		a.standing = standing{pending, refusals, time.Now().Add(time.Duration(len(refusals)) * pausePerRefusal / 10)}
	}
	// An error would hold back the changes, so it is left to the check that follows them.
	if unverified > 0 && a.proofs.outage != nil && len(finding.Changes) == 0 {
		return finding, fault.Wait("no worker can join while this control plane can't use STS: %w", a.proofs.outage).
			Hint("give control planes a route to STS; a VPC without NAT needs the interface endpoint com.amazonaws.REGION.sts")
	}
	return finding, nil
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
func (a *Approver) requests(pending []*certificatesv1.CertificateSigningRequest) (requests []request, refusals []string) {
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
	return requests, refusals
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
	a.deciding.Lock()
	defer a.deciding.Unlock()
	a.decided[csr.UID] = true
	return nil
}
