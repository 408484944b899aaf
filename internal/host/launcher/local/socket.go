package local

import (
	"context"
	"fmt"
	"net"
	"os"
)

// socketAddress returns the address of the socket in a runner's directory. The address goes through the open
// directory, so it fits the 108 bytes of a Unix socket address however long the directory's path is.
func socketAddress(runnerDir *os.File) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", runnerDir.Fd(), socketFile)
}

// listen creates a runner's listening socket, and returns it as a file for the runner to inherit.
func (l *Launcher) listen(id string) (*os.File, error) {
	dir, err := os.Open(l.runnerDir(id))
	if err != nil {
		return nil, err
	}
	defer dir.Close()

	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socketAddress(dir)})
	if err != nil {
		return nil, fmt.Errorf("create the runner's socket: %w", err)
	}
	defer listener.Close()
	listener.SetUnlinkOnClose(false)

	socket, err := listener.File()
	if err != nil {
		return nil, fmt.Errorf("duplicate the runner's socket: %w", err)
	}
	return socket, nil
}

// Dial implements launcher.Launcher.
func (l *Launcher) Dial(ctx context.Context, id string) (net.Conn, error) {
	dir, err := os.Open(l.runnerDir(id))
	if err != nil {
		return nil, err
	}
	defer dir.Close()

	conn, err := new(net.Dialer).DialContext(ctx, "unix", socketAddress(dir))
	if err != nil {
		return nil, fmt.Errorf("connect to the runner: %w", err)
	}
	return conn, nil
}
