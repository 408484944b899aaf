package overlay

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// noFD stands in for the descriptor of an entry that is not open.
const noFD = -1

// restore writes a snapshot's entries into the guest's root. It writes through the overlay, which makes its own
// whiteouts. Files that the template's start command has written are kept, unless the snapshot has the same name.
func restore(in *layerstream.Reader) error {
	r := &restorer{linkTargets: map[uint64]string{}}
	readErr := r.applyFrames(in)
	finishErr := r.finishDownTo(0)
	return errors.Join(readErr, finishErr)
}

type restorer struct {
	// stack has the directories from the root down to the current entry, and then that entry.
	stack []*openEntry
	// linkTargets has the path at which each hard-linked file was first restored, by its inode in the snapshot.
	linkTargets map[uint64]string
}

// openEntry is an entry that has been started. It is finished once its content or its children have been written.
type openEntry struct {
	entry *snapshotpb.Entry
	// parentFD and name locate the entry. parentFD is noFD if the parent was skipped.
	parentFD int
	name     string
	// skipped is set if nothing has been created for the entry, so that there is nothing to finish.
	skipped bool
	// fd is open for a directory, and for a regular file whose content is being written.
	fd int
	// size is how much of a regular file's content has been seen.
	size int64
}

func (o *openEntry) fileType() uint32 { return o.entry.GetMode() & unix.S_IFMT }

// wrapError adds the entry's path to an error. It returns nil for nil.
func (o *openEntry) wrapError(err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: "restore", Path: "/" + string(o.entry.GetPath()), Err: err}
}

func (r *restorer) applyFrames(in *layerstream.Reader) error {
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}

		if frame.Kind == layerstream.Entry {
			err = r.startEntry(frame.Entry)
		} else {
			err = r.writeContent(frame)
		}
		if err != nil {
			return err
		}
	}
}

// writeContent applies a Data frame or a Hole frame to the current entry.
func (r *restorer) writeContent(frame layerstream.Frame) error {
	if len(r.stack) == 0 {
		return errors.New("the layer stream has content before its first entry")
	}
	current := r.stack[len(r.stack)-1]
	offset := current.size
	current.size += frame.Length
	if current.fd == noFD {
		return nil
	}

	for data := frame.Data; len(data) > 0; {
		n, err := unix.Pwrite(current.fd, data, offset)
		if err != nil {
			return current.wrapError(err)
		}
		data = data[n:]
		offset += int64(n)
	}
	return nil
}

// startEntry finishes the open entries that are not ancestors of the new entry, and creates the new entry.
func (r *restorer) startEntry(entry *snapshotpb.Entry) error {
	relativePath := string(entry.GetPath())
	o := &openEntry{entry: entry, parentFD: unix.AT_FDCWD, name: "/", fd: noFD}
	if relativePath != "" {
		depth := strings.Count(relativePath, "/") + 1
		if err := r.finishDownTo(depth); err != nil {
			return err
		}
		if len(r.stack) != depth {
			return o.wrapError(unix.ENOENT) // The stream has left out the entry's parent.
		}
		o.parentFD = r.stack[depth-1].fd
		o.name = path.Base(relativePath)
	}

	r.stack = append(r.stack, o)
	if shouldSkip(o) {
		o.skipped = true
		return nil
	}
	return o.wrapError(r.createOrReplace(o))
}

func shouldSkip(o *openEntry) bool {
	name := "/" + string(o.entry.GetPath())
	if o.parentFD == noFD || name == guestapi.UndoDir || slices.Contains(rootfs.SystemMounts, name) {
		return true
	}
	// For a file that Paddock manages, such as /etc/hostname, this guest's own version is the right one.
	return o.entry.GetManaged() && fsat.Lstat(o.parentFD, o.name, &unix.Stat_t{}) == nil
}

// createOrReplace creates an entry in place of whatever has its name, except that it merges into an existing directory.
func (r *restorer) createOrReplace(o *openEntry) error {
	entry := o.entry
	if o.fileType() == unix.S_IFDIR && !entry.GetOpaque() {
		if fd, err := fsat.OpenDir(o.parentFD, o.name); err == nil {
			o.fd = fd
			return nil
		}
	}
	if entry.GetRemoved() {
		o.skipped = true
		return os.RemoveAll(fsat.Path(o.parentFD, o.name))
	}

	err := r.create(o)
	if errors.Is(err, unix.EEXIST) {
		if err := os.RemoveAll(fsat.Path(o.parentFD, o.name)); err != nil {
			return err
		}
		err = r.create(o)
	}
	if err != nil {
		return err
	}

	if _, known := r.linkTargets[entry.GetInode()]; entry.GetLinked() && !known {
		r.linkTargets[entry.GetInode()] = "/" + string(entry.GetPath())
	}
	return nil
}

// create creates an entry with private permissions, which finish replaces. It fails with EEXIST if the name is taken.
func (r *restorer) create(o *openEntry) error {
	entry := o.entry
	if linkTarget, known := r.linkTargets[entry.GetInode()]; entry.GetLinked() && known {
		return hardLink(linkTarget, o.parentFD, o.name)
	}

	switch o.fileType() {
	case unix.S_IFDIR:
		if err := unix.Mkdirat(o.parentFD, o.name, 0o700); err != nil {
			return os.NewSyscallError("mkdir", err)
		}
		var err error
		o.fd, err = fsat.OpenDir(o.parentFD, o.name)
		return err
	case unix.S_IFREG:
		fd, err := unix.Openat(o.parentFD, o.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return os.NewSyscallError("open", err)
		}
		o.fd = fd
		return nil
	case unix.S_IFLNK:
		return os.NewSyscallError("symlink", unix.Symlinkat(string(entry.GetTarget()), o.parentFD, o.name))
	default:
		return os.NewSyscallError("mknod", unix.Mknodat(o.parentFD, o.name, o.fileType()|0o600, int(entry.GetDevice())))
	}
}

// hardLink gives the file at an absolute path another name. It opens the path one directory at a time, because the path
// may be longer than PATH_MAX.
func hardLink(existing string, parentFD int, name string) error {
	components := strings.Split(existing, "/")
	dirFD, err := fsat.OpenDir(unix.AT_FDCWD, "/")
	if err != nil {
		return err
	}
	for _, component := range components[1 : len(components)-1] {
		childFD, err := fsat.OpenDir(dirFD, component)
		_ = unix.Close(dirFD)
		if err != nil {
			return err
		}
		dirFD = childFD
	}
	defer unix.Close(dirFD)
	return os.NewSyscallError("link", unix.Linkat(dirFD, components[len(components)-1], parentFD, name, 0))
}

// finishDownTo finishes open entries until depth of them are left. After an error it still closes the rest.
func (r *restorer) finishDownTo(depth int) error {
	var firstErr error
	for len(r.stack) > depth {
		o := r.stack[len(r.stack)-1]
		r.stack = r.stack[:len(r.stack)-1]
		if !o.skipped && firstErr == nil {
			firstErr = o.wrapError(o.finish())
		}
		if o.fd != noFD {
			_ = unix.Close(o.fd)
		}
	}
	return firstErr
}

// finish sets an entry's size and metadata. It must come after the entry's content or children have been written, since
// that changes its times. The owner is set first, because a change of owner clears set-ID bits and file capabilities.
func (o *openEntry) finish() error {
	entry := o.entry
	if o.fileType() == unix.S_IFREG && o.fd != noFD {
		// This creates any hole at the end of the file.
		if err := unix.Ftruncate(o.fd, o.size); err != nil {
			return os.NewSyscallError("truncate", err)
		}
	}
	err := unix.Fchownat(o.parentFD, o.name, int(entry.GetUid()), int(entry.GetGid()), unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return os.NewSyscallError("chown", err)
	}
	if err := o.setAttributes(); err != nil {
		return err
	}
	if o.fileType() != unix.S_IFLNK {
		if err := unix.Fchmodat(o.parentFD, o.name, entry.GetMode()&^unix.S_IFMT, 0); err != nil {
			return os.NewSyscallError("chmod", err)
		}
	}

	times := []unix.Timespec{unix.NsecToTimespec(entry.GetAccessed()), unix.NsecToTimespec(entry.GetModified())}
	return os.NewSyscallError("utimensat", unix.UtimesNanoAt(o.parentFD, o.name, times, unix.AT_SYMLINK_NOFOLLOW))
}

func (o *openEntry) setAttributes() error {
	for _, attribute := range o.entry.GetAttributes() {
		file := o.name
		if o.parentFD != unix.AT_FDCWD {
			file = fsat.Path(o.parentFD, o.name)
		}
		if err := unix.Lsetxattr(file, string(attribute.GetName()), attribute.GetValue(), 0); err != nil {
			return fmt.Errorf("set the attribute %q: %w", attribute.GetName(), err)
		}
	}
	return nil
}
