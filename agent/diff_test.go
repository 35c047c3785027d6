package main

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/internal/aws"
	"github.com/nodeboot/nodeboot/internal/aws/awstest"
	"github.com/nodeboot/nodeboot/internal/aws/ec2"
	"github.com/nodeboot/nodeboot/internal/aws/ssm"
	"github.com/nodeboot/nodeboot/internal/rendezvous"
	"github.com/nodeboot/nodeboot/internal/revision"
)

const shopSpec = `name: shop
kubernetes:
  version: 1.33.4
defaults:
  files:
    - {path: /etc/motd, content: "one\ntwo\n"}
    - {path: /etc/licence, content: abc, mode: "0600"}
profiles:
  control-plane: {}
  web: {role: worker}
  batch: {role: worker}
`

func editedShop(replacements ...string) string {
	return strings.NewReplacer(replacements...).Replace(shopSpec)
}

// runningShop is an account with a cluster that has completed shopSpec. edit changes the steward's account first.
func runningShop(t *testing.T, edit func(*rendezvous.Rollout)) *awstest.AWS {
	account := laptop(t)
	session, err := aws.OnLaptop(t.Context(), "")
	if err != nil {
		t.Fatal(err)
	}
	store, name := rendezvous.New(ssm.New(session), "/nodeboot/shop"), revision.Name([]byte(shopSpec))
	id, err := store.PublishSpec(t.Context(), []byte(shopSpec), "")
	if err != nil {
		t.Fatal(err)
	}
	baseline := rendezvous.Baseline{Revision: name, Kubernetes: "1.33.4", Etcd: "3.5.21"}
	rollout := rendezvous.Rollout{
		Phase: rendezvous.Done, Seen: name, Target: name, Addons: name, ControlPlanes: baseline, Workers: baseline,
		History: []rendezvous.Revision{{Name: name, Kubernetes: "1.33.4"}},
	}
	if edit != nil {
		edit(&rollout)
	}
	if err := store.Records(id).PutRevision(t.Context(), 0, []byte(shopSpec)); err != nil {
		t.Fatal(err)
	}
	if err := store.Records(id).PutRollout(t.Context(), rollout); err != nil {
		t.Fatal(err)
	}
	for i, profile := range []string{"control-plane", "web", "web", "batch", "batch"} {
		state := ec2.Running
		if i == 4 {
			state = ec2.Terminated
		}
		account.SetInstance(shopInstance(fmt.Sprint("i-", i), profile, state, "1.33.4"))
	}
	return account
}

func shopInstance(id, profile, state, kubelet string) ec2.Instance {
	status := ec2.Status{Cluster: "shop", Profile: profile, State: ec2.StatusReady, Runs: ec2.Software{Kubelet: kubelet}}
	return ec2.Instance{ID: id, State: state, Tags: map[string]string{ec2.ClusterTag: "shop", ec2.StatusTag: status.String()}}
}

// diffOf returns what agent diff prints, with REV for each revision's name.
func diffOf(t *testing.T, text string) (code int, output string) {
	var out strings.Builder
	root := rootCommand()
	root.SetOut(&out)
	root.SetErr(&out)
	root.SetArgs([]string{"diff", specFile(t, text)})
	code = execute(t.Context(), root)
	return code, regexp.MustCompile(`\b[0-9a-f]{8}\b`).ReplaceAllString(out.String(), "REV")
}

func TestDiffShowsSettingsAndRestartsByProfile(t *testing.T) {
	account := runningShop(t, nil)
	writes := len(account.Parameters.Writes())
	code, got := diffOf(t, editedShop(
		"1.33.4", "1.33.4\n  clusterConfiguration: {apiServer: {extraArgs: [{name: event-ttl, value: 2h}]}}\ncalico: {mtu: 1400}",
		"two", "three", "abc", "xyz", "role: worker", "role: worker, nodeName: instance-id, containerd: {version: 2.3.7}"))
	const want = `Revision REV would replace REV as the spec of shop.

The cluster
  + calico.mtu: 1400
  + kubernetes.clusterConfiguration.apiServer.extraArgs[event-ttl].value: 2h
  Updates calico, unless GitOps has taken over.

The profiles batch (1 instance) and web (2 instances)
  + containerd.version: 2.3.7
  ~ files[/etc/licence].content: (not shown)
  ~ files[/etc/motd].content:
      @@ -1,2 +1,2 @@
       one
      -two
      +three
  ~ nodeName: private-dns -> instance-id
  nodeName counts only for nodes that join from now on.
  Restarts containerd.
  Drains each node first.

The profile control-plane (1 instance)
  ~ files[/etc/licence].content: (not shown)
  ~ files[/etc/motd].content:
      @@ -1,2 +1,2 @@
       one
      -two
      +three
  Restarts kube-apiserver, kube-controller-manager and kube-scheduler.

One node goes first. Control planes then restart one at a time, and workers 1 at a time.
`
	if code != 3 || got != want || len(account.Parameters.Writes()) != writes {
		t.Errorf("exit %d, after the writes %v:\n%s", code, account.Parameters.Writes()[writes:], got)
	}
}

func TestDiffListsAnUpgradesStages(t *testing.T) {
	runningShop(t, nil)
	code, got := diffOf(t, editedShop("1.33.4", "1.34.3\nrollout: {maxUnavailable: 70%}"))
	const want = `Revision REV would replace REV as the spec of shop.

The cluster
  ~ kubernetes.version: 1.33.4 -> 1.34.3
  ~ rollout.maxUnavailable: 1 -> 70%
  Updates coredns and kube-proxy, unless GitOps has taken over.

The profiles batch (1 instance) and web (2 instances)
  Restarts containerd and kubelet.
  Drains each node first.

The profile control-plane (1 instance)
  Restarts containerd, kubelet, etcd, kube-apiserver, kube-controller-manager and kube-scheduler.
  Drains each node first.

Kubernetes, from 1.33.4 to 1.34.3
  checks          Passed here: flags and feature gates, the step between versions, etcd's version and the kubelets' skew.
                  Left to the steward: etcd's health and removed APIs in use.
  download        Each node fetches and verifies what it needs, if its disk has room.
  backup          The steward takes a backup.
  etcd            Each member goes from 3.5.21 to 3.5.32, before etcd's next minor version.
  control-planes  Their static pods, one node at a time.
  add-ons         kube-proxy and CoreDNS.
  kubelets        The control planes' kubelets, each after a drain.
  workers         Their kubelets, each after a drain.

One node goes first. Control planes then restart one at a time, and workers 2 at a time.
`
	if code != 3 || got != want {
		t.Errorf("exit %d:\n%s", code, got)
	}
}

func TestDiffExitsByWhetherAnythingChanges(t *testing.T) {
	runningShop(t, nil)
	for name, c := range map[string]struct {
		text string
		code int
		want string
	}{
		"the same text":   {shopSpec, 0, "is published already"},
		"a comment":       {shopSpec + "# hello\nbackup: {keep: 28}", 0, "only in how it is written"},
		"a label":         {editedShop("web: {", "web: {labels: {a: b}, "), 3, "web (2 instances)\n  + labels.a: b\n  Restarts nothing."},
		"a default off":   {shopSpec + "backup: {enabled: false}", 3, "~ backup.enabled: true -> false"},
		"a patch release": {editedShop("1.33.4", "1.33.5"), 3, "Their kubelets, without a drain"},
		"a new profile":   {shopSpec + "  db: {role: worker}", 3, "db (0 instances)\n  Is new, with the role worker."},
		"an eviction":     {editedShop("web: {", "web: {taints: [a:NoExecute], "), 3, "warning: the taint a:NoExecute evicts"},
		"manual mode":     {shopSpec + "rollout: {mode: manual}", 3, "waits for agent rollout resume"},
		"report mode":     {editedShop("1.33.4", "1.35.0\nreconcile: {mode: report}"), 3, "only report these changes"},
		"another cluster": {editedShop("shop", "depot"), 3, "would start the cluster depot"},
		"an escape":       {editedShop("two", `\e[2J`), 3, "+\uFFFD[2J"},
		"a lost profile":  {editedShop("web:", "front:"), 1, "would lose the profile web"},
		"another range":   {editedShop("1.33.4", "1.33.4\n  podCIDR: 172.20.0.0/16"), 1, "can't change kubernetes.podCIDR"},
		"two minors":      {editedShop("1.33.4", "1.35.0"), 1, "2 minor versions ahead"},
		"an invalid spec": {shopSpec + "kubernets: {}", 1, "cluster.yaml:12:"},
	} {
		if code, got := diffOf(t, c.text); code != c.code || !strings.Contains(got, c.want) {
			t.Errorf("%s: want exit %d and %q, got exit %d:\n%s", name, c.code, c.want, code, got)
		}
	}
	wantCommand(t, 3, "would start the cluster shop", "diff", specFile(t, shopSpec), "--new-cluster")
}

func TestDiffSeesCommandsInAnotherOrder(t *testing.T) {
	laptop(t)
	const a, b, c = "{name: a, run: x, check: x}", "{name: b, run: x, check: x}", "{name: c, run: x, check: x}"
	with := func(commands ...string) string {
		return "name: shop\ndefaults: {commands: [" + strings.Join(commands, ", ") + "]}"
	}
	wantCommand(t, 0, "Published", "publish", specFile(t, with(a, b)))
	wantCommand(t, 3, "~ commands: in another order", "diff", specFile(t, with(b, a)))
	if _, got := diffOf(t, with(a, c, b)); strings.Contains(got, "order") || strings.Contains(got, "[b]") || !strings.Contains(got, "+ commands[c].run: (not shown)") {
		t.Errorf("a command in the middle:\n%s", got)
	}
}

func TestDiffNeedsNoAccessToEC2(t *testing.T) {
	runningShop(t, nil).Deny("DescribeInstances")
	code, got := diffOf(t, editedShop("1.33.4", "1.34.3"))
	if code != 3 || !strings.Contains(got, "EC2 could not say") || !strings.Contains(got, "removed APIs in use and the kubelets' skew") {
		t.Errorf("exit %d:\n%s", code, got)
	}
}

func TestDiffCountsRestartsFromWhatNodesRun(t *testing.T) {
	halted := editedShop("web: {", "web: {kubelet: {config: {maxPods: 9}}, ")
	account := runningShop(t, func(r *rendezvous.Rollout) {
		r.Phase, r.Seen, r.Target = rendezvous.Halted, revision.Name([]byte(halted)), revision.Name([]byte(halted))
	})
	account.Parameters.Set("/nodeboot/shop/spec", halted)
	for _, text := range []string{shopSpec, halted + "namespaces: [team]"} {
		if code, got := diffOf(t, text); code != 3 || !strings.Contains(got, "is halted") || !strings.Contains(got, "Restarts kubelet.") {
			t.Errorf("exit %d:\n%s", code, got)
		}
	}
}

func TestDiffShowsNoSecret(t *testing.T) {
	account, canaries := laptop(t), canarySpec(t, "accepted")
	const plain = "name: canaries"
	wantCommand(t, 0, "Published", "publish", specFile(t, plain))
	for name, c := range map[string]struct{ published, next string }{
		"added":   {plain, string(canaries)},
		"removed": {string(canaries), plain},
		"changed": {strings.ReplaceAll(string(canaries), "Canary", "CanaryOld"), string(canaries)},
	} {
		account.Parameters.Set("/nodeboot/canaries/spec", c.published)
		output := runAgent(t, []byte(c.next), "diff", "-")
		requireNoCanary(t, name, output)
		if !strings.Contains(output, "exit 3") || !strings.Contains(output, "proxy.http") || !strings.Contains(output, "AWS_SECRET_ACCESS_KEY") {
			t.Errorf("%s:\n%s", name, output)
		}
	}
}

func TestPublishJudgesASpecAsTheStewardWould(t *testing.T) {
	refused := editedShop("1.33.4", "1.36.0\n  podCIDR: 172.20.0.0/16")
	byHand := func(r *rendezvous.Rollout) { r.ControlPlanes.Kubernetes, r.ControlPlanes.Etcd = "1.35.2", "3.6.6" }
	etcd := func(tag string) string {
		return editedShop("1.33.4", "1.33.4\n  clusterConfiguration: {etcd: {local: {imageTag: "+tag+"}}}")
	}
	for name, c := range map[string]struct {
		account                func(*rendezvous.Rollout)
		published, next, flags string
		oldKubelet             bool
		code                   int
		want                   string
	}{
		"an upgrade":                  {next: editedShop("1.33.4", "1.34.3"), want: "To follow it: agent rollout status shop --wait\n"},
		"its revision":                {next: shopSpec, flags: "--region eu-west-1", want: revision.Name([]byte(shopSpec)) + ". To follow it: agent rollout status shop --wait --region eu-west-1"},
		"two minors":                  {next: editedShop("1.33.4", "1.35.0"), flags: "--yes", code: 1, want: "to a release of 1.34 first"},
		"two minors, as a new one":    {next: editedShop("1.33.4", "1.35.0"), flags: "--yes --new-cluster", want: "Published"},
		"a downgrade":                 {next: editedShop("1.33.4", "1.32.0"), code: 1, want: "can't go back"},
		"a kubelet that lags":         {next: editedShop("1.33.4", "1.36.0"), account: byHand, oldKubelet: true, code: 1, want: "a kubelet runs 1.31.2"},
		"the correction of a refusal": {published: refused, next: editedShop("1.33.4", "1.34.3"), want: "Published"},
		"more on top of a refusal":    {published: refused, next: refused + "namespaces: [team]", code: 1, want: "can't change kubernetes.podCIDR"},
		"after an unusable spec":      {published: "name: [", next: refused, code: 1, want: "can't change kubernetes.podCIDR"},
		"after an upgrade by hand":    {account: byHand, next: shopSpec + "namespaces: [team]", want: "Published"},
		"catching up with that":       {account: byHand, next: editedShop("1.33.4", "1.35.2"), want: "Published"},
		"an older etcd":               {account: byHand, next: etcd("3.5.32-0"), code: 1, want: "can't open"},
		"a newer etcd":                {account: byHand, next: etcd("3.6.11-0"), want: "Published"},
		"a revision that isn't kept":  {account: func(r *rendezvous.Rollout) { r.History[0].Slot = 1 }, published: shopSpec + "#", next: shopSpec, want: "warning: can't read what the cluster runs"},
	} {
		t.Run(name, func(t *testing.T) {
			account := runningShop(t, c.account)
			if c.published != "" {
				account.Parameters.Set("/nodeboot/shop/spec", c.published)
			}
			if c.oldKubelet {
				account.SetInstance(shopInstance("i-old", "web", ec2.Running, "1.31.2"))
			}
			writes := len(account.Parameters.Writes())
			wantCommand(t, c.code, c.want, append([]string{"publish", specFile(t, c.next)}, strings.Fields(c.flags)...)...)
			if got := account.Parameters.Writes()[writes:]; c.code != 0 && len(got) > 0 {
				t.Errorf("a refused publish wrote %v", got)
			}
		})
	}
}

// The published version may never have been installed, or the cluster may have been upgraded by hand.
func TestPublishWithoutAnAccountChecksOnlyAVersionsSettings(t *testing.T) {
	laptop(t)
	wantCommand(t, 0, "Published", "publish", specFile(t, shopSpec))
	wantCommand(t, 0, "Published", "publish", specFile(t, editedShop("1.33.4", "1.36.0")))
	wantCommand(t, 1, "--cloud-config is gone", "publish", specFile(t, editedShop("1.33.4", "1.34.3", "web: {", "web: {kubelet: {extraArgs: {cloud-config: /a}}, ")))
}

func TestPublishNeedsNoAccessToTheAccount(t *testing.T) {
	account, reads := runningShop(t, nil), 0
	account.Intercept(func(action string) *awstest.Error {
		if reads++; action == "GetParameters" && reads == 2 {
			return &awstest.Error{Code: "AccessDenied", Status: http.StatusForbidden}
		}
		return nil
	})
	wantCommand(t, 0, "warning: can't read what the cluster runs", "publish", specFile(t, editedShop("1.33.4", "1.34.3")))
}
