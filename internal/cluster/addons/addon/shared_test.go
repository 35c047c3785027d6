package addon_test

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/addonstest"
	"github.com/nodeboot/nodeboot/internal/kube"
)

func TestSpecEditLeavesASecretThatWasTakenOver(t *testing.T) {
	const before = "argocd: {enabled: false}\nsecrets: [{name: s, namespace: vault, data: {key: {ssm: /key}}}]"
	edited := strings.Replace(before, "data:", "labels: {a: b}, data:", 1)
	for name, mark := range map[string]string{"an owner": ", ownerReferences: [{kind: ExternalSecret, name: s}]", "a changed key": ""} {
		t.Run(name, func(t *testing.T) {
			w := addonstest.NewWorld(t)
			w.Parameters["/key"] = "seeded"
			w.Install(seedsStep(w, before))
			w.Put("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: vault" + mark + "}, data: {key: cm90YXRlZA==}}")
			want := func(sections, value string, warns bool) {
				t.Helper()
				w.Install(seedsStep(w, sections))
				finding, err := seedsStep(w, sections).Check(t.Context(), nil)
				if got := w.Value("Secret", "vault", "s", "key"); err != nil || got != value || strings.Contains(finding.Warning, "vault/s has been taken over") != warns {
					t.Errorf("got %q, the warning %q and %v", got, finding.Warning, err)
				}
			}
			want(edited, "rotated", true)
			want(before, "rotated", false)
			want(edited, "rotated", true)
			w.Delete("v1", "Secret", "vault", "s")
			want(edited, "seeded", false)
		})
	}
}

func TestKeysThatAnEarlierReleasesSeedErasedComeBackOnce(t *testing.T) {
	// The second seed names every key of the add-on's Secret, so the add-on never owns another.
	for _, key := range []string{"webhook.github.secret", "server.secretkey"} {
		t.Run(key, func(t *testing.T) {
			sections := "secrets: [{name: argocd-secret, namespace: argocd, data: {" + key + ": {ssm: /hook}}}]"
			w := addonstest.NewWorld(t, addonstest.ReadyNode("master"))
			w.Parameters["/hook"] = "hook"
			w.Install(argoStep(w, sections))
			w.Install(seedsStep(w, sections))

			w.Delete("v1", "Secret", "argocd", "argocd-secret")
			w.PutAs(kube.Manager, "{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret, namespace: argocd}, data: {"+key+": aG9vaw==}}")
			records := w.API.CoreV1().ConfigMaps(metav1.NamespaceSystem)
			record, err := records.Get(t.Context(), "nodeboot-addon-argocd", metav1.GetOptions{})
			if err != nil {
				t.Fatal(err)
			}
			record.Data["record.json"] = strings.ReplaceAll(record.Data["record.json"], `,"whole":true`, "")
			if _, err := records.Update(t.Context(), record, metav1.UpdateOptions{}); err != nil {
				t.Fatal(err)
			}

			w.WantWrites(seedsStep(w, sections), "secrets/argocd-secret")
			w.WantWrites(argoStep(w, sections), "secrets/argocd-secret")
			if w.Value("Secret", "argocd", "argocd-secret", "server.secretkey") == "" || w.Value("Secret", "argocd", "argocd-secret", key) != "hook" {
				t.Error("a key is missing")
			}
			w.Fetcher.Asked = nil
			w.WantWrites(seedsStep(w, sections))
			if w.WantWrites(argoStep(w, sections)); len(w.Fetcher.Asked) > 0 {
				t.Errorf("at rest, read %q", w.Fetcher.Asked)
			}
		})
	}
}
