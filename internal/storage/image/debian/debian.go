// Package debian makes the seed of a built-in template, in the first of three
// ways that works on the host:
//
//   - mmdebstrap installs every package. That takes root or subordinate user IDs.
//   - mmdebstrap only unpacks the least of Debian, which anyone may do.
//   - Debian's OCI image is pulled.
//
// The template's script then installs what is missing inside a sandbox, where
// dpkg takes about twice as long.
package debian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const (
	// Suite is Debian 13.
	Suite = "trixie"
	// DefaultImage is Debian's own OCI image.
	DefaultImage = "debian:trixie-slim"
	// DpkgConfig leaves out what an agent does not read, and skips syncs that a disposable disk does not need.
	DpkgConfig = `force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*/*`
)

// Source says where Debian comes from.
type Source struct {
	// Mirror replaces Debian's own package archive.
	Mirror string
	// Image is used instead of mmdebstrap if set, and DefaultImage where that cannot run.
	Image string
}

// Seed passes consume a tar of Debian, which may or may not have the packages.
func (s Source) Seed(ctx context.Context, packages []string, report func(step string, percent float64), consume func(io.Reader) error) error {
	var bootstrapErr error
	for _, args := range [][]string{installArgs(packages), extractArgs} {
		if s.Image != "" {
			break
		}
		report("Fetching Debian", 1)
		if bootstrapErr = s.bootstrap(ctx, args, report, consume); bootstrapErr == nil || ctx.Err() != nil {
			return bootstrapErr
		}
		slog.Info("trying another way to make Debian", "error", bootstrapErr)
	}
	report("Pulling Debian's image", 1)
	image := cmp.Or(s.Image, DefaultImage)
	if err := pull(ctx, image, consume); err != nil {
		return errdefs.New(errdefs.TemplateFailed, "cannot fetch Debian: %v", errors.Join(bootstrapErr, fmt.Errorf("the image %s: %w", image, err))).
			WithHint("install mmdebstrap and debian-archive-keyring, or set PADDOCK_DEBIAN_MIRROR or PADDOCK_DEBIAN_IMAGE to one within reach")
	}
	return nil
}

// Extract passes consume a tar of one package's files and those of its dependencies. It runs none of their scripts.
func (s Source) Extract(ctx context.Context, pkg string, consume func(io.Reader) error) error {
	return s.bootstrap(ctx, append(slices.Clone(unpackArgs), "--include="+pkg), func(string, float64) {}, consume)
}

func pull(ctx context.Context, reference string, consume func(io.Reader) error) error {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return err
	}
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return err
	}
	tar := mutate.Extract(image)
	defer tar.Close()
	return consume(tar)
}

// AptConfig returns the date checks that the host's own apt has turned off, as
// lines of apt.conf. A host does that when its mirror is a snapshot.
func AptConfig(ctx context.Context) string {
	out, _ := exec.CommandContext(ctx, "apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date").Output()
	return string(out)
}

// Mirrors lists the archives that apt would download from in root.
func (s Source) Mirrors(root fs.FS) ([]string, error) {
	if s.Mirror != "" {
		return []string{s.Mirror}, nil
	}
	files, _ := fs.Glob(root, "etc/apt/sources.list.d/*")
	var mirrors []string
	for _, file := range append(files, "etc/apt/sources.list") {
		content, _ := fs.ReadFile(root, file)
		for line := range strings.Lines(string(content)) {
			line, _, _ = strings.Cut(line, "#")
			for field := range strings.FieldsSeq(line) {
				if u, err := url.Parse(field); err == nil && u.Host != "" && !slices.Contains(mirrors, field) {
					mirrors = append(mirrors, field)
				}
			}
		}
	}
	if len(mirrors) == 0 {
		return nil, errdefs.New(errdefs.TemplateFailed, "the Debian image names no package archive").WithHint("set PADDOCK_DEBIAN_MIRROR")
	}
	return mirrors, nil
}
