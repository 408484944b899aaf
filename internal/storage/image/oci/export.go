package oci

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-run/paddock/internal/storage/image"
)

// Export writes a template to w as a tar archive of an OCI layout with one layer. writeLayer writes that layer as a
// plain tar archive. scratch is an empty file, which holds the layer until its size and digest are known.
func Export(w io.Writer, template *image.Manifest, scratch *os.File, writeLayer func(io.Writer) error) error {
	layer, diffID, err := compressLayer(scratch, writeLayer)
	if err != nil {
		return err
	}

	config, configDescriptor := encode(types.OCIConfigJSON, configOf(template, diffID))
	manifest, manifestDescriptor := encode(types.OCIManifestSchema1, v1.Manifest{
		SchemaVersion: 2,
		MediaType:     types.OCIManifestSchema1,
		Config:        configDescriptor,
		Layers:        []v1.Descriptor{layer},
	})
	manifestDescriptor.Platform = &hostPlatform
	manifestDescriptor.Annotations = map[string]string{"org.opencontainers.image.ref.name": template.Name}
	index, _ := encode(types.OCIImageIndex, v1.IndexManifest{
		SchemaVersion: 2,
		MediaType:     types.OCIImageIndex,
		Manifests:     []v1.Descriptor{manifestDescriptor},
	})

	return writeTar(w, []layoutFile{
		{"oci-layout", strings.NewReader(`{"imageLayoutVersion":"1.0.0"}`)},
		{blobPath(configDescriptor.Digest), config},
		{blobPath(manifestDescriptor.Digest), manifest},
		{"index.json", index},
		{blobPath(layer.Digest), io.NewSectionReader(scratch, 0, layer.Size)},
	})
}

// compressLayer writes a compressed layer to f. diffID is the digest of the layer before compression.
func compressLayer(f *os.File, writeLayer func(io.Writer) error) (layer v1.Descriptor, diffID v1.Hash, err error) {
	plain := sha256.New()
	compressed := sha256.New()
	compressor, err := zstd.NewWriter(io.MultiWriter(f, compressed))
	if err != nil {
		return layer, diffID, fmt.Errorf("create a compressor: %w", err)
	}
	writeErr := writeLayer(io.MultiWriter(compressor, plain))
	if err := errors.Join(writeErr, compressor.Close()); err != nil {
		return layer, diffID, fmt.Errorf("write the layer: %w", err)
	}

	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return layer, diffID, err
	}
	layer = v1.Descriptor{MediaType: types.OCILayerZStd, Size: size, Digest: sha256Digest(compressed.Sum(nil))}
	return layer, sha256Digest(plain.Sum(nil)), nil
}

func sha256Digest(sum []byte) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: hex.EncodeToString(sum)}
}

// encode returns a document's JSON, and the descriptor that refers to that JSON.
func encode(mediaType types.MediaType, document any) (*bytes.Reader, v1.Descriptor) {
	content, _ := json.Marshal(document) //nolint:errchkjson // The documents have only plain types.
	sum := sha256.Sum256(content)
	descriptor := v1.Descriptor{MediaType: mediaType, Size: int64(len(content)), Digest: sha256Digest(sum[:])}
	return bytes.NewReader(content), descriptor
}

type layoutFile struct {
	name    string
	content interface {
		io.Reader
		Size() int64
	}
}

func writeTar(w io.Writer, files []layoutFile) error {
	out := tar.NewWriter(w)
	for _, file := range files {
		if err := out.WriteHeader(&tar.Header{Name: file.name, Size: file.content.Size(), Mode: 0o644}); err != nil {
			return fmt.Errorf("write the header of %s: %w", file.name, err)
		}
		if _, err := io.Copy(out, file.content); err != nil {
			return fmt.Errorf("write %s: %w", file.name, err)
		}
	}
	if err := out.Close(); err != nil {
		return fmt.Errorf("finish the archive: %w", err)
	}
	return nil
}

func configOf(template *image.Manifest, diffID v1.Hash) v1.ConfigFile {
	exported := *template
	exported.Registries = nil          // They describe this server's network, and mean nothing elsewhere.
	label, _ := json.Marshal(exported) //nolint:errchkjson // The manifest came from JSON.

	config := v1.Config{
		User:       template.User,
		WorkingDir: template.Cwd,
		Entrypoint: template.Entrypoint,
		Cmd:        template.Cmd,
		Shell:      template.Shell,
		Labels:     map[string]string{manifestLabel: string(label)},
	}
	for _, name := range slices.Sorted(maps.Keys(template.Env)) {
		config.Env = append(config.Env, name+"="+template.Env[name])
	}
	if template.Health != nil {
		config.Healthcheck = &v1.HealthConfig{Test: template.Health}
	}
	return v1.ConfigFile{
		OS:           hostPlatform.OS,
		Architecture: hostPlatform.Architecture,
		Config:       config,
		RootFS:       v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{diffID}},
	}
}
