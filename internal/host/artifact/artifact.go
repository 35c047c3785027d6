// Package artifact fetches release files and manifests, verifies them, and installs programs.
//
// A file is known by NAME/VERSION/FILE, which is its path in a mirror and the key of its pin.
// Nothing that fails its SHA-256 is ever returned or installed.
package artifact

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
)

// ID names one file of one release. File is the name that upstream gives it.
type ID struct {
	Name, Version, File string
}

func (id ID) String() string { return id.Name + "/" + id.Version + "/" + id.File }

// The names of the manifests.
const (
	calicoName = "calico"
	argoCDName = "argo-cd"
)

// Calico names Calico's VXLAN manifest.
func Calico(version string) ID { return ID{calicoName, tag(version), "calico-vxlan.yaml"} }

// ArgoCD names Argo CD's manifest, the full one or Core.
func ArgoCD(version string, full bool) ID {
	if full {
		return ID{argoCDName, tag(version), "install.yaml"}
	}
	return ID{argoCDName, tag(version), "core-install.yaml"}
}

// tag gives a version number the "v" of its Git tag, and leaves a branch name as it is.
func tag(version string) string {
	if version != "" && version[0] >= '0' && version[0] <= '9' {
		return "v" + version
	}
	return version
}

// validate keeps a version from reaching outside its directory, or adding to a URL.
func (id ID) validate() error {
	if name := id.String(); !fs.ValidPath(name) || strings.Count(name, "/") != 2 || strings.ContainsAny(name, "?#%\\ \n") {
		return fmt.Errorf("%q is not of the form NAME/VERSION/FILE", name)
	}
	return nil
}

// upstream returns where upstream publishes a file and its checksum. Manifests have no checksum.
func (id ID) upstream() (file, checksum string) {
	release := func(repository string) string {
		return "https://github.com/" + path.Join(repository, "releases/download", id.Version, id.File)
	}
	manifest := func(repository string) string {
		return "https://raw.githubusercontent.com/" + path.Join(repository, id.Version, "manifests", id.File)
	}
	switch id.Name {
	case calicoName:
		return manifest("projectcalico/calico"), ""
	case argoCDName:
		return manifest("argoproj/argo-cd"), ""
	case "containerd":
		file = release("containerd/containerd")
		return file, file + ".sha256sum"
	case "runc":
		file = release("opencontainers/runc")
		return file, strings.TrimSuffix(file, id.File) + "runc.sha256sum"
	case "cni-plugins":
		file = release("containernetworking/plugins")
	case "crictl":
		file = release("kubernetes-sigs/cri-tools")
	case "ecr-credential-provider":
		arch := id.File[strings.LastIndex(id.File, "-")+1:]
		file = "https://artifacts.k8s.io/binaries/cloud-provider-aws/" + path.Join(id.Version, "linux", arch, id.File)
	default:
		arch := strings.TrimPrefix(id.Name, "kubernetes-")
		file = "https://dl.k8s.io/release/" + path.Join(id.Version, "bin/linux", arch, id.File)
	}
	return file, file + ".sha256"
}

// tested returns the SHA-256 of a manifest that the agent has been tested with, or "".
func (id ID) tested() string {
	return map[string]string{
		"calico/v3.31.7/calico-vxlan.yaml": "324475bc90d0fc6b432092b91a011190fdaed47823fcc936762ea58507c6a5a3",
		"calico/v3.32.1/calico-vxlan.yaml": "c2ab4f9a4ecde01d66e6f040d6745cd7f174d5ded573164c809ffb9f40a9d566",
		"argo-cd/v3.5.1/core-install.yaml": "cb6bbcc84e1ab601f43364afd401fb0a7831536d07da74393c9edb1196f80500",
		"argo-cd/v3.5.1/install.yaml":      "795a3a972224da6a7f9d32c3e946445f062b60fb46028476715affeb688236e3",
		"argo-cd/v3.6.7/core-install.yaml": "4ef58c3726ada9932de025ac6891cf473e2aefacfbf4d70b63a44f287947094f",
		"argo-cd/v3.6.7/install.yaml":      "d66136c93d0bb5af563e5dc784dfdf1276e13a2e2dbcd559454c84ebebcfbb04",
	}[id.String()]
}
