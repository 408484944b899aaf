package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const lockPollInterval = 250 * time.Millisecond

// Lock makes the caller the only builder among the servers that share the cache, and removes the temporary files that
// a killed builder left. While another builder has the lock, Lock calls onWait repeatedly.
func (c Cache) Lock(ctx context.Context, onWait func()) (unlock func(), err error) {
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(c.Dir)
	if err != nil {
		return nil, err
	}
	unlock = func() { _ = dir.Close() }
	if err := flock(ctx, dir, onWait); err != nil {
		unlock()
		return nil, err
	}

	c.removeTempFiles()
	return unlock, nil
}

// flock polls, because a blocking flock cannot be canceled.
func flock(ctx context.Context, f *os.File, onWait func()) error {
	for {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("lock %s: %w", f.Name(), err)
		}
		if err := ctx.Err(); err != nil {
			return fmt.Errorf("wait for the lock on %s: %w", f.Name(), err)
		}
		onWait()
		time.Sleep(lockPollInterval)
	}
}

func (c Cache) removeTempFiles() {
	for _, subdir := range []string{imagesDir, manifestsDir} {
		entries, _ := os.ReadDir(filepath.Join(c.Dir, subdir))
		for _, entry := range entries {
			if strings.HasPrefix(entry.Name(), tempPrefix) {
				_ = os.RemoveAll(filepath.Join(c.Dir, subdir, entry.Name()))
			}
		}
	}
}
