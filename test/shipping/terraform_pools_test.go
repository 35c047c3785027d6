//go:build e2e && full

package shipping

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
)

func (a account) requireCertSANs(t *testing.T, cluster string, want ...string) {
	t.Helper()
	got := decodeJSON[struct{ CertSANs []string }](t, storedSpec(t, a.Config, "/nodeboot/"+cluster).Infrastructure).CertSANs
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Errorf("the certificate gets the names %q, want %q", got, want)
	}
}

func TestTerraformMakesALargeCluster(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"terraform", oldestTofu} {
		t.Run(tool, func(t *testing.T) {
			a := newAccount(t)
			w := newWorkspace(t, tool, "examples/large", a.Config)
			w.set(t, a.variables(nil))
			w.run(t, "apply", "-auto-approve", "-parallelism=30") // the provider sleeps ten seconds for each instance
			w.requireEmptyPlan(t)

			instances := a.instances(t)
			if len(instances) != 25 {
				t.Errorf("%d instances run, want 25", len(instances))
			}
			controlPlane := terraformOutput[map[string]map[string]string](t, w, "addresses")["control-plane-1"]
			a.requireCertSANs(t, "shop", "172.31.0.250", controlPlane["public_ip"])

			// A node needs its role's policy to allow the join data, and the key's policy too.
			key := decodeJSON[struct{ KMSKey string }](t, storedSpec(t, a.Config, "/nodeboot/shop").Infrastructure).KMSKey
			readers := decodeJSON[policyDocument](t, a.describeKey(t, key).Policy).statement(t, "WorkersReadJoinData").Condition["ArnEquals"]["aws:PrincipalArn"].([]any)
			roles := terraformOutput[map[string]map[string]string](t, w, "pool_roles")
			for _, pool := range []string{"api", "database", "batch"} {
				var inline struct{ PolicyDocument policyDocument }
				a.call(t, "iam", "get_role_policy", object{"RoleName": roles[pool]["name"], "PolicyName": "nodeboot"}, &inline)
				inline.PolicyDocument.statement(t, "ReadJoinDataUnderKey")
				if !slices.Contains(readers, any(roles[pool]["arn"])) {
					t.Errorf("the key's policy lets in %q, and not the role of %s", readers, pool)
				}
			}
			hasRole := func(i types.Instance) bool {
				return i.IamInstanceProfile != nil && strings.HasSuffix(*i.IamInstanceProfile.Arn, "/shop-database")
			}
			if n := len(slices.DeleteFunc(instances, func(i types.Instance) bool { return !hasRole(i) })); n != 3 {
				t.Errorf("%d instances have the role shop-database, want 3", n)
			}
		})
	}
}

func TestTerraformKeepsDataVolumes(t *testing.T) {
	t.Parallel()
	volume := object{"device": "/dev/sdf", "size_gib": 20}
	databases := func(count int, volumes ...object) object {
		return object{"pools": object{"control-plane": object{"elastic_ip": true}, "db": object{"profile": "worker", "count": count, "data_volumes": volumes}}}
	}
	a := newAccount(t)
	d := &deployment{a, newWorkspace(t, "tofu", ".", a.Config), a.variables(object{"spec": "name: demo\n", "cert_sans": []string{"K8s.example.com"}})}
	d.change(t, databases(2, volume))
	volumes := terraformOutput[map[string]string](t, d.workspace, "data_volumes")
	a.requireCertSANs(t, "demo", "k8s.example.com", terraformOutput[map[string]map[string]string](t, d.workspace, "addresses")["control-plane-1"]["public_ip"])

	lost := []string{"delete the data volumes", volumes["db-2/sdf"], "remove their tag nodeboot:volume"}
	d.refuses(t,
		refusal{"a lower count", databases(1, volume), lost},
		refusal{"another device", databases(2, object{"device": "/dev/sdg", "size_gib": 20}), lost},
		refusal{"an address in another zone", object{"pools": object{
			"control-plane": object{"elastic_ip": true},
			"db":            object{"profile": "worker", "count": 2, "data_volumes": []object{volume}, "private_ips": []string{"172.31.0.20", "172.31.0.21"}},
		}}, []string{"172.31.0.21 of db-2 is in another zone than its data volumes"}},
		refusal{"to leave a volume's zone", object{"subnet_ids": a.subnets[:1]}, []string{"db-2/sdf is in eu-west-1b, and can't move"}},
	)

	t.Run("a new instance gets the volume, also after the subnets changed places", func(t *testing.T) {
		d.applied["subnet_ids"] = []string{a.subnets[2], a.subnets[0], a.subnets[1]}
		d.edit(t, nil)
		d.run(t, "apply", "-auto-approve", `-replace=aws_instance.node["db-2"]`)
		if got := terraformOutput[map[string]string](t, d.workspace, "data_volumes"); !maps.Equal(got, volumes) {
			t.Errorf("the volumes were %v, and are %v", volumes, got)
		}
		out, err := a.ec2.DescribeVolumes(t.Context(), &ec2.DescribeVolumesInput{VolumeIds: []string{volumes["db-2/sdf"]}})
		if err != nil {
			t.Fatal(err)
		}
		if attached := out.Volumes[0].Attachments; len(attached) != 1 || *attached[0].InstanceId != terraformOutput[map[string]string](t, d.workspace, "instances")["db-2"] {
			t.Errorf("the volume's attachments are %+v", attached)
		}
	})

	t.Run("a volume goes once its tag is removed, and leaves a snapshot", func(t *testing.T) {
		if _, err := a.ec2.DeleteTags(t.Context(), &ec2.DeleteTagsInput{Resources: []string{volumes["db-2/sdf"]}, Tags: []types.Tag{{Key: new("nodeboot:volume")}}}); err != nil {
			t.Fatal(err)
		}
		d.change(t, databases(1, volume))
		out, err := a.ec2.DescribeSnapshots(t.Context(), &ec2.DescribeSnapshotsInput{Filters: []types.Filter{{Name: new("volume-id"), Values: []string{volumes["db-2/sdf"]}}}})
		if err != nil || len(out.Snapshots) != 1 {
			t.Errorf("the snapshots are %+v: %v", out, err)
		}
	})
}

func TestTerraformRefusesBadPools(t *testing.T) {
	w := newWorkspace(t, "terraform", "modules/pools", startMoto(t))
	autoscaling := object{"min": 1, "max": 2}
	volumes := func(fields ...object) object {
		for _, volume := range fields {
			volume["device"], volume["size_gib"] = "/dev/sdf", 1
		}
		return object{"data_volumes": fields}
	}
	for want, pool := range map[string]object{
		`pools.p.autoscaling has the unknown field "desired"`:  {"autoscaling": object{"min": 1, "max": 2, "desired": 2}},
		`pools.p.role has the unknown field "policy"`:          {"role": object{"policy": "{}"}},
		`pools.p.data_volumes[0] has the unknown field "iosp"`: volumes(object{"iosp": 1}),
		"whole number":                       {"count": 1.5},
		"either count or autoscaling":        {"count": 2, "autoscaling": autoscaling},
		"above its max":                      {"autoscaling": object{"min": 3, "max": 2}},
		"Spot pool needs autoscaling":        {"spot": true},
		"standard or unlimited":              {"cpu_credits": "many"},
		"burstable":                          {"cpu_credits": "standard", "instance_type": "trn1.2xlarge"},
		"no fixed or Elastic IP":             {"elastic_ip": true, "autoscaling": autoscaling},
		"one address for each instance":      {"count": 2, "private_ips": []string{"10.0.0.1", "10.0.0.1"}},
		"must be an IPv4 address":            {"private_ips": []string{"10.0.0"}},
		"one ID for each instance":           {"count": 2, "elastic_ip_ids": []string{"eipalloc-1"}},
		"either elastic_ip or":               {"elastic_ip": true, "elastic_ip_ids": []string{"eipalloc-1"}},
		"not an alias":                       {"disk_key": object{"arn": "alias/disks"}},
		"/dev/sdb to /dev/sdz":               {"data_volumes": []object{{"device": "/dev/xvda", "size_gib": 1}}},
		"scratch data volume needs":          volumes(object{"scratch": true}),
		"the same device":                    volumes(object{}, object{}),
		"only for the type gp3":              volumes(object{"type": "st1", "throughput": 200}),
		"iops are required for io1 and io2,": volumes(object{"type": "io2"}),
	} {
		t.Run(want, func(t *testing.T) {
			w.set(t, object{"pools": object{"p": pool}, "as_written": object{"p": pool}})
			w.requireRefusal(t, []string{want})
		})
	}
}

func TestTerraformFitsManySecretsInIAMsLimits(t *testing.T) {
	t.Parallel()
	var secrets []string
	for n := range 150 {
		secrets = append(secrets, fmt.Sprintf("/shop/production/secret-%03d", n))
	}
	a := newAccount(t)
	w := newWorkspace(t, "terraform", "modules/iam", a.Config)
	w.set(t, object{"cluster": "demo", "prefix": "/demo", "secret_parameters": secrets[:140], "worker_secret_parameters": secrets[100:]})
	w.apply(t)

	for kind, role := range terraformOutput[map[string]string](t, w, "roles") {
		var attached struct{ AttachedPolicies []struct{ PolicyArn string } }
		a.call(t, "iam", "list_attached_role_policies", object{"RoleName": role}, &attached)
		if len(attached.AttachedPolicies) > 10 {
			t.Errorf("%s has %d managed policies", kind, len(attached.AttachedPolicies))
		}
		named := map[string][]string{}
		for _, policy := range attached.AttachedPolicies {
			var found struct {
				PolicyVersion struct{ Document policyDocument }
			}
			a.call(t, "iam", "get_policy_version", object{"PolicyArn": policy.PolicyArn, "VersionId": "v1"}, &found)
			for _, statement := range found.PolicyVersion.Document.Statement {
				for _, arn := range statement.Resource.([]any) {
					if _, name, ok := strings.Cut(arn.(string), ":parameter"); ok {
						named[statement.Effect] = append(named[statement.Effect], name)
					}
				}
			}
		}
		want := map[string]map[string][]string{"control-plane": {"Allow": secrets[:140]}, "worker": {"Allow": secrets[100:], "Deny": secrets[:100]}}[kind]
		if !maps.EqualFunc(named, want, func(got, want []string) bool { return slices.Equal(slices.Sorted(slices.Values(got)), want) }) {
			t.Errorf("%s: the policies name %v", kind, named)
		}
	}
}
