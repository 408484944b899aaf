package server

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/control/auth"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// lockFile keeps a second server out of a home even while paddock.ServerFile is missing.
	lockFile = "server.lock"
	// ownerByte of both files is locked for a server's whole life, so that a home has only one.
	ownerByte = 0
	// The server looks at its files at each homeCheck, and at its key at each keyCheck.
	homeCheck = time.Second
	keyCheck  = 10 * time.Second
)

// ErrHomeInUse means that another server has the home.
var ErrHomeInUse = errors.New("another server is running in this home")

// home is a server's hold on its folder. Closing any descriptor of a file drops the process's
// locks on that file, so each of the two files is opened only once.
type home struct {
	dir    string
	owner  *os.File
	access *auth.Service

	mu   sync.Mutex
	file *os.File
	// endpoint is what was last announced, by this server or the one before.
	endpoint paddock.Endpoint
}

// announcement is the content of paddock.ServerFile.
type announcement struct {
	Version int `json:"version"`
	paddock.Endpoint

	PID int `json:"pid"`
}

func claimHome(dir string) (*home, error) {
	h := &home{dir: dir}
	err := os.MkdirAll(dir, 0o700)
	if err == nil {
		h.owner, err = h.claim(lockFile)
	}
	if err == nil {
		h.file, err = h.claim(paddock.ServerFile)
	}
	if err != nil {
		h.release()
		if errors.Is(err, unix.EAGAIN) {
			return nil, fmt.Errorf("%w (%s); stop it, or set PADDOCK_HOME to another folder", ErrHomeInUse, dir)
		}
		return nil, fmt.Errorf("%w; set PADDOCK_HOME to a folder of your own", err)
	}
	_ = json.NewDecoder(h.file).Decode(&h.endpoint) // empty in a new home
	return h, nil
}

// claim opens a file of the home, and locks its ownerByte.
func (h *home) claim(name string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(h.dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lock(file, ownerByte); err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return file, nil
}

func lock(file *os.File, offset int64) error {
	return unix.FcntlFlock(file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
}

func (h *home) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.file.Close()
	_ = h.owner.Close()
}

// PID returns the process that has a home, from its start to its very end, or 0.
func PID(dir string) int {
	if pid := lockHolder(filepath.Join(dir, lockFile)); pid != 0 {
		return pid
	}
	return lockHolder(filepath.Join(dir, paddock.ServerFile)) // a server of version 0.1.0 locks only this file
}

func lockHolder(name string) int {
	f, err := os.Open(name)
	if err != nil {
		return 0
	}
	defer f.Close()
	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: ownerByte, Len: 1}
	if unix.FcntlFlock(f.Fd(), unix.F_GETLK, &lock) != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}

// publish writes the endpoint to the server file, unless it is already there. The caller holds mu.
func (h *home) publish() error {
	content, err := json.Marshal(announcement{Version: 1, Endpoint: h.endpoint, PID: os.Getpid()})
	if err != nil {
		return err
	}
	content = append(content, '\n')
	present, err := io.ReadAll(io.NewSectionReader(h.file, 0, int64(len(content))+1))
	if err != nil || !bytes.Equal(present, content) {
		// In place, because the locks belong to this very file.
		n, err := h.file.WriteAt(content, 0)
		if err := errors.Join(err, h.file.Truncate(int64(n)), h.file.Sync()); err != nil {
			return fmt.Errorf("write %s: %w", h.file.Name(), err)
		}
	}
	return lock(h.file, paddock.ServerReadyByte)
}

// tend keeps the server file present and its key valid, so that the home's owner is never locked out.
// It calls stop if the whole home has been deleted, since no client could find the server any more.
func (h *home) tend(ctx context.Context, stop func()) {
	ticker := time.NewTicker(homeCheck)
	defer ticker.Stop()
	var missing bool
	for ticks := time.Duration(1); ; ticks++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if unlinked(h.owner) && unlinked(h.file) {
			slog.Error("the home has been deleted")
			stop()
			return
		}
		// A missing file is made again only at the second look, so as not to defeat an `rm -r` of the home.
		missing = h.restore(missing)
		if ticks%(keyCheck/homeCheck) == 0 {
			// Another server of the same database may have revoked the key. After a failure, the next check retries.
			_ = h.renewKey(ctx)
		}
	}
}

// restore repairs the server file's content. It reports whether the file is missing, unless recreate made it again.
func (h *home) restore(recreate bool) (missing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !inPlace(h.file) {
		if !recreate || !inPlace(h.owner) {
			return true
		}
		file, err := h.claim(paddock.ServerFile)
		if err != nil {
			return true
		}
		_ = h.file.Close()
		h.file = file
		_ = file.Chmod(0o600) // whatever replaced the file may have been readable by others
		slog.Warn("restored a missing file", "file", file.Name())
	}
	_ = h.publish() // the next look retries
	return false
}

func unlinked(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0
}

// inPlace reports whether an open file still has its name.
func inPlace(file *os.File) bool {
	open, openErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return openErr == nil && namedErr == nil && os.SameFile(open, named)
}
