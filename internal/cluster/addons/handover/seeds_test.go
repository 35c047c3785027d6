package handover

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const twoSecrets = `
argocd: {enabled: false}
secrets:
  - {name: first, namespace: vault, data: {key: {ssm: /first}}}
  - {name: second, namespace: vault, data: {key: {ssm: /second}}}
`

func TestMissingParameterIsNamedAndHoldsBackLaterSeeds(t *testing.T) {
	w := newWorld(t)
	w.parameters["/second"] = "two"
	seeds := w.agent(twoSecrets).Seeds()
	writes, err := w.try(seeds)
	wantWait(t, err, "Secret vault/first: SSM has no parameter /first")
	if strings.Join(writes, " ") != "namespaces/vault" {
		t.Errorf("wrote %q", writes)
	}
	w.parameters["/first"] = "line\n\x00 and {{ more }}"
	w.wantWrites(seeds, "secrets/first", "secrets/second")
	if got := w.secret("vault", "first", "key"); got != w.parameters["/first"] {
		t.Errorf("the value is %q", got)
	}
}

func TestSeedThatExternalSecretsTookOverStays(t *testing.T) {
	w := newWorld(t)
	w.parameters = map[string]string{"/first": "one", "/second": "two", "/moved": "three"}
	w.install(w.agent(twoSecrets).Seeds())
	w.put(`
apiVersion: v1
kind: Secret
metadata: {name: first, namespace: vault, ownerReferences: [{kind: ExternalSecret, name: first}]}
data: {key: cm90YXRlZA==}`)
	w.wantWrites(w.agent(twoSecrets).Seeds())
	moved := strings.Replace(twoSecrets, "/second", "/moved", 1)
	w.wantWrites(w.agent(moved).Seeds(), "secrets/second")

	if err := w.api.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), recordName("seeds"), metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	w.wantWrites(w.agent(moved).Seeds(), "secrets/second")
	if got := w.secret("vault", "first", "key"); got != "rotated" {
		t.Errorf("the value is %q", got)
	}
}

func TestSeedComesBackWhenMissingAndOutlivesTheSpec(t *testing.T) {
	w := newWorld(t)
	w.parameters = map[string]string{"/first": "one", "/second": "two"}
	w.install(w.agent(twoSecrets).Seeds())
	w.remove(ref{"v1", "Secret", "vault", "second"})
	w.parameters["/second"] = "mended"
	w.wantWrites(w.agent(twoSecrets).Seeds(), "secrets/second")
	w.wantWrites(w.agent("argocd: {enabled: false}").Seeds())
	if got := w.secret("vault", "second", "key"); got != "mended" {
		t.Errorf("the value is %q", got)
	}
}

func TestGoingBackAfterAHalfDoneChangeUndoesIt(t *testing.T) {
	w := newWorld(t)
	w.parameters = map[string]string{"/first": "one", "/second": "two", "/other": "other"}
	w.install(w.agent(twoSecrets).Seeds())
	_, err := w.try(w.agent(strings.NewReplacer("/first", "/other", "/second", "/missing").Replace(twoSecrets)).Seeds())
	wantWait(t, err, "/missing")
	w.wantWrites(w.agent(twoSecrets).Seeds(), "secrets/first")
}

func TestProjectsWaitForArgoWhileSecretsDoNot(t *testing.T) {
	w := newWorld(t, readyNode("master"))
	w.parameters["/token"] = "secret"
	agent := w.agent(`argocd: {repositories: [{url: "https://example.com/r.git", username: me, password: {ssm: /token}}]}`)
	writes, err := w.try(agent.Seeds())
	wantWait(t, err, "does not serve AppProject")
	if len(writes) != 2 || w.secret("argocd", strings.TrimPrefix(writes[1], "secrets/"), "password") != "secret" {
		t.Errorf("wrote %q", writes)
	}
	w.install(agent.ArgoCD())
	w.wantWrites(agent.Seeds(), "appprojects/default")
}
