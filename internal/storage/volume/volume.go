// Package volume implements a volume's working copy: an encrypted file system in a directory on a host, which has
// either one writer or many readers. It runs in the runner, which serves a sandbox's mounts from it, and in the server,
// which stores it as versions and edits volumes that are not mounted.
//
// The metadata is a tree in memory, backed by a journal. Each file's content is in a host file that is named after its
// inode number, so no name that a guest chose ever reaches the host's file system. docs/storage-format.md specifies
// the format.
//
// An error of the volume's own file system, such as a missing name or a full volume, is a bare syscall.Errno. An error
// of the host is always wrapped. Callers depend on that difference.
package volume

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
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
	// MaxNames is the most names that a volume can have. It bounds the tree, which a runner holds in memory.
	MaxNames = 500_000
	// RootInode is the inode number of a volume's root directory.
	RootInode = 1

	journalFile = "journal"
	dataDir     = "data"
)

// Options describe a working copy.
type Options struct {
	Dir string
	// Key is the secret of the volume's data key.
	Key []byte
	// Size limits the total size of the volume's files.
	Size     int64
	ReadOnly bool
	// Reserve is the free space that writes must leave on the host's disk.
	Reserve diskspace.Reserve
}

// WorkingCopy is an open working copy. It is safe for concurrent use.
type WorkingCopy struct {
	options       Options
	journalCipher cipher.AEAD
	contentCipher *xts.Cipher
	// dirLock is the lock on the working copy's directory, if Open took it.
	dirLock *os.File
	// data is the directory with the files' content.
	data *os.File

	mu sync.Mutex
	tree
	journal *journal
	// changedAt is the time of the last change that was made through this WorkingCopy.
	changedAt time.Time

	// openFiles caches up to maxOpenFiles content files, by inode number.
	openFiles map[uint32]*contentFile
	// written lists the inodes that have been opened for writing, until it has maxTrackedWrites of them.
	written []uint32
	// dirChanges counts the changes to the host's directories, and syncedDirChanges is its value at their last sync.
	dirChanges       int
	syncedDirChanges int
	// garbage has the size of each dropped inode whose content file awaits deletion, and garbageSize is their sum.
	garbage     map[uint32]int64
	garbageSize int64
	// spaceCredit is how much may be written before the host's free space is measured again.
	spaceCredit int64

	// Only a writer has these: the directory of pins, and the pins that it is saving pages for, by name.
	pinsDir *os.File
	pins    map[string]*savedPages

	// Only a reader of a pin has these: the pages saved for the pin and, if the reader made it, the pin itself.
	pinnedPages *savedPages
	ownPin      io.Closer
}

// newWorkingCopy returns a working copy with no locks and an empty tree.
func newWorkingCopy(options Options) (*WorkingCopy, error) {
	keys, err := hkdf.Key(sha256.New, options.Key, nil, "paddock volume 1", 96)
	if err != nil {
		return nil, fmt.Errorf("derive the volume's keys: %w", err)
	}
	journalCipher, err := chacha20poly1305.NewX(keys[:32])
	if err != nil {
		return nil, fmt.Errorf("set up the journal's cipher: %w", err)
	}
	contentCipher, err := xts.NewCipher(aes.NewCipher, keys[32:])
	if err != nil {
		return nil, fmt.Errorf("set up the content's cipher: %w", err)
	}
	data, err := os.Open(filepath.Join(options.Dir, dataDir))
	if err != nil {
		return nil, err
	}

	return &WorkingCopy{
		options:       options,
		journalCipher: journalCipher,
		contentCipher: contentCipher,
		data:          data,
		tree:          tree{nodes: map[uint32]*node{}},
		openFiles:     map[uint32]*contentFile{},
		dirChanges:    1, // an earlier writer may have left the directories unsynced
		garbage:       map[uint32]int64{},
		pins:          map[string]*savedPages{},
	}, nil
}

// Open opens a working copy as its writer or, with ReadOnly, as one of its readers. It fails with ErrBusy if it cannot
// lock the working copy before ctx ends, and with fs.ErrNotExist if the directory has no complete working copy.
func Open(ctx context.Context, options Options) (*WorkingCopy, error) {
	c, err := newWorkingCopy(options)
	if err != nil {
		return nil, err
	}
	if err := c.lockAndLoad(ctx); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *WorkingCopy) lockAndLoad(ctx context.Context) error {
	mode := unix.LOCK_EX
	if c.options.ReadOnly {
		mode = unix.LOCK_SH
	}
	var err error
	c.dirLock, err = lockDir(ctx, c.options.Dir, mode)
	if err != nil {
		return err
	}
	if err := c.loadJournal(journalPath(c.options.Dir), math.MaxInt64); err != nil {
		return err
	}
	if c.options.ReadOnly {
		return nil
	}

	c.pinsDir, err = openPinsDir(c.options.Dir)
	if err != nil {
		return err
	}
	return c.findLeftoverGarbage()
}

// Peek opens a working copy for reading without excluding its writer. The tree stays as it is now, but the content of
// files keeps changing if there is a writer. PinAndOpen freezes the content too.
func Peek(options Options) (*WorkingCopy, error) {
	c, err := newReader(options)
	if err != nil {
		return nil, err
	}
	if err := c.loadJournal(journalPath(options.Dir), math.MaxInt64); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// newReader returns a read-only working copy with an empty tree. Until it is closed, the writer deletes no content.
func newReader(options Options) (*WorkingCopy, error) {
	options.ReadOnly = true
	c, err := newWorkingCopy(options)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(c.data.Fd()), unix.LOCK_SH); err != nil {
		c.Close()
		return nil, fmt.Errorf("lock the volume's content: %w", err)
	}
	return c, nil
}

// Close releases the working copy's files and locks. Every change has already been written, but Close does not sync.
func (c *WorkingCopy) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()

	c.closeAllContent()
	if c.journal != nil {
		_ = c.journal.file.Close()
	}
	for _, name := range pinNames {
		c.closePin(name)
	}
	c.pinnedPages.close()
	if c.ownPin != nil {
		_ = c.ownPin.Close() // the writer removes a pin that is left behind
		c.ownPin = nil
	}

	// Closing a nil file is harmless.
	_ = c.pinsDir.Close()
	_ = c.data.Close()
	_ = c.dirLock.Close()
}

// ChangedAt returns the time of the last change that was made through this WorkingCopy, or the zero time.
func (c *WorkingCopy) ChangedAt() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.changedAt
}

// Serial returns the volume's serial number, which every change increments.
func (c *WorkingCopy) Serial() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.serial
}

// commit makes a change by writing it to the journal, and then applying it to the tree. The caller must hold c.mu.
func (c *WorkingCopy) commit(record *volumepb.Record) error {
	record.Serial = c.serial + 1
	if err := c.journal.append(record); err != nil {
		return err
	}

	for _, number := range record.GetDropped() {
		c.addGarbage(number, c.nodes[number].GetSize())
	}
	c.apply(record)
	c.changedAt = time.Now()
	c.compactIfLarge()
	return nil
}

// commitInode commits a change to a single inode.
func (c *WorkingCopy) commitInode(inode *volumepb.Inode) error {
	return c.commit(&volumepb.Record{Inodes: []*volumepb.Inode{inode}})
}
