package addons

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/spec"
)

// SeedsInput changes when anything changes that the seeds are rendered from.
func SeedsInput(c *spec.Cluster) string {
	return Digest(c.Namespaces, c.Secrets, c.Manifests, c.ArgoCDEnabled(), c.ArgoCD.Repositories, c.ArgoCD.Projects)
}

// Seeds renders what must exist before the root Application, in order: namespaces, secrets,
// repositories, manifests and projects.
func Seeds(ctx context.Context, c *spec.Cluster, source Source) ([]Object, error) {
	var namespaces, secrets, manifests, projects []Object
	for _, name := range c.Namespaces {
		namespaces = append(namespaces, namespace(name))
	}
	for _, s := range c.Secrets {
		for _, name := range s.Namespaces {
			secrets = append(secrets, secret(s, name))
		}
	}
	if c.ArgoCDEnabled() {
		for _, r := range c.ArgoCD.Repositories {
			secrets = append(secrets, repository(r))
		}
		// Only Argo CD's server makes this one, and Core has no server.
		projects = []Object{openProject("default")}
		projects[0].IfAbsent = true
		for _, p := range c.ArgoCD.Projects {
			projects = append(projects, project(p))
		}
	}
	for _, s := range secrets {
		namespaces = append(namespaces, namespace(s.GetNamespace()))
	}
	for i, m := range c.Manifests {
		objects, err := seedManifest(ctx, m, source)
		if err != nil {
			return nil, fmt.Errorf("manifests[%s]: %w", cmp.Or(m.Name, fmt.Sprint(i)), err)
		}
		manifests = append(manifests, objects...)
	}
	return distinct(slices.Concat(namespaces, secrets, manifests, projects))
}

func secret(s spec.Secret, namespace string) Object {
	o := newObject("v1", "Secret", namespace, s.Name)
	o.Object["type"] = cmp.Or(s.Type, "Opaque")
	setAll(o.Object, s.Labels, "metadata", "labels")
	setAll(o.Object, s.Annotations, "metadata", "annotations")
	o.FromSSM = map[string]string{}
	for key, ref := range s.Data {
		o.FromSSM[key] = ref.SSM
	}
	return o
}

// RepositorySecret names the Secret that describes a repository to Argo CD.
func RepositorySecret(url string) string { return "repo-" + Digest(url) }

func repository(r spec.Repository) Object {
	o := secret(spec.Secret{
		Name:   RepositorySecret(r.URL),
		Labels: map[string]string{"argocd.argoproj.io/secret-type": "repository"},
	}, ArgoNamespace)
	// Not stringData: a server-side apply can't take back a key that was given that way.
	for key, value := range map[string]string{"type": cmp.Or(r.Type, "git"), "url": r.URL, "name": r.Name, "username": r.Username} {
		if value != "" {
			section(o.Object, "data")[key] = base64.StdEncoding.EncodeToString([]byte(value))
		}
	}
	for key, ref := range map[string]*spec.SecretRef{"password": r.Password, "sshPrivateKey": r.SSHPrivateKey} {
		if ref != nil {
			o.FromSSM[key] = ref.SSM
		}
	}
	return o
}

// seedManifest returns a manifest's objects, with those first that the others may need.
func seedManifest(ctx context.Context, m spec.Manifest, source Source) (objects []Object, err error) {
	data := []byte(m.Inline)
	if m.URL != "" {
		if data, err = source.URL(ctx, m.URL, m.SHA256); err != nil {
			return nil, err
		}
	}
	if objects, err = parse(data); err == nil && len(objects) == 0 {
		err = errors.New("it holds no object")
	}
	if err != nil {
		return nil, fault.Fail("%w", err).Hint("mend the manifest, and publish the spec again")
	}
	rank := func(o Object) int {
		if o.IsCRD() || o.GetKind() == "Namespace" {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(objects, func(a, b Object) int { return rank(a) - rank(b) })
	return objects, nil
}

// distinct lets an object that is written out take the place of one that only has to exist.
func distinct(objects []Object) ([]Object, error) {
	var kept []Object
	places := map[string]int{}
	for _, o := range objects {
		key := o.GroupVersionKind().Group + " " + o.String()
		i, seen := places[key]
		switch {
		case !seen:
			places[key] = len(kept)
			kept = append(kept, o)
		case o.IfAbsent || Digest(o) == Digest(kept[i]):
		case kept[i].IfAbsent:
			kept[i] = o
		default:
			return nil, fault.Fail("the seeds describe %s twice, differently", o).Hint("keep one of the two")
		}
	}
	return kept, nil
}
