package aws

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nodeboot/nodeboot/internal/fault"
)

// errorCode is a service's error without its message. SSM's messages can quote the value that was
// written, which may be a secret.
type errorCode string

func (c errorCode) Error() string { return string(c) }

// Code returns the service's error code in err, before or after Explain, or "".
func Code(err error) string {
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return api.ErrorCode()
	}
	code, _ := errors.AsType[errorCode](err)
	return string(code)
}

// Denied reports whether IAM refused the call.
func Denied(err error) bool {
	code := Code(err)
	return code == "AccessDenied" || code == "AccessDeniedException" || code == "UnauthorizedOperation"
}

// Throttled reports whether the call was over a rate limit.
func Throttled(err error) bool {
	code := Code(err)
	_, known := retry.DefaultThrottleErrorCodes[code]
	return known || code == "TooManyUpdates" // SSM's code for concurrent writes to one parameter
}

var (
	rolePattern = regexp.MustCompile(`:assumed-role/([\w+=,.@-]+)`)
	kmsPattern  = regexp.MustCompile(`perform: (kms:\w+)`)
	skewPattern = regexp.MustCompile(`^Signature (expired|not yet current)`)
)

// Explain turns the error of one call into a fault. The action is IAM's name for the call, such as
// ssm:GetParameters. The service's own message is never passed on. A nil error stays nil.
func Explain(err error, action, resource string) error {
	if err == nil {
		return nil
	}
	if known, ok := errors.AsType[*fault.Error](err); ok {
		return known
	}
	if api, ok := errors.AsType[smithy.APIError](err); ok {
		return refused(err, api, action, resource)
	}
	if errors.Is(err, context.Canceled) {
		return fault.Wait("%s on %s: %w", action, resource, context.Canceled)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		return unreachable(request, action)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.Wait("%s on %s timed out", action, resource)
	}
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		return fault.Wait("%s on %s: unreadable reply (HTTP %d)", action, resource, reply.HTTPStatusCode())
	}
	return fault.Wait("%s on %s: %w", action, resource, err)
}

func refused(err error, api smithy.APIError, action, resource string) error {
	code, message := errorCode(api.ErrorCode()), api.ErrorMessage()
	switch {
	case code == "RequestExpired" || code == "RequestTimeTooSkewed" || skewPattern.MatchString(message):
		return fault.Wait("clock skew: AWS refuses %s because this machine's clock is %s (%w)", action, skew(err), code).
			Hint("synchronise the clock; see `timedatectl` and `chronyc tracking`")
	case Denied(code):
		who := "these credentials"
		if m := rolePattern.FindStringSubmatch(message); m != nil {
			who = "the role " + m[1]
		}
		if m := kmsPattern.FindStringSubmatch(message); m != nil {
			action, resource = m[1], "the key of "+resource
		}
		// This is a wait, not a failure: a policy that Terraform has just created takes a while to apply.
		return fault.Wait("IAM denies %s on %s (%w)", action, resource, code).
			Hint("allow %s on it for %s; see docs/iam.md", action, who)
	case Throttled(code):
		return fault.Wait("AWS is throttling %s (%w)", action, code)
	}
	return fault.Wait("%s on %s: AWS answered %w", action, resource, code)
}

// skew says how this machine's clock differs from the Date header of AWS's reply.
func skew(err error) string {
	if reply, ok := errors.AsType[*smithyhttp.ResponseError](err); ok {
		if theirs, err := http.ParseTime(reply.Response.Header.Get("Date")); err == nil {
			switch d := time.Since(theirs).Round(time.Minute); {
			case d > 0:
				return d.String() + " ahead"
			case d < 0:
				return d.Abs().String() + " behind"
			}
		}
	}
	return "wrong"
}

func unreachable(request *url.Error, action string) error {
	address := request.URL
	if u, err := url.Parse(request.URL); err == nil {
		address = net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80"}[u.Scheme], "443"))
	}
	if lookup, ok := errors.AsType[*net.DNSError](request); ok {
		return fault.Wait("%s: the name %s does not resolve: %s", action, lookup.Name, lookup.Err).
			Hint("check the region's name and the VPC's DNS settings")
	}
	cause := request.Err
	if op, ok := errors.AsType[*net.OpError](request); ok {
		cause = op.Err
		if op.Op == "proxyconnect" {
			return fault.Wait("%s: the proxy does not answer: %w", action, cause).Hint("check the proxy's address and port")
		}
		if op.Addr != nil && op.Addr.String() != address {
			address += " (" + op.Addr.String() + ")"
		}
	}
	service, _, _ := strings.Cut(action, ":")
	const hint = "allow outbound TCP to %s: check security groups, and the NAT route or the VPC endpoint for %s"
	if request.Timeout() {
		return fault.Wait("%s: %s timed out", action, address).Hint(hint, address, service)
	}
	return fault.Wait("%s: cannot reach %s: %w", action, address, cause).Hint(hint, address, service)
}
