package rootapp

import (
	"cmp"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

func render(root *spec.RootApp) manifest.Object {
	app := manifest.New(argocd.APIVersion, "Application", argocd.Namespace, root.Name)
	if root.Object != nil {
		app = argocd.Pasted(root.Object, "Application")
		delete(app.Object, "operation")
	} else {
		app.Object["spec"] = manifest.Fields{
			"source":      manifest.Fields{"repoURL": root.RepoURL, "path": root.Path, "targetRevision": root.Revision},
			"destination": manifest.Fields{"server": "https://kubernetes.default.svc", "namespace": argocd.Namespace},
			"syncPolicy":  manifest.Fields{"automated": manifest.Fields{"prune": true, "selfHeal": true}},
		}
	}
	manifest.Section(app.Object, "spec")["project"] = cmp.Or(manifest.Text(app.Object, "spec", "project"), root.Project, "default")
	// Auto-sync gives up on a commit after five failures, and a first sync often fails while CRDs and
	// webhooks arrive. With refresh, each retry takes the newest commit, so a correction gets through.
	if policy := manifest.Section(app.Object, "spec", "syncPolicy"); policy["retry"] == nil {
		policy["retry"] = manifest.Fields{
			"limit": int64(-1), "refresh": true,
			"backoff": manifest.Fields{"duration": "5s", "factor": int64(2), "maxDuration": "1m"},
		}
	}
	return app
}
