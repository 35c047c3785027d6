// Package awstest implements, in memory, the calls to SSM, EC2, Auto Scaling, STS and S3 that nodeboot
// makes through the real SDK. A Session calls it in-process, so it also works under testing/synctest.
package awstest

import (
	"cmp"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/smithy-go/middleware"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm/ssmtest"
)

// AWS is one account and region. It is an http.Handler too, for AWS_ENDPOINT_URL.
type AWS struct {
	// Parameters is SSM's content.
	Parameters ssmtest.Parameters
	// InstancesPerPage is 5 if unset, so that small tests meet several pages.
	InstancesPerPage int

	mu         sync.Mutex
	instances  map[string]ec2.Instance
	volumes    []Volume
	disrupted  string // a zone
	hooks      map[string]*hook
	phases     map[string]string // by instance ID
	objects    map[string]Object
	bucketKey  string
	principals map[string]principal // by access key ID
	calls      []string
	intercept  func(action string) *Error
}

// New returns an empty account.
func New() *AWS {
	return &AWS{
		instances: map[string]ec2.Instance{}, hooks: map[string]*hook{}, phases: map[string]string{},
		objects: map[string]Object{}, principals: map[string]principal{},
	}
}

// Error is a service's refusal.
type Error struct {
	Code, Message string
	Status        int  // 400 if unset
	Late          bool // the call takes effect, and only its reply is replaced
}

// Intercept has f see each call first, by an action such as PutParameter, and refuse it or return nil.
func (a *AWS) Intercept(f func(action string) *Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.intercept = f
}

// Deny refuses one action as IAM does.
func (a *AWS) Deny(denied string) {
	a.Intercept(func(action string) *Error {
		if action != denied {
			return nil
		}
		return &Error{Code: "AccessDenied", Status: http.StatusForbidden,
			Message: "User: arn:aws:sts::123456789012:assumed-role/demo-node/i-1 is not authorized"}
	})
}

// An account's default quotas, in calls a second.
const (
	SSMReads, SSMWrites    = 40, 3
	EC2Reads, EC2ReadBurst = 20, 100
)

// EnforceQuotas throttles the calls that are over an account's default quotas, which are token buckets.
func (a *AWS) EnforceQuotas() {
	reads := rate.NewLimiter(SSMReads, SSMReads)
	buckets := map[string]*rate.Limiter{
		"GetParameters": reads, "GetParametersByPath": reads,
		"PutParameter":      rate.NewLimiter(SSMWrites, SSMWrites),
		"DescribeInstances": rate.NewLimiter(EC2Reads, EC2ReadBurst),
	}
	a.Intercept(func(action string) *Error {
		if bucket := buckets[action]; bucket == nil || bucket.Allow() {
			return nil
		}
		return &Error{Code: "ThrottlingException"}
	})
}

// LeastToJoin is the shortest time in which the quotas let a crowd of workers join. Each must read the spec,
// then the join data of that cluster, and ask EC2 for its name.
func LeastToJoin(workers int) time.Duration {
	return max(time.Duration(2*workers-SSMReads)*time.Second/SSMReads, time.Duration(workers-EC2ReadBurst)*time.Second/EC2Reads)
}

// Calls returns the actions asked for since it was last called.
func (a *AWS) Calls() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	calls := slices.Clone(a.calls)
	a.calls = nil
	return calls
}

// Session returns a session whose every request goes to a, with the product's retry policy.
func (a *AWS) Session() *aws.Session {
	return &aws.Session{Config: awssdk.Config{
		Region:       "eu-west-1",
		BaseEndpoint: new("http://127.0.0.1"),
		Credentials:  credentials.NewStaticCredentialsProvider("key", "secret", ""),
		HTTPClient:   a,
		Retryer:      aws.Retryer,
		APIOptions:   []func(*middleware.Stack) error{aws.ReadOnlyInChecks},
	}}
}

// Do implements aws.HTTPClient.
func (a *AWS) Do(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	a.ServeHTTP(w, r)
	reply := w.Result()
	reply.Request = r
	return reply, nil
}

func (a *AWS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var action, errorFormat string
	var serve func(action string, r *http.Request) ([]byte, *Error)
	switch target := r.Header.Get("X-Amz-Target"); {
	case target != "":
		action, serve = strings.TrimPrefix(target, "AmazonSSM."), a.serveSSM
		errorFormat = `{"__type":"%s","message":"%s"}`
	case r.Method == http.MethodPost && strings.Contains(r.Header.Get("Authorization"), "/autoscaling/"):
		action, serve = r.FormValue("Action"), a.serveAutoScaling
		errorFormat = `<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>`
	case r.Method == http.MethodPost && strings.Contains(r.Header.Get("Authorization"), "/sts/"):
		action, serve = r.FormValue("Action"), a.serveSTS
		errorFormat = `<ErrorResponse><Error><Code>%s</Code><Message>%s</Message></Error></ErrorResponse>`
	case r.Method == http.MethodPost:
		action, serve = r.FormValue("Action"), a.serveEC2
		errorFormat = `<Response><Errors><Error><Code>%s</Code><Message>%s</Message></Error></Errors></Response>`
	default:
		action, serve = s3Action(r), func(action string, r *http.Request) ([]byte, *Error) { return a.serveS3(action, r, w.Header()) }
		errorFormat = `<Error><Code>%s</Code><Message>%s</Message></Error>`
	}
	body, refusal := a.call(action, r, serve)
	if refusal != nil {
		w.WriteHeader(cmp.Or(refusal.Status, http.StatusBadRequest))
		body = fmt.Appendf(nil, errorFormat, refusal.Code, html.EscapeString(refusal.Message))
	}
	_, _ = w.Write(body)
}

func (a *AWS) call(action string, r *http.Request, serve func(string, *http.Request) ([]byte, *Error)) ([]byte, *Error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.calls = append(a.calls, action)
	var injected *Error
	if a.intercept != nil {
		injected = a.intercept(action)
	}
	if injected != nil && !injected.Late {
		return nil, injected
	}
	body, refusal := serve(action, r)
	return body, cmp.Or(injected, refusal)
}
