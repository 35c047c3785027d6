package seeds

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/calico"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/engine"
	"github.com/nodeboot/nodeboot/internal/kube"
)

func seedsStep(w *addonstest.World, sections string) engine.Step { return New(w.Env(sections)).Step() }

func argoStep(w *addonstest.World, sections string) engine.Step {
	return argocd.New(w.Env(sections)).Step()
}

const twoSecrets = `
argocd: {enabled: false}
secrets:
  - {name: first, namespace: vault, data: {key: {ssm: /first}}}
  - {name: second, namespace: vault, data: {key: {ssm: /second}}}
`

func TestMissingParameterIsNamedAndHoldsBackLaterSeeds(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters["/second"] = "two"
	seeds := seedsStep(w, twoSecrets)
	writes, err := w.Try(seeds)
	addonstest.WantWait(t, err, "Secret vault/first: SSM has no parameter /first")
	if strings.Join(writes, " ") != "namespaces/vault" {
		t.Errorf("wrote %q", writes)
	}
	w.Parameters["/first"] = "line\n\x00 and {{ more }}"
	w.WantWrites(seeds, "secrets/first", "secrets/second")
	if got := w.Value("Secret", "vault", "first", "key"); got != w.Parameters["/first"] {
		t.Errorf("the value is %q", got)
	}
}

func TestSeedThatExternalSecretsTookOverStays(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters = map[string]string{"/first": "one", "/second": "two", "/moved": "three"}
	w.Install(seedsStep(w, twoSecrets))
	w.Put(`
apiVersion: v1
kind: Secret
metadata: {name: first, namespace: vault, ownerReferences: [{kind: ExternalSecret, name: first}]}
data: {key: cm90YXRlZA==}`)
	w.WantWrites(seedsStep(w, twoSecrets))
	moved := strings.Replace(twoSecrets, "/second", "/moved", 1)
	w.WantWrites(seedsStep(w, moved), "secrets/second")

	w.DeleteRecord("seeds")
	w.WantWrites(seedsStep(w, moved), "secrets/second")
	if got := w.Value("Secret", "vault", "first", "key"); got != "rotated" {
		t.Errorf("the value is %q", got)
	}
}

func TestSeedComesBackWhenMissingAndOutlivesTheSpec(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters = map[string]string{"/first": "one", "/second": "two"}
	w.Install(seedsStep(w, twoSecrets))
	w.Delete("v1", "Secret", "vault", "second")
	w.Parameters["/second"] = "corrected"
	w.WantWrites(seedsStep(w, twoSecrets), "secrets/second")
	w.WantWrites(seedsStep(w, "argocd: {enabled: false}"))
	if got := w.Value("Secret", "vault", "second", "key"); got != "corrected" {
		t.Errorf("the value is %q", got)
	}
}

func TestGoingBackAfterAHalfDoneChangeUndoesIt(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters = map[string]string{"/first": "one", "/second": "two", "/other": "other"}
	w.Install(seedsStep(w, twoSecrets))
	_, err := w.Try(seedsStep(w, strings.NewReplacer("/first", "/other", "/second", "/missing").Replace(twoSecrets)))
	addonstest.WantWait(t, err, "/missing")
	w.WantWrites(seedsStep(w, twoSecrets), "secrets/first")
}

func TestProjectsWaitForArgoWhileSecretsDoNot(t *testing.T) {
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Parameters["/token"] = "secret"
	const private = `argocd: {repositories: [{url: "https://example.com/r.git", username: me, password: {ssm: /token}}]}`
	writes, err := w.Try(seedsStep(w, private))
	addonstest.WantWait(t, err, "does not serve AppProject")
	if len(writes) != 2 || w.Value("Secret", "argocd", strings.TrimPrefix(writes[1], "secrets/"), "password") != "secret" {
		t.Errorf("wrote %q", writes)
	}
	w.Install(argoStep(w, private))
	w.WantWrites(seedsStep(w, private), "appprojects/default")
}

func TestSeedAddsItsKeysToAnAddonsObjectInEitherOrder(t *testing.T) {
	const sections = `
secrets:
  - {name: argocd-secret, namespace: argocd, data: {webhook.github.secret: {ssm: /hook}}}
  - {name: argocd-redis, namespace: argocd, data: {extra: {ssm: /hook}}}
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd}, data: {url: mine, stock: overridden}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: calico-config, namespace: kube-system}, data: {extra: mine}}
`
	for _, seedsFirst := range []bool{true, false} {
		w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
		w.Parameters["/hook"] = "hook"
		installAll := func() {
			if seedsFirst {
				_, _ = w.Try(seedsStep(w, sections)) // at first, the projects wait for Argo CD's CRDs
			}
			w.Install(calico.New(w.Env(sections)).Step())
			w.Install(argoStep(w, sections))
			w.Install(seedsStep(w, sections))
			w.Install(calico.New(w.Env(sections)).Step())
			for _, want := range [][5]string{
				{"Secret", "argocd", "argocd-secret", "webhook.github.secret", "hook"},
				{"Secret", "argocd", "argocd-secret", "server.secretkey"},
				{"Secret", "argocd", "argocd-redis", "auth"},
				{"ConfigMap", "argocd", "argocd-cm", "url", "mine"},
				{"ConfigMap", "argocd", "argocd-cm", "stock", "overridden"},
				{"ConfigMap", "argocd", "argocd-cm", "resource.customizations.health.argoproj.io_Application"},
				{"ConfigMap", "kube-system", "calico-config", "extra", "mine"},
				{"ConfigMap", "kube-system", "calico-config", "calico_backend", "vxlan"},
			} {
				if got := w.Value(want[0], want[1], want[2], want[3]); got == "" || want[4] != "" && got != want[4] {
					t.Errorf("seeds first: %t: %s of %s is %q", seedsFirst, want[3], want[2], got)
				}
			}
		}
		installAll()
		w.Delete("v1", "ConfigMap", "argocd", "argocd-cm")
		w.Delete("v1", "Secret", "argocd", "argocd-secret")
		installAll()
		w.WantWrites(argoStep(w, sections))
		w.WantWrites(seedsStep(w, sections))
	}
}

func TestEditOfASeedsOnlyKeyInAnAddonsObjectStays(t *testing.T) {
	const object = "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd}, data: {url: %s}}"
	sections := "manifests: [" + fmt.Sprintf(object, "seeded") + "]"
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Install(argoStep(w, sections))
	w.Install(seedsStep(w, sections))
	w.Put(fmt.Sprintf(object, "edited"))
	w.WantWrites(seedsStep(w, sections))
}

func TestSecretThatWasRotatedByHandStaysWhenItsEntryReturns(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters = map[string]string{"/first": "one", "/second": "two"}
	w.Install(seedsStep(w, twoSecrets))
	w.Put("{apiVersion: v1, kind: Secret, metadata: {name: first, namespace: vault}, data: {key: cm90YXRlZA==}}")
	w.Install(seedsStep(w, "argocd: {enabled: false}"))
	w.Install(seedsStep(w, twoSecrets))
	finding, err := seedsStep(w, twoSecrets).Check(t.Context(), nil)
	if got := w.Value("Secret", "vault", "first", "key"); got != "rotated" || err != nil || !strings.Contains(finding.Warning, "vault/first has been taken over") {
		t.Errorf("got %q, the warning %q and %v", got, finding.Warning, err)
	}
}

func TestNewSeedLeavesAKeyThatSomebodySetInAnAddonsSecret(t *testing.T) {
	const sections = "secrets: [{name: argocd-secret, namespace: argocd, data: {hook: {ssm: /hook}}}]"
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Parameters["/hook"] = "seeded"
	w.Install(argoStep(w, ""))
	w.Put("{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, namespace: argocd}, data: {hook: bWluZQ==}}")
	for _, sections := range []string{sections, sections + "\nnamespaces: [later]"} {
		w.Install(seedsStep(w, sections))
		finding, err := seedsStep(w, sections).Check(t.Context(), nil)
		if got := w.Value("Secret", "argocd", "argocd-secret", "hook"); got != "mine" || err != nil || !strings.Contains(finding.Warning, "has been taken over") {
			t.Errorf("got %q, the warning %q and %v", got, finding.Warning, err)
		}
	}
}

func TestSeedOfAnEarlierReleaseStillFollowsTheSpecAndSSM(t *testing.T) {
	const sections = "argocd: {enabled: false}\nsecrets: [{name: s, namespace: vault, data: {a: {ssm: /a}, b: {ssm: /a}}}]"
	w := addonstest.NewWorld(t)
	w.Parameters["/a"] = "one"
	w.Install(seedsStep(w, sections))
	w.Delete("v1", "Secret", "vault", "s")
	w.PutAs(kube.Manager, "{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: vault}, data: {a: b25l, b: b25l}}")
	w.WantWrites(seedsStep(w, sections))

	w.Parameters["/a"] = "two"
	w.WantWrites(seedsStep(w, sections), "secrets/s")
	w.WantWrites(seedsStep(w, strings.Replace(sections, ", b: {ssm: /a}", "", 1)), "secrets/s")
	if a, b := w.Value("Secret", "vault", "s", "a"), w.Value("Secret", "vault", "s", "b"); a != "two" || b != "" {
		t.Errorf("a is %q, and b is %q", a, b)
	}
}

func TestSecretFollowsSSMUntilSomeoneElseChangesIt(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters = map[string]string{"/first": "one", "/second": "two"}
	step := seedsStep(w, twoSecrets)
	w.Install(step)
	w.Put("{apiVersion: v1, kind: Secret, metadata: {name: first, namespace: vault, labels: {harmless: label}}}")
	w.Put("{apiVersion: v1, kind: Secret, metadata: {name: second, namespace: vault}, data: {key: cm90YXRlZA==}}")
	w.Parameters = map[string]string{"/first": "new one", "/second": "new two"}

	finding, err := step.Check(t.Context(), nil)
	if err != nil || len(finding.Changes) != 1 || finding.Changes[0].Summary != "update Secret vault/first from SSM (key)" || finding.Changes[0].Diff != "" {
		t.Errorf("got %+v, %v", finding.Changes, err)
	}
	w.WantWrites(step, "secrets/first")
	if first, second := w.Value("Secret", "vault", "first", "key"), w.Value("Secret", "vault", "second", "key"); first != "new one" || second != "rotated" {
		t.Errorf("the values are %q and %q", first, second)
	}
	records, err := w.API.CoreV1().ConfigMaps("kube-system").List(t.Context(), metav1.ListOptions{})
	if err != nil || strings.Contains(records.String(), "new one") {
		t.Errorf("the records are %v, %v", records, err)
	}
}

func TestParameterThatDisappearsIsOnlyAWarning(t *testing.T) {
	w := addonstest.NewWorld(t)
	w.Parameters = map[string]string{"/first": "one", "/second": "two"}
	w.Install(seedsStep(w, twoSecrets))
	delete(w.Parameters, "/first")
	finding, err := seedsStep(w, twoSecrets).Check(t.Context(), nil)
	if err != nil || len(finding.Changes) > 0 || !strings.Contains(finding.Warning, "SSM has no parameter /first") {
		t.Errorf("got %+v, %v", finding, err)
	}
}

func TestRepositoryCredentials(t *testing.T) {
	const key = "-----BEGIN KEY-----\nAAAA\n-----END KEY-----\n"
	w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
	w.Parameters = map[string]string{"/token": "token\r\n", "/key": key}
	const sections = `
secrets:
  - {name: template, namespace: argocd, labels: {argocd.argoproj.io/secret-type: repo-creds}, data: {password: {ssm: /token}}}
  - {name: other, namespace: argocd, data: {password: {ssm: /token}}}
argocd:
  repositories:
    - {url: "https://example.com/token.git", username: me, password: {ssm: /token}}
    - {url: "git@example.com:ssh.git", sshPrivateKey: {ssm: /key}}
    - url: https://example.com/app.git
      githubApp: {id: 12, installationID: 34, privateKey: {ssm: /key}, enterpriseURL: "https://example.com/api/v3"}
`
	w.Install(argoStep(w, sections))
	w.Install(seedsStep(w, sections))
	app := "repo-" + manifest.Digest("https://example.com/app.git")
	for _, want := range [][3]string{
		{"repo-" + manifest.Digest("https://example.com/token.git"), "password", "token"},
		{"template", "password", "token"},
		{"other", "password", "token\r\n"},
		{"repo-" + manifest.Digest("git@example.com:ssh.git"), "sshPrivateKey", key},
		{app, "githubAppID", "12"},
		{app, "githubAppInstallationID", "34"},
		{app, "githubAppPrivateKey", key},
		{app, "githubAppEnterpriseBaseUrl", "https://example.com/api/v3"},
	} {
		if got := w.Value("Secret", "argocd", want[0], want[1]); got != want[2] {
			t.Errorf("%s of %s is %q, want %q", want[1], want[0], got, want[2])
		}
	}
}
