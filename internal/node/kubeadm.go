package node

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/nodeboot/nodeboot/internal/host"
	"github.com/nodeboot/nodeboot/internal/host/artifact"
	"github.com/nodeboot/nodeboot/internal/node/containerd"
	"github.com/nodeboot/nodeboot/internal/node/health"
	"github.com/nodeboot/nodeboot/internal/node/join"
	"github.com/nodeboot/nodeboot/kubeadm"
)

// PatchDir is where kubeadm finds a control plane's patches when the node joins.
const PatchDir = kubeadm.Dir + "/nodeboot/patches"

// Kubeadm returns kubeadm's settings for the cluster. Their version is left to the installed kubeadm.
func (c Config) Kubeadm() kubeadm.Settings { return c.Spec.Kubeadm() }

// Joiner returns a Joiner with this node's settings. The caller connects it to AWS and the network.
func (c Config) Joiner() *join.Joiner {
	j := &join.Joiner{
		Host: kubeadm.Host{
			Name: c.Name, Address: c.Instance.PrivateIP, CRISocket: containerd.Endpoint,
			IgnorePreflightErrors: c.Spec.Kubernetes.IgnorePreflightErrors,
		},
		Instance: c.Instance.ID, ProviderID: c.Instance.ProviderID(), ClusterID: c.ClusterID,
		ControlPlane: c.ControlPlane(), Adopt: c.Spec.Adopt, Cluster: c.Kubeadm(), FollowsCluster: c.Versions.Kubernetes != "",
		Unversioned: c.Spec.Kubernetes.Version == "",
		EtcdTag: func(ctx context.Context, v host.View) (string, error) {
			return c.RaisedEtcdTag(ctx, v, artifact.Kubeadm("").Find(v))
		},
	}
	if c.ControlPlane() {
		j.PatchDir, j.Patches = PatchDir, c.KubeadmPatches
	}
	return j
}

// KubeadmPatches returns the files in [PatchDir] that a version of Kubernetes gets: CoreDNS's patch, the
// issuers', kubernetes.patches, and the profile's own files there, less those of [Config.SecretPatches].
func (c Config) KubeadmPatches(version string) []host.File {
	if !c.ControlPlane() {
		return nil
	}
	files := []host.File{{Path: PatchDir + "/corednsdeployment+json.json", Data: c.CoreDNSPatch}}
	settings := c.Kubeadm()
	settings.Version = version
	if patch := settings.IssuersPatch(c.Spec.Issuer(), c.Versions.Issuers); patch != nil {
		files = append(files, host.File{Path: fmt.Sprintf("%s/%s%sissuers+json.json", PatchDir, kubeadm.APIServer, join.PatchMark), Data: patch})
	}
	for i, p := range c.Spec.Kubernetes.Patches {
		kind := "strategic"
		if p.JSON {
			kind = "json"
		}
		// kubeadm takes the target and the kind from a file's name, and applies files in the order of their names.
		name := fmt.Sprintf("%s/%s%s%03d+%s.yaml", PatchDir, p.Target, join.PatchMark, i, kind)
		files = append(files, host.File{Path: name, Data: []byte(p.Patch), Mode: 0o600})
	}
	for _, f := range c.Profile.Files {
		if path.Dir(f.Path) == PatchDir && f.Content.SSM == "" {
			files = append(files, host.File{Path: f.Path, Data: []byte(f.Content.Plain), Mode: f.Mode})
		}
	}
	return files
}

// APIServerFiles returns the files that the agent's own flags for the API server name.
func (c Config) APIServerFiles() []host.File {
	if !c.ControlPlane() {
		return nil
	}
	// They hold no secret, and a rootless API server must read them.
	return []host.File{{Path: kubeadm.AuditPolicyFile, Data: kubeadm.AuditPolicy()}, {Path: kubeadm.AuthenticationFile, Data: kubeadm.Authentication()}}
}

// SecretPatches returns the paths of the profile's files in [PatchDir] whose content is in SSM. They
// must be read from the disk, once the profile's files are written.
func (c Config) SecretPatches() []string {
	var names []string
	for _, f := range c.Profile.Files {
		if path.Dir(f.Path) == PatchDir && f.Content.SSM != "" {
			names = append(names, f.Path)
		}
	}
	return names
}

// StaticPods returns the judge of this control plane's static pods.
func (c Config) StaticPods(v host.View) health.StaticPods {
	return health.StaticPods{Node: c.Name, Runtime: containerd.Dial(v.Path("/"))}
}

// CertificateValidity returns how long a control plane's certificates last.
func (c Config) CertificateValidity() time.Duration {
	text, _ := c.Spec.Kubernetes.ClusterConfiguration["certificateValidityPeriod"].(string)
	if validity, err := time.ParseDuration(text); err == nil && validity > 0 {
		return validity
	}
	return 365 * 24 * time.Hour // kubeadm's default
}
