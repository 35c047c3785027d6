// Package spec reads the one YAML document that describes a cluster.
//
// [Parse] turns text into a [Cluster] with defaults applied, or reports every
// problem with its line. The struct tags here are the single source for the
// reader (see package yamldoc), the JSON Schema and the reference page. Rules
// that need to know what a node does are in package validate.
package spec

import (
	"strconv"
	"strings"
	"time"

	"github.com/nodeboot/nodeboot/internal/pins"
)

// The agent's own pins: what it installs when neither the spec nor the image
// names a version. Each is spelt as [Parse] spells the field it stands in for.
var (
	KubernetesVersion = strings.TrimPrefix(pins.Version(pins.Kubernetes), "v")
	ContainerdVersion = strings.TrimPrefix(pins.Version(pins.Containerd), "v")
	CalicoVersion     = pins.Version(pins.Calico)
	ArgoCDVersion     = pins.Version(pins.ArgoCD)
)

// Cluster is a whole spec. Treat it as read-only: anchors and merged profiles
// may share memory.
type Cluster struct {
	APIVersion string                 `yaml:"apiVersion" default:"nodeboot/v1" enum:"nodeboot/v1" doc:"The format of this document."`
	Kind       string                 `yaml:"kind" default:"Cluster" enum:"Cluster" doc:"The kind of this document."`
	Name       string                 `yaml:"name" required:"true" doc:"The cluster's name, as in the tag nodeboot:cluster. Lower-case letters, digits, dots and dashes."`
	Adopt      bool                   `yaml:"adopt" doc:"The cluster was built by other means. No node ever runs init."`
	Reconcile  Reconcile              `yaml:"reconcile" doc:"What running nodes do about drift."`
	Rollout    Rollout                `yaml:"rollout" doc:"How a new spec reaches the running nodes."`
	Kubernetes Kubernetes             `yaml:"kubernetes" doc:"Cluster-wide Kubernetes settings."`
	Defaults   NodeSettings           `yaml:"defaults" doc:"Node settings for every profile."`
	Profiles   map[string]ProfileSpec `yaml:"profiles" doc:"The kinds of node, by name. Without it there are two, control-plane and worker."`
	Calico     Calico                 `yaml:"calico" doc:"The pod network."`
	ArgoCD     ArgoCD                 `yaml:"argocd" doc:"Argo CD and the root Application."`
	Namespaces []string               `yaml:"namespaces" doc:"Namespaces to create before the root Application."`
	Secrets    []Secret               `yaml:"secrets" doc:"Secrets to create from SSM before the root Application."`
	Manifests  []Manifest             `yaml:"manifests" doc:"Other objects to apply before the root Application, in order."`
	IRSA       IRSA                   `yaml:"irsa" doc:"AWS roles for pods, with an issuer of your own. The Terraform module's switch irsa needs nothing here."`
	Artifacts  Artifacts              `yaml:"artifacts" doc:"Where downloads come from, and their checksums."`
	Backup     Backup                 `yaml:"backup" doc:"Scheduled copies of etcd and the PKI in S3."`
}

// ReconcileMode says whether drift is repaired.
type ReconcileMode string

// The reconcile modes.
const (
	Repair ReconcileMode = "repair"
	Report ReconcileMode = "report"
)

// Reconcile governs a node after it has joined.
type Reconcile struct {
	Mode     ReconcileMode `yaml:"mode" default:"repair" enum:"repair,report" doc:"Whether running nodes repair drift or only report it."`
	Interval time.Duration `yaml:"interval" default:"5m" doc:"How often a node rereads the spec. At least 1s."`
}

// RolloutMode says what starts a rollout.
type RolloutMode string

// The rollout modes.
const (
	RolloutAutomatic RolloutMode = "automatic"
	RolloutManual    RolloutMode = "manual"
)

// Rollout governs how the cluster goes from the last revision to this one.
type Rollout struct {
	Mode           RolloutMode   `yaml:"mode" default:"automatic" enum:"automatic,manual" doc:"Whether a new spec is rolled out at once, or waits for agent rollout resume."`
	MaxUnavailable string        `yaml:"maxUnavailable" default:"1" doc:"How many workers may restart something at a time, and how many pods of kube-proxy or Calico: a number, or a percentage such as 10%, which is rounded down to no less than 1."`
	Timeout        time.Duration `yaml:"timeout" default:"5m" doc:"How long a node or an add-on may take to be healthy on a new revision before it goes back. At least 30s."`
	DrainTimeout   time.Duration `yaml:"drainTimeout" default:"15m" doc:"How long a drain may wait for disruption budgets and grace periods before the rollout halts. At least 10s."`
}

// AtOnce returns MaxUnavailable for a cluster with this many workers.
func (r Rollout) AtOnce(workers int) int {
	digits, percent := strings.CutSuffix(r.MaxUnavailable, "%")
	n, _ := strconv.Atoi(digits) // Parse has checked it
	if percent {
		n = n * workers / 100
	}
	return max(n, 1)
}

// Kubernetes holds the cluster-wide settings.
//
// Version is "1.34.3", never with a "v", or empty. Endpoint is always
// host:port, or empty.
type Kubernetes struct {
	Version               string            `yaml:"version" doc:"A full version from 1.31 to 1.37, such as 1.36.8. By default a cluster keeps its own, and a new one gets the image's."`
	PodCIDR               string            `yaml:"podCIDR" default:"192.168.0.0/16" doc:"The IPv4 range of pod addresses. It must not overlap the VPC."`
	ServiceCIDR           string            `yaml:"serviceCIDR" default:"10.96.0.0/12" doc:"The IPv4 range of Service addresses. It must not overlap the VPC."`
	Endpoint              string            `yaml:"endpoint" doc:"The load balancer of a cluster with several control planes, as host or host:port (6443 by default)."`
	CertSANs              []string          `yaml:"certSANs" doc:"More names and addresses for the API server's certificate."`
	ImageRepository       string            `yaml:"imageRepository" doc:"A registry and path that replaces the upstream ones."`
	ImagePrefixes         map[string]string `yaml:"imagePrefixes" doc:"For an upstream registry such as quay.io, the registry and path that stand in for it, as with a pull-through cache. It overrules imageRepository for that registry's images."`
	IgnorePreflightErrors []string          `yaml:"ignorePreflightErrors" doc:"kubeadm preflight checks whose failure is only a warning."`
	JoinProof             JoinProof         `yaml:"joinProof" enum:"required,optional" doc:"Whether a worker must prove which instance it is to get a certificate. By default it must, unless the cluster was adopted, or founded by a release that had no proofs."`
	ClusterConfiguration  map[string]any    `yaml:"clusterConfiguration" doc:"Fields of kubeadm's v1beta4 ClusterConfiguration, merged last."`
	KubeProxy             map[string]any    `yaml:"kubeProxy" doc:"Fields of the v1alpha1 KubeProxyConfiguration, merged last."`
	Patches               []PodPatch        `yaml:"patches" doc:"Patches for the control planes' static pods, applied in order."`
}

// PodPatch changes a static pod after kubeadm has made it. Patch is always one document of YAML
// text, also where the spec wrote it as a structure.
type PodPatch struct {
	Target string `yaml:"target" required:"true" enum:"etcd,kube-apiserver,kube-controller-manager,kube-scheduler" doc:"The static pod."`
	Patch  string `yaml:"patch" required:"true" doc:"A strategic merge patch (a map) or a JSON patch (a list), as text or as YAML."`
	// JSON says that Patch is a JSON patch.
	JSON bool `yaml:"-"`
}

// JoinProof says whether workers must prove their instance. Empty leaves that to the cluster.
type JoinProof string

// The settings for join proofs.
const (
	ProofRequired JoinProof = "required"
	ProofOptional JoinProof = "optional"
)

// Artifacts redirects and pins downloads.
type Artifacts struct {
	Mirror string            `yaml:"mirror" doc:"A URL or absolute directory that stands in for the upstream download sites, laid out as NAME/VERSION/FILE."`
	SHA256 map[string]string `yaml:"sha256" doc:"Checksums in hex, by NAME/VERSION/FILE."`
}

// RestoreMode says who starts a restore.
type RestoreMode string

// The restore modes.
const (
	RestoreAutomatic RestoreMode = "automatic"
	RestoreManual    RestoreMode = "manual"
)

// Backup schedules snapshots. Prefix has no slash at either end.
type Backup struct {
	Enabled  bool          `yaml:"enabled" default:"true" doc:"false takes no backups, so the cluster is lost with its control planes."`
	Bucket   string        `yaml:"bucket" doc:"The S3 bucket's name. By default, the one that the Terraform module makes."`
	Region   string        `yaml:"region" doc:"The bucket's region. By default, the instance's own."`
	Owner    string        `yaml:"owner" doc:"The ID of the AWS account that owns the bucket. By default, the instance's own."`
	Prefix   string        `yaml:"prefix" doc:"What comes before NAME/ID/ in each key. By default, nothing."`
	Interval time.Duration `yaml:"interval" default:"1h" doc:"The time between backups. At least 10s."`
	Keep     int           `yaml:"keep" default:"28" doc:"How many of the newest backups of this cluster ID to keep."`
	KeepDays int           `yaml:"keepDays" default:"14" doc:"For how many days to keep each day's last backup as well."`
	KMSKey   string        `yaml:"kmsKey" doc:"The ID, alias or ARN of the KMS key that encrypts them. By default, the bucket's own KMS key, or else the cluster's."`
	Restore  RestoreMode   `yaml:"restore" default:"automatic" enum:"automatic,manual" doc:"Whether a new control plane restores the newest backup by itself once all earlier ones are terminated."`
}
