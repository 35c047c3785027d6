// Package awsfront is the lab's AWS endpoint. It passes SSM and S3 on to moto,
// and answers EC2, Auto Scaling and STS from the lab's own instances. On the way
// it verifies signatures, enforces the limits that moto lacks, checks IAM
// policies, injects faults and logs each call.
package awsfront

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"

	"github.com/nodeboot/nodeboot/test/lab/internal/autoscaling"
	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/iam"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

// Laptop is the caller of the administrator's requests.
const Laptop = "laptop"

// Call is the log's record of one request. It holds no parameter's value.
type Call struct {
	Time      time.Time `json:"time"`
	Caller    string    `json:"caller"`
	Role      string    `json:"role,omitempty"`
	Action    string    `json:"action"`
	Resources []string  `json:"resources"`
	// Status is 0 if no reply was sent.
	Status int `json:"status"`
	// Policy is "allowed" or "denied", or empty if the role has no policy.
	Policy string `json:"policy,omitempty"`
	Fault  string `json:"fault,omitempty"`
}

// Front is the endpoint.
type Front struct {
	moto      http.Handler
	instances *vpc.Table
	groups    *autoscaling.Service
	faults    *faults.Set

	// puts makes SSM's create-only write atomic, whatever moto's threads do.
	puts          sync.Mutex
	parameterKeys map[parameterVersion]string

	owners sync.Map // of each bucket, an account's ID

	// Internet is how STS reaches the issuer of a token.
	Internet *http.Client
	trusts   sync.Map // of each role, an *iam.Policy
	sessions sync.Map // of each access key that STS has given for a token, a vpc.Instance

	mu       sync.Mutex
	policies map[string]*iam.Policy
	keys     map[string]iam.Key
	calls    []Call
}

// New returns a front with no policies, which therefore allows everything.
func New(moto http.Handler, instances *vpc.Table, groups *autoscaling.Service, faults *faults.Set) *Front {
	return &Front{
		moto: moto, instances: instances, groups: groups, faults: faults,
		parameterKeys: map[parameterVersion]string{}, policies: map[string]*iam.Policy{}, keys: map[string]iam.Key{},
	}
}

// SetPolicy holds a role's instances to a policy from now on.
func (f *Front) SetPolicy(role string, policy *iam.Policy) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.policies[role] = policy
}

// Calls returns the log.
func (f *Front) Calls() []Call {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

func (f *Front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	req, err := parse(r, f.instances)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	f.addGroup(req)
	f.findSession(req)
	call := Call{Time: time.Now(), Caller: req.caller.Name, Role: req.caller.Role, Action: req.action, Resources: req.resources}
	defer func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.calls = append(f.calls, call)
	}()
	hangUp := func(kind faults.Kind) {
		call.Fault = string(kind)
		panic(http.ErrAbortHandler)
	}

	if f.faults.Down("aws", call.Caller) || f.faults.Down(req.service, call.Caller) {
		hangUp(faults.Outage)
	}
	// The reply is held back until it is known not to be lost.
	reply := httptest.NewRecorder()
	if !f.inject(reply, req, &call) && req.authenticate(reply) && f.authorize(reply, req, &call) {
		f.answer(reply, req)
		if f.faults.Hits(faults.LostReply, call.Caller, req.is) {
			hangUp(faults.LostReply)
		}
	}
	if call.Status = reply.Code; req.deniedLater {
		call.Action, call.Policy = req.action, "denied"
	}
	relay(w, reply)
}

func relay(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), reply.Header())
	w.WriteHeader(reply.Code)
	_, _ = reply.Body.WriteTo(w)
}

// inject refuses the request if a fault says so, and reports whether it did.
func (f *Front) inject(w http.ResponseWriter, req *request, call *Call) bool {
	var skew time.Duration
	skewed := func(target string) bool {
		skew, _ = time.ParseDuration(target) // the fault was validated
		return true
	}
	switch {
	case f.faults.Hits(faults.Skew, call.Caller, skewed):
		call.Fault = string(faults.Skew)
		req.refuseAsExpired(w, skew)
	case f.faults.Hits(faults.Throttle, call.Caller, req.is):
		call.Fault = string(faults.Throttle)
		req.refuseAsThrottled(w)
	case f.faults.Hits(faults.Deny, call.Caller, req.is):
		call.Fault = string(faults.Deny)
		req.refuseAsDenied(w, req.resources[0])
	default:
		return false
	}
	return true
}

// authorize refuses the request unless the caller's policy allows it.
func (f *Front) authorize(w http.ResponseWriter, req *request, call *Call) bool {
	if req.action == getCallerIdentity || req.action == assumeWithToken { // they need no permission, and no policy can deny them
		return true
	}
	if req.asIdentityRole() {
		call.Policy = "denied"
		req.refuseAsDenied(w, req.resources[0])
		return false
	}
	f.mu.Lock()
	policy := f.policies[req.caller.Role]
	f.mu.Unlock()
	if policy == nil {
		return true
	}
	for _, resource := range req.resources {
		if !policy.Allows(iam.Request{Action: req.action, Resource: resource, Context: req.context}) {
			call.Policy = "denied"
			req.refuseAsDenied(w, resource)
			return false
		}
	}
	call.Policy = "allowed"
	return true
}

func (f *Front) answer(w http.ResponseWriter, req *request) {
	if req.service == "autoscaling" {
		f.serveAutoScaling(w, req)
		return
	}
	switch req.action {
	case getCallerIdentity:
		describeCaller(w, req)
	case assumeWithToken:
		f.assumeWithToken(w, req)
	case "ec2:DescribeInstances":
		f.describeInstances(w, req)
	case "ec2:DescribeVolumes":
		f.describeVolumes(w, req)
	case "ec2:DescribeTags":
		f.describeTags(w, req)
	case "ec2:CreateTags":
		f.createTags(w, req)
	case "ec2:DescribeLaunchTemplateVersions":
		f.describeTemplateVersions(w, req)
	case "ec2:DescribeInstanceTypes":
		describeInstanceTypes(w)
	default:
		f.passOn(w, req)
	}
}

// passOn has moto answer.
func (f *Front) passOn(w http.ResponseWriter, req *request) {
	switch problem := req.ssm.overLimit(req.action); {
	case problem != "":
		req.refuse(w, http.StatusBadRequest, "ValidationException", problem)
	case req.service == "s3":
		f.serveS3(w, req)
	case req.action == "ssm:PutParameter":
		f.putParameter(w, req)
	case req.is("ssm:GetParameter*"):
		f.getParameters(w, req)
	default:
		f.moto.ServeHTTP(w, req.http)
	}
}

func (f *Front) askMoto(r *http.Request) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	f.moto.ServeHTTP(reply, r)
	return reply
}

// Authorization returns the header of an unsigned request from the laptop, for Bypass.
func Authorization(service string) string {
	return fmt.Sprintf("AWS4-HMAC-SHA256 Credential=%s/20250101/%s/%s/aws4_request, SignedHeaders=host, Signature=0",
		vpc.LaptopKey, vpc.Region, service)
}

// Bypass answers a request with no signature, fault or log, so that a test can look at
// AWS in the middle of an outage. The limits still hold. Policies apply only if a role is given.
func (f *Front) Bypass(w http.ResponseWriter, r *http.Request, role string) {
	req, err := parse(r, f.instances)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	req.caller.Role, req.bypasses = role, role == ""
	if f.authorize(w, req, &Call{}) {
		f.answer(w, req)
	}
}
