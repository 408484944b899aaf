// Package oci converts container images into templates, and templates into container images. It runs in the server,
// except that the CLI uses it to find the user's registry logins.
package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"runtime"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

// manifestLabel is the label that carries the template's manifest in an image that Paddock has exported.
const manifestLabel = "run.paddock.template"

var hostPlatform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Image is a container image whose configuration has been read, and whose layers have not.
type Image struct {
	config *v1.ConfigFile
	layers []func() (io.ReadCloser, error)
}

// Manifest returns the manifest of a template that behaves like the image. Its Image field is empty.
func (img *Image) Manifest() (*image.Manifest, error) {
	if err := img.checkSupported(); err != nil {
		return nil, err
	}

	config := img.config.Config
	manifest := &image.Manifest{
		Version:      image.FormatVersion,
		User:         cmp.Or(config.User, "root"),
		Cwd:          path.Join("/", config.WorkingDir),
		Env:          map[string]string{},
		Entrypoint:   config.Entrypoint,
		Cmd:          config.Cmd,
		Shell:        config.Shell,
		Resources:    image.DefaultResources,
		Devcontainer: config.Labels[image.DevcontainerLabel],
	}
	if config.Healthcheck != nil {
		manifest.Health = config.Healthcheck.Test
	}
	for _, entry := range config.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			manifest.Env[name] = value
		}
	}

	if config.Labels[manifestLabel] != "" {
		if err := restoreExported(manifest, config); err != nil {
			return nil, err
		}
	}
	return manifest, nil
}

func (img *Image) checkSupported() error {
	if platform := img.config.Platform(); platform != nil {
		wrongArchitecture := platform.Architecture != "" && platform.Architecture != hostPlatform.Architecture
		if platform.OS != hostPlatform.OS || wrongArchitecture {
			return errdefs.New(errdefs.Invalid, "the image is for %.40s, and this server runs %s", platform, hostPlatform).
				WithHint("build or pull the image for %s", hostPlatform)
		}
	}
	if len(img.config.Config.OnBuild) > 0 {
		return errdefs.New(errdefs.Invalid, "the image has ONBUILD instructions, which are not supported").
			WithHint("use a variant of the image without them")
	}
	return nil
}

// restoreExported takes from an exported image's label the settings that a container image has no place for. The other
// settings stay the image's own, because another tool may have changed them since the export.
func restoreExported(manifest *image.Manifest, config v1.Config) error {
	var exported image.Manifest
	err := json.Unmarshal([]byte(config.Labels[manifestLabel]), &exported)
	if err != nil || exported.Version != image.FormatVersion {
		return errdefs.New(errdefs.Invalid,
			"the template settings in the image are damaged, or their format is not version %d", image.FormatVersion).
			WithHint("export the template again, or import it with the release that exported it")
	}

	manifest.Name = exported.Name
	manifest.Description = exported.Description
	manifest.Start = exported.Start
	manifest.Ready = exported.Ready
	manifest.Warm = exported.Warm
	manifest.Resources = exported.Resources
	manifest.Devcontainer = cmp.Or(manifest.Devcontainer, exported.Devcontainer)
	if config.WorkingDir == "" {
		manifest.Cwd = ""
	}
	return nil
}

// Unpack applies the image's layers to a tree, and reports its progress to log.
func (img *Image) Unpack(tree *unpack.Tree, log io.Writer) error {
	for i, open := range img.layers {
		fmt.Fprintf(log, "Unpacking layer %d of %d\n", i+1, len(img.layers))
		layer, err := open()
		if err != nil {
			return fmt.Errorf("open layer %d: %w", i+1, err)
		}
		if err := errors.Join(tree.AddLayer(layer), layer.Close()); err != nil {
			return err
		}
	}
	return tree.MkdirAll(img.config.Config.WorkingDir)
}

// blobPath returns the name of a blob in an OCI layout.
func blobPath(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }
