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

const (
	// nearbyEntries is how far past its expected position an entry is looked for, before the pages are searched.
	nearbyEntries = 16
	// maxInodeScans is how many searches through all inodes cost as much as indexing them.
	maxInodeScans = 20
)

// baseTree finds the entries of the base snapshot that a stream refers to. It goes by the pages' summaries where it
// can, because a directory's children can lie in as many pages as there are children.
type baseTree struct {
	*pageReader

	// summaries is set by the first call of find, since a stream may refer to nothing.
	summaries []*summary
	// scans and byInode are needed only once a file has been renamed.
	scans   int
	byInode map[uint64]position
}

func (t *baseTree) mark(at position) mark { return t.summaries[at.page].marks[at.entry] }

// next returns the position that follows an entry.
func (t *baseTree) next(at position) position {
	if at.entry+1 == len(t.summaries[at.page].marks) {
		return position{page: at.page + 1}
	}
	return position{page: at.page, entry: at.entry + 1}
}

// subtreeEnd returns the position that follows an entry and everything below it.
func (t *baseTree) subtreeEnd(at position) position {
	depth := t.mark(at).depth
	for at = t.next(at); at != t.end(); {
		switch {
		case t.summaries[at.page].minDepth > depth:
			at = position{page: at.page + 1}
		case t.mark(at).depth > depth:
			at = t.next(at)
		default:
			return at
		}
	}
	return at
}

// decode reads the entry at a position.
func (t *baseTree) decode(at position) (*snapshotpb.Entry, error) {
	entry, _, err := t.entry(at)
	if err != nil {
		return nil, baseError(err)
	}
	return entry.decode()
}

// find returns the position of the base's entry for the inode of a reference. It prefers the entry at the reference's
// path, which is usually at the expected position or soon after it, and reports whether the entry has that path.
func (t *baseTree) find(reference *snapshotpb.Entry, expected position) (at position, samePath bool, err error) {
	if len(t.ids) == 0 {
		return at, false, ErrUnusableBase
	}
	if t.summaries == nil {
		t.summaries, err = summariesOf(t.ctx, t.chunks, t.ids)
		if err != nil {
			return at, false, baseError(err)
		}
	}

	at, found, err := t.findPath(reference.GetPath(), expected)
	if err != nil {
		return at, false, baseError(err)
	}
	samePath = found && t.mark(at).inode == reference.GetInode()
	if !samePath {
		at, found = t.findInode(reference.GetInode())
	}
	if !found || t.mark(at).removed {
		return at, false, ErrUnusableBase
	}
	return at, samePath, nil
}

func (t *baseTree) findPath(path []byte, expected position) (at position, found bool, err error) {
	hash := hashPath(t.chunks.Salt(), path)
	at = expected
	for i := 0; i < nearbyEntries && at != t.end(); i++ {
		if t.mark(at).pathHash == hash {
			return at, true, nil
		}
		at = t.next(at)
	}
	return t.seek(path)
}

func (t *baseTree) findInode(inode uint64) (at position, found bool) {
	if t.scans < maxInodeScans {
		t.scans++
		for page, s := range t.summaries {
			if entry := slices.IndexFunc(s.marks, func(m mark) bool { return m.inode == inode }); entry >= 0 {
				return position{page: page, entry: entry}, true
			}
		}
		return at, false
	}

	if t.byInode == nil {
		t.indexInodes()
	}
	at, found = t.byInode[inode]
	return at, found
}

// indexInodes goes backwards, so that the first of a file's names wins, as it does in a scan.
func (t *baseTree) indexInodes() {
	t.byInode = make(map[uint64]position, len(t.summaries)*averagePageEntries)
	for page, s := range slices.Backward(t.summaries) {
		for entry, m := range slices.Backward(s.marks) {
			t.byInode[m.inode] = position{page: page, entry: entry}
		}
	}
}
