package controltest

import (
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// The permissions that the fake checks, as they are for others.
const (
	mayRead  = 0o4
	mayWrite = 0o2
)

// node is a file, a directory or a symbolic link. It never changes: a write replaces it with a copy.
type node struct {
	// mode is as st_mode: the type and the permissions.
	mode, uid, gid uint32
	inode          uint64
	modified       time.Time
	// data is a file's content or a link's target.
	data       []byte
	attributes map[string]string
}

func (n *node) is(kind uint32) bool { return n != nil && n.mode&syscall.S_IFMT == kind }

func (n *node) allows(u user, permission uint32) bool {
	if n.uid == u.uid {
		permission <<= 6
	}
	return u.privileged || n.mode&permission != 0
}

// fileSystem is a guest's files, by their clean absolute paths. Its errors are those that the guest agent reports.
// The methods whose names end in Locked are called with the lock held.
type fileSystem struct {
	breakNextCut atomic.Bool

	monitor

	// image is the template's files. A node in nodes that is not the same node in image belongs to the writable layer.
	image     map[string]*node
	nodes     map[string]*node
	mounts    []*mount
	watches   map[string]*watch
	lastInode uint64
	lastWrite time.Time
}

func newFileSystem() *fileSystem {
	return &fileSystem{
		nodes:     map[string]*node{"/": {mode: syscall.S_IFDIR | 0o755, inode: 1, modified: time.Unix(0, 0)}},
		watches:   map[string]*watch{},
		lastInode: 1,
		lastWrite: time.Now(),
	}
}

func errNoFile(name string) error {
	return errdefs.New(errdefs.FileNotFound, "%q does not exist in the sandbox", name)
}

func errDenied(u user, name string) error {
	return errdefs.New(errdefs.PermissionDenied, "%q: permission denied for %s", name, u.name)
}

func errIsDirectory(name string) error {
	return errdefs.New(errdefs.Invalid, "%q is a directory", name)
}

func errNotDirectory(name string) error {
	return errdefs.New(errdefs.Invalid, "%q is not a directory", name)
}

func errExists(name string) error { return errdefs.New(errdefs.FileExists, "%q already exists", name) }

// within reports whether a path is dir or lies below it.
func within(dir, name string) bool {
	return name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/")
}

// walkOrder sorts each directory just before what it holds.
func walkOrder(a, b string) int {
	return strings.Compare(strings.ReplaceAll(a, "/", "\x00"), strings.ReplaceAll(b, "/", "\x00"))
}

// treeLocked lists a path and everything below it, in walkOrder.
func (f *fileSystem) treeLocked(dir string) []string {
	names := slices.SortedFunc(maps.Keys(f.nodes), walkOrder)
	return slices.DeleteFunc(names, func(name string) bool { return !within(dir, name) })
}

// resolveLocked follows the links in a path's directories, and in its last element if follow is set.
func (f *fileSystem) resolveLocked(name string, follow bool) string {
	linksLeft := 40
	var resolve func(name string, follow bool) string
	resolve = func(name string, follow bool) string {
		if name == "/" {
			return name
		}
		name = path.Join(resolve(path.Dir(name), true), path.Base(name))
		if !follow || !f.nodes[name].is(syscall.S_IFLNK) || linksLeft == 0 {
			return name
		}
		linksLeft--
		return resolve(joinPath(path.Dir(name), string(f.nodes[name].data)), true)
	}
	return resolve(joinPath("/", name), follow)
}

// find returns the node at a path, and the path with its links resolved.
func (f *fileSystem) find(name string, follow bool) (*node, string, error) {
	f.Lock()
	defer f.Unlock()
	resolved := f.resolveLocked(name, follow)
	if f.nodes[resolved] == nil {
		return nil, "", errNoFile(name)
	}
	return f.nodes[resolved], resolved, nil
}

// entry is a node with its path relative to a directory.
type entry struct {
	*node

	name string
}

// list returns everything below a directory, in walkOrder.
func (f *fileSystem) list(u user, dir string) ([]entry, error) {
	n, dir, err := f.find(dir, true)
	switch {
	case err != nil:
		return nil, err
	case !n.is(syscall.S_IFDIR):
		return nil, errNotDirectory(dir)
	case !n.allows(u, mayRead):
		return nil, errDenied(u, dir)
	}
	f.Lock()
	defer f.Unlock()
	var entries []entry
	for _, name := range f.treeLocked(dir) {
		if name != dir {
			entries = append(entries, entry{node: f.nodes[name], name: strings.TrimPrefix(name[len(dir):], "/")})
		}
	}
	return entries, nil
}

func (f *fileSystem) read(u user, name string) ([]byte, error) {
	n, _, err := f.find(name, true)
	switch {
	case err != nil:
		return nil, err
	case n.is(syscall.S_IFDIR):
		return nil, errIsDirectory(name)
	case !n.allows(u, mayRead):
		return nil, errDenied(u, name)
	}
	return n.data, nil
}

// write replaces a file's content, or creates the file and its parents. A nil mode keeps an existing file's mode.
func (f *fileSystem) write(u user, name string, data []byte, mode *uint32, attributes map[string]string) error {
	f.Lock()
	defer f.Unlock()
	name = f.resolveLocked(name, true)
	file := f.newNodeLocked(u, syscall.S_IFREG|0o644)
	old := f.nodes[name]
	if old != nil {
		file = new(*old)
		file.modified = time.Now()
	}
	file.data = data
	file.attributes = attributes
	if mode != nil {
		file.mode = syscall.S_IFREG | *mode
	}

	switch {
	case old == nil:
		return f.createLocked(u, name, file)
	case old.is(syscall.S_IFDIR):
		return errIsDirectory(name)
	case !old.allows(u, mayWrite):
		return errDenied(u, name)
	}
	return f.putLocked(name, file, guestpb.ChangeType_CHANGE_TYPE_WRITE)
}

func (f *fileSystem) symlink(u user, target, name string) error {
	f.Lock()
	defer f.Unlock()
	link := f.newNodeLocked(u, syscall.S_IFLNK|0o777)
	link.data = []byte(target)
	return f.createLocked(u, f.resolveLocked(name, false), link)
}

// mkdir creates a directory and its parents. It leaves an existing directory as it is.
func (f *fileSystem) mkdir(u user, name string, mode uint32) error {
	f.Lock()
	defer f.Unlock()
	name = f.resolveLocked(name, true)
	if f.nodes[name].is(syscall.S_IFDIR) {
		return nil
	}
	return f.createLocked(u, name, f.newNodeLocked(u, syscall.S_IFDIR|mode))
}

func (f *fileSystem) chmod(u user, name string, mode uint32) error {
	f.Lock()
	defer f.Unlock()
	name = f.resolveLocked(name, true)
	old := f.nodes[name]
	if old == nil {
		return errNoFile(name)
	}
	if old.uid != u.uid && !u.privileged {
		return errDenied(u, name)
	}
	changed := new(*old)
	changed.mode = old.mode&syscall.S_IFMT | mode
	return f.putLocked(name, changed, guestpb.ChangeType_CHANGE_TYPE_CHMOD)
}

func (f *fileSystem) move(u user, from, to string, overwrite bool) error {
	f.Lock()
	defer f.Unlock()
	from = f.resolveLocked(from, false)
	to = f.resolveLocked(to, false)
	if err := f.checkRemovableLocked(u, from); err != nil {
		return err
	}
	if f.nodes[to] != nil && !overwrite {
		return errExists(to)
	}
	if within(from, to) || within(to, from) {
		return errdefs.New(errdefs.Invalid, "%q cannot be moved to %q", from, to)
	}

	if err := f.deleteLocked(to, guestpb.ChangeType_CHANGE_TYPE_REMOVE); err != nil {
		return err
	}
	for _, name := range f.treeLocked(from) {
		if err := f.createLocked(u, to+name[len(from):], f.nodes[name]); err != nil {
			return err
		}
		u.privileged = true // only the top of the tree needs permission
	}
	return f.deleteLocked(from, guestpb.ChangeType_CHANGE_TYPE_RENAME)
}

func (f *fileSystem) remove(u user, name string, recursive bool) error {
	f.Lock()
	defer f.Unlock()
	name = f.resolveLocked(name, false)
	if err := f.checkRemovableLocked(u, name); err != nil {
		return err
	}
	if !recursive && len(f.treeLocked(name)) > 1 {
		return errdefs.New(errdefs.Conflict, "%q: the directory is not empty", name)
	}
	return f.deleteLocked(name, guestpb.ChangeType_CHANGE_TYPE_REMOVE)
}

func (f *fileSystem) sinceLastWrite() time.Duration {
	f.Lock()
	defer f.Unlock()
	return time.Since(f.lastWrite)
}

func (f *fileSystem) checkRemovableLocked(u user, name string) error {
	switch {
	case name == "/":
		return errdefs.New(errdefs.Invalid, "the root directory cannot be removed")
	case f.nodes[name] == nil:
		return errNoFile(name)
	case !f.nodes[path.Dir(name)].allows(u, mayWrite):
		return errDenied(u, name)
	}
	return nil
}

func (f *fileSystem) newNodeLocked(u user, mode uint32) *node {
	f.lastInode++
	return &node{mode: mode, uid: u.uid, gid: u.uid, inode: f.lastInode, modified: time.Now()}
}

// createLocked adds a node at a path that must be free, and creates its parents.
func (f *fileSystem) createLocked(u user, name string, n *node) error {
	if f.nodes[name] != nil {
		return errExists(name)
	}
	dir := path.Dir(name)
	if f.nodes[dir] == nil {
		if err := f.createLocked(u, dir, f.newNodeLocked(u, syscall.S_IFDIR|0o755)); err != nil {
			return err
		}
	}
	if !f.nodes[dir].is(syscall.S_IFDIR) {
		return errNotDirectory(dir)
	}
	if !f.nodes[dir].allows(u, mayWrite) {
		return errDenied(u, name)
	}
	return f.putLocked(name, n, guestpb.ChangeType_CHANGE_TYPE_CREATE)
}

// putLocked and deleteLocked make every change that a user asks for, so that volumes and watches see them all.
func (f *fileSystem) putLocked(name string, n *node, change guestpb.ChangeType) error {
	if m := f.mountOfLocked(name); m != nil {
		if err := m.put(name, n); err != nil {
			return volumeError(name, err)
		}
	}
	f.nodes[name] = n
	f.recordLocked(name, change)
	return nil
}

func (f *fileSystem) deleteLocked(name string, change guestpb.ChangeType) error {
	if f.nodes[name] == nil {
		return nil
	}
	if m := f.mountOfLocked(name); m != nil {
		if err := m.remove(name); err != nil {
			return volumeError(name, err)
		}
	}
	f.dropTreeLocked(name)
	f.recordLocked(name, change)
	return nil
}

func (f *fileSystem) dropTreeLocked(dir string) {
	maps.DeleteFunc(f.nodes, func(name string, _ *node) bool { return within(dir, name) })
}

func volumeError(name string, err error) error {
	if errors.Is(err, syscall.ENOSPC) {
		return errdefs.New(errdefs.DiskFull, "%q: the volume is full", name)
	}
	return errdefs.New(errdefs.PermissionDenied, "%q: %v", name, err)
}
