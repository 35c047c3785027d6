package identity

import (
	"encoding/json"
	"errors"
	"io/fs"
	"reflect"

	"github.com/nodeboot/nodeboot/internal/fault"
	"github.com/nodeboot/nodeboot/internal/host"
)

const (
	// SavedPath holds the last good answer.
	SavedPath    = host.StateDir + "/node.json"
	savedVersion = 1
)

// Saved is who this node is, with the last good spec.
type Saved struct {
	FormatVersion int    `json:"formatVersion"`
	InstanceID    string `json:"instanceID"`
	Cluster       string `json:"cluster"`
	Prefix        string `json:"prefix"`
	ClusterID     string `json:"clusterID"`
	Profile       string `json:"profile"`
	NodeName      string `json:"nodeName"`
	// Spec is the user's text, byte for byte, and Revision tells whether SSM still holds it.
	Spec     []byte `json:"spec"`
	Revision string `json:"revision"`
}

// ReadSaved returns what was saved for an instance. It is the zero Saved if there is none, if it is
// another instance's, or if it is damaged: AWS can supply it all again.
func ReadSaved(v host.View, instanceID string) (Saved, error) {
	data, err := v.ReadFile(SavedPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Saved{}, nil
	}
	if err != nil {
		return Saved{}, err
	}
	var s Saved
	damaged := json.Unmarshal(data, &s) != nil
	if s.FormatVersion > savedVersion {
		return Saved{}, fault.Fail("%s has format version %d, and this agent reads version %d", SavedPath, s.FormatVersion, savedVersion).
			Hint("install the newer agent that wrote it")
	}
	if damaged || s.FormatVersion != savedVersion || s.InstanceID != instanceID {
		return Saved{}, nil
	}
	return s, nil
}

// Same reports whether s and other say the same.
func (s Saved) Same(other Saved) bool {
	s.FormatVersion = other.FormatVersion
	return reflect.DeepEqual(s, other)
}

// File renders s. It is private, as a spec may hold a proxy's password.
func (s Saved) File() (host.File, error) {
	s.FormatVersion = savedVersion
	data, err := json.MarshalIndent(s, "", "  ")
	return host.File{Path: SavedPath, Data: append(data, '\n'), Mode: 0o600}, err
}
