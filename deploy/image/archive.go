package main

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// save writes an OCI layout as a tar. It has Docker's manifest.json too, which crane and older Dockers read.
func save(path string, tag name.Tag, image v1.Image) error {
	members, err := layout(tag, image)
	if err != nil {
		return err
	} else if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(writeTar(out, members), out.Close())
}

func layout(tag name.Tag, image v1.Image) ([]member, error) {
	members := []member{{name: "blobs/", mode: 0o755}, {name: "blobs/sha256/", mode: 0o755}}
	var errs []error
	add := func(name string, content []byte, err error) string {
		members = append(members, member{name: name, mode: 0o644, content: content})
		errs = append(errs, err)
		return name
	}
	addJSON := func(name string, value any) {
		content, err := json.Marshal(value)
		add(name, content, err)
	}
	addBlob := func(digest v1.Hash, content []byte, err error) string {
		return add("blobs/sha256/"+digest.Hex, content, err)
	}

	manifest, err := image.Manifest()
	if err != nil {
		return nil, err
	}
	config, err := image.RawConfigFile()
	docker := tarball.Descriptor{Config: addBlob(manifest.Config.Digest, config, err), RepoTags: []string{tag.String()}}
	for _, layer := range manifest.Layers {
		content, err := compressed(image, layer.Digest)
		docker.Layers = append(docker.Layers, addBlob(layer.Digest, content, err))
	}
	entry, err := partial.Descriptor(image)
	if err != nil {
		return nil, err
	}
	entry.ArtifactType = ""
	entry.Annotations = map[string]string{"io.containerd.image.name": tag.String(), "org.opencontainers.image.ref.name": tag.TagStr()}
	raw, err := image.RawManifest()
	addBlob(entry.Digest, raw, err)
	addJSON("index.json", v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{*entry}})
	addJSON("manifest.json", tarball.Manifest{docker})
	addJSON("oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"})
	return members, errors.Join(errs...)
}

func compressed(image v1.Image, digest v1.Hash) ([]byte, error) {
	layer, err := image.LayerByDigest(digest)
	if err != nil {
		return nil, err
	}
	content, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer content.Close()
	return io.ReadAll(content)
}
