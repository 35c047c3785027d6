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
	// KeptPath holds the last good answer.
	KeptPath    = host.StateDir + "/node.json"
	keptVersion = 1
)

// Kept is who this node is, with the last good spec.
type Kept struct {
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

// ReadKept returns what was kept for an instance. It is the zero Kept if there is none, if it is
// another instance's, or if it is damaged: AWS can supply it all again.
func ReadKept(v host.View, instanceID string) (Kept, error) {
	data, err := v.ReadFile(KeptPath)
	if errors.Is(err, fs.ErrNotExist) {
		return Kept{}, nil
	}
	if err != nil {
		return Kept{}, err
	}
	var k Kept
	damaged := json.Unmarshal(data, &k) != nil
	if k.FormatVersion > keptVersion {
		return Kept{}, fault.Fail("%s has format version %d, and this agent reads version %d", KeptPath, k.FormatVersion, keptVersion).
			Hint("install the newer agent that wrote it")
	}
	if damaged || k.FormatVersion != keptVersion || k.InstanceID != instanceID {
		return Kept{}, nil
	}
	return k, nil
}

// Same reports whether k and other say the same.
func (k Kept) Same(other Kept) bool {
	k.FormatVersion = other.FormatVersion
	return reflect.DeepEqual(k, other)
}

// File renders k. It is private, as a spec may hold a proxy's password.
func (k Kept) File() (host.File, error) {
	k.FormatVersion = keptVersion
	data, err := json.MarshalIndent(k, "", "  ")
	return host.File{Path: KeptPath, Data: append(data, '\n'), Mode: 0o600}, err
}
