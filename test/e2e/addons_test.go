//go:build e2e && full

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeboot/nodeboot/test/e2e/lab"
)

const wavesRepository = lab.GitHost + "/waves.git"

const wavesSpec = `
name: waves
reconcile: {interval: 5s}
secrets:
  - {name: argocd-secret, namespace: argocd, data: {webhook.github.secret: {ssm: /waves/hook}}}
manifests:
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm, namespace: argocd}, data: {url: seeded}}
argocd:
  waveTimeout: 30s
  repositories: [{url: "` + wavesRepository + `", username: deploy, password: {ssm: /waves/token}}]
  rootApp: {repoURL: "` + wavesRepository + `", path: apps, revision: main}
`

// wavesFiles is an app-of-apps whose first wave needs a namespace that the second makes. Of the
// first wave's children, one keeps retrying its sync, and one gives up before its time is over.
func wavesFiles() map[string]string {
	child := func(name string, wave, retries int) string {
		return fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: %[1]s, namespace: argocd, annotations: {argocd.argoproj.io/sync-wave: "%[2]d"}}
spec:
  project: default
  source: {repoURL: %[4]q, targetRevision: main, path: %[1]s}
  destination: {server: "https://kubernetes.default.svc"}
  syncPolicy: {automated: {}, retry: {limit: %[3]d, backoff: {duration: 3s, factor: 1}}}
`, name, wave, retries, wavesRepository)
	}
	const configMap = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: %s, namespace: late}\n"
	return map[string]string{
		"apps/patient.yaml":     child("patient", 0, -1),
		"apps/impatient.yaml":   child("impatient", 0, 1),
		"apps/namespaces.yaml":  child("namespaces", 1, 5),
		"patient/object.yaml":   fmt.Sprintf(configMap, "patient"),
		"impatient/object.yaml": fmt.Sprintf(configMap, "impatient"),
		"failing/object.yaml":   "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a, namespace: never-made}\n",
		"namespaces/late.yaml":  "apiVersion: v1\nkind: Namespace\nmetadata: {name: late}\n",
	}
}

func TestAddons(t *testing.T) {
	s := &shop{Lab: lab.Start(t)}
	s.Push(t, "waves", wavesFiles(), "--auth", "deploy:token")
	s.PutParameter(t, "/waves/token", "token\n", "--secure") // as `--value file://token` stores it
	s.PutParameter(t, "/waves/hook", "first", "--secure")
	s.Publish(t, wavesSpec)
	s.master = s.Launch(t, "control-plane")
	s.WaitReady(t)

	t.Run("a wave that needs a later one converges", func(t *testing.T) {
		s.waitFor(t, "gitops", "later sync waves wait for patient")
		s.want(t, "", "get", "namespace", "late", "--ignore-not-found")
		s.WaitKubectl(t, "impatient patient", "-n", "late", "get", "configmaps", "impatient", "patient", "-o", "jsonpath={.items[*].metadata.name}")
		s.master.WaitGitOps(t)
	})
	t.Run("a seed adds its keys to Argo CD's objects, and follows SSM", func(t *testing.T) {
		s.PutParameter(t, "/waves/hook", "second", "--secure")
		secret := []string{"-n", "argocd", "get", "secret", "argocd-secret", "-o"}
		s.WaitKubectl(t, "second", append(secret, `go-template={{base64decode (index .data "webhook.github.secret")}}`)...)
		s.want(t, "true", append(secret, `go-template={{gt (len (index .data "server.secretkey")) 32}}`)...)
		s.want(t, "seeded argocd", "-n", "argocd", "get", "configmap", "argocd-cm", "-o", `jsonpath={.data.url} {.metadata.labels.app\.kubernetes\.io/part-of}`)
	})
	t.Run("a corrected path ends a sync that keeps failing", func(t *testing.T) {
		root := []string{"-n", "argocd", "get", "application", "root", "-o"}
		s.Publish(t, strings.Replace(wavesSpec, "path: apps", "path: failing", 1))
		s.WaitKubectl(t, "failing retries", append(root, "go-template={{.operation.sync.source.path}} {{if .status.operationState.retryCount}}retries{{end}}")...)
		s.Publish(t, wavesSpec)
		s.WaitKubectl(t, "apps Succeeded", append(root, "jsonpath={.status.operationState.syncResult.source.path} {.status.operationState.phase}")...)
		s.Rollouts(t, "waves").Becomes(t, "done")
	})
	t.Run("a Calico that can't start goes back", func(t *testing.T) {
		s.Publish(t, wavesSpec+`
rollout: {timeout: 45s}
calico:
  patches:
    - target: {kind: DaemonSet}
      patch: [{op: replace, path: /spec/template/spec/containers/0/image, value: "quay.io/calico/missing:v1"}]
`)
		s.Rollouts(t, "waves").Ends(t, "halted", "calico/missing")
		s.Kubectl(t, "-n", "kube-system", "rollout", "status", "daemonset/calico-node", "--timeout=2m")
	})
}
