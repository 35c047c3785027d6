package spec

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

var (
	dataKey    = regexp.MustCompile(`^[\w.-]{1,253}$`)
	secretType = regexp.MustCompile(`^[\w./-]+$`)
)

func (r *reader) checkAddons(v *value, c *Cluster) {
	c.Calico.Version = r.checkAddonVersion(v.get("calico", "version"), CalicoVersion)
	if mtu := c.Calico.MTU; mtu != 0 && (mtu < 576 || mtu > 9001) {
		r.report(v.get("calico", "mtu"), "must be from 576 to 9001")
	}
	r.checkArgoCD(v.get("argocd"), c)
	for _, namespace := range v.get("namespaces").items() {
		r.checkNamespace(namespace)
	}
	seen := map[string]*value{}
	for i, at := range v.get("secrets").items()[:len(c.Secrets)] {
		r.checkSecret(at, &c.Secrets[i], seen)
	}
	for i := range c.Manifests {
		c.Manifests[i].SHA256 = strings.ToLower(c.Manifests[i].SHA256)
	}
}

// checkAddonVersion returns the version as its release is tagged, or "".
func (r *reader) checkAddonVersion(v *value, example string) string {
	if v.empty() {
		return ""
	}
	r.checkText(v, fullVersion, "a full version such as "+example)
	return "v" + strings.TrimPrefix(v.text(), "v")
}

func (r *reader) checkArgoCD(v *value, c *Cluster) {
	a := &c.ArgoCD
	a.Version = r.checkAddonVersion(v.get("version"), ArgoCDVersion)
	for _, entry := range slices.Concat(v.get("params").children, v.get("config").children) {
		r.checkKey(entry, dataKey, "a ConfigMap's key")
	}
	r.checkLabels(v.get("nodeSelector"))

	seen := map[string]*value{}
	for i, at := range v.get("repositories").items()[:len(a.Repositories)] {
		r.checkRepository(at, a.Repositories[i])
		r.checkUnique(seen, at.get("url"), a.Repositories[i].URL, "repository")
	}

	seen = map[string]*value{}
	projects := []string{"default"}
	for i, at := range v.get("projects").items()[:len(a.Projects)] {
		r.checkUnique(seen, at, a.Projects[i].Name, "project")
		projects = append(projects, a.Projects[i].Name)
	}
	// An adopted cluster has projects of its own, which the spec can't know.
	if app := a.RootApp; app != nil && app.Project != "" && !c.Adopt &&
		!slices.Contains(projects, app.Project) && !slices.Contains(r.inlineProjects, app.Project) {
		at := v.get("rootApp", "project")
		if app.Object != nil {
			at = v.get("rootApp", "spec", "project")
		}
		projects = slices.DeleteFunc(projects, func(name string) bool { return !simpleName.MatchString(name) })
		r.report(at, "the project %s won't exist%s; add it to argocd.projects", quote(app.Project), didYouMean(app.Project, projects))
	}
}

func (r *reader) checkRepository(v *value, repo Repository) {
	r.checkRepositoryURL(v.get("url"))
	r.checkLine(v.get("name"))
	r.checkLine(v.get("username"))
	overSSH := strings.HasPrefix(repo.URL, "ssh://") || scpStyleURL.MatchString(repo.URL)
	switch {
	case repo.URL == "":
	case overSSH && repo.Password != nil:
		r.report(v.get("password"), "an SSH repository takes sshPrivateKey, not a password")
	case !overSSH && repo.SSHPrivateKey != nil:
		r.report(v.get("sshPrivateKey"), "a key needs an SSH URL, such as git@example.com:team/repo.git")
	}
	for line := range strings.Lines(repo.KnownHosts) {
		if words := strings.Fields(line); len(words) > 0 && len(words) < 3 && !strings.HasPrefix(words[0], "#") {
			r.report(v.get("knownHosts"), "want lines of HOST TYPE KEY, as ssh-keyscan prints them")
		}
	}
}

func (r *reader) checkSecret(v *value, s *Secret, seen map[string]*value) {
	r.checkObjectName(v.get("name"))
	r.checkText(v.get("type"), secretType, "a Secret's type")
	r.checkLabels(v.get("labels"))
	for _, annotation := range v.get("annotations").children {
		if len(validation.IsQualifiedName(strings.ToLower(annotation.key))) > 0 {
			r.report(annotation, "%s is not an annotation's key", quote(annotation.key))
		}
	}
	for _, entry := range v.get("data").children {
		r.checkKey(entry, dataKey, "a Secret's key")
	}
	for _, namespace := range slices.Concat(v.get("namespace").items(), v.get("namespaces").items()) {
		r.checkNamespace(namespace)
		r.checkUnique(seen, namespace, namespace.text()+"/"+s.Name, "Secret and namespace")
	}
	if s.Namespace != "" {
		s.Namespaces, s.Namespace = append([]string{s.Namespace}, s.Namespaces...), ""
	}
	if len(s.Namespaces) == 0 {
		r.report(v.get("namespaces"), "name at least one namespace")
	}
}

// checkArgoObject checks the header of a pasted Application or AppProject.
func (r *reader) checkArgoObject(v *value, kind string) {
	r.unknownFields(v, []field{{name: "apiVersion"}, {name: "kind"}, {name: "metadata"}, {name: "spec"}, {name: "status"}, {name: "operation"}})
	r.require(v.get("apiVersion"), v.get("kind"), v.get("metadata", "name"))
	r.checkObjectName(v.get("metadata", "name"))
	for _, fixed := range []struct {
		at   *value
		want string
	}{
		{v.get("apiVersion"), "argoproj.io/v1alpha1"},
		{v.get("kind"), kind},
		{v.get("metadata", "namespace"), "argocd"},
	} {
		if !fixed.at.empty() && fixed.at.text() != fixed.want {
			r.report(fixed.at, "want %s, not %s", fixed.want, quote(fixed.at.text()))
		}
	}
}

func (r *reader) checkPatch(v *value, targeted bool) {
	switch v.kind {
	case mapping:
		if !targeted && (v.get("kind").empty() || v.get("metadata", "name").empty()) {
			r.report(v, "a patch with no target must give the kind and metadata.name of its object")
		}
	case list:
		if !targeted {
			r.report(v, "a JSON patch needs a target")
		}
		for _, operation := range v.children {
			r.require(operation.get("op"), operation.get("path"))
			if op := operation.get("op"); !op.empty() {
				r.checkChoice(op, "op", op.text(), []string{"add", "remove", "replace", "move", "copy", "test"})
			}
		}
	default:
		r.report(v, "want a strategic merge patch (a map) or a JSON patch (a list)")
	}
}

func (r *reader) checkManifestSource(v *value) {
	if v.kind != mapping {
		return
	}
	inline, address, sum := v.get("inline"), v.get("url"), v.get("sha256")
	r.checkLine(v.get("name"))
	r.checkURL(address, "https", "http")
	r.checkText(sum, checksum, "a SHA-256 of 64 hex digits")
	switch {
	case inline.empty() == address.empty():
		r.report(v, "give either inline or url")
	case !address.empty() && sum.empty():
		r.report(address, "a download needs its sha256; get it with: curl -fsSL URL | sha256sum")
	case address.empty() && !sum.empty():
		r.report(sum, "only a url has a checksum")
	}
}

// checkSeed checks one object of an inline manifest.
func (r *reader) checkSeed(v *value) {
	if !r.want(v, mapping, "a Kubernetes object") {
		return
	}
	r.require(v.get("apiVersion"), v.get("kind"))
	kind, name := v.get("kind").text(), v.get("metadata", "name")
	if strings.HasSuffix(kind, "List") && name.empty() {
		for _, item := range v.get("items").items() {
			r.checkSeed(item)
		}
		return
	}
	r.require(name)
	if kind == "AppProject" {
		r.inlineProjects = append(r.inlineProjects, name.text())
	}
}
