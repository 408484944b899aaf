package commands

import (
	"cmp"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// stdio is both ends of a command's standard streams.
type stdio struct {
	terminal bool
	child    []*os.File
	// input is nil when the command reads from /dev/null.
	input   *os.File
	outputs []*os.File
}

// openStdio returns what it has opened even when it fails.
func openStdio(req *guestpb.StartRequest, user *users.User) (*stdio, error) {
	s := &stdio{terminal: req.GetTerminal() != nil}
	var err error
	if s.terminal {
		err = s.openTerminal(req.GetTerminal(), user)
	} else {
		err = s.openPipes(req.GetStdinOpen() || len(req.GetStdin()) > 0, user)
	}
	if err != nil {
		s.closeChild()
	}
	return s, err
}

func (s *stdio) openPipes(withInput bool, user *users.User) (err error) {
	const readEnd, writeEnd = 0, 1
	if withInput {
		s.input, err = s.pipe(writeEnd, user)
	} else if null, openErr := unix.Open(os.DevNull, unix.O_RDONLY|unix.O_CLOEXEC, 0); openErr == nil {
		s.child = append(s.child, os.NewFile(uintptr(null), os.DevNull))
	} else {
		err = &os.PathError{Op: "open", Path: os.DevNull, Err: openErr}
	}
	for i := 0; i < 2 && err == nil; i++ {
		var output *os.File
		output, err = s.pipe(readEnd, user)
		s.outputs = append(s.outputs, output)
	}
	return err
}

// pipe gives the child one end, and returns the other. os.Pipe would take twice the system calls, to poll both and then undo that.
func (s *stdio) pipe(ours int, user *users.User) (*os.File, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, os.NewSyscallError("pipe", err)
	}
	s.child = append(s.child, os.NewFile(uintptr(fds[1-ours]), "pipe"))
	_, err := unix.FcntlInt(uintptr(fds[ours]), unix.F_SETFL, unix.O_NONBLOCK)
	// It belongs to the user, or `echo >/dev/stderr` would be refused.
	return os.NewFile(uintptr(fds[ours]), "pipe"), cmp.Or(err, unix.Fchown(fds[ours], int(user.UID), int(user.GID)))
}

func (s *stdio) openTerminal(size *guestpb.TerminalSize, user *users.User) error {
	master, slave, err := pty.Open()
	if err != nil {
		return err
	}
	defer master.Close()
	s.child = []*os.File{slave, slave, slave}
	// The library leaves the master blocking, and draining needs deadlines.
	fd, err := unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	err = unix.SetNonblock(fd, true)
	s.input = os.NewFile(uintptr(fd), "terminal")
	s.outputs = []*os.File{s.input}
	return cmp.Or(err, slave.Chown(int(user.UID), -1), resize(s.input, size))
}

func resize(terminal *os.File, size *guestpb.TerminalSize) error {
	raw, err := terminal.SyscallConn()
	if err != nil {
		return err
	}
	window := unix.Winsize{Col: uint16(cmp.Or(size.GetCols(), 80)), Row: uint16(cmp.Or(size.GetRows(), 24))}
	return cmp.Or(raw.Control(func(fd uintptr) { err = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &window) }), err)
}

// childFDs also makes the child's ends blocking, as programs expect.
func (s *stdio) childFDs() (fds []uintptr) {
	for _, f := range s.child {
		fds = append(fds, f.Fd())
	}
	return fds
}

func (s *stdio) closeChild() {
	for _, f := range s.child {
		_ = f.Close()
	}
}

func (s *stdio) closeParent() {
	for _, f := range append(s.outputs, s.input) {
		_ = f.Close() // harmless on nil
	}
}
