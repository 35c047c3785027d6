// Package aws configures the AWS SDK, and turns its errors into faults that say what to do.
package aws

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go/logging"
	"github.com/aws/smithy-go/middleware"

	"github.com/nodeboot/nodeboot/imds"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/fault"
)

// Proxy chooses the proxy for a request, as http.Transport's field of that name does.
type Proxy = func(*http.Request) (*url.URL, error)

// Session is the configuration that every AWS client of one process shares.
type Session struct {
	Config aws.Config
	proxy  atomic.Pointer[Proxy]
}

// OnInstance returns a session that acts as the instance's role. It makes no request.
//
// Keys in the environment or in root's ~/.aws are ignored: they would make the daemon and a
// command typed in a shell act as different principals.
func OnInstance(ctx context.Context, region string, metadata *imds.Client) (*Session, error) {
	role := metadata.Credentials()
	return load(ctx,
		config.WithRegion(region),
		config.WithSharedConfigFiles([]string{}),
		config.WithSharedCredentialsFiles([]string{}),
		config.WithCredentialsProvider(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
			credentials, err := role.Retrieve(ctx)
			if err != nil {
				return credentials, fault.Wait("IMDS has no role credentials for this instance yet").
					Hint("if this lasts, attach an instance profile; see docs/iam.md")
			}
			return credentials, nil
		})))
}

// OnLaptop returns a session from the SDK's usual chain: environment, profile, SSO. A non-empty
// region overrides theirs.
func OnLaptop(ctx context.Context, region string) (*Session, error) {
	s, err := load(ctx, config.WithRegion(region))
	if err != nil {
		return nil, err
	}
	if s.Config.Region == "" {
		return nil, fault.Fail("no AWS region is set").Hint("pass --region, or set AWS_REGION")
	}
	chain := s.Config.Credentials
	s.Config.Credentials = aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		credentials, err := chain.Retrieve(ctx)
		if err != nil {
			return credentials, fault.Fail("no AWS credentials: %w", err).Hint("set AWS_PROFILE, or log in again")
		}
		return credentials, nil
	})
	return s, nil
}

func load(ctx context.Context, options ...func(*config.LoadOptions) error) (*Session, error) {
	s := &Session{}
	s.SetProxy(nil)
	// A security group drops packets silently. These limits let status name the address soon.
	client := awshttp.NewBuildableClient().
		WithDialerOptions(func(d *net.Dialer) { d.Timeout = 4 * time.Second }).
		WithTransportOptions(func(t *http.Transport) {
			t.Proxy = s.ProxyFor
			t.TLSHandshakeTimeout = 5 * time.Second
			t.ResponseHeaderTimeout = 8 * time.Second
		})
	options = append(options, config.WithHTTPClient(client), config.WithRetryer(Retryer), config.WithLogger(logging.Nop{}),
		config.WithAPIOptions([]func(*middleware.Stack) error{ReadOnlyInChecks}))
	var err error
	if s.Config, err = config.LoadDefaultConfig(ctx, options...); err != nil {
		return nil, fmt.Errorf("load the AWS configuration: %w", err)
	}
	return s, nil
}

// SetProxy sends later requests through proxy; nil means the environment's. Clients that already
// exist follow it, since the spec that names the proxy is read by one of them.
func (s *Session) SetProxy(proxy Proxy) {
	if proxy == nil {
		proxy = http.ProxyFromEnvironment
	}
	s.proxy.Store(&proxy)
}

type proxyKey struct{}

// WithProxy returns a context whose requests go through proxy, whatever their session's is.
func WithProxy(ctx context.Context, proxy Proxy) context.Context {
	return context.WithValue(ctx, proxyKey{}, proxy)
}

// ProxyFor returns the proxy that a request goes through, or nil.
func (s *Session) ProxyFor(r *http.Request) (*url.URL, error) {
	if proxy, ok := r.Context().Value(proxyKey{}).(Proxy); ok {
		return proxy(r)
	}
	return (*s.proxy.Load())(r)
}

var readOperation = regexp.MustCompile(`^(Get|List|Describe|Head)`)

// ReadOnlyInChecks is an SDK option that refuses any operation but a read in a step's check.
func ReadOnlyInChecks(stack *middleware.Stack) error {
	if readOperation.MatchString(stack.ID()) {
		return nil
	}
	return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("ReadOnlyInChecks",
		func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
			if err := engine.MayWrite(ctx); err != nil {
				return middleware.InitializeOutput{}, middleware.Metadata{}, err
			}
			return next.HandleInitialize(ctx, in)
		}), middleware.Before)
}

// Retryer is the policy for a single call: three tries, close together. Longer waits belong to
// the engine, which shows them in status.
func Retryer() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.MaxAttempts = 3
		o.RateLimiter = ratelimit.None // its "quota exceeded" would hide the real cause
		o.Backoff = retry.BackoffDelayerFunc(func(attempt int, _ error) (time.Duration, error) {
			return rand.N(200 * time.Millisecond << attempt), nil
		})
		o.Retryables = append(o.Retryables, retry.RetryableErrorCode{Codes: map[string]struct{}{"TooManyUpdates": {}}})
	})
}
