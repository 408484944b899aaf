package overlay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/fsat"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// scanReader reads the layer in a microVM.
type scanReader struct {
	// rootFD is the overlay's upper directory.
	rootFD int
	guest  Guest

	// mu is held throughout a scan.
	mu      sync.Mutex
	history history
	// firstPass is the record of the latest capture's scan if that was a first pass, and otherwise nil.
	firstPass *passRecord
}

func (l *scanReader) serveCapture(w http.ResponseWriter, r *http.Request, capture func(ReadFunc) error) {
	w.Header().Set("Trailer", guestapi.UnchangedTrailer)
	query := r.URL.Query()
	pass := guestapi.Pass(query.Get("pass"))

	out := layerstream.NewWriter(w)
	complete := false
	err := capture(func(since Version) (Version, bool, error) {
		l.mu.Lock()
		defer l.mu.Unlock()
		now, unchanged, err := l.scanPass(r.Context(), out, query.Get("id"), since, pass)
		complete = unchanged && pass == guestapi.FirstPass && !l.guest.HasMappedVolumeFiles()
		return now, unchanged, err
	})
	_ = out.Close(err) // The host notices a truncated stream.

	if complete {
		w.Header().Set(guestapi.UnchangedTrailer, "true")
	}
}

func (l *scanReader) Cut(since Version) (*Cut, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.probe(since) {
		return l.scanIntoFile(since)
	}

	var root unix.Stat_t
	if err := fsat.Lstat(l.rootFD, ".", &root); err != nil {
		return nil, err
	}
	stream := func(w io.Writer) error {
		out := layerstream.NewWriter(w)
		return out.Close(out.Entry(layerstream.SameTree, &snapshotpb.Entry{Inode: root.Ino}))
	}
	return &Cut{Version: since, Unchanged: true, Stream: stream, Close: func() {}}, nil
}

func (l *scanReader) ChangedSince(since Version) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.probe(since)
}

// probe walks the layer up to its first change, and reports whether there is one. It reads no file.
func (l *scanReader) probe(since Version) (changed bool) {
	s := l.newScanner(layerstream.NewWriter(io.Discard), since)
	s.stopAtChange = true
	_, unchanged, err := l.walk(context.Background(), s)
	return err != nil || !unchanged
}

// scanIntoFile copies the changes into a file that has no name, on the layer's own disk.
func (l *scanReader) scanIntoFile(since Version) (*Cut, error) {
	spool, err := newCutFile(l.rootFD)
	if err != nil {
		return nil, err
	}
	cut := &Cut{Close: func() { _ = spool.file.Close() }}
	err = l.guest.WithProcessesFrozen(func() error {
		// A file that has changed more recently than this would count as changed in the next scan too.
		time.Sleep(timeGranularity)
		out := layerstream.NewWriter(spool)
		var scanErr error
		cut.Version, cut.Unchanged, scanErr = l.walk(context.Background(), l.newScanner(out, since))
		return errors.Join(scanErr, out.Close(scanErr))
	})
	if err != nil {
		cut.Close()
		if errors.Is(err, unix.ENOSPC) {
			return nil, noRoomForCutError()
		}
		return nil, err
	}

	cut.Size = spool.size
	cut.Stream = func(w io.Writer) error {
		content := io.NewSectionReader(spool.file, 0, cut.Size)
		if _, err := io.CopyBuffer(struct{ io.Writer }{w}, content, make([]byte, blockSize)); err != nil {
			return fmt.Errorf("send the cut: %w", err)
		}
		return nil
	}
	return cut, nil
}

func noRoomForCutError() error {
	return errdefs.New(errdefs.DiskFull, "the sandbox's disk has no room for a copy of a step's changes")
}

// cutFile takes at most a quarter of the disk's free space, so that the user's own writes still find room.
type cutFile struct {
	file        *os.File
	size, limit int64
}

func newCutFile(rootFD int) (*cutFile, error) {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(rootFD, &disk); err != nil {
		return nil, fmt.Errorf("measure the disk: %w", err)
	}
	fd, err := unix.Openat(rootFD, ".", unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if errors.Is(err, unix.ENOSPC) {
		return nil, noRoomForCutError()
	}
	if err != nil {
		return nil, fmt.Errorf("create a file for the changes: %w", err)
	}
	return &cutFile{file: os.NewFile(uintptr(fd), guestapi.CutPath), limit: int64(disk.Bavail) * disk.Bsize / 4}, nil
}

func (f *cutFile) Write(p []byte) (int, error) {
	if f.size+int64(len(p)) > f.limit {
		return 0, unix.ENOSPC
	}
	n, err := f.file.Write(p)
	f.size += int64(n)
	return n, err
}
