package spec

import (
	"cmp"
	"time"
)

// Clusters store a digest of these types' JSON, and apply an add-on again when it changes. So don't
// rename or reorder their fields, and give a new field `json:",omitempty"` and no default tag.

// Calico configures the pod network. Version is "v3.32.1", always with the
// "v", or empty. Enabled is nil unless the spec says so by name.
type Calico struct {
	Enabled *bool   `yaml:"enabled" doc:"false leaves the pod network to another CNI. On by default, except in an adopted cluster."`
	Version string  `yaml:"version" doc:"A full version, such as v3.32.1. By default, what the image holds."`
	MTU     int     `yaml:"mtu" doc:"The MTU of pod interfaces. By default, the node's less VXLAN's 50 bytes."`
	Patches []Patch `yaml:"patches" doc:"Kustomize patches for Calico's manifest."`
}

// Flavor is one of Argo CD's install manifests.
type Flavor string

// The flavors of Argo CD.
const (
	Core Flavor = "core"
	Full Flavor = "full"
)

// ArgoCD configures Argo CD. Version and Enabled are as in [Calico].
type ArgoCD struct {
	Enabled         *bool             `yaml:"enabled" doc:"false installs no Argo CD. On by default, except in an adopted cluster."`
	Version         string            `yaml:"version" doc:"A full version, such as v3.6.7. By default, what the image holds."`
	Flavor          Flavor            `yaml:"flavor" default:"core" enum:"core,full" doc:"core has no API server, web UI or single sign-on."`
	Params          map[string]string `yaml:"params" doc:"Entries for the ConfigMap argocd-cmd-params-cm."`
	Config          map[string]string `yaml:"config" doc:"Entries for the ConfigMap argocd-cm."`
	NetworkPolicies bool              `yaml:"networkPolicies" default:"true" doc:"Whether to keep the NetworkPolicies of Argo CD's manifest."`
	NodeSelector    map[string]string `yaml:"nodeSelector" doc:"Labels of the nodes that run Argo CD."`
	Repositories    []Repository      `yaml:"repositories" doc:"Git and Helm repositories, with their credentials."`
	Projects        []Project         `yaml:"projects" doc:"AppProjects besides default. A bare name allows everything; an AppProject written out is applied as it is."`
	RootApp         *RootApp          `yaml:"rootApp" doc:"The Application that brings in the rest: these fields, or a whole Application pasted in."`
	Patches         []Patch           `yaml:"patches" doc:"Kustomize patches for Argo CD's manifest."`
	WaveTimeout     *time.Duration    `yaml:"waveTimeout" json:",omitempty" doc:"How long a child Application may hold back later sync waves. 5m by default; with 0s, waves don't wait for children."`
}

// ApplicationHealthKey is the entry of argocd-cm by which the agent makes sync waves wait.
const ApplicationHealthKey = "resource.customizations.health.argoproj.io_Application"

// WaveLimit returns WaveTimeout, or its default.
func (a ArgoCD) WaveLimit() time.Duration { return *cmp.Or(a.WaveTimeout, new(5*time.Minute)) }

// CalicoEnabled reports whether the agent manages Calico. An adopted cluster
// keeps its own CNI unless the spec enables Calico by name.
func (c *Cluster) CalicoEnabled() bool { return c.enabled(c.Calico.Enabled) }

// ArgoCDEnabled reports whether the agent installs Argo CD, by the same rule.
func (c *Cluster) ArgoCDEnabled() bool { return c.enabled(c.ArgoCD.Enabled) }

func (c *Cluster) enabled(byName *bool) bool {
	if byName != nil {
		return *byName
	}
	return !c.Adopt
}

// Patch is an entry of a kustomization's patches. Patch is always YAML text,
// also where the spec wrote it as a structure.
type Patch struct {
	Target *Target `yaml:"target" doc:"The objects to patch. A JSON patch needs it; a strategic merge patch may name its own object."`
	Patch  string  `yaml:"patch" required:"true" doc:"A strategic merge patch or a JSON patch, as text or as YAML."`
}

// Target selects objects as kustomize does.
type Target struct {
	Group              string `yaml:"group" doc:"The API group."`
	Version            string `yaml:"version" doc:"The API version."`
	Kind               string `yaml:"kind" doc:"The kind."`
	Name               string `yaml:"name" doc:"The name, or a regular expression."`
	Namespace          string `yaml:"namespace" doc:"The namespace."`
	LabelSelector      string `yaml:"labelSelector" doc:"A label selector."`
	AnnotationSelector string `yaml:"annotationSelector" doc:"An annotation selector."`
}

// SecretRef names a secret value without holding it.
type SecretRef struct {
	SSM string `yaml:"ssm" required:"true" doc:"The name of the SSM parameter that holds the value."`
}

// Repository is a source that Argo CD may read.
type Repository struct {
	URL           string     `yaml:"url" required:"true" doc:"An HTTPS, HTTP or SSH URL, with no password in it."`
	Name          string     `yaml:"name" doc:"A name for it. Helm repositories need one."`
	Type          string     `yaml:"type" default:"git" enum:"git,helm,oci" doc:"The kind of repository."`
	Username      string     `yaml:"username" doc:"The user, for HTTPS."`
	Password      *SecretRef `yaml:"password" doc:"The password or token, for HTTPS."`
	SSHPrivateKey *SecretRef `yaml:"sshPrivateKey" doc:"The private key, for SSH."`
	KnownHosts    string     `yaml:"knownHosts" doc:"known_hosts lines for an SSH server that Argo CD doesn't already know."`
	GitHubApp     *GitHubApp `yaml:"githubApp" json:",omitempty" doc:"A GitHub App to log in as, for HTTPS, in place of username and password."`
}

// GitHubApp is a login to a repository as an installation of a GitHub App.
type GitHubApp struct {
	ID             int        `yaml:"id" required:"true" doc:"The App ID, a number on the app's settings page."`
	InstallationID int        `yaml:"installationID" required:"true" doc:"The number at the end of the installation's URL."`
	PrivateKey     *SecretRef `yaml:"privateKey" required:"true" doc:"The app's private key, in PEM."`
	EnterpriseURL  string     `yaml:"enterpriseURL" doc:"The API of a GitHub Enterprise Server, such as https://github.example.com/api/v3."`
}

// Object is a Kubernetes object as JSON would decode it: only map[string]any,
// []any, string, bool, int64, float64 and nil. So are the spec's other
// free-form sections. Copy it before changing it.
type Object = map[string]any

// Project is an AppProject. Name is always set; Object is nil for a bare name.
type Project struct {
	Name   string
	Object Object
}

// RootApp is the root Application. For a pasted one, Object is set, and the
// other fields are copied from it as far as it has them.
type RootApp struct {
	Name     string `yaml:"name" default:"root" doc:"The Application's name."`
	Project  string `yaml:"project" default:"default" doc:"Its project: default, or one of argocd.projects."`
	RepoURL  string `yaml:"repoURL" required:"true" doc:"The Git repository."`
	Path     string `yaml:"path" default:"." doc:"The directory in it."`
	Revision string `yaml:"revision" default:"HEAD" doc:"A branch, tag or commit."`
	Object   Object `yaml:"-"`
}

// Secret is a seeded Secret. After [Parse], Namespaces holds every namespace,
// and Namespace is empty.
type Secret struct {
	Name        string               `yaml:"name" required:"true" doc:"The Secret's name."`
	Namespace   string               `yaml:"namespace" doc:"Short for namespaces with one entry."`
	Namespaces  []string             `yaml:"namespaces" doc:"The namespaces that get a copy. At least one is needed."`
	Type        string               `yaml:"type" default:"Opaque" doc:"The Secret's type."`
	Labels      map[string]string    `yaml:"labels" doc:"Its labels."`
	Annotations map[string]string    `yaml:"annotations" doc:"Its annotations."`
	Data        map[string]SecretRef `yaml:"data" required:"true" doc:"Its values, by key."`
}

// Manifest is a seed. Exactly one of Inline and URL is set. Inline is always
// YAML text, of one or more documents, however the spec wrote it.
type Manifest struct {
	Name   string `yaml:"name" doc:"A name for it in messages."`
	Inline string `yaml:"inline" doc:"Objects, as text or as YAML. An object may also stand in the list by itself."`
	URL    string `yaml:"url" doc:"Where to download the objects."`
	SHA256 string `yaml:"sha256" doc:"The download's checksum in hex. Required with url."`
}
