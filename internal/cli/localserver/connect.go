// Package localserver lets the CLI work with no setup: it starts a background server on this machine when a command
// needs one, and limits the size of that server's log.
package localserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	startTimeout = 2 * time.Minute
	pollInterval = 5 * time.Millisecond
)

// Connect returns a client for the server that PADDOCK_URL names, or else for this machine's server, which it starts if
// necessary.
func Connect(ctx context.Context) (*paddock.Client, error) {
	client, err := paddock.NewClient(paddock.Options{})
	if !errors.Is(err, paddock.ErrNoServer) {
		return client, err
	}

	home, err := paddock.DefaultHome()
	if err != nil {
		return nil, err
	}
	return ConnectHome(ctx, home)
}

// ConnectHome returns a client for the server of a home directory, which it starts if necessary. Other commands may be
// starting or stopping that server at the same time.
func ConnectHome(ctx context.Context, home string) (*paddock.Client, error) {
	// exited is nil unless a server that this call has started is still alive.
	var exited <-chan error

	deadline := time.Now().Add(startTimeout)
	for time.Now().Before(deadline) {
		client, err := paddock.NewClient(paddock.Options{Home: home})
		if !errors.Is(err, paddock.ErrNoServer) {
			return client, err
		}

		if exited == nil && server.PID(home) == 0 {
			exited, err = spawn(home)
			if err != nil {
				return nil, fmt.Errorf("cannot start a server: %w; set PADDOCK_HOME to a directory that you own", err)
			}
		}

		select {
		case err := <-exited:
			// If another command's server took the home first, wait for that server instead.
			if !strings.Contains(err.Error(), server.ErrHomeInUse.Error()) {
				return nil, err
			}
			exited = nil
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, fmt.Errorf("the server is not ready after %v; see %s", startTimeout, LogPath(home))
}

// spawn starts a server that outlives this command. If the server exits, the channel receives the reason.
func spawn(home string) (<-chan error, error) {
	logFile, err := openLog(home)
	if err != nil {
		return nil, err
	}
	defer logFile.Close()

	logStart, err := logFile.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	executable, err := os.Executable()
	if err != nil {
		return nil, err
	}

	closeInheritedOnExec()
	cmd := exec.Command(executable, "serve", "--home", home) //nolint:noctx // the server outlives this command
	cmd.Stdout = logFile
	cmd.Stderr = logFile
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("run `paddock serve`: %w", err)
	}

	exited := make(chan error, 1)
	go func() {
		status := cmd.Wait()
		reason := cmp.Or(readLogFrom(home, logStart), fmt.Sprint(status))
		exited <- fmt.Errorf("the server did not start: %s", reason)
	}()
	return exited, nil
}

// closeInheritedOnExec keeps the caller's pipes out of the server. There they would stay open for ever, and hang any
// program that waits for them to close.
func closeInheritedOnExec() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
}
