package diskspace

import (
	"context"
	"io"
	"os"
)

// bytesPerCheck is how many bytes a guarded writer accepts between two measurements of the disk.
const bytesPerCheck = 1 << 20

// Writer returns a writer to file that fails as soon as Check would.
func (r Reserve) Writer(ctx context.Context, file *os.File) io.Writer {
	check := func(size, _ int64) error { return r.Check(ctx, file.Name(), size) }
	return &guardedWriter{out: file, check: check}
}

// CopyGuard returns a writer that stores nothing. The caller tees into it the data that is being staged in dir.
// The writer fails when dir no longer has room for the second copy that will be made from the staged data.
func (r Reserve) CopyGuard(ctx context.Context, dir string) io.Writer {
	check := func(size, written int64) error { return r.Check(ctx, dir, written+2*size) }
	return &guardedWriter{out: io.Discard, check: check}
}

// guardedWriter checks for free space before each batch of bytes that it passes on.
type guardedWriter struct {
	out io.Writer
	// check is given the size of the next batch and the number of bytes written so far.
	check   func(size, written int64) error
	written int64
	// allowed is how many bytes the checks so far have covered.
	allowed int64
}

func (w *guardedWriter) Write(data []byte) (int, error) {
	size := int64(len(data))
	if w.written+size > w.allowed {
		batch := max(size, bytesPerCheck)
		if err := w.check(batch, w.written); err != nil {
			return 0, err
		}
		w.allowed = w.written + batch
	}
	w.written += size
	return w.out.Write(data)
}
