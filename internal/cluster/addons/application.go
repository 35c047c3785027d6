package addons

import (
	"cmp"

	"github.com/nodeboot/nodeboot/internal/spec"
)

// RootApp renders the root Application, or nothing if the agent is to make none.
func RootApp(c *spec.Cluster) []Object {
	root := c.ArgoCD.RootApp
	if root == nil || !c.ArgoCDEnabled() {
		return nil
	}
	app := newObject(ArgoAPIVersion, "Application", ArgoNamespace, root.Name)
	if root.Object != nil {
		app = pastedForArgo(root.Object, "Application")
		delete(app.Object, "operation")
	} else {
		app.Object["spec"] = fields{
			"source":      fields{"repoURL": root.RepoURL, "path": root.Path, "targetRevision": root.Revision},
			"destination": fields{"server": "https://kubernetes.default.svc", "namespace": ArgoNamespace},
			"syncPolicy":  fields{"automated": fields{"prune": true, "selfHeal": true}},
		}
	}
	section(app.Object, "spec")["project"] = cmp.Or(text(app.Object, "spec", "project"), root.Project, "default")
	// Auto-sync gives up on a commit that failed, as the first often does while CRDs and webhooks
	// arrive. Without refresh, the retries would keep to that commit and shut out the one that mends it.
	if policy := section(app.Object, "spec", "syncPolicy"); policy["retry"] == nil {
		policy["retry"] = fields{
			"limit": int64(-1), "refresh": true,
			"backoff": fields{"duration": "5s", "factor": int64(2), "maxDuration": "1m"},
		}
	}
	return []Object{app}
}

// RootAppName returns the root Application's namespace and name. The spec must have one.
func RootAppName(c *spec.Cluster) (namespace, name string) {
	return cmp.Or(text(c.ArgoCD.RootApp.Object, "metadata", "namespace"), ArgoNamespace), c.ArgoCD.RootApp.Name
}

func project(p spec.Project) Object {
	if p.Object == nil {
		return openProject(p.Name)
	}
	return pastedForArgo(p.Object, "AppProject")
}

// openProject allows everything, as Argo CD's own default project does.
func openProject(name string) Object {
	o := newObject(ArgoAPIVersion, "AppProject", ArgoNamespace, name)
	o.Object["spec"] = fields{
		"sourceRepos":              []any{"*"},
		"destinations":             []any{fields{"server": "*", "namespace": "*"}},
		"clusterResourceWhitelist": []any{fields{"group": "*", "kind": "*"}},
	}
	return o
}

func pastedForArgo(written spec.Object, kind string) Object {
	o := pasted(written)
	o.SetAPIVersion(cmp.Or(o.GetAPIVersion(), ArgoAPIVersion))
	o.SetKind(kind)
	o.SetNamespace(cmp.Or(o.GetNamespace(), ArgoNamespace))
	return o
}
