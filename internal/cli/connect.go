package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/server"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	serverLog = "server.log"
	// maxLog is the size at which a log is set aside, when a server starts.
	maxLog       = 8 << 20
	startTimeout = 2 * time.Minute
)

// connect returns a client, and starts the home's server if none is named or running.
func connect(ctx context.Context) (*paddock.Client, error) {
	client, err := paddock.NewClient(paddock.Options{})
	if !errors.Is(err, paddock.ErrNoServer) {
		return client, err
	}
	home, err := paddock.DefaultHome()
	if err != nil {
		return nil, err
	}
	return connectHome(ctx, home)
}

// connectHome copes with other commands that are starting or stopping a server at the same time.
func connectHome(ctx context.Context, home string) (*paddock.Client, error) {
	var ended <-chan error
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); {
		client, err := paddock.NewClient(paddock.Options{Home: home})
		if !errors.Is(err, paddock.ErrNoServer) {
			return client, err
		}
		if ended == nil && server.PID(home) == 0 {
			if ended, err = spawnServer(home); err != nil {
				return nil, fmt.Errorf("cannot start a server: %w; set PADDOCK_HOME to a folder of your own", err)
			}
		}
		select {
		case err := <-ended:
			ended = nil
			if !strings.Contains(err.Error(), server.ErrHomeInUse.Error()) {
				return nil, err
			}
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	return nil, fmt.Errorf("the server is not ready after %v; see %s", startTimeout, filepath.Join(home, serverLog))
}

// spawnServer starts a server that outlives this command. If it ends, the channel says why.
func spawnServer(home string) (<-chan error, error) {
	if err := os.MkdirAll(home, 0o700); err != nil {
		return nil, err
	}
	name := filepath.Join(home, serverLog)
	if info, err := os.Stat(name); err == nil && info.Size() > maxLog {
		_ = os.Rename(name, name+".old")
	}
	log, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	start, seekErr := log.Seek(0, io.SeekEnd)
	self, err := os.Executable()
	if err := errors.Join(seekErr, err); err != nil {
		return nil, err
	}
	closeInherited()
	cmd := exec.Command(self, "serve", "--home", home) //nolint:noctx // it outlives the command
	cmd.Stdout = log
	cmd.Stderr = log
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	ended := make(chan error, 1)
	go func() {
		status := cmd.Wait()
		said, _ := os.ReadFile(name)
		reason := strings.TrimPrefix(strings.TrimSpace(string(said[min(int(start), len(said)):])), "paddock: ")
		ended <- fmt.Errorf("the server did not start: %s", cmp.Or(reason, fmt.Sprint(status)))
	}()
	return ended, nil
}

// closeInherited keeps the caller's pipes out of the server, where they would
// stay open for ever and hang whoever waits for them to close.
func closeInherited() {
	entries, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range entries {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}
