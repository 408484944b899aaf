package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

const tempPrefix = ".partial-"

// Lock makes the caller the only builder among the servers that share the
// cache, and clears away what a builder that was killed left behind. waiting is
// called if another is at work.
func (c Cache) Lock(ctx context.Context, waiting func()) (unlock func(), err error) {
	if err := os.MkdirAll(c.Dir, 0o755); err != nil {
		return nil, err
	}
	dir, err := os.Open(c.Dir)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			break
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			return nil, errors.Join(ctx.Err(), err, dir.Close())
		}
		waiting()
		time.Sleep(250 * time.Millisecond)
	}
	for _, sub := range []string{"images", "templates"} {
		entries, _ := os.ReadDir(filepath.Join(c.Dir, sub))
		for _, entry := range entries {
			if ok, _ := filepath.Match(tempPrefix+"*", entry.Name()); ok {
				_ = os.RemoveAll(filepath.Join(c.Dir, sub, entry.Name()))
			}
		}
	}
	return func() { _ = dir.Close() }, nil
}
