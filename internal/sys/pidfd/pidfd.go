// Package pidfd watches and kills a process that need not be a child, with no
// thread spent on waiting and no risk of hitting a reused PID.
package pidfd

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Process is a handle on one process.
type Process struct {
	file *os.File
	done chan struct{}
}

// Open starts watching pid. The handle frees itself when the process ends.
func Open(pid int) (*Process, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	if err := unix.SetNonblock(fd, true); err != nil {
		return nil, errors.Join(err, unix.Close(fd))
	}
	p := &Process{file: os.NewFile(uintptr(fd), "pidfd"), done: make(chan struct{})}
	raw, err := p.file.SyscallConn()
	if err != nil {
		return nil, errors.Join(err, p.file.Close())
	}
	go func() {
		_ = raw.Read(func(fd uintptr) bool {
			for {
				n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
				if !errors.Is(err, unix.EINTR) {
					return n > 0
				}
			}
		})
		// Reaps it if it is a child, and fails harmlessly if not.
		_ = raw.Control(func(fd uintptr) { _ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED|unix.WNOHANG, nil) })
		_ = p.file.Close()
		close(p.done)
	}()
	return p, nil
}

// Done closes when the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill sends SIGKILL, unless the process has ended.
func (p *Process) Kill() { p.Signal(unix.SIGKILL) }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(signal unix.Signal) {
	if raw, err := p.file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
	}
}
