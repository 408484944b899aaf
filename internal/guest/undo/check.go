package undo

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	// clockTick is longer than the steps in which a kernel's file times advance. A file that changed more recently
	// could change again and keep its ctime.
	clockTick = 20 * time.Millisecond
	// maxConflictText is how many bytes of an error's message name conflicts. Any more conflicts are only counted.
	maxConflictText = 2000
	// noInode matches no file.
	noInode = math.MaxUint64
)

// version tells whether a file has changed since it was last looked at.
type version struct {
	inode uint64
	ctime unix.Timespec
}

// checker compares the live files with what the step left.
type checker struct {
	*undo

	files  cursor
	buffer []byte
	digest *guestapi.Digest
	// rootDevice is the device of the root file system's directories.
	rootDevice uint64
	// writers has the PID of a process for each file to be discarded that is open for writing.
	writers map[string]int

	// conflicts has a description of each conflict, and conflicting has their paths.
	conflicts   []string
	conflicting map[string]bool
}

// check returns a Conflict error that names the files if later work has touched any of them. A change to a file's
// times alone does not count.
func (u *undo) check(ctx context.Context) error {
	c := &checker{
		undo:        u,
		files:       cursor{root: u.root},
		buffer:      make([]byte, 256<<10),
		digest:      guestapi.NewDigest(),
		conflicting: map[string]bool{},
	}
	defer c.files.close()

	var root unix.Stat_t
	if err := unix.Stat(u.root+"/", &root); err != nil {
		return fmt.Errorf("describe the root directory: %w", err)
	}
	c.rootDevice = root.Dev

	var err error
	c.writers, err = process.Writers(func(file string) bool {
		file, inRoot := strings.CutPrefix(file, u.root)
		return inRoot && u.byPath[file] != nil && u.byPath[file].discards()
	})
	if err != nil {
		return fmt.Errorf("find the files that are being written: %w", err)
	}

	for _, e := range u.edits {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.checkEdit(e); err != nil {
			return fmt.Errorf("check %q: %w", e.path, err)
		}
	}
	return c.result()
}

func (c *checker) checkEdit(e *edit) error {
	if e.top != e && e.GetExpected() == nil {
		return nil // The file comes back within a directory, which has been checked.
	}
	at, err := c.files.find(e.path)
	if parent, ok := errors.AsType[*fs.PathError](err); ok && fsat.IsGone(err) {
		c.conflict(parent.Path, "is no longer a directory")
		return nil
	}
	if err != nil {
		return err
	}
	if e.top == e {
		var parent unix.Stat_t
		if err := unix.Fstat(at.dirFD, &parent); err != nil {
			return os.NewSyscallError("stat", err)
		}
		if parent.Dev != c.rootDevice {
			c.conflict(e.path, "is hidden by a mount")
			return nil
		}
	}

	err = c.checkFile(e, at)
	if !fsat.IsGone(err) {
		return err
	}
	if e.GetExpected() != nil {
		c.conflict(e.path, "was deleted")
	}
	return nil
}

func (c *checker) checkFile(e *edit, at place) error {
	e.kept = false
	settled := time.Now().Add(-clockTick)
	var stat unix.Stat_t
	if err := fsat.Lstat(at.dirFD, at.name, &stat); err != nil {
		return err
	}
	if e.GetExpected() == nil {
		c.conflict(e.path, "was created")
		return nil
	}
	if pid, isWritten := c.writers[c.root+e.path]; isWritten {
		return c.checkWritten(e, at, pid)
	}
	isDir := stat.Mode&unix.S_IFMT == unix.S_IFDIR
	if isDir && stat.Dev != c.rootDevice {
		c.conflict(e.path, "is hidden by a mount")
		return nil
	}

	now := version{inode: stat.Ino, ctime: stat.Ctim}
	if now == e.checked {
		return nil
	}
	same, err := c.isAsExpected(e, at, &stat)
	if err != nil {
		return err
	}
	if !same {
		c.conflict(e.path, "was changed")
		return nil
	}
	if isDir && e.replaces() {
		if err := c.checkNoNewFiles(e, at); err != nil {
			return err
		}
	}
	if time.Unix(stat.Ctim.Unix()).Before(settled) {
		e.checked = now
	}
	return nil
}

// checkWritten deals with a file that a process has open for writing. Replacing the file would silently lose whatever
// the process writes next, so that is a conflict. The exception is a file that has only grown, such as a server's log.
// It is left alone, or else no step could be undone while that server runs.
func (c *checker) checkWritten(e *edit, at place, pid int) error {
	isLog, err := c.hasOnlyGrown(e, at)
	if err != nil {
		return err
	}
	if isLog {
		e.kept = true
		return nil
	}
	program := "a process"
	if info, ok := process.Inspect(pid); ok {
		program = path.Base(info.Argv[0])
	}
	c.conflict(e.path, fmt.Sprintf("is open for writing in %.40s, PID %d", program, pid))
	return nil
}

func (c *checker) hasOnlyGrown(e *edit, at place) (bool, error) {
	size := e.GetWanted().GetSize()
	bothRegular := isType(e.GetWanted(), unix.S_IFREG) && isType(e.GetExpected(), unix.S_IFREG)
	if !bothRegular || size >= e.GetExpected().GetSize() || len(e.GetSource()) > 0 {
		return false, nil
	}
	live, err := c.digestOf(at, size)
	if err != nil {
		return false, err
	}
	stagedAt, err := c.files.find(e.staged)
	if err != nil {
		return false, err
	}
	staged, err := c.digestOf(stagedAt, size)
	return bytes.Equal(live, staged), err
}

func (c *checker) isAsExpected(e *edit, at place, stat *unix.Stat_t) (bool, error) {
	expected := e.GetExpected()
	if stat.Mode != expected.GetMode() || stat.Uid != expected.GetUid() || stat.Gid != expected.GetGid() {
		return false, nil
	}
	if e.linked != 0 && e.linked != stat.Ino {
		return false, nil
	}
	attributes, err := readAttributes(at, c.buffer)
	if err != nil {
		return false, err
	}
	sameAttribute := func(a, b *guestpb.FileAttribute) bool { return proto.Equal(a, b) }
	if !slices.EqualFunc(attributes, expected.GetAttributes(), sameAttribute) {
		return false, nil
	}

	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		if stat.Size != expected.GetSize() {
			return false, nil
		}
		digestOf := c.digestOf
		if guestapi.MayBeGitIndex(e.path, stat.Size) {
			digestOf = c.digestOfGitIndex
		}
		digest, err := digestOf(at, stat.Size)
		return bytes.Equal(digest, expected.GetDigest()), err
	case unix.S_IFLNK:
		n, err := unix.Readlinkat(at.dirFD, at.name, c.buffer)
		if err != nil {
			return false, os.NewSyscallError("readlink", err)
		}
		return bytes.Equal(c.buffer[:n], expected.GetTarget()), nil
	case unix.S_IFBLK, unix.S_IFCHR:
		return stat.Rdev == expected.GetDevice(), nil
	default:
		return true, nil
	}
}

// digestOf returns the digest of the first size bytes of a regular file.
func (c *checker) digestOf(at place, size int64) ([]byte, error) {
	fd, err := unix.Openat(at.dirFD, at.name, readFlags, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	defer unix.Close(fd)

	// A file that takes one read is not worth a search for holes.
	dataEnd := min(size, int64(len(c.buffer)))
	for offset := int64(0); offset < size; {
		if offset >= dataEnd {
			offset, dataEnd = sparse.NextData(fd, offset, size)
			continue
		}
		n, err := unix.Pread(fd, c.buffer[:min(int64(len(c.buffer)), dataEnd-offset)], offset)
		if err != nil {
			c.digest.Finish()
			return nil, os.NewSyscallError("read", err)
		}
		if n == 0 {
			break // The file has shrunk, so the next check will see another size.
		}
		c.digest.Add(offset, c.buffer[:n])
		offset += int64(n)
	}
	return c.digest.Finish(), nil
}

func (c *checker) digestOfGitIndex(at place, size int64) ([]byte, error) {
	fd, err := unix.Openat(at.dirFD, at.name, readFlags, 0)
	if err != nil {
		return nil, os.NewSyscallError("open", err)
	}
	file := os.NewFile(uintptr(fd), at.name)
	defer file.Close()

	content, err := io.ReadAll(io.LimitReader(file, size))
	if err != nil {
		return nil, fmt.Errorf("read Git's index: %w", err)
	}
	c.digest.Add(0, guestapi.ClearGitCache(content))
	return c.digest.Finish(), nil
}

// checkNoNewFiles looks for later work in a directory that the undo would remove.
func (c *checker) checkNoNewFiles(dir *edit, at place) error {
	dirFD, err := fsat.OpenDir(at.dirFD, at.name)
	if err != nil {
		return err
	}
	defer unix.Close(dirFD)
	names, err := fsat.ReadNames(dirFD, c.buffer)
	if err != nil {
		return err
	}
	for _, name := range names {
		file := dir.path + "/" + name
		if e := c.byPath[file]; e == nil || e.GetExpected() == nil {
			c.conflict(file, "was created")
		}
	}
	return nil
}

// conflict records a conflict, unless the path already has one.
func (c *checker) conflict(file, reason string) {
	if !c.conflicting[file] {
		c.conflicting[file] = true
		c.conflicts = append(c.conflicts, fmt.Sprintf("%.300q %s", file, reason))
	}
}

func (c *checker) result() error {
	if len(c.conflicts) == 0 {
		return nil
	}
	var text strings.Builder
	for i, conflict := range c.conflicts {
		if text.Len() > maxConflictText {
			fmt.Fprintf(&text, "\n  and %d more", len(c.conflicts)-i)
			break
		}
		text.WriteString("\n  " + conflict)
	}
	return errdefs.New(errdefs.Conflict, "nothing was undone, because later work has touched the same files:%s", &text)
}
