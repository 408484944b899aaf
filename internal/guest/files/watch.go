package files

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

const (
	maxWatches = 64
	maxFolders = 20000
	// keptChanges is how far back a reader can resume.
	keptChanges = 8192
	// watchIdle is how long a watch lasts with no reader.
	watchIdle = 10 * time.Minute
)

var changeTypes = []struct {
	op   fsnotify.Op
	kind guestpb.ChangeType
}{
	{fsnotify.Create, guestpb.ChangeType_CHANGE_TYPE_CREATE},
	{fsnotify.Write, guestpb.ChangeType_CHANGE_TYPE_WRITE},
	{fsnotify.Remove, guestpb.ChangeType_CHANGE_TYPE_REMOVE},
	{fsnotify.Rename, guestpb.ChangeType_CHANGE_TYPE_RENAME},
	{fsnotify.Chmod, guestpb.ChangeType_CHANGE_TYPE_CHMOD},
}

// watch is a numbered log of the changes under a folder, or to one file.
type watch struct {
	target    target
	recursive bool
	// only is set for a file. Its folder is watched, so that the watch survives
	// the file being replaced.
	only    string
	watcher *fsnotify.Watcher
	closed  chan struct{}
	// placing says that the last event was a finished upload leaving its temporary name.
	placing bool

	draining sync.Mutex
	drained  int64

	mu       sync.Mutex
	changes  []*guestpb.Change
	sequence int64
	changed  chan struct{}
	readers  int
	expiry   *time.Timer
}

func newWatch(t target, recursive bool) (*watch, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &watch{target: t, recursive: recursive, watcher: watcher, closed: make(chan struct{}), changed: make(chan struct{})}
	err = t.do(func() error {
		info, err := os.Stat(t.path)
		switch {
		case err != nil:
			return err
		case !info.IsDir():
			w.only = t.path
			w.recursive = false
			return watcher.Add(path.Dir(t.path))
		case recursive:
			return w.addTree(t.path, false)
		}
		return watcher.Add(t.path)
	})
	if err != nil {
		_ = watcher.Close()
		return nil, err
	}
	go w.run()
	return w, nil
}

// addTree watches root and the folders below it. What a new folder already
// holds is announced, since it was made before it could be watched.
func (w *watch) addTree(root string, announce bool) error {
	if err := w.watcher.Add(root); err != nil {
		return err
	}
	folders := len(w.watcher.WatchList())
	root += "/" // follows root if it is a link
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return nil //nolint:nilerr // what the user may not read is not watched
		}
		if announce {
			w.record(guestpb.ChangeType_CHANGE_TYPE_CREATE, name, entry.Type().IsRegular())
		}
		if !entry.IsDir() {
			return nil
		}
		folders++
		if folders > maxFolders {
			return errdefs.New(errdefs.LimitReached, "%q holds more than %d folders", w.target.path, maxFolders).WithHint("watch a part of it")
		}
		_ = w.watcher.Add(name)
		return nil
	})
}

func (w *watch) run() {
	defer close(w.closed)
	for {
		select {
		case event, ok := <-w.watcher.Events:
			if !ok {
				return
			}
			w.handle(event)
		case _, ok := <-w.watcher.Errors:
			if !ok {
				return
			}
			w.record(guestpb.ChangeType_CHANGE_TYPE_OVERFLOW, w.target.path, false)
		}
	}
}

func (w *watch) handle(event fsnotify.Event) {
	placed := w.placing && event.Has(fsnotify.Create)
	w.placing = event.Has(fsnotify.Rename) && strings.HasPrefix(path.Base(event.Name), archive.TempPrefix)
	if w.only != "" && event.Name != w.only {
		return
	}
	for _, t := range changeTypes {
		if event.Has(t.op) {
			w.record(t.kind, event.Name, placed)
		}
	}
	if !w.recursive || !event.Has(fsnotify.Create) {
		return
	}
	if info, err := os.Lstat(event.Name); err == nil && info.IsDir() {
		if err := w.target.user.Do(func() error { return w.addTree(event.Name, true) }); errdefs.Is(err, errdefs.LimitReached) {
			w.record(guestpb.ChangeType_CHANGE_TYPE_OVERFLOW, w.target.path, false)
		}
	}
}

func (w *watch) record(kind guestpb.ChangeType, name string, written bool) {
	if strings.HasPrefix(path.Base(name), archive.TempPrefix) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.changes) == 2*keptChanges {
		w.changes = slices.Clone(w.changes[keptChanges:])
	}
	w.sequence++
	w.changes = append(w.changes, &guestpb.Change{Sequence: w.sequence, Type: kind, Path: []byte(name), Written: written})
	close(w.changed)
	w.changed = make(chan struct{})
}

// since returns the changes after a cursor, and a channel that closes at the next one.
func (w *watch) since(after int64) ([]*guestpb.Change, <-chan struct{}, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	dropped := w.sequence - int64(len(w.changes))
	switch {
	case after > w.sequence:
		return nil, nil, errdefs.New(errdefs.Invalid, "the watch has no event %d", after).WithHint("resume from an event that it sent")
	case after < dropped:
		lost := &guestpb.Change{Sequence: dropped, Type: guestpb.ChangeType_CHANGE_TYPE_OVERFLOW, Path: []byte(w.target.path)}
		return append([]*guestpb.Change{lost}, w.changes...), w.changed, nil
	}
	return w.changes[after-dropped:], w.changed, nil
}

func (w *watch) addReaders(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readers += n
	if w.readers == 0 {
		w.expiry.Reset(watchIdle)
	} else {
		w.expiry.Stop()
	}
}
