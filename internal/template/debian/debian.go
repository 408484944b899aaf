// Package debian makes the seed of the built-in templates: the least of Debian
// that can run apt. It is only unpacked on the host. Every package script runs
// later, in a sandbox, so a build needs no root.
package debian

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/paddock-run/paddock/internal/fault"
)

const (
	// Suite is Debian 13.
	Suite = "trixie"
	// DefaultImage is Debian's own OCI image.
	DefaultImage = "debian:trixie-slim"
)

// Source says where Debian comes from.
type Source struct {
	// Mirror replaces Debian's own package archive.
	Mirror string
	// Image is used instead of mmdebstrap if set, and DefaultImage where that cannot run.
	Image string
}

// Seed passes a tar of the seed to consume.
func (s Source) Seed(ctx context.Context, consume func(io.Reader) error) error {
	var bootstrapErr error
	if s.Image == "" {
		if bootstrapErr = s.bootstrap(ctx, consume); bootstrapErr == nil || ctx.Err() != nil {
			return bootstrapErr
		}
	}
	image := cmp.Or(s.Image, DefaultImage)
	if err := pull(ctx, image, consume); err != nil {
		return fault.New(fault.TemplateFailed, "cannot fetch Debian:\n%v", errors.Join(bootstrapErr, fmt.Errorf("the image %s: %w", image, err))).
			Next("install mmdebstrap and debian-archive-keyring, or set PADDOCK_DEBIAN_MIRROR or PADDOCK_DEBIAN_IMAGE to one within reach")
	}
	return nil
}

func (s Source) bootstrap(ctx context.Context, consume func(io.Reader) error) error {
	args := []string{
		// The check guards against package scripts, and extracting runs none.
		"--mode=chrootless", "--variant=extract", "--skip=check/chrootless", "--skip=cleanup/apt",
		"--include=?essential", "--include=apt", "--include=mawk", "--format=tar", "--quiet",
	}
	for line := range strings.Lines(AptConfig(ctx)) {
		args = append(args, "--aptopt="+strings.TrimSpace(line))
	}
	args = append(args, Suite, "-")
	if s.Mirror != "" {
		args = append(args, s.Mirror)
	}
	cmd := exec.CommandContext(ctx, "mmdebstrap", args...)
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // lets it clean up
	var log strings.Builder
	tar, stdout := io.Pipe()
	cmd.Stdout, cmd.Stderr = stdout, &log
	go func() {
		if err := cmd.Run(); err != nil {
			lines := strings.Split(strings.TrimSpace(log.String()), "\n")
			stdout.CloseWithError(fmt.Errorf("mmdebstrap: %w\n%s", err, strings.Join(lines[max(len(lines)-8, 0):], "\n")))
		}
		_ = stdout.Close()
	}()
	defer tar.Close()
	return consume(tar)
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
		return nil, fault.New(fault.TemplateFailed, "the Debian image names no package archive").Next("set PADDOCK_DEBIAN_MIRROR")
	}
	return mirrors, nil
}
