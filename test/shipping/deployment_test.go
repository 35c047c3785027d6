//go:build e2e && full

package shipping

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

const releaseCommit = "abf42e0"

// A deployment is a cluster that Terraform has applied, and the variables that it has now.
type deployment struct {
	account
	*workspace
	applied object
}

// deployRelease applies the release's module, and then puts the checkout's in its place.
func deployRelease(t *testing.T, spec string, pools object) *deployment {
	t.Helper()
	a := newAccount(t)
	a.subnets = a.subnets[:3]
	d := &deployment{a, newWorkspace(t, "terraform", ".", a.Config), a.variables(nil)}
	d.useModule(t, releaseCommit)
	d.change(t, object{"spec": spec, "pools": pools})
	d.useModule(t, "")
	return d
}

// edit sets the applied variables, with changes, for later commands.
func (d *deployment) edit(t *testing.T, changes object) object {
	t.Helper()
	variables := maps.Clone(d.applied)
	maps.Copy(variables, changes)
	d.set(t, variables)
	return variables
}

func (d *deployment) change(t *testing.T, changes object) {
	t.Helper()
	variables := d.edit(t, changes)
	d.apply(t)
	d.applied = variables
}

// A refusal is an edit, and the phrases that its error must have: what is wrong, and the safe way.
type refusal struct {
	name    string
	changes object
	want    []string
}

func (d *deployment) refuses(t *testing.T, refusals ...refusal) {
	t.Helper()
	for _, r := range refusals {
		t.Run("refuses "+r.name, func(t *testing.T) {
			d.edit(t, r.changes)
			d.requireRefusal(t, r.want)
		})
	}
}

// requireDeletions checks which resources of the kinds that hold the cluster a plan destroys or replaces.
func (d *deployment) requireDeletions(t *testing.T, changes object, want ...string) {
	t.Helper()
	d.edit(t, changes)
	var got []string
	for _, change := range d.planned(t) {
		if actions, address, _ := strings.Cut(change, " "); strings.Contains(actions, "delete") && !strings.HasPrefix(address, "aws_lb_target_group_attachment") {
			got = append(got, address)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("the plan deletes %q, want %q", got, want)
	}
}

// upgrade applies the checkout's module over the release's state, which must delete nothing.
func (d *deployment) upgrade(t *testing.T) {
	t.Helper()
	d.edit(t, nil)
	for _, change := range d.planned(t) {
		if strings.Contains(change, "delete") {
			t.Errorf("the first plan over the release's state would %s", change)
		}
	}
	d.run(t, "apply", "plan")
	d.requireEmptyPlan(t)
}

// requireImport checks a command that evaluates the module without a plan, and so without a plan's time.
func (d *deployment) requireImport(t *testing.T, address, id string) {
	t.Helper()
	t.Run("import still works", func(t *testing.T) {
		d.edit(t, nil)
		d.run(t, "state", "rm", address)
		d.run(t, "import", address, id)
	})
}
