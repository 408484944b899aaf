package local

import (
	"cmp"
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
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
)

// A snapshot needs its template's image, and a checkpoint its runtime too. Those
// are in the cache, which anyone may clear, so the home has a pin of each: a
// folder with hard links to them, or with copies if it is on another file system.

// pinGrace keeps a pin whose snapshot has yet to be committed.
const pinGrace = 2 * time.Hour

// Shelf keeps what is in a cache. Each call fails with fs.ErrNotExist if there is nothing to copy.
type Shelf interface {
	Put(ctx context.Context, cached string) error
	Get(ctx context.Context, cached string) error
}

func (l *Launcher) pin(cached string) error {
	if l.Shelf != nil {
		return l.Shelf.Put(context.Background(), cached)
	}
	defer os.Chtimes(filepath.Dir(l.pinOf(cached)), time.Time{}, time.Now()) //nolint:errcheck // there may be no pin
	return mirror(cached, l.pinOf(cached), diskspace.Reserve(l.options.Reserve))
}

func (l *Launcher) putBack(cached string) error {
	if l.Shelf != nil {
		return l.Shelf.Get(context.Background(), cached)
	}
	return mirror(l.pinOf(cached), cached, 0)
}

func (l *Launcher) pinDir() string { return filepath.Join(l.options.Dir, "pins") }

func (l *Launcher) pinOf(cached string) string {
	return filepath.Join(l.pinDir(), filepath.Base(cached), "content")
}

// needs lists the places in the cache of an image and a runtime. Either may be empty.
func (l *Launcher) needs(digest, runtime string) (paths []string) {
	if digest != "" {
		paths = append(paths, image.Cache{Dir: l.options.Cache}.ImagePath(digest))
	}
	if runtime != "" && microvm.MonitorOf(runtime) == "" { // a microVM's checkpoint holds its kernel and agent
		kernel, agent := unpacked.Dirs(l.options.Cache, gvisor.VersionOf(runtime))
		paths = append(paths, kernel, agent)
	}
	return paths
}

// Pin makes an image and a runtime outlast the cache.
func (l *Launcher) Pin(image, runtime string) error {
	for _, cached := range l.needs(image, runtime) {
		// What is gone already cannot be pinned, and the snapshot's files are still worth having.
		if err := l.pin(cached); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// PinRuntime puts the runtime that new runners get on the shelf.
func (l *Launcher) PinRuntime(ctx context.Context) error {
	kernel, agent := unpacked.Dirs(l.options.Cache, l.options.Runtime.Version)
	return errors.Join(l.Shelf.Put(ctx, kernel), l.Shelf.Put(ctx, agent))
}

// Shelve copies the pins of a home to a shelf, for a cluster that is to take over the snapshots.
func Shelve(ctx context.Context, home string, shelf Shelf) error {
	l := &Launcher{options: Options{Dir: home}}
	scratch, err := os.MkdirTemp("", "paddock-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	pins, _ := os.ReadDir(l.pinDir())
	for _, pin := range pins {
		// A shelf goes by the last step of a path.
		named := filepath.Join(scratch, pin.Name())
		if err := cmp.Or(os.Symlink(l.pinOf(named), named), shelf.Put(ctx, named)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// Unpin removes every pin but those of some images and runtimes.
func (l *Launcher) Unpin(images, runtimes map[string]bool) error {
	kept := map[string]bool{}
	keep := func(image, runtime string) {
		for _, cached := range l.needs(image, runtime) {
			kept[filepath.Base(cached)] = true
		}
	}
	for image := range images {
		keep(image, "")
	}
	for runtime := range runtimes {
		keep("", runtime)
	}
	pins, _ := os.ReadDir(l.pinDir())
	var errs error
	for _, pin := range pins {
		if info, err := pin.Info(); err == nil && !kept[pin.Name()] && time.Since(info.ModTime()) > pinGrace {
			errs = errors.Join(errs, os.RemoveAll(filepath.Join(l.pinDir(), pin.Name())))
		}
	}
	return errs
}

// ReadImage calls fn with the files of a snapshot's template.
func (l *Launcher) ReadImage(digest string, fn func(fs.FS) error) error {
	if err := l.ProvideImage(digest); err != nil {
		return err
	}
	return l.Images().ReadImage(digest, fn)
}

// ProvideImage makes sure that Images has one.
func (l *Launcher) ProvideImage(digest string) error {
	if _, found := l.Images().Find(digest); found {
		return nil
	}
	cached := l.needs(digest, "")[0]
	err := l.putBack(cached)
	if errors.Is(err, fs.ErrNotExist) && l.Fetch != nil {
		err = l.Fetch(digest)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return errdefs.New(errdefs.TemplateNotFound, "the image of the snapshot's template is neither in the cache nor in the home").
			WithHint("put %s back from a backup", cached)
	}
	return err
}

// provide puts back in the cache what a snapshot needs, and returns the runtime to run.
func (l *Launcher) provide(spec launcher.Spec) (unpacked.Runtime, error) {
	if spec.Image != "" {
		if err := l.ProvideImage(spec.Image); err != nil {
			return unpacked.Runtime{}, err
		}
	}
	return l.ProvideRuntime(spec)
}

// ProvideRuntime makes sure that the cache has the one that a runner needs.
func (l *Launcher) ProvideRuntime(spec launcher.Spec) (unpacked.Runtime, error) {
	if spec.Runtime == "" || spec.Isolation != sandbox.GVisor {
		return l.options.Runtime, nil
	}
	for _, cached := range l.needs("", spec.Runtime) {
		if err := l.putBack(cached); errors.Is(err, fs.ErrNotExist) {
			return unpacked.Runtime{}, errdefs.New(errdefs.Incompatible, "the runtime that wrote it, %s, is no longer on this host", filepath.Base(cached))
		} else if err != nil {
			return unpacked.Runtime{}, err
		}
	}
	return unpacked.At(l.options.Cache, gvisor.VersionOf(spec.Runtime)), nil
}

// mirror makes a file or folder appear whole in a second place, unless it is there.
// What it has to copy takes none of the reserve, since any snapshot, automatic or not, may be the first to need a pin.
func mirror(from, to string, reserve diskspace.Reserve) error {
	if _, err := os.Stat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(from); err != nil {
		return err
	}
	return dirstream.Publish(to, func(staged string) error {
		return filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
			target := staged + name[len(from):]
			switch {
			case err != nil:
				return err
			case entry.IsDir():
				return os.Mkdir(target, 0o755)
			case os.Link(name, target) == nil:
				return nil
			}
			return copyFile(name, target, reserve)
		})
	})
}

func copyFile(from, to string, reserve diskspace.Reserve) error {
	size, err := diskspace.Used(from)
	if err != nil {
		return err
	}
	level, err := reserve.Measure(to)
	if err != nil {
		return err
	}
	if level.Size > 0 && level.Spare() < size {
		return errdefs.New(errdefs.StorageFull, "the disk has no room above its reserve for a copy of %s", from).
			WithHint("free some space, or keep the cache and the home on one file system")
	}
	if err := sparse.CloneFile(to, from); err != nil {
		return err
	}
	return errors.Join(os.Chmod(to, 0o755), sparse.Sync(to))
}
