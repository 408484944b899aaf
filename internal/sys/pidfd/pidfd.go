// Package pidfd watches and signals a process that need not be a child of the caller. Waiting occupies no thread,
// and a signal can never reach another process that has reused the PID. It runs in the CLI, the server and the runner.
package pidfd

import (
	"errors"
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Process is a handle on one process.
type Process struct {
	file *os.File
	done chan struct{}
}

// Open starts watching the process with the given PID. The handle closes itself when the process exits.
func Open(pid int) (*Process, error) {
	fd, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return nil, os.NewSyscallError("pidfd_open", err)
	}
	// Go's network poller only takes descriptors that do not block.
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("make a pidfd non-blocking: %w", err)
	}

	p := &Process{file: os.NewFile(uintptr(fd), "pidfd"), done: make(chan struct{})}
	raw, err := p.file.SyscallConn()
	if err != nil {
		_ = p.file.Close()
		return nil, fmt.Errorf("poll a pidfd: %w", err)
	}
	go p.wait(raw)
	return p, nil
}

func (p *Process) wait(raw syscall.RawConn) {
	_ = raw.Read(hasExited)
	_ = raw.Control(reap)
	_ = p.file.Close()
	close(p.done)
}

// hasExited reports whether a pidfd is readable, which means that its process has exited.
func hasExited(fd uintptr) bool {
	for {
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return ready > 0
		}
	}
}

// reap collects the exit status of a child. It fails harmlessly if the process is not a child.
func reap(fd uintptr) {
	_ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED|unix.WNOHANG, nil)
}

// Done returns a channel that closes when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Kill sends SIGKILL. It does nothing if the process has exited.
func (p *Process) Kill() { p.Signal(unix.SIGKILL) }

// Signal sends a signal. It does nothing if the process has exited.
func (p *Process) Signal(signal unix.Signal) {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return
	}
	_ = raw.Control(func(fd uintptr) { _ = unix.PidfdSendSignal(int(fd), signal, nil, 0) })
}
