//go:build e2e && full

package e2e

import "fmt"

const shopApps = "clusters/dev/apps/"

// shopFiles is an app-of-apps in three waves. The first runs image, on the database node.
func shopFiles(image string) map[string]string {
	return map[string]string{
		shopApps + "data.yaml":       shopChild("data", 1, "data"),
		shopApps + "nested/api.yaml": shopChild("api", 2, "api/overlays/dev"),
		shopApps + "web.yaml":        shopChild("web", 3, "web"),
		// The root manages itself, as many do, and must not wait for its own sync.
		shopApps + "root.yaml": `
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: dev-root, namespace: argocd}
spec:
  project: dev
  source:
    repoURL: ` + shopRepository + `
    targetRevision: develop
    path: clusters/dev/apps
    directory: {recurse: true}
  destination: {server: "https://kubernetes.default.svc", namespace: argocd}
`,
		"data/store.yaml": `
apiVersion: apps/v1
kind: Deployment
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      nodeSelector: {infra-type: database}
      tolerations: [{key: domain, value: data}]
      containers: [{name: store, image: "` + image + `", command: [sleep, "3600"]}]
`,
		"api/base/kustomization.yaml": "resources: [settings.yaml]\n",
		"api/base/settings.yaml":      "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {from: base}}\n",
		"api/overlays/dev/kustomization.yaml": `
namePrefix: dev-
resources: [../../base]
patches:
  - target: {kind: ConfigMap}
    patch: '[{"op": "replace", "path": "/data/from", "value": "overlay"}]'
`,
		"web/page.yaml": shopPage("first"),
		// Enough of Argo CD's own objects for it to manage itself, once an Application points here.
		"argocd/own.yaml": `
apiVersion: v1
kind: ConfigMap
metadata: {name: argocd-cmd-params-cm}
data: {server.insecure: "false"}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: argocd-application-controller
  labels: {managed-from: git}
`,
	}
}

func shopPage(commit string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: page}\ndata: {commit: " + commit + "}\n"
}

func shopChild(name string, wave int, path string) string {
	return fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: %[1]s
  namespace: argocd
  annotations: {argocd.argoproj.io/sync-wave: "%[2]d"}
spec:
  project: dev
  source: {repoURL: %[3]q, targetRevision: develop, path: %[4]s}
  destination: {server: "https://kubernetes.default.svc", namespace: %[1]s}
  syncPolicy:
    automated: {}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
`, name, wave, shopRepository, path)
}
