//go:build e2e && full

package shipping

import (
	"slices"
	"testing"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
)

func TestTerraformUpgradesAndGrowsAClusterInPlace(t *testing.T) {
	t.Parallel()
	a := newAccount(t)
	a.subnets = a.subnets[:3]
	d := &deployment{a, newWorkspace(t, "tofu", ".", a.Config), a.variables(object{"api_cidrs": []string{"10.9.0.0/16"}})}
	d.change(t, object{"spec": "name: demo\nkubernetes: {version: 1.33.4}\n", "pools": withControlPlanes(object{})["pools"]})
	before := terraformOutput[map[string]string](t, d.workspace, "instances")
	a.report(t, "ready", before["control-plane-1"])
	a.record(t, "cluster", "{}")
	a.record(t, "request", `{"format":1,"id":1,"verb":"pause"}`)
	join := "/nodeboot/demo/join/" + storedSpec(t, a.Config, "/nodeboot/demo").ID
	for _, name := range []string{"", "/rollout", "/spec-0", "/spec-0-parts/0"} {
		if err := ssm.New(&aws.Session{Config: a.Config}).Put(t.Context(), ssm.Write{Name: join + name, Value: "name: other", Secret: name == ""}); err != nil {
			t.Fatal(err)
		}
	}

	t.Run("a new version changes only the stored spec", func(t *testing.T) {
		d.edit(t, object{"spec": "name: demo\nkubernetes: {version: 1.34.3}\n"})
		if got := d.planned(t); !slices.Equal(got, []string{"update module.spec.aws_ssm_parameter.spec"}) {
			t.Errorf("the plan would %q", got)
		}
	})

	t.Run("one apply adds an endpoint and two control planes", func(t *testing.T) {
		grown := object{"spec": balancedSpec, "pools": withControlPlanes(object{"count": 3})["pools"]}
		d.change(t, grown)
		after := terraformOutput[map[string]string](t, d.workspace, "instances")
		if len(after) != 4 || after["control-plane-1"] != before["control-plane-1"] || after["worker-1"] != before["worker-1"] {
			t.Errorf("the instances were %v, and are %v", before, after)
		}
		if balancer := terraformOutput[map[string]string](t, d.workspace, "balancer"); balancer["dns_name"] == "" {
			t.Error("there is no balancer")
		}
		d.requireEmptyPlan(t)
	})

	fixed := []string{"can't change kubernetes.endpoint"}
	d.refuses(t,
		refusal{"another endpoint", object{"spec": "name: demo\nkubernetes: {endpoint: other.demo.internal}\n"}, fixed},
		refusal{"no endpoint", object{"spec": "name: demo\n"}, fixed},
	)
	d.edit(t, nil)
	d.run(t, "destroy", "-auto-approve")
}
