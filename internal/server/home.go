package server

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/control/auth"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// lockFileName is the file that keeps a second server out of a home, even while the server file is missing.
	lockFileName = "server.lock"
	// ownerByte is the byte that a server keeps locked in both files for its whole life.
	ownerByte = 0
)

// ErrHomeInUse means that another server has locked the home.
var ErrHomeInUse = errors.New("another server is running in this home")

// home is a server's state directory, locked for that server alone. Closing any descriptor of a file drops all the
// process's locks on that file, so each of the two locked files is opened only once.
type home struct {
	dir      string
	lockFile *os.File
	auth     *auth.Service

	mu sync.Mutex
	// serverFile is paddock.ServerFile, from which local clients read the server's URL and a key.
	serverFile *os.File
	// endpoint is what this server, or the one before it, last wrote to the server file.
	endpoint paddock.Endpoint
}

// lockHome creates the home if it is missing, and locks it.
func lockHome(dir string) (*home, error) {
	h := &home{dir: dir}
	if err := h.lockFiles(); err != nil {
		h.unlock()
		if errors.Is(err, unix.EAGAIN) {
			return nil, fmt.Errorf("%w (%s); stop it, or set PADDOCK_HOME to another directory", ErrHomeInUse, dir)
		}
		return nil, fmt.Errorf("%w; set PADDOCK_HOME to a directory that you own", err)
	}
	_ = json.NewDecoder(h.serverFile).Decode(&h.endpoint) // the file is empty in a new home
	return h, nil
}

func (h *home) lockFiles() error {
	err := os.MkdirAll(h.dir, 0o700)
	if err != nil {
		return err
	}
	h.lockFile, err = h.openLocked(lockFileName)
	if err != nil {
		return err
	}
	h.serverFile, err = h.openLocked(paddock.ServerFile)
	return err
}

// openLocked opens a file in the home and locks its ownerByte.
func (h *home) openLocked(name string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(h.dir, name), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	if err := lockByte(file, ownerByte); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func (h *home) unlock() {
	h.mu.Lock()
	defer h.mu.Unlock()
	_ = h.serverFile.Close()
	_ = h.lockFile.Close()
}

// lockByte fails with EAGAIN if another process has locked the byte.
func lockByte(file *os.File, offset int64) error {
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1}
	if err := unix.FcntlFlock(file.Fd(), unix.F_SETLK, &lock); err != nil {
		return fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return nil
}

// PID returns the process ID of the server that has locked a home, or 0 if there is none. It finds a server that is
// still starting or stopping too.
func PID(dir string) int {
	if pid := lockHolder(filepath.Join(dir, lockFileName)); pid != 0 {
		return pid
	}
	// A server of version 0.1.0 locks only the server file.
	return lockHolder(filepath.Join(dir, paddock.ServerFile))
}

// lockHolder returns the process that has locked the ownerByte of a file, or 0.
func lockHolder(name string) int {
	file, err := os.Open(name)
	if err != nil {
		return 0
	}
	defer file.Close()

	lock := unix.Flock_t{Type: unix.F_RDLCK, Start: ownerByte, Len: 1}
	err = unix.FcntlFlock(file.Fd(), unix.F_GETLK, &lock)
	if err != nil || lock.Type == unix.F_UNLCK {
		return 0
	}
	return int(lock.Pid)
}
