package undo

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const noFD = -1

// stager builds the wanted files in the staging directory.
type stager struct {
	*undo

	files   cursor
	sources cursor

	// current is the regular file whose content is arriving. It is open as fd, and has been written up to end.
	current *edit
	fd      int
	end     int64
}

// stage reads all the edits, and builds each wanted file under a number in the staging directory.
func (u *undo) stage(frames io.Reader) error {
	s := &stager{undo: u, files: cursor{root: u.root}, sources: cursor{root: u.root}, fd: noFD}
	defer s.close()

	in := bufio.NewReaderSize(frames, 256<<10)
	for {
		frame := &guestpb.UndoFrame{}
		if err := protodelim.UnmarshalFrom(in, frame); err != nil {
			return fmt.Errorf("read the undo's edits: %w", err)
		}
		var err error
		switch {
		case frame.GetEnd():
			return s.finish()
		case frame.GetEdit() != nil:
			err = s.start(frame.GetEdit())
		default:
			err = s.write(frame.GetOffset(), frame.GetData())
		}
		if err != nil {
			return err
		}
	}
}

func (s *stager) close() {
	if s.fd != noFD {
		_ = unix.Close(s.fd)
	}
	s.files.close()
	s.sources.close()
}

func (s *stager) start(message *guestpb.UndoEdit) error {
	if err := s.finishFile(); err != nil {
		return err
	}

	e := &edit{UndoEdit: message, path: string(message.GetPath())}
	if parent := s.byPath[path.Dir(e.path)]; parent != nil && parent.replaces() {
		e.top = parent.top
		e.staged = parent.staged + "/" + path.Base(e.path)
	} else {
		e.top = e
		e.staged = guestapi.UndoDir + "/" + strconv.Itoa(len(s.edits))
	}
	s.edits = append(s.edits, e)
	s.byPath[e.path] = e

	if !e.replaces() || e.GetWanted() == nil {
		return nil
	}
	return stageError(e, s.create(e))
}

func stageError(e *edit, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("stage %q: %w", e.path, err)
}

// create makes the wanted file. A regular file stays open for its content. Hard links are left for finish.
func (s *stager) create(e *edit) error {
	if len(e.GetSource()) > 0 {
		return nil
	}
	at, err := s.files.find(e.staged)
	if err != nil {
		return err
	}

	wanted := e.GetWanted()
	switch fileType := wanted.GetMode() & unix.S_IFMT; fileType {
	case unix.S_IFDIR:
		return os.NewSyscallError("mkdir", unix.Mkdirat(at.dirFD, at.name, 0o700))
	case unix.S_IFREG:
		fd, err := unix.Openat(at.dirFD, at.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
		if err != nil {
			return os.NewSyscallError("open", err)
		}
		s.current = e
		s.fd = fd
		s.end = 0
		return nil
	case unix.S_IFLNK:
		err = os.NewSyscallError("symlink", unix.Symlinkat(string(wanted.GetTarget()), at.dirFD, at.name))
	default:
		err = os.NewSyscallError("mknod", unix.Mknodat(at.dirFD, at.name, fileType|0o600, int(wanted.GetDevice())))
	}
	if err != nil {
		return err
	}
	return s.describe(e)
}

func (s *stager) write(offset int64, data []byte) error {
	if s.current == nil {
		return errors.New("the undo has content that belongs to no file")
	}
	for len(data) > 0 {
		n, err := unix.Pwrite(s.fd, data, offset)
		if err != nil {
			return stageError(s.current, os.NewSyscallError("write", err))
		}
		data = data[n:]
		offset += int64(n)
	}
	s.end = offset
	return nil
}

func (s *stager) finishFile() error {
	e := s.current
	if e == nil {
		return nil
	}
	if size := e.GetWanted().GetSize(); s.end < size {
		// This makes the hole at the end of the file.
		if err := unix.Ftruncate(s.fd, size); err != nil {
			return stageError(e, os.NewSyscallError("truncate", err))
		}
	}

	err := unix.Close(s.fd)
	s.current = nil
	s.fd = noFD
	if err != nil {
		return stageError(e, os.NewSyscallError("close", err))
	}
	return stageError(e, s.describe(e))
}

// describe gives a staged file its metadata.
func (s *stager) describe(e *edit) error {
	at, err := s.files.find(e.staged)
	if err != nil {
		return err
	}
	if err := setMetadata(at, e.GetWanted(), nil); err != nil {
		return err
	}
	if e.GetTouch() {
		return nil // The file has just been written.
	}
	return setTimes(at, e.GetWanted())
}

// finish does what needs all the edits to have arrived.
func (s *stager) finish() error {
	if err := s.finishFile(); err != nil {
		return err
	}

	for _, e := range s.edits {
		if len(e.GetSource()) == 0 {
			continue
		}
		source := s.byPath[string(e.GetSource())]
		if source == nil {
			return fmt.Errorf("the undo has no edit for %q", e.GetSource())
		}
		if !e.replaces() {
			source.moved = true
		} else if err := s.link(e, source); err != nil {
			return stageError(e, err)
		}
	}

	// A directory gets its metadata after its contents, which would change its time and inherit its default ACL.
	for _, e := range slices.Backward(s.edits) {
		if e.replaces() && isType(e.GetWanted(), unix.S_IFDIR) {
			if err := s.describe(e); err != nil {
				return stageError(e, err)
			}
		}
	}
	return nil
}

// link stages a hard link to a file that is either staged too, or live and staying.
func (s *stager) link(e, source *edit) error {
	existing := source.path
	if source.replaces() {
		existing = source.staged
	}
	to, err := s.files.find(e.staged)
	if err != nil {
		return err
	}
	from, err := s.sources.find(existing)
	if err == nil {
		err = os.NewSyscallError("link", unix.Linkat(from.dirFD, from.name, to.dirFD, to.name, 0))
	}
	if source.replaces() {
		return err
	}

	// If the live file has gone or become a directory, the check will report the conflict.
	if fsat.IsGone(err) || errors.Is(err, unix.EPERM) {
		source.linked = noInode
		return nil
	}
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	if err := fsat.Lstat(to.dirFD, to.name, &stat); err != nil {
		return err
	}
	if source.linked == 0 { // A file that is replaced after the first link no longer matches that link.
		source.linked = stat.Ino
	}
	return nil
}
