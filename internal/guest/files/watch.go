package files

import (
	"fmt"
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
	// maxWatches is how many watches a sandbox may have.
	maxWatches = 64
	// maxWatchedDirs is how many directories one recursive watch may cover.
	maxWatchedDirs = 20000
	// keptChanges is how many changes back a reader can always resume from.
	keptChanges = 8192
	// watchIdleTimeout is how long a watch lasts with no reader.
	watchIdleTimeout = 10 * time.Minute
)

var changeTypes = []struct {
	op         fsnotify.Op
	changeType guestpb.ChangeType
}{
	{fsnotify.Create, guestpb.ChangeType_CHANGE_TYPE_CREATE},
	{fsnotify.Write, guestpb.ChangeType_CHANGE_TYPE_WRITE},
	{fsnotify.Remove, guestpb.ChangeType_CHANGE_TYPE_REMOVE},
	{fsnotify.Rename, guestpb.ChangeType_CHANGE_TYPE_RENAME},
	{fsnotify.Chmod, guestpb.ChangeType_CHANGE_TYPE_CHMOD},
}

// watch records the changes under a directory, or to one file, as a numbered log. A reader can resume from any number.
type watch struct {
	target    target
	recursive bool
	// singleFile is set if the target is a file. Its directory is then watched instead, so that the watch survives the
	// file being replaced.
	singleFile bool
	watcher    *fsnotify.Watcher
	// stopped is closed when the watch has been removed.
	stopped chan struct{}
	// afterUploadRename is set if the last event was an upload's temporary file being renamed. Only run uses it.
	afterUploadRename bool

	// drainMu serializes calls of drain, and guards drainedUpTo. It is locked before mu.
	drainMu     sync.Mutex
	drainedUpTo int64

	mu sync.Mutex
	// changes has the most recent changes. The last has the number sequence.
	changes  []*guestpb.Change
	sequence int64
	// changed is closed and replaced at each change.
	changed chan struct{}
	readers int
	// idleTimer removes the watch. It runs while there are no readers.
	idleTimer *time.Timer
}

func newWatch(t target, recursive bool) (*watch, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, fmt.Errorf("create an inotify instance: %w", err)
	}
	w := &watch{
		target:    t,
		recursive: recursive,
		watcher:   watcher,
		stopped:   make(chan struct{}),
		changed:   make(chan struct{}),
	}
	if err := t.asUser(w.addTarget); err != nil {
		_ = watcher.Close()
		return nil, err
	}
	go w.run()
	return w, nil
}

func (w *watch) addTarget() error {
	info, err := os.Stat(w.target.path)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		w.singleFile = true
		w.recursive = false
		return w.addDir(path.Dir(w.target.path))
	}
	if w.recursive {
		return w.addTree(w.target.path, false)
	}
	return w.addDir(w.target.path)
}

func (w *watch) addDir(dir string) error {
	if err := w.watcher.Add(dir); err != nil {
		return fmt.Errorf("watch %q: %w", dir, err)
	}
	return nil
}

// addTree watches root and every directory below it that the user may read. With reportExisting, it records a create
// for each entry that it finds. That is for a new directory, whose first entries appear before it can be watched.
func (w *watch) addTree(root string, reportExisting bool) error {
	if err := w.addDir(root); err != nil {
		return err
	}
	watched := len(w.watcher.WatchList())

	root += "/" // This makes WalkDir follow root if it is a symbolic link.
	//nolint:wrapcheck // The only possible error is the callback's own.
	return filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == root {
			return nil //nolint:nilerr // What the user may not read is not watched.
		}
		if reportExisting {
			w.record(guestpb.ChangeType_CHANGE_TYPE_CREATE, name, entry.Type().IsRegular())
		}
		if !entry.IsDir() {
			return nil
		}

		watched++
		if watched > maxWatchedDirs {
			return errdefs.New(errdefs.LimitReached, "%q contains more than %d directories", w.target.path, maxWatchedDirs).
				WithHint("watch a smaller part of it")
		}
		_ = w.watcher.Add(name) // The directory may be unreadable, or already gone.
		return nil
	})
}

// run records events until the watcher is closed.
func (w *watch) run() {
	defer close(w.stopped)
	for {
		select {
		case event, ok := <-w.watcher.Events:
			if !ok {
				return
			}
			w.handleEvent(event)
		case _, ok := <-w.watcher.Errors:
			if !ok {
				return
			}
			w.recordOverflow()
		}
	}
}

func (w *watch) handleEvent(event fsnotify.Event) {
	// An upload ends with a rename, which appears as a rename of the temporary file and then a create. No write follows
	// that create, so the reader must be told that the file already has its content.
	uploaded := w.afterUploadRename && event.Has(fsnotify.Create)
	w.afterUploadRename = event.Has(fsnotify.Rename) && isUploadTemp(event.Name)

	if w.singleFile && event.Name != w.target.path {
		return
	}
	for _, mapping := range changeTypes {
		if event.Has(mapping.op) {
			w.record(mapping.changeType, event.Name, uploaded)
		}
	}
	if w.recursive && event.Has(fsnotify.Create) {
		w.addIfDirectory(event.Name)
	}
}

// addIfDirectory extends a recursive watch to a new entry.
func (w *watch) addIfDirectory(name string) {
	if info, err := os.Lstat(name); err != nil || !info.IsDir() {
		return
	}
	err := w.target.user.Do(func() error { return w.addTree(name, true) })
	if errdefs.Is(err, errdefs.LimitReached) {
		w.recordOverflow()
	}
}

func isUploadTemp(name string) bool { return strings.HasPrefix(path.Base(name), archive.TempPrefix) }

// recordOverflow tells readers that they have missed changes, and should list the directory again.
func (w *watch) recordOverflow() {
	w.record(guestpb.ChangeType_CHANGE_TYPE_OVERFLOW, w.target.path, false)
}

// record appends a change to the log. written marks a create whose file already has its content.
func (w *watch) record(changeType guestpb.ChangeType, name string, written bool) {
	if isUploadTemp(name) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()

	// Readers keep slices of the log, so old changes are dropped by copying and never in place.
	if len(w.changes) == 2*keptChanges {
		w.changes = slices.Clone(w.changes[keptChanges:])
	}
	w.sequence++
	change := &guestpb.Change{Sequence: w.sequence, Type: changeType, Path: []byte(name), Written: written}
	w.changes = append(w.changes, change)

	close(w.changed)
	w.changed = make(chan struct{})
}

// changesAfter returns the changes that follow a sequence number, and a channel that is closed at the next change. If
// some of those changes have been dropped, the first that it returns is an overflow.
func (w *watch) changesAfter(sequence int64) ([]*guestpb.Change, <-chan struct{}, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if sequence > w.sequence {
		return nil, nil, errdefs.New(errdefs.Invalid, "the watch has no event %d", sequence).
			WithHint("resume from an event that this watch has sent")
	}

	dropped := w.sequence - int64(len(w.changes))
	if sequence >= dropped {
		return w.changes[sequence-dropped:], w.changed, nil
	}
	overflow := &guestpb.Change{
		Sequence: dropped,
		Type:     guestpb.ChangeType_CHANGE_TYPE_OVERFLOW,
		Path:     []byte(w.target.path),
	}
	return append([]*guestpb.Change{overflow}, w.changes...), w.changed, nil
}

// drain returns the changes that no earlier call has returned.
func (w *watch) drain() ([]*guestpb.Change, error) {
	w.drainMu.Lock()
	defer w.drainMu.Unlock()
	changes, _, err := w.changesAfter(w.drainedUpTo)
	if len(changes) > 0 {
		w.drainedUpTo = changes[len(changes)-1].GetSequence()
	}
	return changes, err
}

// addReader keeps the watch from timing out until removeReader is called.
func (w *watch) addReader() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readers++
	w.idleTimer.Stop()
}

func (w *watch) removeReader() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readers--
	if w.readers == 0 {
		w.idleTimer.Reset(watchIdleTimeout)
	}
}
