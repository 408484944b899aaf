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
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/control/auth"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// homeCheckInterval is how often the server checks its files in the home.
	homeCheckInterval = time.Second
	// homeChecksPerKeyCheck is how many of those checks pass between two checks of the local key.
	homeChecksPerKeyCheck = 10
)

// serverFileContent is the format of paddock.ServerFile.
type serverFileContent struct {
	Version int `json:"version"`
	paddock.Endpoint

	PID int `json:"pid"`
}

// announce writes the server's URL and a key to the server file, and returns them. The key is the one in
// operatorKeyFile if that is given, and otherwise the last server's. A key that has been revoked is replaced.
func (h *home) announce(
	ctx context.Context, url string, service *auth.Service, operatorKeyFile string,
) (paddock.Endpoint, error) {
	h.auth = service
	h.endpoint.URL = url
	if operatorKeyFile != "" {
		secret, err := registerOperatorKey(ctx, service, operatorKeyFile)
		if err != nil {
			return paddock.Endpoint{}, err
		}
		h.endpoint.APIKey = secret
	}

	if err := h.renewKey(ctx); err != nil {
		return paddock.Endpoint{}, err
	}
	service.OnRevoke = h.replaceRevokedKey
	return h.endpoint, nil
}

// writeServerFile writes the endpoint to the server file, unless the file already has it, and marks the server as
// ready. The caller holds h.mu.
func (h *home) writeServerFile() error {
	content, err := json.Marshal(serverFileContent{Version: 1, Endpoint: h.endpoint, PID: os.Getpid()})
	if err != nil {
		return fmt.Errorf("encode the server file: %w", err)
	}
	content = append(content, '\n')

	file := h.serverFile
	present, err := io.ReadAll(io.NewSectionReader(file, 0, int64(len(content))+1))
	if err != nil || !bytes.Equal(present, content) {
		// The file is rewritten in place, because a replacement would not have the locks.
		n, writeErr := file.WriteAt(content, 0)
		if err := errors.Join(writeErr, file.Truncate(int64(n)), file.Sync()); err != nil {
			return fmt.Errorf("write %s: %w", file.Name(), err)
		}
	}
	return lockByte(file, paddock.ServerReadyByte)
}

// maintain keeps the server file present and its key valid, so that the home's owner is never locked out. It calls stop
// if the whole home has been deleted, because no client could find the server any more.
func (h *home) maintain(ctx context.Context, stop func()) {
	ticker := time.NewTicker(homeCheckInterval)
	defer ticker.Stop()

	wasMissing := false
	for check := 1; ; check++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if isUnlinked(h.lockFile) && isUnlinked(h.serverFile) {
			slog.Error("the home has been deleted")
			stop()
			return
		}

		// A missing file is recreated only at the second check, so that an `rm -r` of the home can finish.
		wasMissing = h.repairServerFile(wasMissing)
		if check%homeChecksPerKeyCheck == 0 {
			// Another server on the same database may have revoked the key. After a failure, the next check retries.
			_ = h.renewKey(ctx)
		}
	}
}

// repairServerFile restores the content of the server file, and recreates a missing file if mayRecreate is set. It
// reports whether the file is still missing.
func (h *home) repairServerFile(mayRecreate bool) (missing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()

	if !isAtItsPath(h.serverFile) {
		if !mayRecreate || !isAtItsPath(h.lockFile) {
			return true
		}
		file, err := h.openLocked(paddock.ServerFile)
		if err != nil {
			return true
		}
		_ = h.serverFile.Close()
		h.serverFile = file
		_ = file.Chmod(0o600) // whatever replaced the file may have been readable by others
		slog.Warn("restored a missing file", "file", file.Name())
	}
	_ = h.writeServerFile() // after a failure, the next check retries
	return false
}

// isUnlinked reports whether an open file has been deleted.
func isUnlinked(file *os.File) bool {
	var stat unix.Stat_t
	return unix.Fstat(int(file.Fd()), &stat) == nil && stat.Nlink == 0
}

// isAtItsPath reports whether the path by which a file was opened still leads to that file.
func isAtItsPath(file *os.File) bool {
	opened, err := file.Stat()
	if err != nil {
		return false
	}
	named, err := os.Stat(file.Name())
	return err == nil && os.SameFile(opened, named)
}
