package overlay

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// applier writes entries through the overlay, which makes its own whiteouts.
// What the template's start has written stays, unless the snapshot has that name too.
type applier struct {
	// open has the folders that lead to the last entry, and then that one.
	open []*node
	// firstNames has the path of each file that has several.
	firstNames map[uint64]string
}

// node is an entry that is being written.
type node struct {
	entry  *snapshotpb.Entry
	parent int
	name   string
	// fd is -1 unless it is a folder or a file. A node that is skipped has no name.
	fd     int
	offset int64
}

func apply(in *layerstream.Reader) (err error) {
	a := &applier{firstNames: map[uint64]string{}}
	for err == nil {
		var frame layerstream.Frame
		if frame, err = in.Next(); err == nil {
			err = a.take(frame)
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return errors.Join(err, a.closeTo(0))
}

func (a *applier) take(frame layerstream.Frame) error {
	if frame.Kind == layerstream.Entry {
		return a.begin(frame.Entry)
	}
	if len(a.open) == 0 {
		return errors.New("there is content before any entry")
	}
	n := a.open[len(a.open)-1]
	for data := frame.Data; len(data) > 0 && n.fd >= 0; {
		written, err := unix.Pwrite(n.fd, data, n.offset+int64(len(frame.Data)-len(data)))
		if err != nil {
			return n.blame(err)
		}
		data = data[written:]
	}
	n.offset += frame.Length
	return nil
}

func (n *node) blame(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "restore", Path: "/" + string(n.entry.GetPath()), Err: err}
}

func (a *applier) begin(e *snapshotpb.Entry) error {
	name := string(e.GetPath())
	n := &node{entry: e, parent: unix.AT_FDCWD, name: "/", fd: -1}
	if name != "" {
		depth := strings.Count(name, "/") + 1
		if err := a.closeTo(depth); err != nil || len(a.open) != depth {
			return cmp.Or(err, n.blame(unix.ENOENT))
		}
		n.parent = a.open[depth-1].fd
		n.name = path.Base(name)
	}
	a.open = append(a.open, n)
	var stat unix.Stat_t
	// What Paddock manages is right as this guest has it.
	if n.parent == -1 || slices.Contains(rootfs.Mounted, "/"+name) || e.GetManaged() && unix.Fstatat(n.parent, n.name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		n.name = ""
		return nil
	}
	return n.blame(a.create(n))
}

func (a *applier) create(n *node) (err error) {
	e := n.entry
	kind := n.entry.GetMode() & unix.S_IFMT
	if kind == unix.S_IFDIR && !e.GetOpaque() {
		if n.fd, err = openDir(n.parent, n.name); err == nil {
			return nil
		}
	}
	if err = a.make(n); errors.Is(err, unix.EEXIST) {
		if err = os.RemoveAll(within(n.parent, n.name)); err == nil && !e.GetRemoved() {
			err = a.make(n)
		}
	}
	if e.GetRemoved() {
		n.name = ""
	} else if _, known := a.firstNames[e.GetInode()]; e.GetLinked() && !known {
		a.firstNames[e.GetInode()] = "/" + string(e.GetPath())
	}
	return err
}

// make fails with EEXIST if something is in the way.
func (a *applier) make(n *node) (err error) {
	switch e, kind := n.entry, n.entry.GetMode()&unix.S_IFMT; {
	case e.GetRemoved():
		return unix.EEXIST
	case e.GetLinked() && a.firstNames[e.GetInode()] != "":
		return link(a.firstNames[e.GetInode()], n)
	case kind == unix.S_IFDIR:
		if err = unix.Mkdirat(n.parent, n.name, 0o700); err == nil {
			n.fd, err = openDir(n.parent, n.name)
		}
	case kind == unix.S_IFREG:
		n.fd, err = unix.Openat(n.parent, n.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	case kind == unix.S_IFLNK:
		err = unix.Symlinkat(string(e.GetTarget()), n.parent, n.name)
	default:
		err = unix.Mknodat(n.parent, n.name, kind|0o600, int(e.GetDevice()))
	}
	return err
}

// link goes to the first name step by step, since its path may be longer than a system call takes.
func link(first string, n *node) error {
	steps := strings.Split(first, "/")
	dir, err := openDir(unix.AT_FDCWD, "/")
	for _, step := range steps[1 : len(steps)-1] {
		if parent := dir; err == nil {
			dir, err = openDir(parent, step)
			_ = unix.Close(parent)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.Linkat(dir, steps[len(steps)-1], n.parent, n.name, 0)
}

func (a *applier) closeTo(depth int) (err error) {
	for len(a.open) > depth {
		n := a.open[len(a.open)-1]
		a.open = a.open[:len(a.open)-1]
		if n.name != "" && err == nil {
			err = n.blame(n.finish())
		}
		if n.fd >= 0 {
			_ = unix.Close(n.fd)
		}
	}
	return err
}

// finish comes after all that a node holds, which would change its times. The
// owner comes first, since a change of owner drops set-ID bits and capabilities.
func (n *node) finish() (err error) {
	e := n.entry
	if e.GetMode()&unix.S_IFMT == unix.S_IFREG && n.fd >= 0 {
		err = unix.Ftruncate(n.fd, n.offset)
	}
	err = cmp.Or(err, unix.Fchownat(n.parent, n.name, int(e.GetUid()), int(e.GetGid()), unix.AT_SYMLINK_NOFOLLOW))
	for _, attribute := range e.GetAttributes() {
		name := n.name
		if n.parent != unix.AT_FDCWD {
			name = within(n.parent, n.name)
		}
		err = cmp.Or(err, unix.Lsetxattr(name, string(attribute.GetName()), attribute.GetValue(), 0))
	}
	if e.GetMode()&unix.S_IFMT != unix.S_IFLNK {
		err = cmp.Or(err, unix.Fchmodat(n.parent, n.name, e.GetMode()&^unix.S_IFMT, 0))
	}
	times := []unix.Timespec{unix.NsecToTimespec(e.GetAccessed()), unix.NsecToTimespec(e.GetModified())}
	return cmp.Or(err, unix.UtimesNanoAt(n.parent, n.name, times, unix.AT_SYMLINK_NOFOLLOW))
}
