package diskspace

import (
	"fmt"
	"log/slog"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxBallast is enough for hundreds of deletions, or for the rewrite of a pack.
const maxBallast = 32 << 20

// Ballast is a file that only holds disk space. The reserve does not bind other programs, and when one of them has
// filled the disk, shrinking the ballast makes room for the writes that a deletion needs.
// A nil Ballast has nothing to release.
type Ballast struct {
	file *os.File
	full int64

	mu   sync.Mutex
	size int64
	// reclaiming counts the operations under way that will free space.
	reclaiming int
}

// OpenBallast opens or creates the file, and grows it as far as the disk allows.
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
	b := &Ballast{file: file, full: min(maxBallast, level.Size/16)}
	b.size = min(used, b.full)
	b.Refill()
	return b, nil
}

// Close leaves the file as it is, for the next server.
func (b *Ballast) Close() error {
	if b == nil {
		return nil
	}
	return b.file.Close()
}

// Reclaiming opens the whole ballast to Release until done is called. It is for an operation that frees space.
// At other times only a quarter can be released, so that ordinary work cannot use up the way out.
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
	kept := b.full * 3 / 4
	if b.reclaiming > 0 {
		// A large request must leave the database enough to record its result.
		kept = size / 2
	}
	if b.size-size < kept {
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

// Refill takes back what was released, if that leaves the disk as much free space as a full ballast holds.
// It costs nothing while the ballast is full.
func (b *Ballast) Refill() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size == b.full {
		return
	}
	level, err := Reserve(0).Measure(b.file.Name())
	if err != nil {
		return
	}
	size := min(b.full, b.size+level.Free-b.full)
	if size > b.size && unix.Fallocate(int(b.file.Fd()), 0, 0, size) == nil {
		b.size = size
	}
}
