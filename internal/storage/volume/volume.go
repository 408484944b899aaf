// Package volume is a volume's working copy on a host: an encrypted tree in a folder, which one runner writes or
// many read. docs/storage-format.md describes it. No name that a guest chose ever reaches the host's file system.
package volume

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/crypto/chacha20poly1305"
	"golang.org/x/crypto/xts"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/diskspace"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

const (
	// MaxNames bounds a tree, which a runner holds in memory.
	MaxNames = 500_000
	// RootInode is the inode of the top folder.
	RootInode = 1

	journalFile, dataDir = "journal", "data"
)

// ErrBusy is a copy that another process has open in a way that excludes this one.
var ErrBusy = errors.New("the volume is in use")

// Options describe a working copy.
type Options struct {
	Dir string
	Key []byte
	// Size is the limit of its files together.
	Size     int64
	ReadOnly bool
	// Reserve is the free space that writes must leave on the host.
	Reserve diskspace.Reserve
}

// WorkingCopy is a working copy that is open.
type WorkingCopy struct {
	options Options
	pages   *xts.Cipher
	sealer  cipher.AEAD
	// lock is the folder, which a writer holds alone and readers share. data is the folder of the files' content.
	lock, data *os.File

	mu sync.Mutex
	tree
	journal *journal
	files   map[uint32]*file
	// written has the first few inodes that have been opened for writing.
	written []uint32
	// doomed has the size of each file that is to be deleted once its removal is durable, and dooming their sum.
	doomed  map[uint32]int64
	dooming int64
	// made counts the changes to the folders themselves, and madeDurable those that have been synced.
	made, madeDurable int
	// credit is how much may be written before the host's disk is measured again.
	credit int64
	// changedAt is the time of the last change that was made through this Copy.
	changedAt time.Time

	// A writer has the directory of pins, and the pins that it is saving pages for.
	pinsLock *os.File
	pins     map[string]*savedPages
	// A reader of a pin has the pages that were saved for it, and the hold if it made the pin itself.
	earlier *savedPages
	held    io.Closer
}

func newCopy(o Options) (*WorkingCopy, error) {
	c := &WorkingCopy{options: o, tree: tree{nodes: map[uint32]*node{}}, files: map[uint32]*file{}, doomed: map[uint32]int64{}, made: 1}
	c.pins = map[string]*savedPages{}
	keys, err := hkdf.Key(sha256.New, o.Key, nil, "paddock volume 1", 96)
	if err == nil {
		c.sealer, err = chacha20poly1305.NewX(keys[:32])
	}
	if err == nil {
		c.pages, err = xts.NewCipher(aes.NewCipher, keys[32:])
	}
	if err == nil {
		c.data, err = os.Open(filepath.Join(o.Dir, dataDir))
	}
	return c, err
}

// Open fails with ErrBusy if it has not got the copy by the end of ctx.
func Open(ctx context.Context, o Options) (*WorkingCopy, error) {
	c, err := newCopy(o)
	if err == nil {
		c.lock, err = Lock(ctx, o.Dir, o.ReadOnly)
	}
	if err == nil {
		err = c.load(filepath.Join(o.Dir, journalFile), math.MaxInt64)
	}
	if err == nil && !o.ReadOnly {
		c.pinsLock, err = openPinsDir(o.Dir)
	}
	if err == nil && !o.ReadOnly {
		err = c.doomStrays()
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Peek reads a copy's tree as it is now. If there is a writer, the content of files goes on changing: see OpenInstant.
func Peek(o Options) (*WorkingCopy, error) {
	c, err := newReader(o)
	if err != nil {
		return nil, err
	}
	if err := c.load(filepath.Join(o.Dir, journalFile), math.MaxInt64); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// newReader returns a copy with no tree yet. The writer deletes no file's content until that copy is closed.
func newReader(o Options) (*WorkingCopy, error) {
	o.ReadOnly = true
	c, err := newCopy(o)
	if err == nil {
		err = unix.Flock(int(c.data.Fd()), unix.LOCK_SH)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// lockContent keeps the writer from deleting any file's content until the result is closed.
func lockContent(dir string) (*os.File, error) {
	return Lock(context.Background(), filepath.Join(dir, dataDir), true)
}

// Lock holds a copy's folder until the file is closed. It tries at least once.
func Lock(ctx context.Context, dir string, shared bool) (*os.File, error) {
	how := unix.LOCK_EX
	if shared {
		how = unix.LOCK_SH
	}
	for {
		f, err := tryLock(dir, how)
		if !errors.Is(err, ErrBusy) {
			return f, err
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-ctx.Done():
			return nil, ErrBusy
		}
	}
}

func tryLock(dir string, how int) (*os.File, error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if unix.Flock(int(f.Fd()), how|unix.LOCK_NB) != nil {
		_ = f.Close()
		return nil, ErrBusy
	}
	return f, nil
}

// StatJournal describes a copy's journal, which every change writes to.
func StatJournal(dir string) (os.FileInfo, error) { return os.Stat(filepath.Join(dir, journalFile)) }

// Remove deletes a copy. One that is half deleted is none.
func Remove(dir string) error {
	Invalidate(dir)
	return os.RemoveAll(dir)
}

// MaxDiskUsage bounds the files of a working copy, with its journal, by the volume's size.
func MaxDiskUsage(size int64) int64 { return 2*size + 16<<30 }

// Invalidate makes a folder no copy, and leaves its files' content.
func Invalidate(dir string) {
	if err := os.Remove(filepath.Join(dir, journalFile)); err == nil {
		_ = syncPath(dir)
	}
}

// Close loses nothing, and syncs nothing.
func (c *WorkingCopy) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closeFiles()
	if c.journal != nil {
		_ = c.journal.Close()
	}
	for _, name := range pinNames {
		c.forgetPin(name)
	}
	c.earlier.close()
	if c.held != nil {
		_ = c.held.Close() // the writer removes a pin that is left
		c.held = nil
	}
	_ = c.pinsLock.Close()
	_ = c.data.Close()
	_ = c.lock.Close()
}

// ChangedAt is the time of the last change that was made through this Copy, or zero.
func (c *WorkingCopy) ChangedAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changedAt
}

// Serial counts the changes that the volume has had.
func (c *WorkingCopy) Serial() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.serial
}

// Orphans lists the files that have lost their last name while a guest had them open.
func (c *WorkingCopy) Orphans() (numbers []uint32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for number, n := range c.nodes {
		if n.links == 0 && number != RootInode {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// DropOrphans is for a copy whose guest is a new one.
func (c *WorkingCopy) DropOrphans() error {
	orphans := c.Orphans()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(orphans) == 0 || c.options.ReadOnly {
		return nil
	}
	return c.commit(&volumepb.Record{Dropped: orphans})
}

// commit makes a change, once the journal has it.
func (c *WorkingCopy) commit(r *volumepb.Record) error {
	r.Serial = c.serial + 1
	if err := c.journal.add(r); err != nil {
		return err
	}
	for _, number := range r.GetDropped() {
		c.doom(number, c.nodes[number].GetSize())
	}
	c.apply(r)
	c.changedAt = time.Now()
	// A rewrite that fails is tried again, and the old journal serves meanwhile.
	if c.journal.length > 2*c.journal.compact+1<<20 {
		if err := c.compact(); err != nil {
			c.journal.compact = c.journal.length
		}
	}
	return nil
}
