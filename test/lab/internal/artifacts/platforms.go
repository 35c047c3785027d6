package artifacts

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
)

const indexType = "application/vnd.oci.image.index.v1+json"

type platform struct {
	OS           string `json:"os"`
	Architecture string `json:"architecture"`
}

// joinPlatforms gives each name that has images for several platforms an index of them, from which
// a node picks its own.
func (g *Registry) joinPlatforms() error {
	byName := map[string][]descriptor{}
	for _, m := range g.manifests {
		if m.Platform == (platform{}) {
			m.Platform = platform{"linux", "amd64"}
		}
		if !slices.ContainsFunc(byName[m.name()], func(other descriptor) bool { return other.Platform == m.Platform }) {
			byName[m.name()] = append(byName[m.name()], m)
		}
	}
	g.indexes = map[string][]byte{}
	for _, images := range byName {
		if len(images) == 1 {
			continue
		}
		index, err := json.Marshal(struct {
			SchemaVersion int          `json:"schemaVersion"`
			MediaType     string       `json:"mediaType"`
			Manifests     []descriptor `json:"manifests"`
		}{2, indexType, images})
		if err != nil {
			return err
		}
		digest := fmt.Sprintf("%x", sha256.Sum256(index))
		g.indexes[digest] = index
		g.manifests = slices.Insert(g.manifests, 0, descriptor{MediaType: indexType, Digest: "sha256:" + digest, Annotations: images[0].Annotations})
	}
	return nil
}
