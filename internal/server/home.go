package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/control/access"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/store"
	"github.com/paddock-run/paddock/internal/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// ownerByte is locked for a server's whole life, so that a home has only one.
const ownerByte = 0

// ErrHomeInUse means that another server has the home.
var ErrHomeInUse = errors.New("another server is running in this home")

// home is a server's hold on its folder.
type home struct {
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
	err := os.MkdirAll(dir, 0o700)
	h := &home{}
	if err == nil {
		h.file, err = os.OpenFile(filepath.Join(dir, paddock.ServerFile), os.O_RDWR|os.O_CREATE, 0o600)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; set PADDOCK_HOME to a folder of your own", err)
	}
	if err := h.lock(ownerByte); err != nil {
		h.release()
		if errors.Is(err, unix.EAGAIN) {
			err = fmt.Errorf("%w (%s); stop it, or set PADDOCK_HOME to another folder", ErrHomeInUse, dir)
		}
		return nil, err
	}
	_ = json.NewDecoder(h.file).Decode(&h.endpoint) // empty in a new home
	return h, nil
}

func (h *home) lock(offset int64) error {
	return unix.FcntlFlock(h.file.Fd(), unix.F_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Start: offset, Len: 1})
}

func (h *home) release() { _ = h.file.Close() }

// PID returns the process that has a home, from its start to its very end, or 0.
func PID(dir string) int {
	f, err := os.Open(filepath.Join(dir, paddock.ServerFile))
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

// announce tells the home's owner where the server is, with a key. It keeps the
// last key unless that has been revoked.
func (h *home) announce(ctx context.Context, url string, service *access.Service, operatorKey string) (err error) {
	secret := h.endpoint.APIKey
	if operatorKey != "" {
		if secret, err = admitOperator(ctx, service, operatorKey); err != nil {
			return err
		}
	}
	_, err = service.Authenticate(ctx, secret)
	if fault.Is(err, fault.Unauthenticated) {
		secret = keys.NewSecret()
		err = service.Bootstrap(ctx, "local", secret)
	}
	if err != nil {
		return err
	}
	h.endpoint = paddock.Endpoint{URL: url, APIKey: secret}
	content, err := json.Marshal(announcement{Version: 1, Endpoint: h.endpoint, PID: os.Getpid()})
	if err != nil {
		return err
	}
	// In place, because the locks belong to this very file.
	n, err := h.file.WriteAt(append(content, '\n'), 0)
	if err := errors.Join(err, h.file.Truncate(int64(n)), h.file.Sync()); err != nil {
		return err
	}
	return h.lock(paddock.ServerReadyByte)
}

// admitOperator makes a file's key an operator's. One that has been revoked stays so.
func admitOperator(ctx context.Context, service *access.Service, file string) (string, error) {
	secret, err := textfile.Read(file)
	if err != nil {
		return "", fmt.Errorf("--operator-key: %w", err)
	}
	secret = strings.TrimSpace(secret)
	if _, ok := keys.Hash(secret); !ok {
		return "", fmt.Errorf("--operator-key: %s is not pdk_ and 40 hexadecimal digits; make one with `echo pdk_$(openssl rand -hex 20)`", file)
	}
	if _, err = service.Authenticate(ctx, secret); fault.Is(err, fault.Unauthenticated) {
		err = service.Bootstrap(ctx, "operator", secret)
	}
	if errors.Is(err, store.ErrExists) {
		err = nil
	}
	return secret, err
}

// stopIfDeleted ends a server that no client can find any more.
func (h *home) stopIfDeleted(ctx context.Context, stop func()) {
	for ticker := time.NewTicker(10 * time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var stat unix.Stat_t
		if unix.Fstat(int(h.file.Fd()), &stat) == nil && stat.Nlink == 0 {
			slog.Error("the home has been deleted")
			stop()
		}
	}
}
