package snapshot

import (
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// span is the entries of a tree from start up to, but not including, end.
type span struct{ start, end position }

// addSame adds the entry that a Same frame stands for.
func (b *builder) addSame(same *snapshotpb.Entry) error {
	if earlier := b.linked[same.GetInode()]; earlier != nil {
		return b.addEntry(renamed(proto.CloneOf(earlier), same.GetPath()))
	}

	at, samePath, err := b.base.find(same, b.unchanged.end)
	if err != nil {
		return err
	}
	if !samePath {
		entry, err := b.base.decode(at)
		if err != nil {
			return err
		}
		return b.addEntry(renamed(entry, same.GetPath()))
	}

	if err := b.advanceToStored(same.GetPath(), b.base.mark(at).isDir); err != nil {
		return err
	}
	return b.addUnchanged(span{start: at, end: b.base.next(at)})
}

// advanceToStored is advanceTo for an entry of the base. That was validated when it was stored, so all that matters is
// its path, and whether other entries may follow below it.
func (b *builder) advanceToStored(path []byte, isDir bool) error {
	if isDir {
		return b.advanceTo(outline{path: path, mode: syscall.S_IFDIR})
	}
	return b.advanceTo(outline{path: path, mode: syscall.S_IFREG})
}

func renamed(entry *snapshotpb.Entry, path []byte) *snapshotpb.Entry {
	entry.Path = path
	entry.Managed = false // it was the user who gave the file this name
	return entry
}

// addSameTree adds the directory that a SameTree frame stands for, and everything below it.
func (b *builder) addSameTree(same *snapshotpb.Entry) error {
	start, samePath, err := b.base.find(same, b.unchanged.end)
	if err != nil {
		return err
	}
	if !b.base.mark(start).isDir {
		return ErrUnusableBase
	}
	if err := b.advanceToStored(same.GetPath(), true); err != nil {
		return err
	}
	b.previous.mode = 0 // the directory is complete, so nothing more may be put in it

	subtree := span{start: start, end: b.base.subtreeEnd(start)}
	if samePath {
		return b.addUnchanged(subtree)
	}
	if b.base.mark(start).depth == 0 || len(same.GetPath()) == 0 {
		return malformedError("the guest renamed the root directory")
	}
	if err := b.take(same.GetInode()); err != nil {
		return err
	}
	if err := b.copyUnchanged(); err != nil {
		return err
	}
	return b.copyRenamed(subtree, same.GetPath())
}

// take fails if it is called twice for an inode. A real file or directory is in one place only, and a few bytes of a
// stream must not be able to make the server copy a large one again and again.
func (b *builder) take(inode uint64) error {
	if b.taken[inode] {
		return malformedError("the guest sent the inode %d twice", inode)
	}
	b.taken[inode] = true
	return nil
}

// addUnchanged adds some of the base's entries as they are. Spans that follow each other in the base are joined, so
// that the pages within them can be reused whole.
func (b *builder) addUnchanged(entries span) error {
	if entries.start != b.unchanged.end {
		if err := b.copyUnchanged(); err != nil {
			return err
		}
		b.unchanged.start = entries.start
	}
	b.unchanged.end = entries.end
	return nil
}

// copyUnchanged writes the entries that addUnchanged has collected. It reads only the pages at their two ends.
func (b *builder) copyUnchanged() error {
	at, end := b.unchanged.start, b.unchanged.end
	b.unchanged.start = end

	// The last page ends only because the tree does, so the new tree's page may go on from there.
	reusableEnd := min(end.page, len(b.base.ids)-1)
	for at != end {
		if at.entry == 0 && at.page < reusableEnd && b.pages.atPageStart() {
			b.pages.reuse(b.base.summaries[at.page])
			at.page++
			continue
		}

		entry, next, err := b.base.entry(at)
		if err != nil {
			return baseError(err)
		}
		if err := b.pages.addRaw(entry); err != nil {
			return err
		}
		at = next
	}
	return nil
}

// copyRenamed adds a directory of the base, and everything below it, under a new path.
func (b *builder) copyRenamed(subtree span, newPath []byte) error {
	var oldPath []byte
	for at := subtree.start; at != subtree.end; at = b.base.next(at) {
		entry, err := b.base.decode(at)
		if err != nil {
			return err
		}
		if at == subtree.start {
			oldPath = entry.GetPath()
		}
		if err := b.pages.add(renamed(entry, slices.Concat(newPath, entry.GetPath()[len(oldPath):]))); err != nil {
			return err
		}
	}
	return nil
}
