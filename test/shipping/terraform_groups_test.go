//go:build e2e && full

package shipping

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/autoscaling"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/google/go-cmp/cmp"
)

const (
	clusterTag = "kubernetes.io/cluster/demo"

	// These are parts of the journal of testdata/serve_moto.py.
	refresh           = "refresh 100 110 True "
	controlPlaneHooks = "nodeboot-launch:ABANDON nodeboot:CONTINUE"
	workerHooks       = "nodeboot-launch:ABANDON nodeboot-removal:CONTINUE nodeboot:CONTINUE"
)

// requireActivities checks all that a group has done, each with the hooks that it had then.
func (a account) requireActivities(t *testing.T, group string, want ...string) {
	t.Helper()
	out, err := autoscaling.NewFromConfig(a.Config).DescribeScalingActivities(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, activity := range out.Activities {
		if *activity.AutoScalingGroupName == group {
			got = append(got, *activity.Description+" "+*activity.Details)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s did %q, want %q", group, got, want)
	}
}

func (a account) launchHookResult(t *testing.T, group string) string {
	t.Helper()
	out, err := autoscaling.NewFromConfig(a.Config).DescribeLifecycleHooks(t.Context(), &autoscaling.DescribeLifecycleHooksInput{
		AutoScalingGroupName: &group, LifecycleHookNames: []string{"nodeboot-launch"},
	})
	if err != nil || len(out.LifecycleHooks) != 1 {
		t.Fatalf("%s has no launch hook: %v", group, err)
	}
	return *out.LifecycleHooks[0].DefaultResult
}

// autoscalerTags returns a group's tags for Cluster Autoscaler, without their common start.
func (a account) autoscalerTags(t *testing.T, group string) map[string]string {
	t.Helper()
	out, err := autoscaling.NewFromConfig(a.Config).DescribeAutoScalingGroups(t.Context(), &autoscaling.DescribeAutoScalingGroupsInput{AutoScalingGroupNames: []string{group}})
	if err != nil {
		t.Fatal(err)
	}
	tags := map[string]string{}
	for _, tag := range out.AutoScalingGroups[0].Tags {
		if key, ok := strings.CutPrefix(*tag.Key, "k8s.io/cluster-autoscaler/"); ok {
			tags[key] = *tag.Value
			if *tag.PropagateAtLaunch {
				t.Errorf("%s takes one of each instance's 50 tags", *tag.Key)
			}
		}
	}
	return tags
}

func (a account) newImage(t *testing.T, name, description string) string {
	t.Helper()
	out, err := a.ec2.RegisterImage(t.Context(), &ec2.RegisterImageInput{Name: &name, Description: &description})
	if err != nil {
		t.Fatal(err)
	}
	return *out.ImageId
}

func TestTerraformGroupsScaleAndTakeNewImages(t *testing.T) {
	t.Parallel()
	const spec = `name: demo
kubernetes:
  endpoint: api.demo.internal
  imagePrefixes: {quay.io: 123456789012.dkr.ecr.eu-west-1.amazonaws.com/quay/, docker.io: cache.example.com/hub}
defaults: {labels: {team: blue, tier: any}, taints: [gpu=no:NoSchedule]}
profiles:
  control-plane:
  worker: {labels: {example.com/a-label-whose-key-is-too-long-for-a-tag-of-a-group: x, a-long-prefix.of-a-label.example.com/and-a-name-that-is-long-enough-to-overflow-a-tag: x}}
  batch:
    role: worker
    labels: {tier: batch}
    taints: [gpu=yes:NoSchedule, "gpu:PreferNoSchedule", {key: spot, effect: NoExecute}]
    startupTaints: [starting:NoSchedule]
    disks: {instanceStore: true}
`
	a := newAccount(t)
	elsewhere := a.subnets[2]
	a.subnets = a.subnets[:2]
	first := a.newImage(t, "nodeboot-debian-13-amd64-20270101-000000", "A nodeboot node")
	pools := object{
		"east": group(2, 2),
		"west": object{"profile": "control-plane", "autoscaling": object{"min": 1, "max": 1}, "subnet_ids": []string{elsewhere, a.newSubnet(t, "a", "172.31.128.0/24")}},
		"worker": object{"autoscaling": object{"min": 1, "max": 3}, "role": object{}, "data_volumes": []object{
			{"device": "/dev/sdf", "size_gib": 1}, {"device": "/dev/sdg", "size_gib": 1, "scratch": true},
		}},
		"batch": object{"autoscaling": object{"min": 0, "max": 3}, "instance_type": "m6id.large"},
	}
	// with returns the pools, with more fields in some.
	with := func(changes map[string]object) object {
		changed := maps.Clone(pools)
		for name, fields := range changes {
			pool := maps.Clone(pools[name].(object))
			maps.Copy(pool, fields)
			changed[name] = pool
		}
		return changed
	}
	d := &deployment{a, newWorkspace(t, oldestTerraform, ".", a.Config), a.variables(object{
		"spec": spec, "pools": pools, "ami_id": first, "tags": object{clusterTag: "shared"},
		"public_balancer": object{"subnet_ids": a.subnets, "cidrs": []string{"203.0.113.0/24"}},
	})}

	var key struct{ KeyMetadata struct{ Arn string } }
	a.call(t, "kms", "create_key", object{}, &key)
	if _, err := a.ec2.ModifyEbsDefaultKmsKeyId(t.Context(), &ec2.ModifyEbsDefaultKmsKeyIdInput{KmsKeyId: &key.KeyMetadata.Arn}); err != nil {
		t.Fatal(err)
	}
	d.refuses(t, refusal{"a default key that Auto Scaling may not use", nil, []string{`disk_key = { arn = "` + key.KeyMetadata.Arn}})
	d.change(t, object{"disk_key": object{"arn": key.KeyMetadata.Arn}})

	t.Run("Auto Scaling may use the key", func(t *testing.T) {
		if grants := a.describeKey(t, key.KeyMetadata.Arn).Grants; len(grants) != 4 || grants[0].Name == grants[1].Name || !strings.HasSuffix(grants[0].GranteePrincipal, "/AWSServiceRoleForAutoScaling") {
			t.Errorf("the grants are %+v", grants)
		}
	})

	t.Run("only a scratch volume goes with its instance", func(t *testing.T) {
		templates, err := a.ec2.DescribeLaunchTemplates(t.Context(), &ec2.DescribeLaunchTemplatesInput{})
		if err != nil {
			t.Fatal(err)
		}
		deleted := map[string]bool{}
		for _, template := range templates.LaunchTemplates {
			out, err := a.ec2.DescribeLaunchTemplateVersions(t.Context(), &ec2.DescribeLaunchTemplateVersionsInput{LaunchTemplateId: template.LaunchTemplateId})
			if err != nil {
				t.Fatal(err)
			}
			for _, mapping := range out.LaunchTemplateVersions[0].LaunchTemplateData.BlockDeviceMappings[1:] { // after the root disk
				deleted[*mapping.DeviceName] = *mapping.Ebs.DeleteOnTermination
			}
		}
		if want := map[string]bool{"/dev/sdf": false, "/dev/sdg": true}; !maps.Equal(deleted, want) {
			t.Errorf("deleted with the instance: %v, want %v", deleted, want)
		}
	})

	t.Run("nodes may fill the spec's cache in ECR, and no other", func(t *testing.T) {
		var inline struct{ PolicyDocument policyDocument }
		a.call(t, "iam", "get_role_policy", object{"RoleName": terraformOutput[map[string]map[string]string](t, d.workspace, "pool_roles")["worker"]["name"], "PolicyName": "nodeboot"}, &inline)
		want := []any{"arn:aws:ecr:eu-west-1:123456789012:repository/quay/*"}
		if diff := cmp.Diff(any(want), inline.PolicyDocument.statement(t, "PullThroughECR").Resource); diff != "" {
			t.Error(diff)
		}
	})

	t.Run("hooks hold the first instances", func(t *testing.T) {
		a.requireActivities(t, "demo-east", "launch "+controlPlaneHooks)
		a.requireActivities(t, "demo-worker", "launch "+workerHooks)
	})

	t.Run("Cluster Autoscaler finds the workers, and knows an empty group's nodes", func(t *testing.T) {
		for group, want := range map[string]map[string]string{
			"demo-east":   {},
			"demo-worker": {"enabled": "true", "demo": "owned"},
			"demo-batch": {
				"enabled": "true", "demo": "owned", "node-template/label/team": "blue", "node-template/label/tier": "batch",
				"node-template/taint/gpu": "yes:NoSchedule", "node-template/taint/spot": ":NoExecute",
				"node-template/resources/ephemeral-storage": "87Gi", // of 118 GB
			},
		} {
			if diff := cmp.Diff(want, a.autoscalerTags(t, group)); diff != "" {
				t.Errorf("%s (-want +got):\n%s", group, diff)
			}
		}
	})

	t.Run("only the nodes' security group has the cluster's tag", func(t *testing.T) {
		out, err := a.ec2.DescribeSecurityGroups(t.Context(), &ec2.DescribeSecurityGroupsInput{Filters: []types.Filter{{Name: new("tag-key"), Values: []string{clusterTag}}}})
		if err != nil || len(out.SecurityGroups) != 1 || !strings.HasPrefix(*out.SecurityGroups[0].GroupName, "demo-node-") {
			t.Errorf("got %+v, %v", out, err)
		}
	})

	t.Run("the balancer is in each zone of a control plane, and the public one in the certificate", func(t *testing.T) {
		var found struct {
			LoadBalancers []struct {
				Scheme, DNSName   string
				AvailabilityZones []struct{ SubnetID string }
			}
		}
		a.call(t, "elbv2", "describe_load_balancers", object{}, &found)
		if len(found.LoadBalancers) != 2 {
			t.Fatalf("the balancers are %+v", found)
		}
		for _, balancer := range found.LoadBalancers {
			var subnets []string
			for _, zone := range balancer.AvailabilityZones {
				subnets = append(subnets, zone.SubnetID)
			}
			slices.Sort(subnets)
			if balancer.Scheme != "internal" {
				a.requireCertSANs(t, "demo", strings.ToLower(balancer.DNSName))
			} else if want := slices.Sorted(slices.Values(append([]string{elsewhere}, a.subnets...))); !slices.Equal(subnets, want) {
				t.Errorf("the balancer has the subnets %q, want %q", subnets, want)
			}
		}
	})

	t.Run("the second plan is empty, even once the image is deregistered", func(t *testing.T) {
		if _, err := a.ec2.DeregisterImage(t.Context(), &ec2.DeregisterImageInput{ImageId: &first}); err != nil {
			t.Fatal(err)
		}
		d.requireEmptyPlan(t)
	})

	released := a.newImage(t, "nodeboot-debian-13-amd64-20260101-000000", "")
	d.refuses(t,
		refusal{"to refresh two groups of control planes", object{"ami_id": a.images[1]}, []string{"pools east, west at once"}},
		refusal{"an image whose agent completes no hook", object{"pools": with(map[string]object{"batch": {"ami_id": released}})}, []string{"Bake an image"}},
		refusal{"to rename their role", object{"pools": with(map[string]object{"worker": {"role": object{"name": "other"}}})}, []string{"role of the pool worker"}},
		refusal{"to take a role from running instances", object{"pools": with(map[string]object{"worker": {"role": nil}})}, []string{"role of the pool worker"}},
	)
	d.edit(t, nil)
	d.requireRefusal(t, []string{"terminate 2 of"}, `-replace=aws_autoscaling_group.group["east"]`)

	t.Run("a new image starts a refresh, and a later change of the template doesn't", func(t *testing.T) {
		d.change(t, object{"ami_id": a.images[1], "pools": with(map[string]object{"west": {"ami_id": first}})})
		d.requireEmptyPlan(t)
		d.change(t, object{"pools": with(map[string]object{"west": {"ami_id": first}, "worker": {"disk_gib": 50}, "east": {"instance_type": "m6i.large"}})})
		a.requireActivities(t, "demo-east", "launch "+controlPlaneHooks, refresh+controlPlaneHooks)
		a.requireActivities(t, "demo-west", "launch "+controlPlaneHooks)
		a.requireActivities(t, "demo-worker", "launch "+workerHooks, refresh+workerHooks)
	})
	d.requireImport(t, "module.spec.aws_ssm_parameter.spec", "/nodeboot/demo/spec")

	t.Run("a group that is removed drains its instances", func(t *testing.T) {
		left := maps.Clone(d.applied["pools"].(object))
		delete(left, "worker")
		d.change(t, object{"pools": left})
		a.requireActivities(t, "demo-worker", "launch "+workerHooks, refresh+workerHooks, "terminate nodeboot-removal:CONTINUE")
	})
}
