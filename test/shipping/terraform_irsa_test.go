//go:build e2e && full

package shipping

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-cmp/cmp"
)

type policyDocument struct{ Statement []policyStatement }

type policyStatement struct {
	Sid, Effect                 string
	Principal, Action, Resource any
	Condition                   map[string]object
}

func (p policyDocument) statement(t *testing.T, sid string) policyStatement {
	t.Helper()
	i := slices.IndexFunc(p.Statement, func(s policyStatement) bool { return s.Sid == sid })
	if i < 0 {
		t.Fatalf("no statement %s in %+v", sid, p)
	}
	return p.Statement[i]
}

func (a account) oidcProviders(t *testing.T) []struct{ Arn string } {
	t.Helper()
	var found struct{ OpenIDConnectProviderList []struct{ Arn string } }
	a.call(t, "iam", "list_open_id_connect_providers", object{}, &found)
	return found.OpenIDConnectProviderList
}

// requireIssuer checks what the nodes and STS are told, and returns the bucket's policy and whether the bucket may be public.
func (d *deployment) requireIssuer(t *testing.T, hostEnd string) (policy policyDocument, mayBePublic bool) {
	t.Helper()
	irsa := terraformOutput[map[string]string](t, d.workspace, "irsa")
	bucket, issuer := irsa["bucket"], irsa["issuer"]
	if providers := d.oidcProviders(t); !strings.HasSuffix(issuer, hostEnd) || len(providers) != 1 ||
		providers[0].Arn != irsa["provider_arn"] || !strings.HasSuffix(providers[0].Arn, strings.TrimPrefix(issuer, "https:/")) {
		t.Errorf("the output is %v, and the providers are %v", irsa, providers)
	}
	told := decodeJSON[struct{ IRSA map[string]string }](t, storedSpec(t, d.Config, "/nodeboot/demo").Infrastructure).IRSA
	if diff := cmp.Diff(map[string]string{"bucket": bucket, "issuer": issuer}, told); diff != "" {
		t.Errorf("nodes are told (-want +got):\n%s", diff)
	}

	stored, err := d.s3().GetObject(t.Context(), &s3.GetObjectInput{Bucket: &bucket, Key: new(".well-known/openid-configuration")})
	if err != nil {
		t.Fatal(err)
	}
	defer stored.Body.Close()
	text, err := io.ReadAll(stored.Body)
	if err != nil {
		t.Fatal(err)
	}
	if document := decodeJSON[object](t, string(text)); document["issuer"] != issuer || document["jwks_uri"] != issuer+"/openid/v1/jwks" {
		t.Errorf("the discovery document is %s", text)
	}

	attached, err := d.s3().GetBucketPolicy(t.Context(), &s3.GetBucketPolicyInput{Bucket: &bucket})
	if err != nil {
		t.Fatal(err)
	}
	block, err := d.s3().GetPublicAccessBlock(t.Context(), &s3.GetPublicAccessBlockInput{Bucket: &bucket})
	if err != nil {
		t.Fatal(err)
	}
	return decodeJSON[policyDocument](t, *attached.Policy), !*block.PublicAccessBlockConfiguration.RestrictPublicBuckets
}

func TestTerraformMakesAnIssuer(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	// The only control plane's address is the endpoint, so there is no balancer.
	const spec = "name: demo\nkubernetes: {endpoint: 172.31.16.250}\n"
	d := &deployment{a, newWorkspace(t, "terraform", ".", a.Config), a.variables(object{"spec": spec, "irsa": true})}
	d.change(t, object{"pools": object{"control-plane": object{"private_ips": []string{"172.31.16.250"}, "role": object{"name": "master"}}}})
	d.requireEmptyPlan(t)
	d.requireOrder(t, "aws_s3_object.discovery", "aws_iam_openid_connect_provider.issuer")
	d.requireOrder(t, "aws_vpc_security_group_egress_rule.anywhere", "aws_instance.node")

	t.Run("the bucket is private, and only control planes write to it", func(t *testing.T) {
		policy, mayBePublic := d.requireIssuer(t, ".cloudfront.net")
		if mayBePublic || slices.ContainsFunc(policy.Statement, func(s policyStatement) bool { return s.Effect == "Allow" && s.Sid != "CloudFrontReads" }) {
			t.Errorf("the bucket may be public: %t; its policy is %+v", mayBePublic, policy)
		}
		const role = "arn:aws:iam::123456789012:role/"
		writers := []any{role + terraformOutput[map[string]string](t, d.workspace, "roles")["control-plane"], role + "master"}
		denial := policy.statement(t, "OnlyControlPlanesWrite")
		if diff := cmp.Diff(map[string]object{"ArnNotEquals": {"aws:PrincipalArn": writers}}, denial.Condition); diff != "" || denial.Effect != "Deny" {
			t.Errorf("the writers (-want +got):\n%s", diff)
		}
	})

	lost := []string{"every pod would lose its AWS role", "deletion_protection = false"}
	public := object{"irsa_public_bucket": true}
	d.refuses(t,
		refusal{"to turn it off", object{"irsa": false}, lost},
		refusal{"another URL", public, lost},
		refusal{"a second issuer", object{"spec": spec + ownIssuer}, []string{"second issuer"}},
	)
	d.edit(t, nil)
	d.requireRefusal(t, lost, "-replace=module.iam.module.issuer[0].aws_cloudfront_distribution.issuer[0]")

	t.Run("S3 serves the two documents, and no others", func(t *testing.T) {
		d.applied["deletion_protection"] = false
		d.change(t, public)
		policy, mayBePublic := d.requireIssuer(t, ".s3.eu-west-1.amazonaws.com")
		if read := policy.statement(t, "AnyoneReads"); !mayBePublic || read.Action != "s3:GetObject" || len(read.Resource.([]any)) != 2 {
			t.Errorf("the bucket may be public: %t; anyone may %+v", mayBePublic, read)
		}
	})

	t.Run("the provider goes with the bucket, and the spec's own issuer needs only rights", func(t *testing.T) {
		bucket := terraformOutput[map[string]string](t, d.workspace, "irsa")["bucket"]
		if _, err := a.s3().PutObject(t.Context(), &s3.PutObjectInput{Bucket: &bucket, Key: new("openid/v1/jwks"), Body: strings.NewReader("{}")}); err != nil {
			t.Fatal(err)
		}
		d.change(t, object{"irsa": false, "irsa_public_bucket": false, "spec": spec + ownIssuer})
		if _, err := a.s3().HeadBucket(t.Context(), &s3.HeadBucketInput{Bucket: &bucket}); err == nil || len(a.oidcProviders(t)) > 0 {
			t.Errorf("the bucket or the provider is left")
		}
		policies := terraformOutput[map[string]string](t, d.workspace, "policies")
		want := []any{"arn:aws:s3:::own-issuer/openid/v1/jwks", "arn:aws:s3:::own-issuer/.well-known/openid-configuration"}
		if diff := cmp.Diff(want, decodeJSON[policyDocument](t, policies["control-plane"]).statement(t, "PublishIssuerKeys").Resource); diff != "" {
			t.Errorf("control planes may write (-want +got):\n%s", diff)
		}
	})
	d.refuses(t, refusal{"the backups' bucket", object{"spec": spec + ownIssuer + "backup: {bucket: own-issuer}"}, []string{"a bucket of its own"}})

	t.Run("refuses CloudFront in GovCloud", func(t *testing.T) {
		w := newWorkspace(t, "terraform", "modules/iam", a.Config)
		w.env = append(w.env, "AWS_REGION=us-gov-west-1")
		w.set(t, object{"cluster": "demo", "prefix": "/demo", "irsa": true})
		w.requireRefusal(t, []string{"aws-us-gov has no CloudFront", "irsa_public_bucket"})
	})
}

const ownIssuer = "irsa: {bucket: own-issuer, issuer: 'https://oidc.example.com'}\n"

func TestTerraformBindsARoleToOneServiceAccount(t *testing.T) {
	t.Parallel()
	const provider = "arn:aws:iam::123456789012:oidc-provider/oidc.example.com/demo"
	a := newAccount(t)
	d := &deployment{a, newWorkspace(t, oldestTofu, "modules/pod-role", a.Config), object{
		"name": "reader", "namespace": "shop", "service_account": "api",
		"irsa": object{"provider_arn": provider, "issuer": "https://oidc.example.com/demo", "bucket": "any"},
	}}
	d.change(t, nil)
	var found struct {
		Role struct{ AssumeRolePolicyDocument policyDocument }
	}
	a.call(t, "iam", "get_role", object{"RoleName": "reader"}, &found)
	want := []policyStatement{{
		Effect: "Allow", Action: "sts:AssumeRoleWithWebIdentity", Principal: object{"Federated": provider},
		Condition: map[string]object{"StringEquals": {"oidc.example.com/demo:sub": "system:serviceaccount:shop:api", "oidc.example.com/demo:aud": "sts.amazonaws.com"}},
	}}
	if diff := cmp.Diff(want, found.Role.AssumeRolePolicyDocument.Statement); diff != "" {
		t.Errorf("the trust policy (-want +got):\n%s", diff)
	}
	d.refuses(t,
		refusal{"a wildcard", object{"service_account": "*"}, []string{"no wildcards"}},
		refusal{"a cluster with no issuer", object{"irsa": nil}, []string{"Set irsa = true"}},
	)
}
