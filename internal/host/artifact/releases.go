package artifact

import (
	"path"
	"strings"

	"github.com/nodeboot/nodeboot/internal/pins"
)

// ReleaseFiles returns the files that the agent takes from a release of one of the projects in
// package pins, for an architecture. The version is written as its Git tag.
func ReleaseFiles(project, version, arch string) []ID {
	one := func(file string) []ID { return []ID{{project, version, file}} }
	switch project {
	case pins.Kubernetes:
		return []ID{kubernetesFile(version, arch, "kubeadm"), kubernetesFile(version, arch, "kubectl"), kubernetesFile(version, arch, "kubelet")}
	case pins.Containerd:
		return one("containerd-static-" + strings.TrimPrefix(version, "v") + "-linux-" + arch + ".tar.gz")
	case pins.Runc:
		return one("runc." + arch)
	case pins.CNIPlugins:
		return one("cni-plugins-linux-" + arch + "-" + version + ".tgz")
	case pins.Crictl:
		return one("crictl-" + version + "-linux-" + arch + ".tar.gz")
	case pins.ECRProvider:
		return one("ecr-credential-provider-linux-" + arch)
	case pins.Calico:
		return one("calico-vxlan.yaml")
	case pins.ArgoCD:
		return append(one("core-install.yaml"), one("install.yaml")...)
	}
	return nil
}

// kubernetesFile puts the architecture in the release's name, since the names of its files don't include it.
func kubernetesFile(version, arch, name string) ID {
	return ID{pins.Kubernetes + "-" + arch, version, name}
}

// Repository returns the repository on GitHub that lists a project's releases.
func Repository(project string) string {
	return map[string]string{
		pins.Kubernetes: "kubernetes/kubernetes", pins.Containerd: "containerd/containerd", pins.Runc: "opencontainers/runc",
		pins.CNIPlugins: "containernetworking/plugins", pins.Crictl: "kubernetes-sigs/cri-tools", pins.ECRProvider: "kubernetes/cloud-provider-aws",
		pins.Calico: "projectcalico/calico", pins.ArgoCD: "argoproj/argo-cd",
	}[project]
}

// Upstream returns where upstream publishes a file, and its checksum. A manifest has none.
func (id ID) Upstream() (file, checksum string) {
	file = "https://github.com/" + path.Join(Repository(id.Name), "releases/download", id.Version, id.File)
	switch id.Name {
	case pins.Calico, pins.ArgoCD:
		return "https://raw.githubusercontent.com/" + Repository(id.Name) + "/" + id.Version + "/manifests/" + id.File, ""
	case pins.Containerd:
		return file, file + ".sha256sum"
	case pins.Runc:
		return file, strings.TrimSuffix(file, id.File) + "runc.sha256sum"
	case pins.CNIPlugins, pins.Crictl:
	case pins.ECRProvider:
		arch := id.File[strings.LastIndex(id.File, "-")+1:]
		file = "https://artifacts.k8s.io/binaries/cloud-provider-aws/" + path.Join(id.Version, "linux", arch, id.File)
	default:
		arch := strings.TrimPrefix(id.Name, pins.Kubernetes+"-")
		file = "https://dl.k8s.io/release/" + path.Join(id.Version, "bin/linux", arch, id.File)
	}
	return file, file + ".sha256"
}
