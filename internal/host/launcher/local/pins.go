package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/host/driver/gvisor"
	"github.com/paddock-run/paddock/internal/host/driver/microvm"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// A snapshot needs the image of its template, and a checkpoint also needs the runtime that wrote it. Both are in the
// cache, which anyone may clear. So the server's home keeps a pin of each: a directory with hard links to the files, or
// with copies if the home is on another file system. A cluster keeps its pins in the artifact cache instead.

// pinGrace is how long an unused pin is kept, in case its snapshot has not been committed yet.
const pinGrace = 2 * time.Hour

// ArtifactCache stores files and directories of the cache for all the replicas of a cluster. It identifies an artifact
// by the last element of its path. Both methods return fs.ErrNotExist if there is nothing to copy.
type ArtifactCache interface {
	Put(ctx context.Context, cached string) error
	Get(ctx context.Context, cached string) error
}

func pinsDir(home string) string { return filepath.Join(home, "pins") }

// pinPath returns where a home keeps its pin of a path in the cache.
func pinPath(home, cached string) string {
	return filepath.Join(pinsDir(home), filepath.Base(cached), "content")
}

func (l *Launcher) imagePath(digest string) string {
	return image.Cache{Dir: l.options.Cache}.ImagePath(digest)
}

// cachePaths lists the paths in the cache that an image and a runtime consist of. Either argument may be empty.
func (l *Launcher) cachePaths(digest, runtime string) []string {
	var paths []string
	if digest != "" {
		paths = append(paths, l.imagePath(digest))
	}
	// A microVM's runtime needs no files, because its checkpoint contains the kernel and the guest agent.
	if runtime != "" && microvm.MonitorOf(runtime) == "" {
		gvisorDir, guestDir := unpacked.Dirs(l.options.Cache, gvisor.VersionOf(runtime))
		paths = append(paths, gvisorDir, guestDir)
	}
	return paths
}

// Pin keeps an image and a runtime available even if the cache is cleared. Either argument may be empty.
func (l *Launcher) Pin(digest, runtime string) error {
	for _, cached := range l.cachePaths(digest, runtime) {
		// A file that is already gone cannot be pinned, but the snapshot's own files are still worth saving.
		if err := l.pin(cached); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

func (l *Launcher) pin(cached string) error {
	if l.Artifacts != nil {
		return l.Artifacts.Put(context.Background(), cached)
	}

	pin := pinPath(l.options.Dir, cached)
	err := mirror(cached, pin, diskspace.Reserve(l.options.Reserve))
	// This restarts the grace period of the pin, if there is a pin.
	_ = os.Chtimes(filepath.Dir(pin), time.Time{}, time.Now())
	return err
}

// restoreFromPin makes sure that the cache has a path. It returns fs.ErrNotExist if the path is missing and has no pin.
func (l *Launcher) restoreFromPin(cached string) error {
	if l.Artifacts != nil {
		return l.Artifacts.Get(context.Background(), cached)
	}
	return mirror(pinPath(l.options.Dir, cached), cached, 0)
}

// Unpin removes every pin that is past its grace period, except the pins of the given images and runtimes.
func (l *Launcher) Unpin(keepImages, keepRuntimes map[string]bool) error {
	var needed []string
	for digest := range keepImages {
		needed = append(needed, l.cachePaths(digest, "")...)
	}
	for runtime := range keepRuntimes {
		needed = append(needed, l.cachePaths("", runtime)...)
	}
	keep := map[string]bool{}
	for _, cached := range needed {
		keep[filepath.Base(cached)] = true
	}

	dir := pinsDir(l.options.Dir)
	pins, _ := os.ReadDir(dir)
	var errs []error
	for _, pin := range pins {
		info, err := pin.Info()
		if err == nil && !keep[pin.Name()] && time.Since(info.ModTime()) > pinGrace {
			errs = append(errs, os.RemoveAll(filepath.Join(dir, pin.Name())))
		}
	}
	return errors.Join(errs...)
}

// UploadRuntime stores the runtime that new runners get in the artifact cache, which must be set.
func (l *Launcher) UploadRuntime(ctx context.Context) error {
	gvisorDir, guestDir := unpacked.Dirs(l.options.Cache, l.options.Runtime.Version)
	return errors.Join(l.Artifacts.Put(ctx, gvisorDir), l.Artifacts.Put(ctx, guestDir))
}

// UploadPins copies the pins of a single host's home into the artifact cache of a cluster that is taking over the
// host's snapshots.
func UploadPins(ctx context.Context, home string, artifacts ArtifactCache) error {
	links, err := os.MkdirTemp("", "paddock-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(links)

	pins, _ := os.ReadDir(pinsDir(home))
	for _, pin := range pins {
		// The path of every pin ends in "content", so each is uploaded through a symlink that has the artifact's name.
		link := filepath.Join(links, pin.Name())
		if err := os.Symlink(pinPath(home, pin.Name()), link); err != nil {
			return err
		}
		if err := artifacts.Put(ctx, link); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// ReadImage calls fn with the files of the image that has the given digest.
func (l *Launcher) ReadImage(digest string, fn func(fs.FS) error) error {
	if err := l.EnsureImage(digest); err != nil {
		return err
	}
	return l.Images().ReadImage(digest, fn)
}

// EnsureImage makes sure that Images has the image with the given digest, by restoring or fetching it if necessary.
func (l *Launcher) EnsureImage(digest string) error {
	if _, found := l.Images().Find(digest); found {
		return nil
	}

	cached := l.imagePath(digest)
	err := l.restoreFromPin(cached)
	if errors.Is(err, fs.ErrNotExist) && l.FetchImage != nil {
		err = l.FetchImage(digest)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errdefs.New(errdefs.TemplateNotFound,
			"the image of the snapshot's template is neither in the cache nor in the server's home").
			WithHint("restore %s from a backup", cached)
	}
	return err
}

// EnsureRuntime returns the runtime that a runner needs, and makes sure that the cache has it. A gVisor checkpoint
// needs the runtime that wrote it, which may come from an earlier release.
func (l *Launcher) EnsureRuntime(spec launcher.Spec) (unpacked.Runtime, error) {
	if spec.Runtime == "" || spec.Isolation != sandbox.GVisor {
		return l.options.Runtime, nil
	}

	for _, cached := range l.cachePaths("", spec.Runtime) {
		err := l.restoreFromPin(cached)
		if errors.Is(err, fs.ErrNotExist) {
			return unpacked.Runtime{}, errdefs.New(errdefs.Incompatible,
				"the runtime that wrote the checkpoint, %s, is no longer on this host", filepath.Base(cached))
		}
		if err != nil {
			return unpacked.Runtime{}, err
		}
	}
	return unpacked.At(l.options.Cache, gvisor.VersionOf(spec.Runtime)), nil
}
