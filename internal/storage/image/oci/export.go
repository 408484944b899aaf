package oci

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"maps"
	"os"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-run/paddock/internal/storage/image"
)

func digestOf(sum hash.Hash) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sum.Sum(nil))}
}

// Export writes a template as a tar of an OCI layout with one layer, which files writes. scratch is an empty file to work in.
func Export(w io.Writer, m *image.Manifest, scratch *os.File, files func(io.Writer) error) error {
	plain := sha256.New()
	packed := sha256.New()
	compressor, err := zstd.NewWriter(io.MultiWriter(scratch, packed))
	if err != nil {
		return err
	} else if err := cmp.Or(files(io.MultiWriter(compressor, plain)), compressor.Close()); err != nil {
		return err
	}
	size, err := scratch.Seek(0, io.SeekCurrent)
	out := tar.NewWriter(w)
	add := func(name string, size int64, content io.Reader) {
		if err = cmp.Or(err, out.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644})); err == nil {
			_, err = io.Copy(out, content)
		}
	}
	document := func(name string, kind types.MediaType, value any) v1.Descriptor {
		content, _ := json.Marshal(value) //nolint:errchkjson // plain types
		sum := sha256.New()
		sum.Write(content)
		add(cmp.Or(name, blob(digestOf(sum))), int64(len(content)), bytes.NewReader(content))
		return v1.Descriptor{MediaType: kind, Size: int64(len(content)), Digest: digestOf(sum)}
	}
	document("oci-layout", "", map[string]string{"imageLayoutVersion": "1.0.0"})
	manifest := document("", types.OCIManifestSchema1, v1.Manifest{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, Config: document("", types.OCIConfigJSON, configOf(m, digestOf(plain))),
		Layers: []v1.Descriptor{{MediaType: types.OCILayerZStd, Size: size, Digest: digestOf(packed)}},
	})
	manifest.Platform = &platform
	manifest.Annotations = map[string]string{"org.opencontainers.image.ref.name": m.Name}
	document("index.json", "", v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{manifest}})
	add(blob(digestOf(packed)), size, io.NewSectionReader(scratch, 0, size))
	if err != nil {
		return err
	}
	return out.Close()
}

func configOf(m *image.Manifest, layer v1.Hash) v1.ConfigFile {
	own := *m
	own.Registries = nil
	label, _ := json.Marshal(own) //nolint:errchkjson // it came from JSON
	c := v1.Config{User: m.User, WorkingDir: m.Cwd, Entrypoint: m.Entrypoint, Cmd: m.Cmd, Shell: m.Shell, Labels: map[string]string{manifestLabel: string(label)}}
	for _, name := range slices.Sorted(maps.Keys(m.Env)) {
		c.Env = append(c.Env, name+"="+m.Env[name])
	}
	if m.Health != nil {
		c.Healthcheck = &v1.HealthConfig{Test: m.Health}
	}
	return v1.ConfigFile{OS: platform.OS, Architecture: platform.Architecture, Config: c, RootFS: v1.RootFS{Type: "layers", DiffIDs: []v1.Hash{layer}}}
}
