package seeds

import (
	"cmp"
	"encoding/base64"
	"strconv"

	"github.com/nodeboot/nodeboot/internal/cluster/addons/argocd"
	"github.com/nodeboot/nodeboot/internal/cluster/addons/manifest"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// secretTypeLabel marks the Secrets in which Argo CD looks for credentials.
const secretTypeLabel = "argocd.argoproj.io/secret-type"

// secrets returns the spec's Secrets, and then one for each repository.
func secrets(c *spec.Cluster) []manifest.Object {
	var all []manifest.Object
	for _, s := range c.Secrets {
		for _, namespace := range s.Namespaces {
			all = append(all, secret(s, namespace))
		}
	}
	if c.ArgoCDEnabled() {
		for _, r := range c.ArgoCD.Repositories {
			all = append(all, repository(r))
		}
	}
	return all
}

func secret(s spec.Secret, namespace string) manifest.Object {
	o := manifest.New("v1", "Secret", namespace, s.Name)
	o.Object["type"] = cmp.Or(s.Type, "Opaque")
	manifest.SetAll(o.Object, s.Labels, "metadata", "labels")
	manifest.SetAll(o.Object, s.Annotations, "metadata", "annotations")
	o.FromSSM = map[string]string{}
	for key, ref := range s.Data {
		o.FromSSM[key] = ref.SSM
	}
	// A token that was stored from a file ends in a newline, which Argo CD would send as part of it.
	o.TrimValues = s.Labels[secretTypeLabel] != ""
	return o
}

// repository returns the Secret that describes a repository to Argo CD.
func repository(r spec.Repository) manifest.Object {
	o := secret(spec.Secret{
		Name:   "repo-" + manifest.Digest(r.URL),
		Labels: map[string]string{secretTypeLabel: "repository"},
	}, argocd.Namespace)
	plain := map[string]string{"type": cmp.Or(r.Type, "git"), "url": r.URL, "name": r.Name, "username": r.Username}
	fromSSM := map[string]*spec.SecretRef{"password": r.Password, "sshPrivateKey": r.SSHPrivateKey}
	if app := r.GitHubApp; app != nil {
		plain["githubAppID"] = strconv.Itoa(app.ID)
		plain["githubAppInstallationID"] = strconv.Itoa(app.InstallationID)
		plain["githubAppEnterpriseBaseUrl"] = app.EnterpriseURL
		fromSSM["githubAppPrivateKey"] = app.PrivateKey
	}
	// Not stringData: a server-side apply can't remove a key that was given that way.
	for key, value := range plain {
		if value != "" {
			manifest.Section(o.Object, "data")[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	for key, ref := range fromSSM {
		if ref != nil {
			o.FromSSM[key] = ref.SSM
		}
	}
	return o
}
