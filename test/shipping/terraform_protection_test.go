//go:build e2e && full

package shipping

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
)

const (
	balancedSpec = "name: demo\nkubernetes: {endpoint: api.demo.internal}\n"
	addAPool     = "add a new pool"
	newCluster   = "make another cluster"
)

func withControlPlanes(pool object) object {
	return object{"pools": object{"control-plane": pool, "worker": object{}}}
}

func group(least, most int) object {
	return object{"profile": "control-plane", "autoscaling": object{"min": least, "max": most}}
}

func TestTerraformProtectsSingleControlPlanes(t *testing.T) {
	t.Parallel()
	three := object{"count": 3}
	d := deployRelease(t, balancedSpec, object{"control-plane": three, "worker": object{}})
	d.record(t, "cluster", "{}")
	var vpc struct{ Vpc struct{ VpcID string } }
	d.call(t, "ec2", "create_vpc", object{"CidrBlock": "10.9.0.0/16"}, &vpc)

	terminatesAll := []string{"terminate 3 of the cluster's 3 control planes", addAPool}
	var (
		larger      = refusal{"a larger instance type", withControlPlanes(object{"count": 3, "instance_type": "m6i.large"}), []string{"stop 3 of", "-target"}}
		renamedPool = refusal{"a renamed pool", object{"pools": object{"masters": object{"profile": "control-plane", "count": 3}}}, terminatesAll}
		newName     = refusal{"a new name", object{"spec": strings.Replace(balancedSpec, "demo", "prod", 1)}, []string{"from demo to prod", newCluster}}
		newPrefix   = refusal{"a new prefix", object{"prefix": "/teams/demo"}, []string{"If you changed prefix", newCluster}}
		newEndpoint = refusal{"a new endpoint", object{"spec": "name: demo\nkubernetes: {endpoint: k8s.demo.internal}"}, []string{"kubernetes.endpoint from", "certSANs"}}
		lostSubnet  = refusal{"a subnet taken away", object{"subnet_ids": d.subnets[:2]}, []string{"replace the balancer", "set-subnets"}}
		lostZone    = refusal{"no private zone", object{"private_zone": false}, []string{"would delete the zone", "your own DNS"}}
	)

	t.Run("in the first plan over the release's state", func(t *testing.T) {
		d.refuses(t, larger, renamedPool, newName, newPrefix, newEndpoint, lostSubnet, lostZone,
			refusal{"Graviton", withControlPlanes(object{"count": 3, "instance_type": "m7g.large"}), terminatesAll},
			refusal{"count to autoscaling", withControlPlanes(group(3, 3)), terminatesAll},
			refusal{"a count without quorum", withControlPlanes(object{"count": 1}), []string{"terminate 2 of", "by one in each apply"}},
			refusal{"swapped roles", object{"pools": object{"control-plane": object{"count": 3, "profile": "worker"}, "worker": object{"profile": "control-plane"}}},
				[]string{"role of the instances in the pool control-plane, worker", addAPool}},
			refusal{"another VPC", object{"vpc_id": vpc.Vpc.VpcID}, []string{"to another VPC", newCluster}},
		)
	})
	d.upgrade(t)
	instances := terraformOutput[map[string]string](t, d.workspace, "instances")
	d.report(t, "ready", slices.Collect(maps.Values(instances))...)

	t.Run("after an apply that failed halfway", func(t *testing.T) {
		// The spec is stored and a pool is added, but moto knows no such security group.
		d.edit(t, object{"spec": balancedSpec + "# edited\n", "pools": object{
			"control-plane": three, "worker": object{}, "broken": object{"profile": "control-plane", "security_group_ids": []string{"sg-00000000"}},
		}})
		if _, err := d.try("apply", "-auto-approve"); err == nil || !strings.Contains(err.Error(), "InvalidGroup") {
			t.Fatalf("got %v, want a failure to launch", err)
		}
		d.refuses(t, renamedPool, newName, newPrefix, newEndpoint)
	})

	t.Run("allows harmless edits", func(t *testing.T) {
		d.requireDeletions(t, object{
			"spec":   "name: demo\nkubernetes: {endpoint: 'https://API.demo.internal:6443', certSANs: [k8s.example.com]}",
			"ami_id": d.images[1], "tags": object{"team": "blue"}, "api_cidrs": []string{"10.0.0.0/8"},
			"permissions_boundary": "arn:aws:iam::123456789012:policy/boundary",
			"subnet_ids":           []string{d.subnets[2], d.subnets[0], d.subnets[1]},
			"pools": object{
				"control-plane": object{"count": 5, "disk_gib": 50, "hop_limit": 2, "tags": object{"Name": "master"}, "subnet_ids": d.subnets[:1]},
				"web":           object{"profile": "worker", "instance_type": "m7g.large"},
			},
		}, `aws_instance.node["worker-1"]`)
	})

	t.Run("-replace takes one control plane, and not two", func(t *testing.T) {
		d.edit(t, nil)
		first, second := `-replace=aws_instance.node["control-plane-1"]`, `-replace=aws_instance.node["control-plane-2"]`
		d.run(t, "plan", first)
		d.requireRefusal(t, []string{"terminate 2 of"}, first, second)
	})

	t.Run("a control plane that isn't ready is no part of the quorum", func(t *testing.T) {
		d.report(t, "waiting", instances["control-plane-1"])
		defer d.report(t, "ready", instances["control-plane-1"])
		d.refuses(t, refusal{"a lower count", withControlPlanes(object{"count": 2}), []string{"leave 1 ready"}})
	})

	t.Run("nor is one that hangs with a ready tag", func(t *testing.T) {
		d.record(t, "health", `{"format":1,"notReady":["`+instances["control-plane-1"]+`"],"notReadyCount":1}`)
		defer d.record(t, "health", `{"format":1,"healthy":true}`)
		d.refuses(t, refusal{"a lower count", withControlPlanes(object{"count": 2}), []string{"leave 1 ready"}})
		d.edit(t, nil)
		d.run(t, "plan", `-replace=aws_instance.node["control-plane-1"]`)
	})

	t.Run("an instance type changes by -target", func(t *testing.T) {
		variables := d.edit(t, larger.changes)
		for _, name := range []string{"control-plane-1", "control-plane-2"} {
			if out := d.run(t, "apply", "-auto-approve", `-target=aws_instance.node["`+name+`"]`); strings.Count(out, "aws_instance.node[\"control-plane-3\"]: Modifying") > 0 {
				t.Fatalf("the apply for %s changed another control plane:\n%s", name, out)
			}
		}
		d.change(t, variables) // only one is left to stop
		if got := terraformOutput[map[string]string](t, d.workspace, "instances"); !maps.Equal(got, instances) {
			t.Errorf("the instances are %v, want %v", got, instances)
		}
	})

	t.Run("a subnet leaves the balancer by hand", func(t *testing.T) {
		var found struct {
			LoadBalancers []struct{ LoadBalancerArn string }
		}
		d.call(t, "elbv2", "describe_load_balancers", object{}, &found)
		d.call(t, "elbv2", "set_subnets", object{"LoadBalancerArn": found.LoadBalancers[0].LoadBalancerArn, "Subnets": d.subnets[:2]}, nil)
		d.requireDeletions(t, lostSubnet.changes)
		d.applied["subnet_ids"] = d.subnets[:2]
	})

	t.Run("a zone goes once its tag is removed", func(t *testing.T) {
		var found struct{ HostedZones []struct{ ID string } }
		d.call(t, "route53", "list_hosted_zones", object{}, &found)
		d.call(t, "route53", "change_tags_for_resource", object{
			"ResourceType": "hostedzone", "ResourceId": filepath.Base(found.HostedZones[0].ID), "RemoveTagKeys": []string{"nodeboot:cluster"},
		}, nil)
		d.change(t, lostZone.changes)
		d.requireEmptyPlan(t)
	})
	d.requireImport(t, "module.spec.aws_ssm_parameter.spec", "/nodeboot/demo/spec")

	t.Run("a new pool takes over, one control plane at a time", func(t *testing.T) {
		graviton := object{"profile": "control-plane", "count": 3, "instance_type": "m7g.large"}
		withOld := func(count int) object {
			return object{"pools": object{"control-plane": object{"count": count, "instance_type": "m6i.large"}, "graviton": graviton, "worker": object{}}}
		}
		d.change(t, withOld(3))
		d.refuses(t, refusal{"to go on before the new ones are ready", withOld(2), []string{"leave 2 ready"}})
		d.report(t, "ready", slices.Collect(maps.Values(terraformOutput[map[string]string](t, d.workspace, "instances")))...)
		for count := 2; count >= 0; count-- {
			d.change(t, withOld(count))
		}
		got := slices.Sorted(maps.Keys(terraformOutput[map[string]string](t, d.workspace, "instances")))
		if want := []string{"graviton-1", "graviton-2", "graviton-3", "worker-1"}; !slices.Equal(got, want) {
			t.Errorf("the instances are %q, want %q", got, want)
		}
	})

	t.Run("without protection, a new name and prefix are planned", func(t *testing.T) {
		d.edit(t, object{"deletion_protection": false, "spec": newName.changes["spec"]})
		if plan := d.planned(t); !slices.Contains(plan, "delete+create module.spec.aws_ssm_parameter.id") {
			t.Errorf("the plan keeps the ID: %q", plan)
		}
	})
}

func TestTerraformProtectsAGroupOfControlPlanes(t *testing.T) {
	t.Parallel()
	// A character outside ASCII makes the module store the spec compressed.
	const packedSpec = balancedSpec + "# café\nprofiles: {control-plane: , old: {role: worker}, new: {role: worker}}\n"
	workers := object{"profile": "old", "autoscaling": object{"min": 1, "max": 2}}
	pools := func(pool object) object { return object{"pools": object{"masters": pool, "workers": workers}} }
	d := deployRelease(t, packedSpec, pools(group(3, 5))["pools"].(object))
	d.record(t, "cluster", "{}")

	terminatesAll := []string{"terminate 3 of the cluster's 3 control planes", addAPool}
	otherRange := strings.Replace(packedSpec, "{endpoint", "{podCIDR: 10.8.0.0/16, endpoint", 1)
	single := object{"profile": "control-plane", "count": 3}
	t.Run("in the first plan over the release's state", func(t *testing.T) {
		d.refuses(t,
			refusal{"autoscaling to count", pools(single), terminatesAll},
			refusal{"a renamed pool", object{"pools": object{"control-plane": group(3, 5), "workers": workers}}, terminatesAll},
			refusal{"a new name", object{"spec": strings.Replace(packedSpec, "demo", "prod", 1)}, []string{"from demo to prod"}},
			refusal{"a change to a spec that it can't read", object{"spec": otherRange}, []string{"Apply once with the spec as it was"}},
		)
	})
	d.upgrade(t)
	t.Run("an older group starts no refresh, and lets in an older agent, until its image changes", func(t *testing.T) {
		d.requireActivities(t, "demo-masters", "launch ")
		if got := d.launchHookResult(t, "demo-masters"); got != "CONTINUE" {
			t.Errorf("after the upgrade, the launch hook ends in %s", got)
		}
		d.change(t, object{"ami_id": d.images[1]})
		d.requireActivities(t, "demo-masters", "launch ", refresh+"nodeboot-launch:CONTINUE nodeboot:CONTINUE")
		if got := d.launchHookResult(t, "demo-masters"); got != "ABANDON" {
			t.Errorf("with a new image, the launch hook ends in %s", got)
		}
	})

	for _, c := range []struct {
		name, backup string
		suspended    []string
		refusesStop  bool
	}{
		{"by default, the group replaces control planes, which can't be stopped", "", []string{"AZRebalance"}, true},
		{"without backups, it leaves stopped ones alone", "backup: {enabled: false}", []string{"AZRebalance", "HealthCheck", "ReplaceUnhealthy"}, false},
		{"and so it does if restores are manual", "backup: {restore: manual}", []string{"AZRebalance", "HealthCheck", "ReplaceUnhealthy"}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			d.edit(t, object{"spec": packedSpec + c.backup})
			plan := d.plan(t)
			settings := func(pool string) ([]string, bool) {
				return plan[`aws_autoscaling_group.group["`+pool+`"]`].Change.After.SuspendedProcesses,
					plan[`aws_launch_template.group["`+pool+`"]`].Change.After.DisableAPIStop
			}
			if suspended, refusesStop := settings("masters"); !slices.Equal(suspended, c.suspended) || refusesStop != c.refusesStop {
				t.Errorf("control planes have %q suspended and stop protection %t, want %q and %t", suspended, refusesStop, c.suspended, c.refusesStop)
			}
			if suspended, refusesStop := settings("workers"); !slices.Equal(suspended, []string{"AZRebalance"}) || refusesStop {
				t.Errorf("workers have %q suspended and stop protection %t, want only AZRebalance", suspended, refusesStop)
			}
		})
	}

	d.requireImport(t, "module.spec.aws_ssm_parameter.spec", "/nodeboot/demo/spec")

	// The user's own group has a name like the module's, and no plan may count it as removed.
	d.call(t, "autoscaling", "create_auto_scaling_group", object{
		"AutoScalingGroupName": "demo-own", "MinSize": 1, "MaxSize": 1, "VPCZoneIdentifier": d.subnets[0],
		"LaunchTemplate": object{"LaunchTemplateName": d.newLaunchTemplate(t), "Version": "1"},
		"Tags":           []object{{"Key": "nodeboot:cluster", "Value": "demo", "PropagateAtLaunch": true}},
	}, nil)

	elsewhere := group(3, 5)
	elsewhere["subnet_ids"] = []string{d.newSubnet(t, "a", "172.31.128.0/24")}
	d.refuses(t,
		refusal{"a new pod range", object{"spec": otherRange}, []string{`kubernetes.podCIDR from "192.168.0.0/16" to "10.8.0.0/16"`, newCluster}},
		refusal{"a max without quorum", object{"pools": object{"masters": group(1, 1), "single": single, "workers": workers}}, []string{"terminate 2 of"}},
		refusal{"a renamed group of workers", object{"pools": object{"masters": group(3, 5), "web": workers}}, []string{"with no drain", "Set its max to 0"}},
		refusal{"other subnets", pools(elsewhere), terminatesAll},
		refusal{"to drop a profile that a group's instances have", object{
			"spec":  strings.Replace(packedSpec, "old: {role: worker}, ", "", 1),
			"pools": object{"masters": group(3, 5), "workers": object{"profile": "new", "autoscaling": workers["autoscaling"]}},
		}, []string{"pool workers have a profile", "Keep the old profile"}},
	)

	t.Run("refuses to replace a group that a failed apply tainted", func(t *testing.T) {
		d.edit(t, nil)
		d.run(t, "taint", `aws_autoscaling_group.group["masters"]`)
		d.requireRefusal(t, []string{"terminate 3 of", "terraform untaint"})
		d.run(t, "untaint", `aws_autoscaling_group.group["masters"]`)
	})

	t.Run("allows another instance type and a lower max, which terminate nothing", func(t *testing.T) {
		graviton := group(3, 3)
		graviton["instance_type"] = "m7g.large"
		d.requireDeletions(t, pools(graviton))
	})

	t.Run("single instances take over one at a time, and the workers' group goes once it is empty", func(t *testing.T) {
		for _, size := range []struct{ masters, workers int }{{3, 1}, {2, 0}, {1, 0}} {
			shrunk := object{"profile": "old", "autoscaling": object{"min": 0, "max": size.workers}}
			d.change(t, object{"pools": object{"masters": group(0, size.masters), "single": single, "workers": shrunk}})
			// The others are the single control planes and the user's own instance.
			if got := len(d.instances(t)) - 4; got != size.masters+size.workers {
				t.Fatalf("the groups have %d instances, want %+v", got, size)
			}
		}
		d.requireDeletions(t, object{"pools": object{"single": single}},
			`aws_autoscaling_group.group["masters"]`, `aws_autoscaling_group.group["workers"]`,
			`aws_autoscaling_lifecycle_hook.drain["masters"]`, `aws_autoscaling_lifecycle_hook.drain["workers"]`,
			`aws_autoscaling_lifecycle_hook.launch["masters"]`, `aws_autoscaling_lifecycle_hook.launch["workers"]`,
			`aws_launch_template.group["masters"]`, `aws_launch_template.group["workers"]`, `aws_ssm_parameter.draining_groups[0]`)
	})
}

func TestTerraformProtectsTheOnlyControlPlane(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	d := &deployment{a, newWorkspace(t, "tofu", "dependent", a.Config), object{"ami_id": a.images[0], "spec": "name: demo\n"}}
	d.change(t, object{
		"spec":  "name: demo\ndefaults: {disks: {instanceStore: true}}\n",
		"pools": object{"control-plane": object{}, "worker": object{"instance_type": "m6id.large", "autoscaling": object{"min": 0, "max": 1}}},
	})
	d.requireEmptyPlan(t)

	graviton := object{"pools": object{"control-plane": object{"instance_type": "m7g.large"}}}
	lost := []string{"terminate 1 of the cluster's 1", "run `agent backup`"}
	d.refuses(t,
		refusal{"Graviton", graviton, lost},
		refusal{"no pool", object{"pools": object{}}, []string{"terminate 1 of", "terraform destroy"}},
		refusal{"a plan that can read nothing", object{"pools": object{}, "subnet_tags": object{"a": "b"}}, []string{"can't be judged", "-target"}},
	)

	t.Run("without protection", func(t *testing.T) {
		d.applied["deletion_protection"] = false
		defer delete(d.applied, "deletion_protection")
		t.Run("a plan that can read nothing passes", func(t *testing.T) {
			d.edit(t, object{"subnet_tags": object{"a": "b"}})
			d.run(t, "plan")
		})
		d.requireImport(t, "aws_subnet.main", *a.instances(t)[0].SubnetId)
	})

	t.Run("a range can be corrected until the cluster exists", func(t *testing.T) {
		const corrected = "name: demo\nkubernetes: {podCIDR: 10.8.0.0/16}\n"
		refused := []string{"kubernetes.podCIDR from", "apply once with deletion_protection = false"}
		d.refuses(t, refusal{"it for an adopted cluster", object{"spec": corrected + "adopt: true"}, refused})
		d.edit(t, object{"spec": corrected})
		d.run(t, "plan")
		a.record(t, "cluster", "{}")
		d.requireRefusal(t, refused)
	})

	t.Run("once it is terminated, another takes its place", func(t *testing.T) {
		if _, err := a.ec2.TerminateInstances(t.Context(), &ec2.TerminateInstancesInput{InstanceIds: []string{*a.instances(t)[0].InstanceId}}); err != nil {
			t.Fatal(err)
		}
		id := storedSpec(t, a.Config, "/nodeboot/demo").ID
		d.change(t, graviton)
		if got := a.instances(t); len(got) != 1 || got[0].InstanceType != "m7g.large" || storedSpec(t, a.Config, "/nodeboot/demo").ID != id {
			t.Errorf("want one Graviton instance under the ID %s, got %d instances", id, len(got))
		}
	})

	t.Run("destroy works, even beside an edit that is refused", func(t *testing.T) {
		d.edit(t, object{"spec": "name: other\n", "pools": object{}})
		d.run(t, "destroy", "-auto-approve")
		if left := a.instances(t); len(left) > 0 {
			t.Errorf("%d instances are left", len(left))
		}
	})
}
