//go:build e2e && full

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/sts"
	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

// A kubelet may not set this label, so it shows that the steward has found the instance.
const attestedSpec = `
name: attested
argocd: {enabled: false}
profiles:
  control-plane: {role: control-plane}
  worker: {role: worker, labels: {node-role.kubernetes.io/apps: "true"}}
`

type attested struct {
	*lab.Lab
	// next is a running worker whose agent has not started.
	plane, worker, next *lab.Node
}

func TestAttestedJoins(t *testing.T) {
	l := lab.Up(t, attestedSpec, "control-plane=1", "worker=1")
	a := attested{l, l.Node(t, "control-plane-1"), l.Node(t, "worker-1"), l.Launch(t, "worker", "--no-agent")}
	l.WaitReady(t, a.plane, a.worker)
	_ = t.Run("one worker can't get another's name", a.otherName) &&
		t.Run("status says that STS is out of reach", a.noSTS) &&
		t.Run("a worker joins while another zone is disrupted", a.disruptedZone)
}

// prover signs as one of the worker's two roles, with the keys at a path of the lab's IMDS.
func (a attested) prover(t *testing.T, path string) func([]byte) string {
	var keys struct{ AccessKeyID, SecretAccessKey, Token string }
	document := a.worker.Shell(t, `imds=$AWS_EC2_METADATA_SERVICE_ENDPOINT/latest
token=$(curl -fsS -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "$imds/api/token")
curl -fsS -H "X-aws-ec2-metadata-token: $token" "$imds/meta-data/`+path+`"`)
	if err := json.Unmarshal([]byte(document), &keys); err != nil {
		t.Fatal(err)
	}
	client := sts.Client{
		Session:   &aws.Session{Config: awssdk.Config{Region: lab.Region, BaseEndpoint: new(lab.AWSEndpoint)}},
		ClusterID: strings.TrimSpace(a.Parameter(t, "/nodeboot/attested/id")),
		Identity: func(context.Context) (awssdk.Credentials, error) {
			return awssdk.Credentials{AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, SessionToken: keys.Token}, nil
		},
	}
	return func(csr []byte) string {
		proof, err := client.Prove(t.Context(), csr) // it calls nobody
		if err != nil {
			t.Fatal(err)
		}
		return proof
	}
}

func (a attested) otherName(t *testing.T) {
	flags := withJoinToken(a.plane, joinToken(t, a.Lab, "attested"))
	for _, c := range []struct {
		prove   func([]byte) string
		refusal string
	}{
		{nil, "it has no proof"},
		{a.prover(t, "iam/security-credentials/worker"), "not an instance's identity role"},
		{a.prover(t, "identity-credentials/ec2/security-credentials/ec2-instance"), "it comes from " + a.worker.InstanceID},
	} {
		certificateRequest{name: "other", node: a.next.PrivateDNS, prove: c.prove}.post(t, a.worker, flags...)
		var verdict string
		lab.Within(t, 30*time.Second, "the steward to say "+c.refusal, func() error {
			status := a.plane.Status("--json")
			if verdict = a.Kubectl(t, "get", "csr", "other", "--output", "jsonpath={.status.conditions[*].type}"); verdict == "" && !strings.Contains(status, c.refusal) {
				return errors.New(a.plane.Status())
			}
			return nil
		})
		if verdict != "" {
			t.Fatalf("the request of %s for the name of %s is %s", a.worker.Name, a.next.Name, verdict)
		}
		a.Kubectl(t, "delete", "csr", "other")
	}
}

func (a attested) noSTS(t *testing.T) {
	lift := a.Fault(t, "outage", "sts")
	a.next.Exec(t, "systemctl", "start", "nodeboot")
	awaitFleet(t, a.Lab, "can't use STS", "com.amazonaws.REGION.sts")
	lift()
	a.WaitReady(t, a.next)
}

func (a attested) disruptedZone(t *testing.T) {
	lost := a.worker
	if lost.Zone == "eu-west-1a" { // the worker that is launched below gets this zone
		lost = a.next
	}
	a.Fault(t, "disrupt", lost.Zone)
	lost.PowerOff(t)
	before := len(a.Calls(t))
	joiner := a.Launch(t, "worker")
	a.WaitReady(t, joiner)
	a.WaitKubectl(t, "true", "get", "node", joiner.PrivateDNS, "--output", `jsonpath={.metadata.labels.node-role\.kubernetes\.io/apps}`)
	lab.Within(t, time.Minute, "the kubelet's serving certificate", func() error {
		_, err := a.TryKubectl("get", "--raw", "/api/v1/nodes/"+joiner.PrivateDNS+"/proxy/healthz")
		return err
	})
	awaitFleet(t, a.Lab, "Cluster attested is", "undescribed")

	// A call is logged under the name of whoever signed it.
	calls := slices.DeleteFunc(a.Calls(t)[before:], func(c lab.Call) bool { return c.Action != "sts:GetCallerIdentity" })
	if len(calls) != 1 || calls[0].Caller != joiner.Name {
		t.Errorf("the join took the calls %+v", calls)
	}
}

// awaitFleet waits until agent fleet prints all of the phrases, however it wraps them.
func awaitFleet(t *testing.T, l *lab.Lab, phrases ...string) {
	t.Helper()
	lab.Within(t, time.Minute, "fleet to say "+strings.Join(phrases, " and "), func() error {
		screen, _ := l.TryAgent("fleet", "attested") // its exit code is not the point
		words := strings.Join(strings.Fields(screen), " ")
		if slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(words, phrase) }) {
			return errors.New(screen)
		}
		t.Log(screen)
		return nil
	})
}

// The released agent neither sends a proof nor reads one.
func TestJoinsAcrossReleases(t *testing.T) {
	release := lab.BuildRelease(t, releaseCommit)
	l := lab.Start(t)
	l.Publish(t, attestedSpec)
	plane, newer := l.Launch(t, "control-plane", release.LaunchFlags()...), l.Launch(t, "worker")
	l.WaitReady(t, plane, newer)

	installCheckout(t, plane)
	awaitStatusWithin(t, time.Minute, plane, "join proofs are not required yet")
	l.WaitReady(t, l.Launch(t, "worker", release.LaunchFlags()...))
	awaitFleet(t, l, "join proofs are not required yet")

	l.Publish(t, attestedSpec+"kubernetes: {joinProof: required}\n")
	awaitStatus(t, plane, "join proofs are required")
}
