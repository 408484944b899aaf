package diskspace

import (
	"fmt"
	"log/slog"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxBallast is enough space to record hundreds of deletions, or to rewrite one pack of the chunk store.
const maxBallast = 32 << 20

// Ballast is a file whose only purpose is to occupy disk space. Other programs do not respect the reserve, and when
// another program has filled the disk, shrinking the ballast makes room for the writes that a deletion needs.
//
// A nil Ballast is valid and has nothing to release.
type Ballast struct {
	file     *os.File
	fullSize int64

	mu   sync.Mutex
	size int64
	// reclaiming counts the operations in progress that will free space.
	reclaiming int
}

// OpenBallast opens or creates the ballast file at path, and grows the file as far as the disk allows.
func OpenBallast(path string) (*Ballast, error) {
	level, err := Reserve(0).Measure(path)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the ballast: %w", err)
	}
	used, err := UsedBy(file)
	if err != nil {
		_ = file.Close()
		return nil, err
	}

	b := &Ballast{file: file, fullSize: min(maxBallast, level.Size/16)}
	b.size = min(used, b.fullSize)
	b.Refill()
	return b, nil
}

// Close closes the file without shrinking it, so that the next server finds the space still occupied.
func (b *Ballast) Close() error {
	if b == nil {
		return nil
	}
	// A late write may still call Refill, which must not use a descriptor that is being closed.
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.file.Close()
}

// Reclaiming marks the start of an operation that frees space. Until done is called, Release may use nearly all of
// the ballast. At other times Release may use only a quarter, so that ordinary writes cannot exhaust the space
// that a deletion needs.
func (b *Ballast) Reclaiming() (done func()) {
	if b == nil {
		return func() {}
	}
	b.addReclaiming(1)
	return func() { b.addReclaiming(-1) }
}

func (b *Ballast) addReclaiming(change int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reclaiming += change
}

// Release gives size bytes back to the file system, and reports whether it could.
func (b *Ballast) Release(size int64) bool {
	if b == nil {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()

	minSize := b.fullSize * 3 / 4
	if b.reclaiming > 0 {
		// A large request must leave the database enough space to record the result.
		minSize = size / 2
	}
	if b.size-size < minSize {
		return false
	}
	if err := b.file.Truncate(b.size - size); err != nil {
		slog.Error("cannot shrink the ballast", "error", err)
		return false
	}
	// No sync follows, because the program that filled the disk would take the space meanwhile.
	b.size -= size
	return true
}

// Refill grows the ballast back toward its full size, but always leaves as much free space as a full ballast
// occupies. Refill makes no system call while the ballast is full.
func (b *Ballast) Refill() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()

	if b.size == b.fullSize {
		return
	}
	level, err := Reserve(0).Measure(b.file.Name())
	if err != nil {
		return
	}
	size := min(b.fullSize, b.size+level.Free-b.fullSize)
	if size > b.size && unix.Fallocate(int(b.file.Fd()), 0, 0, size) == nil {
		b.size = size
	}
}
