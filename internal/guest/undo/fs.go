package undo

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const readFlags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOATIME | unix.O_CLOEXEC

// place is a name in an open directory.
type place struct {
	dirFD int
	name  string
}

// cursor turns paths into places. It opens one directory at a time, so it follows no symbolic link, and a path may be
// longer than PATH_MAX. It keeps the latest path's directories open, since the next path usually shares them.
type cursor struct {
	root string
	// fds has the root and then a descriptor for each of names.
	fds   []int
	names []string
}

// find returns the place of an absolute path, which is valid until the next call. If a parent cannot be opened, the
// error is an *fs.PathError with that parent's path.
func (c *cursor) find(file string) (place, error) {
	if len(c.fds) == 0 {
		fd, err := fsat.OpenDir(unix.AT_FDCWD, c.root+"/")
		if err != nil {
			return place{}, fmt.Errorf("open the root directory: %w", err)
		}
		c.fds = []int{fd}
	}
	if file == "/" {
		return place{dirFD: c.fds[0], name: "."}, nil
	}

	parents := strings.Split(file, "/")
	parents = parents[1 : len(parents)-1]
	shared := 0
	for shared < min(len(parents), len(c.names)) && parents[shared] == c.names[shared] {
		shared++
	}
	c.closeFrom(shared + 1)
	c.names = c.names[:shared]

	for _, name := range parents[shared:] {
		fd, err := fsat.OpenDir(c.fds[len(c.fds)-1], name)
		if err != nil {
			parent := "/" + strings.Join(parents[:len(c.names)+1], "/")
			return place{}, &fs.PathError{Op: "open", Path: parent, Err: errors.Unwrap(err)}
		}
		c.fds = append(c.fds, fd)
		c.names = append(c.names, name)
	}
	return place{dirFD: c.fds[len(c.fds)-1], name: path.Base(file)}, nil
}

func (c *cursor) closeFrom(index int) {
	for _, fd := range c.fds[index:] {
		_ = unix.Close(fd)
	}
	c.fds = c.fds[:index]
}

func (c *cursor) close() { c.closeFrom(0) }

func isType(state *guestpb.FileState, fileType uint32) bool {
	return state.GetMode()&unix.S_IFMT == fileType
}

// setMetadata gives a file the owner, attributes and mode of a state, and removes the attributes in old. The owner
// comes first, because a change of owner clears set-ID bits and file capabilities.
func setMetadata(at place, state *guestpb.FileState, old []*guestpb.FileAttribute) error {
	err := unix.Fchownat(at.dirFD, at.name, int(state.GetUid()), int(state.GetGid()), unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return os.NewSyscallError("chown", err)
	}

	for _, attribute := range old {
		err := unix.Lremovexattr(fsat.Path(at.dirFD, at.name), string(attribute.GetName()))
		if err != nil && !errors.Is(err, unix.ENODATA) {
			return fmt.Errorf("remove the attribute %q: %w", attribute.GetName(), err)
		}
	}
	for _, attribute := range state.GetAttributes() {
		// A template's file can have an attribute that this kernel does not support, and so never showed.
		err := unix.Lsetxattr(fsat.Path(at.dirFD, at.name), string(attribute.GetName()), attribute.GetValue(), 0)
		if err != nil && !errors.Is(err, unix.EOPNOTSUPP) {
			return fmt.Errorf("set the attribute %q: %w", attribute.GetName(), err)
		}
	}

	if isType(state, unix.S_IFLNK) {
		return nil
	}
	return os.NewSyscallError("chmod", unix.Fchmodat(at.dirFD, at.name, state.GetMode()&^unix.S_IFMT, 0))
}

func setTimes(at place, state *guestpb.FileState) error {
	times := []unix.Timespec{unix.NsecToTimespec(state.GetAccessed()), unix.NsecToTimespec(state.GetModified())}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(at.dirFD, at.name, times, unix.AT_SYMLINK_NOFOLLOW))
}

// readAttributes returns a file's extended attributes, sorted by name. buffer is scratch space of at least 64 KiB.
func readAttributes(at place, buffer []byte) (attributes []*guestpb.FileAttribute, err error) {
	err = fsat.ReadAttributes(at.dirFD, at.name, buffer, func(name string, value []byte) {
		if !rootfs.IsOverlayAttribute(name) {
			attributes = append(attributes, &guestpb.FileAttribute{Name: []byte(name), Value: bytes.Clone(value)})
		}
	})
	return attributes, err
}
