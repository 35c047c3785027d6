//go:build e2e && full

package shipping

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

type object = map[string]any

func TestTerraformAndOpenTofuValidate(t *testing.T) {
	moto := startMoto(t)
	all := []string{".", "examples/minimal", "examples/highly-available", "examples/highly-available/backups", "examples/own-instances", "examples/large", "modules/pod-role"}
	for tool, dirs := range map[string][]string{"terraform": all, "tofu": all, oldestTerraform: all[4:], oldestTofu: all[3:]} {
		for _, dir := range dirs {
			t.Run(tool+"/"+dir, func(t *testing.T) {
				w := newWorkspace(t, tool, dir, moto)
				if out := w.run(t, "validate"); strings.Contains(out, "Warning") {
					t.Error(out)
				}
				w.run(t, "fmt", "-check", "-recursive")
			})
		}
	}
}

func TestTerraformExamplesApplyAndStayPut(t *testing.T) {
	for _, example := range []struct {
		name, tool  string
		instances   int
		afterNewAMI []string
	}{
		{"minimal", "terraform", 3, nil},
		{"own-instances", "tofu", 2, nil},
		{"highly-available", "terraform", 5, []string{
			`update aws_autoscaling_group.group["batch"]`, `update aws_autoscaling_group.group["general"]`,
			`update aws_launch_template.group["batch"]`, `update aws_launch_template.group["general"]`,
		}},
	} {
		t.Run(example.name, func(t *testing.T) {
			a := newAccount(t)
			w := newWorkspace(t, example.tool, "examples/"+example.name, a.Config)
			w.set(t, a.variables(nil))
			w.apply(t)

			instances := a.instances(t)
			if len(instances) != example.instances {
				t.Errorf("%d instances run, want %d", len(instances), example.instances)
			}
			for _, instance := range instances {
				if !slices.ContainsFunc(instance.Tags, func(tag types.Tag) bool { return *tag.Key == "nodeboot:infrastructure" && *tag.Value == "required" }) {
					t.Errorf("%s would not wait for the infrastructure parameter", *instance.InstanceId)
				}
				status := []types.Tag{{Key: new("nodeboot:status"), Value: new("1 demo worker ready -")}}
				if _, err := a.ec2.CreateTags(t.Context(), &ec2.CreateTagsInput{Resources: []string{*instance.InstanceId}, Tags: status}); err != nil {
					t.Fatal(err)
				}
			}
			t.Run("the second plan is empty, though nodes wrote their status", w.requireEmptyPlan)

			t.Run("nothing opens SSH", func(t *testing.T) {
				rules, err := a.ec2.DescribeSecurityGroupRules(t.Context(), nil)
				if err != nil || len(rules.SecurityGroupRules) == 0 {
					t.Fatalf("no rules: %v", err)
				}
				for _, rule := range rules.SecurityGroupRules {
					if !*rule.IsEgress && aws.ToInt32(rule.FromPort) <= 22 && (rule.CidrIpv4 != nil || aws.ToInt32(rule.ToPort) >= 22) {
						t.Errorf("%s lets port 22 in", *rule.GroupId)
					}
				}
			})

			t.Run("a new AMI and subnets in another order touch no single instance", func(t *testing.T) {
				w.set(t, a.variables(map[string]any{"ami_id": a.images[1], "subnet_ids": append(a.subnets[1:], a.subnets[0])}))
				if got := w.planned(t); !slices.Equal(got, example.afterNewAMI) {
					t.Errorf("the plan is %q, want %q", got, example.afterNewAMI)
				}
			})
		})
	}
}

func TestTerraformKeepsTheBackupBucket(t *testing.T) {
	w := newWorkspace(t, "terraform", "examples/highly-available/backups", startMoto(t))
	w.apply(t)
	w.requireEmptyPlan(t)
	if _, err := w.try("destroy", "-auto-approve"); err == nil || !strings.Contains(err.Error(), "prevent_destroy") {
		t.Errorf("destroy: got %v, want a refusal", err)
	}
}

func TestTerraformRefusesBadInput(t *testing.T) {
	a := newAccount(t)
	tagged, err := a.ec2.CreateSecurityGroup(t.Context(), &ec2.CreateSecurityGroupInput{
		GroupName: new("own"), Description: new("own"), VpcId: &a.vpc,
		TagSpecifications: []types.TagSpecification{{ResourceType: types.ResourceTypeSecurityGroup, Tags: []types.Tag{{Key: new(clusterTag), Value: new("owned")}}}},
	})
	if err != nil {
		t.Fatal(err)
	}
	w := newWorkspace(t, "terraform", ".", a.Config)
	for _, c := range []struct {
		name      string
		variables object
		want      string
	}{
		{"a spec with no name", object{"spec": "adopt: true"}, "one YAML document with a name"},
		{"a spec over the limit", object{"spec": "name: demo\n#" + strings.Repeat("x", 1<<20)}, "limit of 1 MiB"},
		{"a misspelt field", object{"spec": "name: demo\nkubernetes: {endpont: api.demo.internal}"}, `unknown field "kubernetes.endpont"`},
		{"a reserved prefix", object{"prefix": "/aws-prod/demo"}, "does not begin with aws or ssm"},
		{"an unknown profile", object{"pools": object{"wroker": object{}}}, "no profile wroker. It has control-plane, worker"},
		{"two control planes and no endpoint", object{"pools": object{"control-plane": object{"count": 2}}}, "need kubernetes.endpoint"},
		{"an address as the endpoint", object{"spec": "name: demo\nkubernetes: {endpoint: 10.0.0.9}"}, "must be a DNS name"},
		{
			"a lone control plane in a group",
			object{"spec": balancedSpec, "pools": object{"control-plane": object{"autoscaling": object{"min": 1, "max": 1}}}},
			"autoscaling.min of 3 or more",
		},
		{
			"Spot control planes",
			object{"spec": balancedSpec, "pools": object{"control-plane": object{"autoscaling": object{"min": 3, "max": 3}, "spot": true}}},
			"can't be Spot instances",
		},
		{"a misspelt field of a pool", object{"pools": object{"worker": object{"disk_gb": 100}}}, `pools.worker has the unknown field "disk_gb"`},
		{"an address outside the subnets", object{"pools": object{"worker": object{"private_ips": []string{"10.0.0.9"}}}}, "No subnet of the pool worker holds its address 10.0.0.9"},
		{"a URL in cert_sans", object{"cert_sans": []string{"https://k8s.example.com"}}, "no scheme or port"},
		{"user-data of no known kind", object{"pools": object{"worker": object{"user_data": "echo"}}}, "must begin with #!"},
		{"a public bucket and no issuer", object{"irsa_public_bucket": true}, "needs irsa = true"},
		{"a second security group with the cluster's tag", object{"pools": object{"worker": object{"security_group_ids": []string{*tagged.GroupId}}}}, "exactly one such group"},
		{
			"a label that fits in no tag",
			object{
				"spec":  "name: demo\ndefaults: {labels: {" + strings.Repeat("a", 60) + ".example.com/" + strings.Repeat("b", 10) + ": c}}",
				"pools": object{"worker": object{"autoscaling": object{"min": 0, "max": 1}}},
			},
			"couldn't grow the pool worker from zero",
		},
		{"a quote in the package's URL", object{"package": object{"url": "https://example.com/it's.deb", "sha256": strings.Repeat("0", 64)}}, "no quote or space"},
	} {
		t.Run(c.name, func(t *testing.T) {
			variables := a.variables(object{"spec": "name: demo", "pools": object{"worker": object{}}})
			maps.Copy(variables, c.variables)
			w.set(t, variables)
			w.requireRefusal(t, []string{c.want})
		})
	}
}
