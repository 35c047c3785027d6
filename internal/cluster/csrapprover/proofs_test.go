package csrapprover

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/internal/cluster/instances/instancestest"
	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/kube"
)

func TestCertificateGoesOnlyToTheInstanceThatItNames(t *testing.T) {
	const self = "system:node:node-1"
	other := awstest.IdentityRole("i-3")
	for _, test := range []struct {
		name, want string
		stage      func(*scene)
	}{
		{"another worker", "it comes from i-3, and node-1 is the name of i-1", func(s *scene) { s.signer = other }},
		{"a role's session named after the instance", "not an instance's identity role", func(s *scene) {
			s.signer = "arn:aws:sts::" + awstest.Account + ":assumed-role/worker/i-1"
		}},
		{"no proof", "no proof", func(s *scene) { s.signer = "" }},
		{"a malformed proof", "malformed", func(s *scene) { s.signer, s.csr.Annotations[kube.JoinProof] = "", "{}" }},
		{"the instance's proof, copied to another key", "SignatureDoesNotMatch", func(s *scene) {
			s.approver()
			s.signer = ""
			_, s.key = s.expired(s.files, "anyone")
		}},
		{"a return by another worker with the old key", "it comes from i-3", func(s *scene) { s.returning(s.files, self).signer = other }},
		{"a return with no proof", "no proof", func(s *scene) { s.returning(s.files, self).signer = "" }},
		{"a request from before a stop and a start", "Approved", func(s *scene) { s.cloud.Instances[0].Launched = time.Now().Add(time.Hour) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := newScene(t)
			s.cloud.Instances = append(s.cloud.Instances, instancestest.Instance(3, "worker"))
			test.stage(s)
			if got := s.verdict(s.approver()); !strings.Contains(got, test.want) {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func TestWhetherAProofIsRequired(t *testing.T) {
	const required, optional = "kubernetes: {joinProof: required}\n", "kubernetes: {joinProof: optional}\n"
	for name, c := range map[string]struct {
		spec                    string
		older, automatic        bool
		approved, keptAutomatic bool
		warning                 string
	}{
		"a new cluster":                   {automatic: true, warning: "no proof"},
		"a new cluster that opts out":     {spec: optional, approved: true},
		"an older cluster":                {older: true, automatic: true, approved: true, warning: "not required yet"},
		"an older cluster that opts in":   {older: true, spec: required, warning: "no proof"},
		"an adopted cluster":              {older: true, spec: "adopt: true", automatic: true, keptAutomatic: true, approved: true, warning: "automatic approval is on"},
		"an adopted cluster that opts in": {older: true, spec: required + "adopt: true", automatic: true, warning: "no proof"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			s.spec, s.older, s.signer = c.spec, c.older, ""
			a := s.approver()
			bindings := a.kube.RbacV1().ClusterRoleBindings()
			if c.automatic {
				_, err := bindings.Create(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: blanketBinding}}, metav1.CreateOptions{})
				s.must(err)
			}
			s.verdict(a)
			if got := s.verdict(a); (got == "Approved") != c.approved {
				t.Errorf("a request without a proof is %s", got)
			}
			if finding, err := a.Check(t.Context(), nil); err != nil || !strings.Contains(finding.Warning, c.warning) || (c.warning == "") != (finding.Warning == "") {
				t.Errorf("it warns %q, %v", finding.Warning, err)
			}
			if _, err := bindings.Get(t.Context(), blanketBinding, metav1.GetOptions{}); (err == nil) != c.keptAutomatic {
				t.Errorf("getting the binding gave %v", err)
			}
		})
	}
}

func (s *scene) breakSTS() {
	s.account.Intercept(func(string) *awstest.Error {
		return &awstest.Error{Code: "ServiceUnavailable", Status: http.StatusServiceUnavailable}
	})
}

func TestWorkerWaitsForSTSAndStatusSaysSo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		a := s.approver()
		s.breakSTS()
		for range 300 {
			finding, err := a.Check(t.Context(), nil)
			if err == nil || len(finding.Changes) > 0 || !strings.Contains(err.Error(), "can't use STS") || !strings.Contains(fault.Remedy(err), "endpoint") {
				t.Fatalf("planned %v, %v", finding.Changes, err)
			}
			time.Sleep(2 * time.Second)
		}
		if calls := len(s.account.Calls()); calls > 60 {
			t.Errorf("%d calls in ten minutes", calls)
		}
		s.account.Intercept(nil)
		time.Sleep(30 * time.Second)
		if got := s.verdict(a); got != "Approved" {
			t.Errorf("once STS answers: %s", got)
		}
	})
}

func TestOlderClusterWithoutSTSKeepsJoining(t *testing.T) {
	s := newScene(t)
	s.older = true
	s.breakSTS()
	a := s.approver()
	if got := s.verdict(a); got != "Approved" {
		t.Errorf("got %s", got)
	}
	if finding, err := a.Check(t.Context(), nil); err != nil || !strings.Contains(finding.Warning, "a route to STS") {
		t.Errorf("it warns %q, %v", finding.Warning, err)
	}
}

func TestPendingRequestCostsOneCallAndIsDeniedOnceItsProofExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newScene(t)
		a, began := s.registered().approver(), time.Now()
		for s.verdict(a) != "Denied" && time.Since(began) < time.Hour {
			time.Sleep(time.Minute)
		}
		if calls := s.account.Calls(); time.Since(began) != 16*time.Minute || len(calls) != 1 {
			t.Errorf("denied after %s and the calls %q", time.Since(began), calls)
		}
	})
}

func TestApprovalsGoOnWhileAnotherZoneIsDisrupted(t *testing.T) {
	for name, stage := range map[string]func(*scene){
		"a first certificate":   func(*scene) {},
		"a serving certificate": func(s *scene) { s.serving() },
		"a return":              func(s *scene) { s.returning(s.files, "system:node:node-1") },
		"a name from a tag": func(s *scene) {
			s.spec, s.cloud.Instances[0].Tags["Name"] = "defaults: {nodeName: 'tag:Name'}", "Node-1"
		},
	} {
		for zone, want := range map[string]string{"eu-west-1b": "Approved", "eu-west-1a": "may be disrupted"} {
			s := newScene(t)
			s.cloud.Disrupted = zone
			stage(s)
			if got := s.verdict(s.approver()); !strings.Contains(got, want) {
				t.Errorf("%s, with %s disrupted: %s", name, zone, got)
			}
		}
	}
}

func TestManyProofsAreVerifiedOnceEachAndConcurrently(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const workers, roundTrip = 5000, 50 * time.Millisecond
		proof, err := awstest.New().STS("").Prove(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		requests := make([]request, workers)
		for n := range requests {
			meta := metav1.ObjectMeta{UID: types.UID(fmt.Sprint(n))}
			requests[n].proof, requests[n].noProof = sts.Parse(proof)
			requests[n].CertificateSigningRequest = &certificatesv1.CertificateSigningRequest{ObjectMeta: meta}
		}
		var calls atomic.Int32
		p := proofs{verify: func(context.Context, sts.Proof, []byte) (string, error) {
			calls.Add(1)
			time.Sleep(roundTrip)
			return "i-1", nil
		}}
		began := time.Now()
		for range workers/callsPerCheck + 1 {
			p.establish(t.Context(), requests)
		}
		unproven := slices.ContainsFunc(requests, func(r request) bool { return r.origin != origin{instance: "i-1"} })
		if took := time.Since(began); unproven || calls.Load() != workers || took > 30*time.Second {
			t.Errorf("%d calls in %s; some are unproven: %t", calls.Load(), took, unproven)
		}
	})
}
