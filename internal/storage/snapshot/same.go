package snapshot

import (
	"bytes"
	"slices"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// addSame adds the entry that a Same frame stands for.
func (b *builder) addSame(same *snapshotpb.Entry) error {
	if earlier := b.linked[same.GetInode()]; earlier != nil {
		return b.addEntry(renamed(proto.CloneOf(earlier), same.GetPath()))
	}

	_, raw, err := b.base.find(same)
	if err != nil {
		return err
	}
	if bytes.Equal(raw.path, same.GetPath()) {
		if err := b.advanceTo(raw.outline()); err != nil {
			return err
		}
		return b.pages.addRaw(raw)
	}

	entry, err := raw.decode()
	if err != nil {
		return err
	}
	return b.addEntry(renamed(entry, same.GetPath()))
}

func renamed(entry *snapshotpb.Entry, path []byte) *snapshotpb.Entry {
	entry.Path = path
	entry.Managed = false // it was the user who gave the file this name
	return entry
}

// addSameTree adds the directory that a SameTree frame stands for, and everything below it. The base was validated when
// it was stored, so only the directory's own place needs a check.
func (b *builder) addSameTree(same *snapshotpb.Entry) error {
	start, dir, err := b.base.find(same)
	if err != nil {
		return err
	}
	top := dir.outline()
	if top.mode&syscall.S_IFMT != syscall.S_IFDIR {
		return ErrUnusableBase
	}
	top.path = same.GetPath()
	if err := b.advanceTo(top); err != nil {
		return err
	}
	b.previous.mode = 0 // the directory is complete, so nothing more may be put in it

	end, err := b.base.seekPast(dir.path)
	if err != nil {
		return baseError(err)
	}
	if bytes.Equal(dir.path, top.path) {
		return b.copyEntries(start, end)
	}
	if len(dir.path) == 0 || len(top.path) == 0 {
		return malformedError("the guest renamed the root directory")
	}
	if err := b.take(top.inode); err != nil {
		return err
	}
	return b.copyRenamed(start, end, len(dir.path), top.path)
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

// copyEntries adds a range of the base's entries as they are. It reads only the pages at the two ends of the range.
func (b *builder) copyEntries(at, end position) error {
	// The last page ends only because the tree does, so the new tree's page may go on from there.
	reusableEnd := min(end.page, len(b.base.ids)-1)
	for at != end {
		if at.entry == 0 && at.page < reusableEnd && b.pages.atPageStart() {
			b.pages.reuse(&b.base.ids[at.page])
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

// copyRenamed adds a range of the base's entries, with a new prefix in place of the first bytes of each path.
func (b *builder) copyRenamed(at, end position, oldPrefixLength int, newPrefix []byte) error {
	for at != end {
		raw, next, err := b.base.entry(at)
		if err != nil {
			return baseError(err)
		}
		entry, err := raw.decode()
		if err != nil {
			return err
		}
		if err := b.pages.add(renamed(entry, slices.Concat(newPrefix, raw.path[oldPrefixLength:]))); err != nil {
			return err
		}
		at = next
	}
	return nil
}
