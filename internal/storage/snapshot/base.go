package snapshot

import (
	"errors"
	"slices"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// ErrUnusableBase means that a stream refers to a file that the base snapshot does not have, or whose chunks are gone.
// The caller should have the files scanned again without a base.
var ErrUnusableBase = errors.New("the base snapshot lacks data that the new snapshot refers to")

// baseError turns a failure to read or to reuse the base into ErrUnusableBase, if the base is to blame.
func baseError(err error) error {
	if errors.Is(err, chunk.ErrGone) || errdefs.Is(err, errdefs.SnapshotDamaged) {
		return ErrUnusableBase
	}
	return err
}

// maxInodeScans is how many searches through all inodes cost as much as indexing them.
const maxInodeScans = 50

// baseTree finds the entries of the base snapshot that a stream refers to.
type baseTree struct {
	*pageReader

	// The other fields are needed only once a file has been renamed.
	summaries []*summary
	scans     int
	byInode   map[uint64]position
}

// find returns the base's entry for the inode of a reference, preferring the entry at the reference's path.
func (t *baseTree) find(reference *snapshotpb.Entry) (position, rawEntry, error) {
	at, found, err := t.seek(reference.GetPath())
	if err != nil {
		return at, rawEntry{}, baseError(err)
	}
	if found {
		if entry, err := t.entryWithInode(at, reference.GetInode()); !errors.Is(err, ErrUnusableBase) {
			return at, entry, err
		}
	}

	at, err = t.findInode(reference.GetInode())
	if err != nil {
		return at, rawEntry{}, err
	}
	entry, err := t.entryWithInode(at, reference.GetInode())
	return at, entry, err
}

func (t *baseTree) entryWithInode(at position, inode uint64) (rawEntry, error) {
	entry, _, err := t.entry(at)
	if err != nil {
		return entry, baseError(err)
	}
	if found := entry.outline(); found.inode != inode || found.removed {
		return entry, ErrUnusableBase
	}
	return entry, nil
}

func (t *baseTree) findInode(inode uint64) (position, error) {
	if len(t.ids) == 0 {
		return position{}, ErrUnusableBase
	}
	if t.summaries == nil {
		all, err := summariesOf(t.ctx, t.chunks, t.ids)
		if err != nil {
			return position{}, baseError(err)
		}
		t.summaries = all
	}

	if t.scans < maxInodeScans {
		t.scans++
		for page, s := range t.summaries {
			if entry := slices.Index(s.inodes, inode); entry >= 0 {
				return position{page: page, entry: entry}, nil
			}
		}
		return position{}, ErrUnusableBase
	}

	if t.byInode == nil {
		t.indexInodes()
	}
	at, found := t.byInode[inode]
	if !found {
		return at, ErrUnusableBase
	}
	return at, nil
}

// indexInodes goes backwards, so that the first of a file's names wins, as it does in a scan.
func (t *baseTree) indexInodes() {
	t.byInode = make(map[uint64]position, len(t.summaries)*averagePageEntries)
	for page, s := range slices.Backward(t.summaries) {
		for entry, inode := range slices.Backward(s.inodes) {
			t.byInode[inode] = position{page: page, entry: entry}
		}
	}
}
