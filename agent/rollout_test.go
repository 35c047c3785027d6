package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// rolledOut is the cluster demo in an account of the test's own. The test writes what its steward would.
type rolledOut struct {
	*awstest.AWS
	t       *testing.T
	store   *rendezvous.Store
	account rendezvous.Rollout
}

// rollOut returns a cluster in which each of the specs has been published and has completed.
func rollOut(t *testing.T, texts ...string) *rolledOut {
	r := &rolledOut{AWS: laptop(t), t: t}
	r.store = rendezvous.New(&r.Parameters, "/nodeboot/demo")
	for _, text := range texts {
		r.publish(text)
		r.take(text, rendezvous.Done)
	}
	return r
}

func nameOfRevision(text string) string { return revision.Name([]byte(text)) }

func (r *rolledOut) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rolledOut) publish(text string) {
	_, err := r.store.PublishSpec(r.t.Context(), []byte(text), "7f3a")
	r.must(err)
}

// take has the steward begin a revision's rollout, and bring it to a phase.
func (r *rolledOut) take(text string, phase rendezvous.Phase) {
	a, name := &r.account, nameOfRevision(text)
	entry := rendezvous.Revision{Name: name, Slot: len(a.History), Outcome: phase}
	if _, version, ok := strings.Cut(text, "version: "); ok {
		entry.Kubernetes = version[:len("1.34.3")]
	}
	a.Seen, a.Target, a.Phase, a.History = name, name, phase, append(a.History, entry)
	if phase == rendezvous.Done {
		a.Addons, a.Workers = name, rendezvous.Baseline{Revision: name, Kubernetes: entry.Kubernetes}
		a.ControlPlanes = a.Workers
	}
	r.must(r.store.Records("7f3a").PutRevision(r.t.Context(), entry.Slot, []byte(text)))
	r.save()
}

func (r *rolledOut) save() { r.must(r.store.Records("7f3a").PutRollout(r.t.Context(), r.account)) }

func (r *rolledOut) wantPublished(text string) {
	r.t.Helper()
	if stored, err := r.store.ReadSpec(r.t.Context(), rendezvous.Spec{}); err != nil || string(stored.Text) != text || stored.ID != "7f3a" {
		r.t.Errorf("SSM has %q under the ID %s (%v), want %q", stored.Text, stored.ID, err, text)
	}
}

// standardOutput runs a command, and returns what a pipe would get.
func standardOutput(t *testing.T, code int, args ...string) string {
	t.Helper()
	var out, errs strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetErr(&errs)
	root.SetArgs(args)
	if got := execute(t.Context(), root); got != code {
		t.Fatalf("agent %v: exit %d, want %d:\n%s%s", args, got, code, &out, &errs)
	}
	return out.String()
}

const (
	firstSpec  = "name: demo\n"
	secondSpec = "name: demo\ndefaults: {labels: {tier: web}}\n"
	thirdSpec  = "name: demo\ndefaults: {labels: {tier: api}}\n"
)

func TestSpecPrintsARevisionByteForByte(t *testing.T) {
	const odd = "name: demo\r\n# {{ x }} \u202e\ndefaults: {proxy: {http: 'http://me:c4nary-Pw9@proxy:3128'}}"
	r := rollOut(t, odd, secondSpec)
	r.publish(thirdSpec)
	for text, flags := range map[string][]string{
		thirdSpec: nil, odd: {"--revision", nameOfRevision(odd)[:4]}, secondSpec: {"--revision", nameOfRevision(secondSpec)},
	} {
		if got := standardOutput(t, 0, append([]string{"spec", "demo"}, flags...)...); got != text {
			t.Errorf("%v: got %q, want %q", flags, got, text)
		}
	}
	wantCommand(t, 0, thirdSpec, "spec", "demo", "--revision", nameOfRevision(thirdSpec))
	if shown := forTerminal([]byte(odd)); strings.Contains(shown, "c4nary") || strings.ContainsAny(shown, "\r\u202e") || !strings.Contains(shown, "proxy:3128") {
		t.Errorf("a terminal would get %q", shown)
	}

	wantCommand(t, 1, "no revision begins with", "spec", "demo", "--revision", "zz")
	wantCommand(t, 2, "--revision is empty", "spec", "demo", "--revision", "")
	wantCommand(t, 1, "check the cluster's name", "spec", "other")
	wantCommand(t, 1, "prefix of the cluster demo, not of other", "spec", "other", "--prefix", "/nodeboot/demo")
	r.Parameters.Set("/nodeboot/demo/join/7f3a/spec-0", "name: tampered")
	wantCommand(t, 1, "SSM does not hold that revision", "spec", "demo", "--revision", nameOfRevision(odd))
}

func TestRolloutStatusExitsByTheAccount(t *testing.T) {
	r := rollOut(t)
	r.publish(firstSpec)
	wantCommand(t, 3, "no control plane has founded", "rollout", "status", "demo")
	wantCommand(t, 1, "no account of rollouts", "rollout", "pause", "demo")
	r.take(firstSpec, rendezvous.Done)
	r.SetInstance(ec2.Instance{ID: "i-1", State: ec2.Running, Tags: map[string]string{ec2.StatusTag: "1 demo worker failed join why +runs=0badc0de/1.34.3/1.34.3/2.3.7"}})
	wantCommand(t, 0, "1 on revision 0badc0de, Kubernetes 1.34.3", "rollout", "status", "demo", "--wait")

	wantCommand(t, 0, "Published", "publish", specFile(t, secondSpec))
	wantCommand(t, 3, "the steward has yet to see it", "rollout", "status", "demo")
	var status struct{ Phase, Revision string }
	r.must(json.Unmarshal([]byte(standardOutput(t, 3, "rollout", "status", "demo", "--wait", "--timeout", "1500ms", "--json")), &status))
	if status.Phase != "going" || status.Revision != nameOfRevision(secondSpec) {
		t.Errorf("got %+v", status)
	}
	for phase, code := range map[rendezvous.Phase]int{rendezvous.Paused: 3, rendezvous.Halted: 1} {
		r.take(secondSpec, phase)
		wantCommand(t, code, "is "+string(phase), "rollout", "status", "demo", "--wait")
		wantCommand(t, 0, string(phase)+" (published)", "rollout", "history", "demo")
	}
	wantCommand(t, 0, `"lastCompleted": true`, "rollout", "history", "demo", "--json")
}

func TestRolloutRefusesWrongUsage(t *testing.T) {
	r := rollOut(t, firstSpec)
	writes := len(r.Parameters.Writes())
	wantCommand(t, 2, "needs a command", "rollout")
	wantCommand(t, 2, "unknown command", "rollout", "stauts", "demo")
	wantCommand(t, 2, "needs --wait", "rollout", "status", "demo", "--timeout", "1m")
	wantCommand(t, 2, "SSM reserves", "rollout", "pause", "demo", "--prefix", "/aws")
	wantCommand(t, 2, "--profile is empty", "rollout", "reboot", "demo", "--profile", "")
	wantCommand(t, 1, "it has control-plane, worker", "rollout", "reboot", "demo", "--profile", "wroker")
	wantCommand(t, 1, "not of staging", "rollout", "reboot", "staging", "--prefix", "/nodeboot/demo")
	if got := r.Parameters.Writes(); len(got) != writes {
		t.Errorf("a refused command wrote %v", got[writes:])
	}
}

func TestUndoGoesBackToWhatCompleted(t *testing.T) {
	r := rollOut(t, firstSpec)
	wantCommand(t, 1, "no revision before", "rollout", "undo", "demo")
	r.take("name: demo # halted\n", rendezvous.Halted)
	r.take(secondSpec, rendezvous.Done)
	r.publish(thirdSpec)
	r.take(thirdSpec, rendezvous.Halted)

	wantCommand(t, 0, "If Terraform stores this spec", "rollout", "undo", "demo")
	r.wantPublished(secondSpec)
	wantCommand(t, 1, "the steward has yet to see that", "rollout", "undo", "demo")
	r.account.Seen = nameOfRevision(secondSpec)
	r.save()
	r.Parameters.Set("/nodeboot/demo/infrastructure", `{"format":1}`)
	wantCommand(t, 0, "Terraform made this cluster", "rollout", "undo", "demo")
	r.wantPublished(firstSpec)
	wantCommand(t, 0, "the published one already", "rollout", "undo", "demo", "--to-revision", nameOfRevision(firstSpec))
	wantCommand(t, 0, "agent rollout status demo --region eu-west-1 --wait", "rollout", "undo", "demo", "--region=eu-west-1", "--to-revision", nameOfRevision(thirdSpec)[:5])
	r.wantPublished(thirdSpec)
}

func TestUndoReplacesASpecThatNobodyCanUse(t *testing.T) {
	const breaksANewerRule = "name: demo\ndefaults: {sysctls: {net.ipv4.ip_forward: 0}}"
	r := rollOut(t, breaksANewerRule)
	for _, bad := range []string{"name: [", "H4sI", `{"format":1,"parts":3}`, "name: other", "name: demo\nkubernetes: {podCIDR: 172.20.0.0/16}", "name: demo\nkubernetes: {endpoint: api.demo.internal}"} {
		r.Parameters.Set("/nodeboot/demo/spec", bad)
		wantCommand(t, 0, "Published revision", "rollout", "undo", "demo")
		r.wantPublished(breaksANewerRule)
	}
}

func TestUndoRefusesWhatPublishWould(t *testing.T) {
	const version = "name: demo\nkubernetes: {version: "
	for name, c := range map[string]struct {
		earlier, present, flag string
		code                   int
		want                   string
	}{
		"a minor downgrade":       {version + "1.33.4}", version + "1.34.3}", "--yes", 1, "minor"},
		"a patch downgrade":       {version + "1.34.0}", version + "1.34.3}", "", 0, "Published"},
		"the loss of an endpoint": {firstSpec, "name: demo\nkubernetes: {endpoint: api.demo.internal}", "--yes", 1, "can't change kubernetes.endpoint"},
		"an invalid spec":         {"name: demo\ndefaults: {sysctls: {net.ipv4.ip_forward: 0}}", firstSpec, "--yes", 1, "net.ipv4.ip_forward"},
		"the loss of a profile":   {"name: demo\nprofiles: {control-plane: {}}", firstSpec, "--yes", 1, "i-1 would lose the profile worker"},
		"an eviction":             {"name: demo\ndefaults: {taints: [a:NoExecute]}", firstSpec, "", 1, "pass --yes"},
		"an eviction, with --yes": {"name: demo\ndefaults: {taints: [a:NoExecute]}", firstSpec, "--yes", 0, "Published"},
	} {
		t.Run(name, func(t *testing.T) {
			r := rollOut(t, c.earlier, c.present)
			r.SetInstance(ec2.Instance{ID: "i-1", State: ec2.Running, Tags: map[string]string{ec2.ClusterTag: "demo", ec2.ProfileTag: "worker"}})
			wantCommand(t, c.code, c.want, append([]string{"rollout", "undo", "demo"}, strings.Fields(c.flag)...)...)
			r.wantPublished(map[int]string{0: c.earlier, 1: c.present}[c.code])
		})
	}
}

func TestUndoWorksAfterAnUpgradeByHand(t *testing.T) {
	const old = "name: demo\nkubernetes: {version: 1.33.4}\n"
	r := rollOut(t, old, old+"# edited\n")
	r.account.ControlPlanes.Kubernetes = "1.34.3"
	r.save()
	wantCommand(t, 0, "Published", "rollout", "undo", "demo")
	r.wantPublished(old)
}

func TestCommandsNameTheRevisionThatTerraformsFactsGive(t *testing.T) {
	r, facts := rollOut(t, firstSpec, secondSpec), spec.Facts{CertSANs: []string{"203.0.113.7"}}
	with := func(text string) string { return string(facts.With([]byte(text))) }
	r.Parameters.Set("/nodeboot/demo/infrastructure", `{"format":1,"certSANs":["203.0.113.7"]}`)
	r.take(with(secondSpec), rendezvous.Done)

	for _, args := range [][]string{{"spec", "demo"}, {"spec", "demo", "--revision", nameOfRevision(with(secondSpec))}} {
		if got := standardOutput(t, 0, args...); got != secondSpec {
			t.Errorf("%v prints %q", args, got)
		}
	}
	file := filepath.Join(t.TempDir(), "cluster.yaml")
	r.must(os.WriteFile(file, []byte(secondSpec), 0o600))
	wantCommand(t, 0, nameOfRevision(with(secondSpec))+" of demo is published already", "diff", file)
	wantCommand(t, 0, "This is revision "+nameOfRevision(with(secondSpec)), "publish", file)
	wantCommand(t, 1, "undo that change in Terraform", "rollout", "undo", "demo")
	wantCommand(t, 0, "Published revision "+nameOfRevision(with(firstSpec)), "rollout", "undo", "demo", "--to-revision", nameOfRevision(firstSpec))
	r.wantPublished(with(firstSpec))
}
