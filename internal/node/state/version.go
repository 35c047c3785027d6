package state

import (
	"encoding/json"

	"github.com/nodeboot/nodeboot/internal/host"
)

// clusterVersionPath is under /run, because the next try to join finds the version again.
const clusterVersionPath = host.RunDir + "/cluster-version.json"

const clusterVersionFormat = 1

type clusterVersion struct {
	Format     int    `json:"format"`
	Kubernetes string `json:"kubernetes"`
}

// NoteClusterVersion records the version of Kubernetes that a node met when it tried to join with another.
func NoteClusterVersion(m *host.Machine, version string) error {
	data, err := json.Marshal(clusterVersion{clusterVersionFormat, version})
	if err != nil {
		return err
	}
	return m.Write(host.File{Path: clusterVersionPath, Data: data})
}

// ClusterVersion returns what [NoteClusterVersion] recorded, or "".
func ClusterVersion(v host.View) string {
	var noted clusterVersion
	data, err := v.ReadFile(clusterVersionPath)
	if err != nil || json.Unmarshal(data, &noted) != nil || noted.Format != clusterVersionFormat {
		return ""
	}
	return noted.Kubernetes
}
