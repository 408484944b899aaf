package overlay

import (
	"context"
	"time"

	"golang.org/x/sys/unix"
)

// LastWrite returns the latest change time of any file in the layer.
func (l *Layer) LastWrite(ctx context.Context) (time.Time, error) {
	w := &changeWalk{buffer: make([]byte, 32<<10)}
	err := w.visit(ctx, l.root, ".")
	return time.Unix(0, w.latest), err
}

type changeWalk struct {
	buffer []byte
	latest int64
}

func (w *changeWalk) visit(ctx context.Context, parent int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(parent, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return w.failed(err)
	}
	// A time in the future was set by a clock that has been corrected since.
	if changed := stat.Ctim.Nano(); changed > w.latest && time.Until(time.Unix(0, changed)) < tick {
		w.latest = changed
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		return nil
	}
	dir, err := openDir(parent, name)
	if err != nil {
		return w.failed(err)
	}
	defer unix.Close(dir)
	names, err := list(dir, w.buffer)
	if err != nil {
		return w.failed(err)
	}
	for _, name := range names {
		if err := w.visit(ctx, dir, name); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// failed counts a name that has gone during the walk as a change at this moment, and passes on any other error.
func (w *changeWalk) failed(err error) error {
	if !gone(err) {
		return err
	}
	w.latest = time.Now().UnixNano()
	return nil
}
