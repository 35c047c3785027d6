package artifact

import (
	"cmp"
	"path"
	"runtime"

	"github.com/nodeboot/nodeboot/internal/pins"
)

// Where programs go.
const (
	binDir = "/usr/local/bin"
	cniDir = "/opt/cni/bin"
	// CredentialProviderDir holds the kubelet's image credential providers.
	CredentialProviderDir = "/usr/local/libexec/kubelet-credential-providers"
)

// Program is something to install from one release file: an executable, or an archive of them.
type Program struct {
	ID ID
	// Path is where the program goes. The rest of its archive goes beside it.
	Path string
	// versionArgs make it print its version.
	versionArgs []string
}

// Name is what the program is called on the command line.
func (p Program) Name() string { return path.Base(p.Path) }

// Containerd is containerd with its shim and ctr. The static build also runs on Amazon Linux
// 2023, whose C library is older than the one that the usual build asks for.
func Containerd() Program { return ContainerdOf("") }

// ContainerdOf is [Containerd] of one version, or of the agent's default for "".
func ContainerdOf(version string) Program {
	return Program{releaseOf(pins.Containerd, version), binDir + "/containerd", []string{"--version"}}
}

// Runc is runc of one version, or of the agent's default for "".
func Runc(version string) Program {
	return Program{releaseOf(pins.Runc, version), binDir + "/runc", []string{"--version"}}
}

// releaseOf returns this machine's file of a project that has only one.
func releaseOf(project, version string) ID {
	return ReleaseFiles(project, cmp.Or(tag(version), pins.Version(project)), runtime.GOARCH)[0]
}

// Kubeadm is kubeadm of one Kubernetes version.
func Kubeadm(version string) Program { return kubernetes(version, "kubeadm", "version", "-o", "short") }

// Kubelet is the kubelet of one Kubernetes version.
func Kubelet(version string) Program { return kubernetes(version, "kubelet", "--version") }

// Kubectl is kubectl of one Kubernetes version.
func Kubectl(version string) Program { return kubernetes(version, "kubectl", "version", "--client") }

func kubernetes(version, name string, versionArgs ...string) Program {
	return Program{kubernetesFile(tag(version), runtime.GOARCH, name), path.Join(binDir, name), versionArgs}
}

// Accessories are the programs that are installed only if missing: any version is accepted.
func Accessories() []Program {
	return []Program{
		{ID: releaseOf(pins.CNIPlugins, ""), Path: cniDir + "/loopback"},
		{ID: releaseOf(pins.Crictl, ""), Path: binDir + "/crictl"},
		{ID: releaseOf(pins.ECRProvider, ""), Path: CredentialProviderDir + "/ecr-credential-provider"},
	}
}
