package awsfront

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nodeboot/nodeboot/test/lab/internal/faults"
	"github.com/nodeboot/nodeboot/test/lab/internal/iam"
	"github.com/nodeboot/nodeboot/test/lab/internal/vpc"
)

type fixture struct {
	*Front
	url    string
	worker vpc.Instance
	passed atomic.Int32 // requests that reached moto
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{}
	f.Front = New(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { f.passed.Add(1) }), &vpc.Table{}, &faults.Set{})
	var err error
	if f.worker, err = f.instances.Add(vpc.Instance{Profile: "worker", Role: vpc.Worker, Tags: map[string]string{"team": "a"}}); err != nil {
		t.Fatal(err)
	}
	server := httptest.NewServer(f.Front)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

// call returns the reply's body, or "no reply".
func (f *fixture) call(t *testing.T, service, action, body string) string {
	t.Helper()
	request, err := http.NewRequest(http.MethodPost, f.url, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", strings.Replace(Authorization(service), vpc.LaptopKey, f.worker.AccessKey(), 1))
	request.Header.Set("X-Amz-Target", "AmazonSSM."+action)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return "no reply"
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(reply.Body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestLimitsThatMotoLacks(t *testing.T) {
	f := newFixture(t)
	for value, refused := range map[string]bool{strings.Repeat("x", 4096): false, strings.Repeat("x", 4097): true, "{{a}}": true, "": true} {
		reply := f.call(t, "ssm", "PutParameter", `{"Name": "/a", "Value": "`+value+`"}`)
		if strings.Contains(reply, "ValidationException") != refused {
			t.Errorf("%.10q of %d bytes: %s", value, len(value), reply)
		}
	}
}

func TestOnlyALostReplyTakesEffect(t *testing.T) {
	for _, c := range []struct {
		kind          faults.Kind
		target, reply string
		passed        int32
	}{
		{faults.Outage, "ssm", "no reply", 0},
		{faults.Deny, "ssm:Put*", "AccessDeniedException", 0},
		{faults.Throttle, "ssm:PutParameter", "ThrottlingException", 0},
		{faults.Skew, "1h", "Signature expired", 0},
		{faults.LostReply, "ssm:PutParameter", "no reply", 1},
	} {
		f := newFixture(t)
		f.faults.Add(faults.Fault{Kind: c.kind, Target: c.target, Node: "worker-1", Count: 1})
		put := func() string { return f.call(t, "ssm", "PutParameter", `{"Name": "/a", "Value": "b"}`) }
		if reply := put(); !strings.Contains(reply, c.reply) || f.passed.Load() != c.passed {
			t.Errorf("%s: %q, and %d requests reached moto", c.kind, reply, f.passed.Load())
		}
		if reply := put(); reply != "" {
			t.Errorf("%s outlasts its count: %s", c.kind, reply)
		}
	}
}

func TestPolicyCoversEveryNameInACall(t *testing.T) {
	f := newFixture(t)
	policy, err := iam.Parse([]byte(`{"Statement": [{"Effect": "Allow", "Action": "ssm:*", "Resource": "*:parameter/spec"}]}`))
	if err != nil {
		t.Fatal(err)
	}
	f.SetPolicy(vpc.Worker, policy)
	f.call(t, "ssm", "GetParameters", `{"Names": ["/spec"]}`)
	f.call(t, "ssm", "GetParameters", `{"Names": ["/spec", "/private"]}`)
	calls := f.Calls()
	if len(calls) != 2 || calls[0].Policy != "allowed" || calls[1].Policy != "denied" || calls[1].Caller != "worker-1" || f.passed.Load() != 1 {
		t.Errorf("%d requests reached moto; log: %+v", f.passed.Load(), calls)
	}
}

func TestEC2AnswersFromTheTable(t *testing.T) {
	f := newFixture(t)
	f.call(t, "ec2", "", "Action=CreateTags&Tag.1.Key=status&Tag.1.Value=ready&ResourceId.1="+f.worker.ID)
	for query, want := range map[string]string{
		"Action=DescribeInstances&Filter.1.Name=tag:team&Filter.1.Value.1=a":            f.worker.PrivateDNS,
		"Action=DescribeInstances&Filter.1.Name=tag:team&Filter.1.Value.1=b":            "<reservationSet></reservationSet>",
		"Action=DescribeInstances&Filter.1.Name=colour&Filter.1.Value.1=b":              "InvalidParameterValue",
		"Action=DescribeInstances&InstanceId.1=i-1":                                     "InvalidInstanceID.NotFound",
		"Action=DescribeTags&Filter.1.Name=resource-id&Filter.1.Value.1=" + f.worker.ID: "<key>status</key><value>ready</value>",
	} {
		if reply := f.call(t, "ec2", "", query); !strings.Contains(reply, want) {
			t.Errorf("%s: no %s in %s", query, want, reply)
		}
	}
}
