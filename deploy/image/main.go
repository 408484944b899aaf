// Command image writes Paddock's container image, with no Docker. The same inputs give the same bytes.
// Run it in the checkout.
package main

import (
	"errors"
	"flag"
	"fmt"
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

type options struct {
	repository, version, out      string
	program, notices, roots, base string
	env                           []string
}

func main() {
	var o options
	flag.StringVar(&o.out, "out", "", "the archive to write")
	flag.StringVar(&o.version, "version", "", "the image's tag")
	flag.StringVar(&o.repository, "repository", "localhost/paddock", "the image's name")
	flag.StringVar(&o.program, "program", "bin/paddock", "the executable")
	flag.StringVar(&o.notices, "notices", ".build/NOTICES", "the licences of what the executable holds")
	flag.StringVar(&o.roots, "roots", "/usr/share/ca-certificates/mozilla", "a folder of public CA roots")
	flag.StringVar(&o.base, "base", "", "a tar of a root file system to lay the files over")
	flag.Func("env", "a `NAME=VALUE` for the image's environment", func(entry string) error {
		if !strings.Contains(entry, "=") {
			return errors.New("it has no =")
		}
		o.env = append(o.env, entry)
		return nil
	})
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "cannot make the image:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if o.out == "" || o.version == "" {
		return errors.New("give both --out and --version")
	}
	tag, err := name.NewTag(o.repository + ":" + o.version)
	if err != nil {
		return err
	}
	image, err := build(o)
	if err != nil {
		return err
	}
	return save(o.out, tag, image)
}

func build(o options) (v1.Image, error) {
	image, err := mutate.ConfigFile(mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON), &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Created: v1.Time{Time: epoch},
		Config: v1.Config{
			Entrypoint: []string{"/usr/bin/paddock"}, User: "65532:65532", WorkingDir: "/",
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
	})
	if err != nil {
		return nil, err
	}
	own, err := files(o)
	if err != nil {
		return nil, err
	}
	sources := []tarball.Opener{own}
	if o.base != "" {
		sources = []tarball.Opener{opener(o.base), own}
	}
	for _, source := range sources {
		layer, err := tarball.LayerFromOpener(source, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
		if err != nil {
			return nil, err
		}
		if image, err = mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: epoch}}}); err != nil {
			return nil, err
		}
	}
	return image, nil
}
