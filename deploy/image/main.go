// Command image builds Paddock's container image without Docker, and writes it as an archive. The build is
// reproducible: the same inputs give the same bytes. Run it in the root of the repository.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// options are the command's flags.
type options struct {
	out        string
	version    string
	repository string
	program    string
	notices    string
	roots      string
	base       string
	env        []string
}

func main() {
	if err := run(parseFlags()); err != nil {
		fmt.Fprintln(os.Stderr, "cannot build the image:", err)
		os.Exit(1)
	}
}

func parseFlags() options {
	var o options
	flag.StringVar(&o.out, "out", "", "the archive to write")
	flag.StringVar(&o.version, "version", "", "the image's tag")
	flag.StringVar(&o.repository, "repository", "localhost/paddock", "the image's name")
	flag.StringVar(&o.program, "program", "bin/paddock", "the paddock executable")
	flag.StringVar(&o.notices, "notices", ".build/NOTICES", "the licences of the software in the executable")
	flag.StringVar(&o.roots, "roots", "/usr/share/ca-certificates/mozilla", "a directory of public CA roots")
	flag.StringVar(&o.base, "base", "", "a tar of a root file system to use as the bottom layer")
	flag.Func("env", "add `NAME=VALUE` to the image's environment", func(entry string) error {
		if !strings.Contains(entry, "=") {
			return errors.New("expected NAME=VALUE")
		}
		o.env = append(o.env, entry)
		return nil
	})
	flag.Parse()
	return o
}

func run(o options) error {
	if o.out == "" || o.version == "" {
		return errors.New("both --out and --version are required")
	}
	tag, err := name.NewTag(o.repository + ":" + o.version)
	if err != nil {
		return fmt.Errorf("parse the image's name: %w", err)
	}
	image, err := build(o)
	if err != nil {
		return err
	}
	return writeArchive(o.out, tag, image)
}

func build(o options) (v1.Image, error) {
	image := mutate.MediaType(empty.Image, types.OCIManifestSchema1)
	image = mutate.ConfigMediaType(image, types.OCIConfigJSON)
	image, err := mutate.ConfigFile(image, imageConfig(o))
	if err != nil {
		return nil, fmt.Errorf("set the image's config: %w", err)
	}

	if o.base != "" {
		image, err = appendLayer(image, func() (io.ReadCloser, error) { return os.Open(o.base) })
		if err != nil {
			return nil, err
		}
	}
	layer, err := paddockLayer(o)
	if err != nil {
		return nil, err
	}
	return appendLayer(image, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer)), nil })
}

func imageConfig(o options) *v1.ConfigFile {
	return &v1.ConfigFile{
		OS:           "linux",
		Architecture: runtime.GOARCH,
		RootFS:       v1.RootFS{Type: "layers"},
		Created:      v1.Time{Time: epoch},
		Config: v1.Config{
			Entrypoint:   []string{"/usr/bin/paddock"},
			User:         fmt.Sprintf("%d:%d", paddockUID, paddockUID),
			WorkingDir:   "/",
			Env:          append([]string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, o.env...),
			ExposedPorts: map[string]struct{}{"8700/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":       "Paddock",
				"org.opencontainers.image.description": "Disposable Linux computers for AI agents",
				"org.opencontainers.image.version":     o.version,
				"org.opencontainers.image.source":      "https://github.com/paddock-run/paddock",
				"org.opencontainers.image.licenses":    "Apache-2.0",
			},
		},
	}
}

func appendLayer(image v1.Image, open tarball.Opener) (v1.Image, error) {
	layer, err := tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	if err != nil {
		return nil, fmt.Errorf("read a layer: %w", err)
	}
	image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}})
	if err != nil {
		return nil, fmt.Errorf("add a layer: %w", err)
	}
	return image, nil
}
