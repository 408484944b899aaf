// Package oci turns container images into templates, and back.
package oci

import (
	"cmp"
	"encoding/json"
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

// manifestLabel has, in an image that Paddock has exported, the template's manifest.
const manifestLabel = "run.paddock.template"

var platform = v1.Platform{OS: "linux", Architecture: runtime.GOARCH}

// Image is one whose layers have yet to be read.
type Image struct {
	// Digest is set for one from a registry.
	Digest string
	config *v1.ConfigFile
	layers []func() (io.ReadCloser, error)
}

// Manifest describes the image as a template that has no files yet.
func (img *Image) Manifest() (*image.Manifest, error) {
	c := img.config.Config
	if p := img.config.Platform(); p != nil && (p.OS != platform.OS || p.Architecture != "" && p.Architecture != platform.Architecture) {
		return nil, errdefs.New(errdefs.Invalid, "the image is for %.40s, and this server runs %s", p, platform).WithHint("build or pull it for that platform")
	} else if len(c.OnBuild) > 0 {
		return nil, errdefs.New(errdefs.Invalid, "the image has ONBUILD instructions, which are not supported").WithHint("use a variant without them")
	}
	m := &image.Manifest{
		Version: image.FormatVersion, User: cmp.Or(c.User, "root"), Cwd: path.Join("/", c.WorkingDir), Env: map[string]string{},
		Entrypoint: c.Entrypoint, Cmd: c.Cmd, Shell: c.Shell, Resources: image.DefaultResources,
	}
	if c.Healthcheck != nil {
		m.Health = c.Healthcheck.Test
	}
	for _, entry := range c.Env {
		if name, value, ok := strings.Cut(entry, "="); ok && name != "" {
			m.Env[name] = value
		}
	}
	if c.Labels[manifestLabel] == "" {
		return m, nil
	}
	var own image.Manifest
	if err := json.Unmarshal([]byte(c.Labels[manifestLabel]), &own); err != nil || own.Version != image.FormatVersion {
		return nil, errdefs.New(errdefs.Invalid, "the image's template is damaged, or its format is not version %d", image.FormatVersion).WithHint("export it again, or run the release that did")
	}
	// The rest is the image's, which another tool may have built on since.
	m.Name = own.Name
	m.Description = own.Description
	m.Start = own.Start
	m.Ready = own.Ready
	m.Warm = own.Warm
	m.Resources = own.Resources
	if c.WorkingDir == "" {
		m.Cwd = ""
	}
	return m, nil
}

// Unpack lays the image's layers into a tree.
func (image *Image) Unpack(tree *unpack.Tree, log io.Writer) error {
	for i, open := range image.layers {
		fmt.Fprintf(log, "Unpacking layer %d of %d\n", i+1, len(image.layers))
		layer, err := open()
		if err != nil {
			return err
		}
		if err := cmp.Or(tree.Add(layer, true), layer.Close()); err != nil {
			return err
		}
	}
	return tree.MkdirAll(image.config.Config.WorkingDir)
}
