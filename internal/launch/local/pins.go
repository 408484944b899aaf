package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/driver/gvisor"
	"github.com/paddock-run/paddock/internal/driver/microvm"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/launch"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/sparse"
	"github.com/paddock-run/paddock/internal/template"
)

// A snapshot needs its template's image, and a checkpoint its runtime too. Those
// are in the cache, which anyone may clear, so the home has a pin of each: a
// folder with hard links to them, or with copies if it is on another file system.

// pinGrace keeps a pin whose snapshot has yet to be committed.
const pinGrace = 2 * time.Hour

func (l *Launcher) pinDir() string { return filepath.Join(l.options.Dir, "pins") }

func (l *Launcher) pinOf(cached string) string {
	return filepath.Join(l.pinDir(), filepath.Base(cached), "content")
}

// needs lists the places in the cache of an image and a runtime. Either may be empty.
func (l *Launcher) needs(image, runtime string) (paths []string) {
	if image != "" {
		paths = append(paths, template.Cache{Dir: l.options.Cache}.ImagePath(image))
	}
	if runtime != "" && microvm.MonitorOf(runtime) == "" { // a microVM's checkpoint holds its kernel and agent
		kernel, agent := unpacked.Folders(l.options.Cache, gvisor.VersionOf(runtime))
		paths = append(paths, kernel, agent)
	}
	return paths
}

// Pin makes an image and a runtime outlast the cache.
func (l *Launcher) Pin(image, runtime string) error {
	for _, cached := range l.needs(image, runtime) {
		// What is gone already cannot be pinned, and the snapshot's files are still worth having.
		if err := mirror(cached, l.pinOf(cached)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = os.Chtimes(filepath.Dir(l.pinOf(cached)), time.Time{}, time.Now())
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
	if err := l.provideImage(digest); err != nil {
		return err
	}
	return l.Images().ReadImage(digest, fn)
}

func (l *Launcher) provideImage(digest string) error {
	if _, found := l.Images().Find(digest); found {
		return nil
	}
	cached := l.needs(digest, "")[0]
	err := mirror(l.pinOf(cached), cached)
	if errors.Is(err, fs.ErrNotExist) && l.Fetch != nil {
		err = l.Fetch(digest)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.New(fault.TemplateNotFound, "the image of the snapshot's template is neither in the cache nor in the home").
			Next("put %s back from a backup", cached)
	}
	return err
}

// provide puts back in the cache what a snapshot needs, and returns the runtime to run.
func (l *Launcher) provide(spec launch.Spec) (unpacked.Runtime, error) {
	if spec.Image != "" {
		if err := l.provideImage(spec.Image); err != nil {
			return unpacked.Runtime{}, err
		}
	}
	if spec.Runtime == "" || spec.Isolation != sandbox.GVisor {
		return l.options.Runtime, nil
	}
	for _, cached := range l.needs("", spec.Runtime) {
		if err := mirror(l.pinOf(cached), cached); errors.Is(err, fs.ErrNotExist) {
			return unpacked.Runtime{}, fault.New(fault.Incompatible, "the runtime that wrote it, %s, is no longer on this host", filepath.Base(cached))
		} else if err != nil {
			return unpacked.Runtime{}, err
		}
	}
	return unpacked.At(l.options.Cache, gvisor.VersionOf(spec.Runtime)), nil
}

// mirror makes a file or folder appear whole in a second place, unless it is there.
func mirror(from, to string) error {
	if _, err := os.Stat(to); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := os.Stat(from); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	temp, err := os.MkdirTemp(filepath.Dir(to), ".mirror-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temp)
	staged := filepath.Join(temp, "content")
	err = filepath.WalkDir(from, func(name string, entry fs.DirEntry, err error) error {
		target := staged + name[len(from):]
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.Mkdir(target, 0o755)
		case os.Link(name, target) == nil:
			return nil
		}
		return copyFile(name, target)
	})
	if err == nil {
		err = os.Rename(staged, to)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func copyFile(from, to string) error {
	if err := sparse.CloneFile(to, from); err != nil {
		return err
	}
	return errors.Join(os.Chmod(to, 0o755), sparse.Sync(to))
}
