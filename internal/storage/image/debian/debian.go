// Package debian fetches the seed of the base template: a Debian root file system that is complete enough to boot. It
// runs in the server, and uses the first of three methods that works on the host:
//
//   - mmdebstrap installs every package. That needs root or subordinate user IDs.
//   - mmdebstrap only unpacks a minimal Debian, which needs no privilege.
//   - Debian's OCI image is pulled.
//
// The template's setup script then installs the missing packages inside a sandbox, where dpkg takes about twice as
// long.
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
	// Suite is the code name of Debian 13.
	Suite = "trixie"
	// DefaultImage is Debian's official OCI image.
	DefaultImage = "debian:trixie-slim"
	// DpkgConfig leaves out documentation and translations, and skips the syncs that a disposable disk does not need.
	DpkgConfig = `force-unsafe-io
path-exclude=/usr/share/doc/*
path-include=/usr/share/doc/*/copyright
path-exclude=/usr/share/info/*
path-exclude=/usr/share/locale/*
path-exclude=/usr/share/man/*/*`
)

// Source says where Debian comes from. Its printed form is part of the base template's cache key, so adding or
// reordering fields makes every server rebuild that template.
type Source struct {
	// Mirror is the URL of a package archive to use in place of Debian's.
	Mirror string
	// Image is an OCI image to pull instead of running mmdebstrap.
	Image string
}

// A ProgressFunc is told of the current step, and of how much of the whole work is done.
type ProgressFunc func(step string, percent float64)

// Seed calls consume with a tar archive of Debian, which has the given packages only if mmdebstrap could install them.
// If one method fails, Seed calls consume again for the next.
func (s Source) Seed(ctx context.Context, packages []string, report ProgressFunc, consume func(io.Reader) error) error {
	var mmdebstrapErr error
	if s.Image == "" {
		for _, args := range [][]string{installArgs(packages), minimalArgs} {
			report("Fetching Debian", 1)
			mmdebstrapErr = s.runMmdebstrap(ctx, args, report, consume)
			if mmdebstrapErr == nil || ctx.Err() != nil {
				return mmdebstrapErr
			}
			slog.Info("trying another way to fetch Debian", "error", mmdebstrapErr)
		}
	}

	report("Pulling Debian's image", 1)
	imageName := cmp.Or(s.Image, DefaultImage)
	if err := pull(ctx, imageName, consume); err != nil {
		pullErr := fmt.Errorf("the image %s: %w", imageName, err)
		return errdefs.New(errdefs.TemplateFailed, "cannot fetch Debian: %v", errors.Join(mmdebstrapErr, pullErr)).
			WithHint("install mmdebstrap and debian-archive-keyring, " +
				"or set PADDOCK_DEBIAN_MIRROR or PADDOCK_DEBIAN_IMAGE to a source that this host can reach")
	}
	return nil
}

// Extract calls consume with a tar archive of the files of one package and its dependencies. It runs none of the
// packages' scripts.
func (s Source) Extract(ctx context.Context, pkg string, consume func(io.Reader) error) error {
	args := append(slices.Clone(extractOnlyArgs), "--include="+pkg)
	return s.runMmdebstrap(ctx, args, func(string, float64) {}, consume)
}

func pull(ctx context.Context, imageName string, consume func(io.Reader) error) error {
	ref, err := name.ParseReference(imageName)
	if err != nil {
		return fmt.Errorf("parse the name: %w", err)
	}
	img, err := remote.Image(ref,
		remote.WithContext(ctx),
		remote.WithAuthFromKeychain(authn.DefaultKeychain),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
	)
	if err != nil {
		return fmt.Errorf("fetch the manifest: %w", err)
	}

	archive := mutate.Extract(img)
	defer archive.Close()
	return consume(archive)
}

// AptConfig returns the host's settings for apt's date checks, as lines of apt.conf. A host turns those checks off when
// its mirror is a snapshot, and the template must then do the same.
func AptConfig(ctx context.Context) string {
	out, _ := exec.CommandContext(ctx, "apt-config", "dump", "Acquire::Check-Valid-Until", "Acquire::Check-Date").Output()
	return string(out)
}

// Mirrors returns the URLs of the package archives that apt will download from in a root file system.
func (s Source) Mirrors(root fs.FS) ([]string, error) {
	if s.Mirror != "" {
		return []string{s.Mirror}, nil
	}

	var mirrors []string
	files, _ := fs.Glob(root, "etc/apt/sources.list.d/*")
	for _, file := range append(files, "etc/apt/sources.list") {
		content, _ := fs.ReadFile(root, file)
		for _, mirror := range urlsIn(string(content)) {
			if !slices.Contains(mirrors, mirror) {
				mirrors = append(mirrors, mirror)
			}
		}
	}
	if len(mirrors) == 0 {
		return nil, errdefs.New(errdefs.TemplateFailed, "the Debian image names no package archive").
			WithHint("set PADDOCK_DEBIAN_MIRROR")
	}
	return mirrors, nil
}

// urlsIn returns the URLs in a list of apt sources, in either of apt's formats.
func urlsIn(sources string) []string {
	var urls []string
	for line := range strings.Lines(sources) {
		line, _, _ = strings.Cut(line, "#")
		for field := range strings.FieldsSeq(line) {
			if u, err := url.Parse(field); err == nil && u.Host != "" {
				urls = append(urls, field)
			}
		}
	}
	return urls
}
