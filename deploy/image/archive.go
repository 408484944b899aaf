package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// writeArchive writes an image as a tar of an OCI layout. The tar also has Docker's manifest.json, which crane and
// older releases of Docker read instead.
func writeArchive(path string, tag name.Tag, image v1.Image) error {
	blobs, err := blobEntries(image)
	if err != nil {
		return err
	}
	indexes, err := indexEntries(tag, image)
	if err != nil {
		return err
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(out, append(blobs, indexes...)), out.Close())
}

func blobPath(digest v1.Hash) string { return "blobs/sha256/" + digest.Hex }

// blobEntries returns the blobs directory, with the image's config, layers and manifest.
func blobEntries(image v1.Image) ([]tarEntry, error) {
	manifest, err := image.Manifest()
	if err != nil {
		return nil, fmt.Errorf("compute the manifest: %w", err)
	}
	config, err := image.RawConfigFile()
	if err != nil {
		return nil, fmt.Errorf("encode the config: %w", err)
	}
	entries := []tarEntry{
		dirEntry("blobs/"),
		dirEntry("blobs/sha256/"),
		fileEntry(blobPath(manifest.Config.Digest), config),
	}

	for _, layer := range manifest.Layers {
		content, err := compressedLayer(image, layer.Digest)
		if err != nil {
			return nil, err
		}
		entries = append(entries, fileEntry(blobPath(layer.Digest), content))
	}

	rawManifest, err := image.RawManifest()
	if err != nil {
		return nil, fmt.Errorf("encode the manifest: %w", err)
	}
	digest, err := image.Digest()
	if err != nil {
		return nil, fmt.Errorf("compute the image's digest: %w", err)
	}
	return append(entries, fileEntry(blobPath(digest), rawManifest)), nil
}

func compressedLayer(image v1.Image, digest v1.Hash) ([]byte, error) {
	layer, err := image.LayerByDigest(digest)
	if err != nil {
		return nil, fmt.Errorf("find the layer %s: %w", digest, err)
	}
	reader, err := layer.Compressed()
	if err != nil {
		return nil, fmt.Errorf("compress the layer %s: %w", digest, err)
	}
	defer reader.Close()

	content, err := io.ReadAll(reader)
	if err != nil {
		return nil, fmt.Errorf("read the layer %s: %w", digest, err)
	}
	return content, nil
}

// indexEntries returns the top-level JSON files through which a reader finds the image among the blobs.
func indexEntries(tag name.Tag, image v1.Image) ([]tarEntry, error) {
	descriptor, err := partial.Descriptor(image)
	if err != nil {
		return nil, fmt.Errorf("describe the image: %w", err)
	}
	descriptor.ArtifactType = ""
	descriptor.Annotations = map[string]string{
		"io.containerd.image.name":          tag.String(),
		"org.opencontainers.image.ref.name": tag.TagStr(),
	}
	index := v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{*descriptor}}

	manifest, err := image.Manifest()
	if err != nil {
		return nil, fmt.Errorf("compute the manifest: %w", err)
	}
	docker := tarball.Descriptor{Config: blobPath(manifest.Config.Digest), RepoTags: []string{tag.String()}}
	for _, layer := range manifest.Layers {
		docker.Layers = append(docker.Layers, blobPath(layer.Digest))
	}

	files := []struct {
		name  string
		value any
	}{
		{"index.json", index},
		{"manifest.json", tarball.Manifest{docker}},
		{"oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"}},
	}
	var entries []tarEntry
	for _, file := range files {
		content, err := json.Marshal(file.value)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", file.name, err)
		}
		entries = append(entries, fileEntry(file.name, content))
	}
	return entries, nil
}
