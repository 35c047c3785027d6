package aws_test

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/nodeboot/nodeboot/imds/imdstest"
	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/fault"
)

func TestErrorsNameCauseAndRemedyButNoValue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		refusal := func(code, message string) error {
			date := http.Header{"Date": {time.Now().Add(-20 * time.Minute).UTC().Format(http.TimeFormat)}}
			return &smithyhttp.ResponseError{
				Response: &smithyhttp.Response{Response: &http.Response{Header: date}},
				Err:      &smithy.GenericAPIError{Code: code, Message: message + " hunter2"},
			}
		}
		network := func(err error) error { return &url.Error{Op: "Post", URL: "https://ssm.example.test/", Err: err} }
		const role = "User: arn:aws:sts::1:assumed-role/shop-worker/i-1 is not authorized to perform: "
		for _, c := range []struct {
			err           error
			cause, remedy string
		}{
			{refusal("AccessDeniedException", role+"ssm:PutParameter"), "IAM denies ssm:PutParameter on /x", "for the role shop-worker"},
			{refusal("AccessDeniedException", role+"kms:Encrypt"), "kms:Encrypt on the key of /x", "allow kms:Encrypt"},
			{refusal("InvalidSignatureException", "Signature not yet current:"), "clock is 20m0s ahead", "synchronise"},
			{refusal("ValidationException", "Parameter value can't nest"), "ValidationException", ""},
			{refusal("TooManyUpdates", ""), "throttling", ""},
			{network(&net.OpError{Op: "dial", Addr: &net.TCPAddr{IP: net.IPv4(10, 0, 0, 5), Port: 443}, Err: os.ErrDeadlineExceeded}),
				"ssm.example.test:443 (10.0.0.5:443) timed out", "VPC endpoint for ssm"},
			{network(&net.DNSError{Name: "ssm.example.test", Err: "no such host"}), "ssm.example.test does not resolve", "DNS"},
			{network(&net.OpError{Op: "proxyconnect", Err: errors.New("refused")}), "the proxy does not answer", "proxy"},
		} {
			got := aws.Explain(c.err, "ssm:PutParameter", "/x")
			if !strings.Contains(got.Error(), c.cause) || !strings.Contains(fault.Remedy(got), c.remedy) || fault.Failed(got) {
				t.Errorf("got %q (%s), want a wait with %q (%s)", got, fault.Remedy(got), c.cause, c.remedy)
			}
			if strings.Contains(got.Error()+fault.Remedy(got), "hunter2") {
				t.Errorf("%q repeats the service's message", got)
			}
		}
	})
}

func TestLateRoleCredentialsAreAwaited(t *testing.T) {
	account := httptest.NewServer(awstest.New())
	defer account.Close()
	t.Setenv("AWS_ENDPOINT_URL", account.URL)
	t.Setenv("AWS_ACCESS_KEY_ID", "somebody-elses")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	metadata := imdstest.New(t, imdstest.Sample())
	metadata.Delete("iam/security-credentials")
	session, err := aws.OnInstance(t.Context(), "eu-west-1", metadata.Client())
	if err != nil {
		t.Fatal(err)
	}
	parameters := ssm.New(session)
	if _, err := parameters.Get(t.Context(), "/x"); err == nil || fault.Failed(err) || !strings.Contains(err.Error(), "no role credentials") {
		t.Fatalf("got %v", err)
	}
	metadata.Set("iam/security-credentials", "node")
	if _, err := parameters.Get(t.Context(), "/x"); err != nil {
		t.Fatal(err)
	}
}

func TestProxyReachesExistingClientsButNotIMDS(t *testing.T) {
	direct, proxied := awstest.New(), awstest.New()
	endpoint, proxy := httptest.NewServer(direct), httptest.NewServer(proxied)
	defer endpoint.Close()
	defer proxy.Close()
	t.Setenv("AWS_ENDPOINT_URL", endpoint.URL)
	session, err := aws.OnInstance(t.Context(), "eu-west-1", imdstest.New(t, imdstest.Sample()).Client())
	if err != nil {
		t.Fatal(err)
	}
	parameters := ssm.New(session)
	session.SetProxy(func(*http.Request) (*url.URL, error) { return url.Parse(proxy.URL) })
	if _, err := parameters.Get(t.Context(), "/x"); err != nil {
		t.Fatal(err)
	}
	if d, p := direct.Calls(), proxied.Calls(); len(d) != 0 || len(p) != 1 {
		t.Errorf("direct calls %q, proxied calls %q", d, p)
	}
}
