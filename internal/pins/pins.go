// Package pins is the one table of what the agent installs when neither the spec nor the machine
// decides: the versions, and the checksums of their files. It also has Kubernetes' schedule of support.
//
// The table is pins.json. `make pins` rewrites it, and the lab reads it too.
package pins

import (
	_ "embed"
	"encoding/json"
	"sync"
	"time"
)

// The projects in the table. Each has the name of its directory in a mirror, where Kubernetes' also
// ends in the architecture.
const (
	Kubernetes  = "kubernetes"
	Containerd  = "containerd"
	Runc        = "runc"
	CNIPlugins  = "cni-plugins"
	Crictl      = "crictl"
	ECRProvider = "ecr-credential-provider"
	Calico      = "calico"
	ArgoCD      = "argo-cd"
)

// Table is the content of pins.json.
type Table struct {
	// Versions has each project's release, written as its Git tag: v1.36.8.
	Versions map[string]string `json:"versions"`
	// SHA256 is keyed by NAME/VERSION/FILE. It also has earlier releases, which clusters still run.
	// It lacks a file whose checksum nobody has fetched.
	SHA256 map[string]string `json:"sha256"`
	// KubernetesEndOfLife has the last day of support, as 2026-10-27, for each minor version, as 1.34.
	KubernetesEndOfLife map[string]string `json:"kubernetesEndOfLife"`
}

//go:embed pins.json
var text []byte

var builtIn = sync.OnceValue(func() (t Table) {
	if err := json.Unmarshal(text, &t); err != nil {
		panic("pins.json: " + err.Error())
	}
	return t
})

// Version returns a project's pinned release, such as v1.36.8.
func Version(project string) string { return builtIn().Versions[project] }

// SHA256 returns the checksum of NAME/VERSION/FILE, or "" if the table has none.
func SHA256(file string) string { return builtIn().SHA256[file] }

// EndOfLife returns the day on which support ends for a minor version of Kubernetes, such as 1.34.
func EndOfLife(minor string) (day time.Time, known bool) {
	day, err := time.Parse(time.DateOnly, builtIn().KubernetesEndOfLife[minor])
	return day, err == nil
}
