package build

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// refName is the annotation that names an image in an OCI layout.
const refName = "org.opencontainers.image.ref.name"

// writeLayout writes images as an OCI layout. Layers are not compressed: they
// only cross a veth, and nodes share this machine's processors.
func writeLayout(dir string, on platform, images []image) error {
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex}
	for _, img := range images {
		for _, name := range img.names {
			manifest, err := writeImage(dir, name, on, img)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			manifest.Annotations = map[string]string{refName: name}
			manifest.Platform = &v1.Platform{OS: "linux", Architecture: on.arch}
			index.Manifests = append(index.Manifests, manifest)
		}
	}
	if err := os.WriteFile(filepath.Join(dir, "oci-layout"), []byte(`{"imageLayoutVersion":"1.0.0"}`), 0o644); err != nil {
		return err
	}
	return createFile(filepath.Join(dir, "index.json"), func(w io.Writer) error { return json.NewEncoder(w).Encode(index) })
}

func writeImage(dir, name string, on platform, img image) (v1.Descriptor, error) {
	config := v1.ConfigFile{
		OS: "linux", Architecture: on.arch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: img.entrypoint, Cmd: img.command, User: img.user,
			Env: append([]string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/bin"}, img.env...),
			// Tags that hold the same program still get IDs of their own, as the real ones have.
			// Removing an image by one tag removes every tag with its ID.
			Labels: map[string]string{refName: name},
		},
	}
	manifest := v1.Manifest{SchemaVersion: 2, MediaType: types.OCIManifestSchema1}
	for _, entries := range img.layers {
		layer, err := writeBlob(dir, types.OCIUncompressedLayer, func(w io.Writer) error { return writeTar(w, entries) })
		if err != nil {
			return v1.Descriptor{}, err
		}
		manifest.Layers = append(manifest.Layers, layer)
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, layer.Digest)
	}
	var err error
	manifest.Config, err = writeBlob(dir, types.OCIConfigJSON, func(w io.Writer) error { return json.NewEncoder(w).Encode(config) })
	if err != nil {
		return v1.Descriptor{}, err
	}
	return writeBlob(dir, manifest.MediaType, func(w io.Writer) error { return json.NewEncoder(w).Encode(manifest) })
}

func writeBlob(dir string, mediaType types.MediaType, write func(io.Writer) error) (v1.Descriptor, error) {
	blobs := filepath.Join(dir, "blobs", "sha256")
	unnamed := filepath.Join(blobs, "new")
	digest, err := createHashed(unnamed, write)
	if err != nil {
		return v1.Descriptor{}, err
	}
	info, err := os.Stat(unnamed)
	if err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{MediaType: mediaType, Size: info.Size(), Digest: v1.Hash{Algorithm: "sha256", Hex: digest}}
	return blob, os.Rename(unnamed, filepath.Join(blobs, digest))
}

// createHashed is createFile, and returns the file's SHA-256.
func createHashed(name string, write func(io.Writer) error) (string, error) {
	hash := sha256.New()
	err := createFile(name, func(w io.Writer) error { return write(io.MultiWriter(w, hash)) })
	return hex.EncodeToString(hash.Sum(nil)), err
}
