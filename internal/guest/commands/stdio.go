package commands

import (
	"cmp"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/guest/users"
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
		// They belong to the user, or `echo >/dev/stderr` would be refused.
		err = user.Do(func() error { return s.openPipes(req.GetStdinOpen() || len(req.GetStdin()) > 0) })
	}
	if err != nil {
		s.closeChild()
	}
	return s, err
}

func (s *stdio) openPipes(withInput bool) error {
	var stdin *os.File
	var err error
	if withInput {
		stdin, s.input, err = os.Pipe()
	} else {
		stdin, err = os.Open(os.DevNull)
	}
	if err != nil {
		return err
	}
	s.child = append(s.child, stdin)
	for range 2 {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		s.outputs, s.child = append(s.outputs, r), append(s.child, w)
	}
	return nil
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
