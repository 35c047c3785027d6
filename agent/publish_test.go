package main

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
)

// laptop points the AWS SDK at an account of the test's own, and at nothing else.
func laptop(t *testing.T) *awstest.AWS {
	account := awstest.New()
	server := httptest.NewServer(account)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_EC2_METADATA_DISABLED": "true", "AWS_PROFILE": "",
		"AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull, "AWS_DEFAULT_REGION": "",
		"AWS_REGION": "eu-west-1", "AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret",
	} {
		t.Setenv(name, value)
	}
	return account
}

func wantCommand(t *testing.T, code int, text string, args ...string) {
	t.Helper()
	var out strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs(args)
	if got := execute(t.Context(), root); got != code || !strings.Contains(out.String(), text) {
		t.Errorf("agent %v: want exit %d and %q, got exit %d:\n%s", args, code, text, got, &out)
	}
}

func TestPublishStoresOnlyWhatARunningClusterCanTake(t *testing.T) {
	account := laptop(t)
	file := func(more string) string {
		name := filepath.Join(t.TempDir(), "cluster.yaml")
		if err := os.WriteFile(name, []byte("apiVersion: nodeboot/v1\nkind: Cluster\nname: demo\n"+more), 0o600); err != nil {
			t.Fatal(err)
		}
		return name
	}
	plain, moved := file(""), file("kubernetes: {podCIDR: 172.20.0.0/16}\n")
	wantCommand(t, 0, "Published demo to /nodeboot/demo in eu-west-1", "publish", plain)

	writes := len(account.Parameters.Writes())
	wantCommand(t, 1, "cluster.yaml:4:", "publish", file("kubernets: {}\n"))
	wantCommand(t, 1, "can't change kubernetes.podCIDR", "publish", moved)
	wantCommand(t, 2, "SSM reserves", "publish", plain, "--prefix", "/aws/x")
	account.Deny("GetParameters")
	wantCommand(t, 1, "allow ssm:GetParameters", "publish", moved)
	if got := account.Parameters.Writes(); len(got) != writes {
		t.Errorf("a refused publish wrote %v", got[writes:])
	}

	account.Intercept(nil)
	wantCommand(t, 0, "Published", "publish", moved, "--new-cluster")
	wantCommand(t, 0, "to /team/x in us-east-2", "publish", plain, "--prefix", "/team/x", "--region", "us-east-2")
	for _, broken := range []string{"name: [", "H4sI", `{"format":1,"parts":3}`} {
		account.Parameters.Set("/nodeboot/demo/spec", broken)
		wantCommand(t, 0, "warning: the spec in SSM is unusable", "publish", plain)
	}
	t.Setenv("AWS_REGION", "")
	wantCommand(t, 1, "pass --region", "publish", plain)
}

func TestFleetExitsByTheStateOfItsNodes(t *testing.T) {
	account := laptop(t)
	wantCommand(t, 3, "No instances", "fleet", "demo")
	for state, code := range map[string]int{"ready": 0, "failed": 1, "waiting": 3} {
		account.SetInstance(ec2.Instance{ID: "i-1", State: ec2.Running, Tags: map[string]string{ec2.StatusTag: "1 demo worker " + state + " join"}})
		wantCommand(t, code, `"state": "`+state+`"`, "fleet", "demo", "--json")
	}
}
