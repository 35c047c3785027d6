package spec

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodeboot/nodeboot/internal/spec/yamldoc"
)

var (
	dataKey    = regexp.MustCompile(`^[\w.-]{1,253}$`)
	secretType = regexp.MustCompile(`^[\w./-]+$`)
)

// checkAddons checks the add-ons and the seeds. See [reader] before adding a rule.
func (r *reader) checkAddons(v *yamldoc.Value, c *Cluster) {
	c.Calico.Version = r.checkAddonVersion(v.Get("calico", "version"), CalicoVersion, KnownCalico, c.CalicoEnabled())
	if mtu := c.Calico.MTU; mtu != 0 && (mtu < 576 || mtu > 9001) {
		r.Report(v.Get("calico", "mtu"), "must be from 576 to 9001")
	}
	r.checkArgoCD(v.Get("argocd"), c)
	for _, namespace := range v.Get("namespaces").Items() {
		r.checkNamespace(namespace)
	}
	seen := map[string]*yamldoc.Value{}
	for i, at := range v.Get("secrets").Items()[:len(c.Secrets)] {
		r.checkSecret(at, &c.Secrets[i], seen)
	}
	for i := range c.Manifests {
		c.Manifests[i].SHA256 = strings.ToLower(c.Manifests[i].SHA256)
	}
}

// VersionRange is the minor releases of an add-on whose manifests the agent knows how to edit.
type VersionRange struct{ Name, Oldest, Newest string }

// The add-on versions that the agent knows.
var (
	KnownCalico = VersionRange{"Calico", "3.31", "3.33"}
	KnownArgoCD = VersionRange{"Argo CD", "3.5", "3.6"}
)

func (k VersionRange) String() string { return k.Name + " " + k.Oldest + " to " + k.Newest }

func (k VersionRange) contains(full string) bool {
	minor, err := version.ParseMajorMinor(full)
	return err == nil && minor.AtLeast(version.MustParseMajorMinor(k.Oldest)) && version.MustParseMajorMinor(k.Newest).AtLeast(minor)
}

// checkAddonVersion returns the version as its release is tagged, or "".
func (r *reader) checkAddonVersion(v *yamldoc.Value, example string, known VersionRange, enabled bool) string {
	if v.Empty() {
		return ""
	}
	r.checkText(v, fullVersion, "a full version such as "+example)
	if enabled && !known.contains(v.Text()) {
		r.ReportTolerable(v, "this agent knows %s, not %s; use one of those, such as %s, or set enabled: false and install it yourself",
			known, yamldoc.Quote(v.Text()), example)
	}
	return "v" + strings.TrimPrefix(v.Text(), "v")
}

func (r *reader) checkArgoCD(v *yamldoc.Value, c *Cluster) {
	a := &c.ArgoCD
	a.Version = r.checkAddonVersion(v.Get("version"), ArgoCDVersion, KnownArgoCD, c.ArgoCDEnabled())
	for _, entry := range slices.Concat(v.Get("params").Children, v.Get("config").Children) {
		r.checkKey(entry, dataKey, "a ConfigMap's key")
	}
	r.checkLabels(v.Get("nodeSelector"))
	if _, own := a.Config[ApplicationHealthKey]; own && a.WaveTimeout != nil {
		r.Report(v.Get("waveTimeout"), "has no effect, because argocd.config has its own %s; remove one of the two", ApplicationHealthKey)
	}
	if a.WaveLimit() < 0 {
		r.Report(v.Get("waveTimeout"), "must not be negative; with 0s, waves don't wait")
	}

	seen := map[string]*yamldoc.Value{}
	for i, at := range v.Get("repositories").Items()[:len(a.Repositories)] {
		r.checkRepository(at, a.Repositories[i])
		r.CheckUnique(seen, at.Get("url"), a.Repositories[i].URL, "repository")
	}

	seen = map[string]*yamldoc.Value{}
	projects := []string{"default"}
	for i, at := range v.Get("projects").Items()[:len(a.Projects)] {
		r.CheckUnique(seen, at, a.Projects[i].Name, "project")
		projects = append(projects, a.Projects[i].Name)
	}
	// An adopted cluster has projects of its own, which the spec can't know.
	if app := a.RootApp; app != nil && app.Project != "" && !c.Adopt &&
		!slices.Contains(projects, app.Project) && !slices.Contains(r.inlineProjects, app.Project) {
		at := v.Get("rootApp", "project")
		if app.Object != nil {
			at = v.Get("rootApp", "spec", "project")
		}
		projects = slices.DeleteFunc(projects, func(name string) bool { return !simpleName.MatchString(name) })
		r.Report(at, "the project %s won't exist%s; add it to argocd.projects", yamldoc.Quote(app.Project), yamldoc.DidYouMean(app.Project, projects))
	}
}

func (r *reader) checkRepository(v *yamldoc.Value, repo Repository) {
	r.checkRepositoryURL(v.Get("url"))
	r.checkLine(v.Get("name"))
	r.checkLine(v.Get("username"))
	overSSH := strings.HasPrefix(repo.URL, "ssh://") || scpStyleURL.MatchString(repo.URL)
	switch {
	case repo.URL == "":
	case overSSH && repo.Password != nil:
		r.Report(v.Get("password"), "an SSH repository takes sshPrivateKey, not a password")
	case !overSSH && repo.SSHPrivateKey != nil:
		r.Report(v.Get("sshPrivateKey"), "a key needs an SSH URL, such as git@example.com:team/repo.git")
	}
	if repo.GitHubApp != nil {
		r.checkGitHubApp(v.Get("githubApp"), repo)
	}
	for line := range strings.Lines(repo.KnownHosts) {
		if words := strings.Fields(line); len(words) > 0 && len(words) < 3 && !strings.HasPrefix(words[0], "#") {
			r.Report(v.Get("knownHosts"), "want lines of HOST TYPE KEY, as ssh-keyscan prints them")
		}
	}
}

func (r *reader) checkGitHubApp(v *yamldoc.Value, repo Repository) {
	switch {
	case repo.Type != "git" || !strings.HasPrefix(repo.URL, "https://") && !strings.HasPrefix(repo.URL, "http://"):
		r.Report(v, "a GitHub App needs a Git repository's HTTPS URL, such as https://github.com/team/repo.git")
	case repo.Username != "" || repo.Password != nil:
		r.Report(v, "give either githubApp, or username and password")
	}
	for key, id := range map[string]int{"id": repo.GitHubApp.ID, "installationID": repo.GitHubApp.InstallationID} {
		if at := v.Get(key); !at.Empty() && id <= 0 {
			r.Report(at, "must be a positive number")
		}
	}
	r.checkURL(v.Get("enterpriseURL"), "https", "http")
}

func (r *reader) checkSecret(v *yamldoc.Value, s *Secret, seen map[string]*yamldoc.Value) {
	r.checkObjectName(v.Get("name"))
	r.checkText(v.Get("type"), secretType, "a Secret's type")
	r.checkLabels(v.Get("labels"))
	for _, annotation := range v.Get("annotations").Children {
		if len(validation.IsQualifiedName(strings.ToLower(annotation.Key))) > 0 {
			r.Report(annotation, "%s is not an annotation's key", yamldoc.Quote(annotation.Key))
		}
	}
	for _, entry := range v.Get("data").Children {
		r.checkKey(entry, dataKey, "a Secret's key")
	}
	r.checkSecretKeys(v.Get("type"), v.Get("annotations"), v.Get("data"))
	for _, namespace := range slices.Concat(v.Get("namespace").Items(), v.Get("namespaces").Items()) {
		r.checkNamespace(namespace)
		r.CheckUnique(seen, namespace, namespace.Text()+"/"+s.Name, "Secret and namespace")
	}
	if s.Namespace != "" {
		s.Namespaces, s.Namespace = append([]string{s.Namespace}, s.Namespaces...), ""
	}
	if len(s.Namespaces) == 0 {
		r.Report(v.Get("namespaces"), "name at least one namespace")
	}
}

// checkArgoObject checks the header of a pasted Application or AppProject.
func (r *reader) checkArgoObject(v *yamldoc.Value, kind string) {
	r.CheckKeys(v, "apiVersion", "kind", "metadata", "spec", "status", "operation")
	r.Require(v.Get("apiVersion"), v.Get("kind"), v.Get("metadata", "name"))
	r.checkObjectName(v.Get("metadata", "name"))
	for _, fixed := range []struct {
		at   *yamldoc.Value
		want string
	}{
		{v.Get("apiVersion"), "argoproj.io/v1alpha1"},
		{v.Get("kind"), kind},
		{v.Get("metadata", "namespace"), "argocd"},
	} {
		if !fixed.at.Empty() && fixed.at.Text() != fixed.want {
			r.Report(fixed.at, "want %s, not %s", fixed.want, yamldoc.Quote(fixed.at.Text()))
		}
	}
}

func (r *reader) checkManifestSource(v *yamldoc.Value) {
	if v.Kind != yamldoc.Map {
		return
	}
	inline, address, sum := v.Get("inline"), v.Get("url"), v.Get("sha256")
	r.checkLine(v.Get("name"))
	r.checkURL(address, "https", "http")
	r.checkText(sum, checksum, "a SHA-256 of 64 hex digits")
	switch {
	case inline.Empty() == address.Empty():
		r.Report(v, "give either inline or url")
	case !address.Empty() && sum.Empty():
		r.Report(address, "a download needs its sha256; get it with: curl -fsSL URL | sha256sum")
	case address.Empty() && !sum.Empty():
		r.Report(sum, "only a url has a checksum")
	}
}
