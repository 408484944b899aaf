package overlay

import (
	"context"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
)

// LastWrite walks the layer, and returns the latest ctime of any file in it.
func (l *scanReader) LastWrite(ctx context.Context) (time.Time, error) {
	w := &lastWriteWalker{buffer: make([]byte, 32<<10)}
	err := w.visit(ctx, l.rootFD, ".")
	return time.Unix(0, w.latest), err
}

type lastWriteWalker struct {
	buffer []byte
	// latest is in nanoseconds since 1970.
	latest int64
}

func (w *lastWriteWalker) visit(ctx context.Context, parentFD int, name string) error {
	var stat unix.Stat_t
	if err := fsat.Lstat(parentFD, name, &stat); err != nil {
		return w.handleError(err)
	}
	if ctime := stat.Ctim.Nano(); ctime > w.latest && !isInFuture(time.Unix(0, ctime)) {
		w.latest = ctime
	}
	if !isDir(&stat) {
		return nil
	}

	dirFD, err := fsat.OpenDir(parentFD, name)
	if err != nil {
		return w.handleError(err)
	}
	defer unix.Close(dirFD)
	children, err := fsat.ReadNames(dirFD, w.buffer)
	if err != nil {
		return w.handleError(err)
	}
	for _, child := range children {
		if err := w.visit(ctx, dirFD, child); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// handleError counts a name that has disappeared during the walk as a write at this moment. It returns any other error.
func (w *lastWriteWalker) handleError(err error) error {
	if !fsat.IsGone(err) {
		return err
	}
	w.latest = time.Now().UnixNano()
	return nil
}
