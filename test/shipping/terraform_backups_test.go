//go:build e2e && full

package shipping

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/google/go-cmp/cmp"

	"github.com/nodeboot/nodeboot/internal/rendezvous"
)

func (a account) s3() *s3.Client {
	return s3.NewFromConfig(a.Config, func(o *s3.Options) { o.UsePathStyle = true })
}

func (a account) defaultKey(t *testing.T, bucket string) string {
	t.Helper()
	out, err := a.s3().GetBucketEncryption(t.Context(), &s3.GetBucketEncryptionInput{Bucket: &bucket})
	if err != nil {
		t.Fatal(err)
	}
	return *out.ServerSideEncryptionConfiguration.Rules[0].ApplyServerSideEncryptionByDefault.KMSMasterKeyID
}

// key is what KMS says of one key.
type key struct {
	KeyMetadata struct{ KeyState string }
	Policy      string
	Error       string `json:"__type"`
	Grants      []struct{ Name, GranteePrincipal string }
}

// describeKey calls moto itself, since the agent has no KMS client.
func (a account) describeKey(t *testing.T, arn string) (k key) {
	t.Helper()
	for _, action := range []string{"DescribeKey", "GetKeyPolicy", "ListGrants"} {
		if k.Error != "" {
			break
		}
		request, err := http.NewRequest(http.MethodPost, *a.BaseEndpoint, strings.NewReader(`{"KeyId": "`+arn+`", "PolicyName": "default"}`))
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set("X-Amz-Target", "TrentService."+action)
		request.Header.Set("Content-Type", "application/x-amz-json-1.1")
		request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20250101/"+a.Region+"/kms/aws4_request")
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(json.NewDecoder(reply.Body).Decode(&k), reply.Body.Close()); err != nil {
			t.Fatalf("%s: %s, %v", action, reply.Status, err)
		}
	}
	return k
}

func (a account) infrastructure(t *testing.T) rendezvous.Infrastructure {
	t.Helper()
	const prefix = "/nodeboot/demo"
	made, err := rendezvous.ParseInfrastructure(prefix, storedSpec(t, a.Config, prefix).Infrastructure)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

// putBackup returns a check that the backup is still there.
func (a account) putBackup(t *testing.T, bucket string) (requireKept func(*testing.T)) {
	t.Helper()
	name := new("demo/7f3a/20270115T060000Z.zip")
	if _, err := a.s3().PutObject(t.Context(), &s3.PutObjectInput{Bucket: &bucket, Key: name, Body: strings.NewReader("etcd")}); err != nil {
		t.Fatal(err)
	}
	key := a.defaultKey(t, bucket)
	return func(t *testing.T) {
		t.Helper()
		if _, err := a.s3().HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: &bucket, Key: name}); err != nil {
			t.Errorf("the backup is gone: %v", err)
		}
		if state := a.describeKey(t, key).KeyMetadata.KeyState; state != "Enabled" || a.defaultKey(t, bucket) != key {
			t.Errorf("the key is %s, or no longer the bucket's", state)
		}
	}
}

// requireProtectedBucket reads the stack's template, because moto applies only a bucket's encryption.
func (w *workspace) requireProtectedBucket(t *testing.T) {
	t.Helper()
	type statement struct {
		Effect, Principal, Action string
		Condition                 map[string]map[string]string
	}
	var state struct {
		Resources []struct {
			Type, Name string
			Instances  []struct {
				Attributes struct {
					Template string `json:"template_body"`
				}
			}
		}
	}
	var template struct {
		Resources map[string]struct {
			DeletionPolicy string
			Properties     struct {
				VersioningConfiguration        struct{ Status string }
				PublicAccessBlockConfiguration map[string]bool
				PolicyDocument                 struct{ Statement []statement }
			}
		}
	}
	err := json.Unmarshal([]byte(w.run(t, "state", "pull")), &state)
	for _, r := range state.Resources {
		if r.Type == "aws_cloudformation_stack" && r.Name == "bucket" {
			err = json.Unmarshal([]byte(r.Instances[0].Attributes.Template), &template)
		} else if strings.HasPrefix(r.Type, "aws_s3_") {
			t.Errorf("destroy would undo %s", r.Type)
		}
	}
	bucket, policy := template.Resources["Bucket"], template.Resources["Policy"]
	private := map[string]bool{"BlockPublicAcls": true, "BlockPublicPolicy": true, "IgnorePublicAcls": true, "RestrictPublicBuckets": true}
	if err != nil || bucket.DeletionPolicy != "Retain" || policy.DeletionPolicy != "Retain" ||
		bucket.Properties.VersioningConfiguration.Status != "Enabled" || !maps.Equal(bucket.Properties.PublicAccessBlockConfiguration, private) {
		t.Errorf("the bucket is %+v (%v)", template.Resources, err)
	}
	denials := []statement{
		{"Deny", "*", "s3:*", map[string]map[string]string{"Bool": {"aws:SecureTransport": "false"}}},
		{"Deny", "*", "s3:PutObject", map[string]map[string]string{"StringEquals": {"s3:x-amz-server-side-encryption": "AES256"}}},
	}
	if diff := cmp.Diff(denials, policy.Properties.PolicyDocument.Statement); diff != "" {
		t.Errorf("the bucket's policy (-want +got):\n%s", diff)
	}
}

func TestTerraformBackupsOutliveTheCluster(t *testing.T) {
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			a := newAccount(t)
			w := newWorkspace(t, tool, ".", a.Config)
			pools := object{"worker": object{"count": 0, "hop_limit": 2}, "control-plane": object{"count": 0}}
			w.set(t, a.variables(object{"spec": "name: demo", "pools": pools}))
			w.apply(t)
			w.requireEmptyPlan(t)
			w.requireProtectedBucket(t)

			first := a.infrastructure(t)
			want := rendezvous.Infrastructure{
				KMSKey: a.defaultKey(t, first.BackupBucket), BackupBucket: terraformOutput[string](t, w, "backup_bucket"), PodIMDSProfiles: []string{"worker"},
			}
			if diff := cmp.Diff(want, first); diff != "" {
				t.Fatalf("the infrastructure parameter (-want +got):\n%s", diff)
			}
			requireKept, policy := a.putBackup(t, first.BackupBucket), a.describeKey(t, first.KMSKey).Policy

			w.run(t, "destroy", "-auto-approve")
			requireKept(t)
			if got := a.describeKey(t, first.KMSKey).Policy; got != policy {
				t.Errorf("destroy changed the key's policy to %s", got)
			}

			// These are the steps of "After terraform destroy" in docs/backup.md.
			w.set(t, a.variables(object{
				"spec": "name: demo\nbackup: {bucket: " + first.BackupBucket + "}", "pools": pools, "earlier_kms_keys": []string{first.KMSKey},
			}))
			requireAccess := func() (role string) {
				t.Helper()
				role = "arn:aws:iam::123456789012:role/" + terraformOutput[map[string]string](t, w, "roles")["control-plane"]
				if grants := a.describeKey(t, first.KMSKey).Grants; len(grants) != 1 || grants[0].GranteePrincipal != role {
					t.Errorf("the earlier key has the grants %v, want one for %s", grants, role)
				}
				if next := a.infrastructure(t); next.BackupBucket != "" || !strings.Contains(a.describeKey(t, next.KMSKey).Policy, role) {
					t.Errorf("%+v names a bucket, or a key that isn't for %s", next, role)
				}
				if got := terraformOutput[map[string]string](t, w, "policies")["control-plane"]; !strings.Contains(got, first.BackupBucket+"/demo/*") {
					t.Errorf("control planes may not read the earlier bucket: %s", got)
				}
				return role
			}
			w.apply(t)
			w.requireEmptyPlan(t)
			role := requireAccess()

			w.run(t, "apply", "-auto-approve", `-replace=module.iam.aws_iam_role.node["control-plane"]`)
			if requireAccess() == role {
				t.Error("the role was not made again")
			}
		})
	}
}

func TestTerraformDeletesBackupsOnlyWhenAsked(t *testing.T) {
	a := newAccount(t)
	w := newWorkspace(t, "terraform", ".", a.Config)
	set := func(backup string) {
		w.set(t, a.variables(object{"spec": "name: demo\nbackup: " + backup, "pools": object{}, "delete_backups_on_destroy": true, "tags": object{"empty": ""}}))
	}

	set("{bucket: far, region: us-west-2}")
	if _, err := w.try("plan"); err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), "Set backup.kmsKey in the spec") {
		t.Errorf("a bucket in another region: got %.2000v, want a refusal", err)
	}
	set("{bucket: far, region: us-west-2, kmsKey: alias/far}")
	w.run(t, "plan")

	set("{interval: 2h}")
	w.apply(t)
	made := a.infrastructure(t)
	requireKept := a.putBackup(t, made.BackupBucket)
	w.requireProtectedBucket(t)

	t.Run("turning it off changes a property, which CloudFormation can't skip", func(t *testing.T) {
		w.set(t, a.variables(object{"spec": "name: demo\nbackup: {interval: 2h}", "pools": object{}}))
		var before, after struct {
			Resources map[string]struct{ Properties object }
		}
		change := w.plan(t)["module.iam.aws_cloudformation_stack.key"].Change
		if err := errors.Join(json.Unmarshal([]byte(change.Before.Template), &before), json.Unmarshal([]byte(change.After.Template), &after)); err != nil {
			t.Fatal(err)
		}
		if cmp.Equal(before, after) {
			t.Errorf("the key's properties stay %v", after.Resources)
		}
	})

	set("{enabled: no}")
	w.apply(t)
	requireKept(t)
	if got := a.infrastructure(t); got.BackupBucket != "" || got.KMSKey != made.KMSKey {
		t.Errorf("without backups, the parameter is %+v", got)
	}
	if policy := terraformOutput[map[string]string](t, w, "policies")["control-plane"]; strings.Contains(policy, "s3:") {
		t.Errorf("without backups, control planes may use S3: %s", policy)
	}

	w.run(t, "destroy", "-auto-approve")
	// moto deletes a stack's key at once, where AWS waits 30 days.
	if key := a.describeKey(t, made.KMSKey); key.Error != "NotFoundException" {
		t.Errorf("the key is still there: %+v", key)
	}
}
