package volume

import (
	"iter"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// recordBatchSize is how many inodes and links each record of a compacted journal has.
const recordBatchSize = 200

// node is an inode, together with what the tree derives from the directory entries.
type node struct {
	// A change replaces Inode and never modifies it, because replies share it outside the lock.
	*volumepb.Inode

	// links is how many names the inode has.
	links uint32

	// Only a directory has these: the inode numbers of its entries by name, how many of those entries are directories,
	// and its parent's inode number.
	children map[string]uint32
	subdirs  uint32
	parent   uint32
}

// is reports whether the node has a type such as S_IFDIR. It is false for a nil node.
func (n *node) is(fileType uint32) bool { return n != nil && n.GetMode()&syscall.S_IFMT == fileType }

func (n *node) isDir() bool { return n.is(syscall.S_IFDIR) }

// isOrphan reports whether the inode has lost its last name. A process in the guest may still have it open.
func (n *node) isOrphan() bool { return n.links == 0 && n.GetNumber() != RootInode }

// withNewCtime returns a copy of the inode with a later change time. That time advances even if the clock does not,
// because Scan relies on it to detect changes.
func (n *node) withNewCtime() *volumepb.Inode {
	inode := proto.CloneOf(n.Inode)
	inode.Changed = max(time.Now().UnixNano(), inode.GetChanged()+1)
	return inode
}

// withNewMtime is like withNewCtime, but also updates the modification time.
func (n *node) withNewMtime() *volumepb.Inode {
	inode := n.withNewCtime()
	inode.Modified = time.Now().UnixNano()
	return inode
}

// newLink returns a directory entry for a journal record. An inode number of 0 removes the name.
func newLink(dir *node, name []byte, number uint32) *volumepb.Link {
	return &volumepb.Link{Folder: dir.GetNumber(), Name: name, Inode: number}
}

// tree is all of a volume's state except the content of its files.
type tree struct {
	nodes  map[uint32]*node
	serial int64
	// usedBytes is what counts against the volume's size. Each file counts in whole pages, including its holes.
	usedBytes int64
	nameCount int64
}

// apply makes the change that a journal record describes.
func (t *tree) apply(record *volumepb.Record) {
	t.serial = record.GetSerial()
	for _, inode := range record.GetInodes() {
		t.setInode(inode)
	}
	for _, link := range record.GetLinks() {
		t.setName(t.nodes[link.GetFolder()], string(link.GetName()), t.nodes[link.GetInode()])
	}
	for _, number := range record.GetDropped() {
		t.usedBytes -= roundUpToPage(t.nodes[number].GetSize())
		delete(t.nodes, number)
	}
}

func (t *tree) setInode(inode *volumepb.Inode) {
	n := t.nodes[inode.GetNumber()]
	if n == nil {
		n = &node{}
		t.nodes[inode.GetNumber()] = n
	}
	t.usedBytes += roundUpToPage(inode.GetSize()) - roundUpToPage(n.GetSize())
	n.Inode = inode
	if n.children == nil && n.isDir() {
		n.children = map[string]uint32{}
	}
}

// setName makes a name in dir refer to n, or removes the name if n is nil.
func (t *tree) setName(dir *node, name string, n *node) {
	if old := t.nodes[dir.children[name]]; old != nil {
		delete(dir.children, name)
		old.links--
		t.nameCount--
		if old.isDir() {
			dir.subdirs--
		}
	}
	if n == nil {
		return
	}

	dir.children[name] = n.GetNumber()
	n.links++
	t.nameCount++
	if n.isDir() {
		dir.subdirs++
		n.parent = dir.GetNumber()
	}
}

// isWithin reports whether dir is ancestor or lies below it.
func (t *tree) isWithin(dir, ancestor *node) bool {
	for dir != ancestor && dir.GetNumber() != RootInode {
		dir = t.nodes[dir.parent]
	}
	return dir == ancestor
}

// records yields journal records that together rebuild the tree. Each record is valid only until the next is yielded.
func (t *tree) records() iter.Seq[*volumepb.Record] {
	return func(yield func(*volumepb.Record) bool) {
		batch := &volumepb.Record{Serial: t.serial}
		// flush yields the batch if it has at least minSize items, and reports whether to continue.
		flush := func(minSize int) bool {
			if len(batch.GetInodes())+len(batch.GetLinks()) < minSize {
				return true
			}
			more := yield(batch)
			batch.Inodes = batch.Inodes[:0]
			batch.Links = batch.Links[:0]
			return more
		}

		// All the inodes come first, since the links refer to them.
		for _, n := range t.nodes {
			batch.Inodes = append(batch.Inodes, n.Inode)
			if !flush(recordBatchSize) {
				return
			}
		}
		for _, dir := range t.nodes {
			for name, number := range dir.children {
				batch.Links = append(batch.Links, newLink(dir, []byte(name), number))
				if !flush(recordBatchSize) {
					return
				}
			}
		}
		flush(1)
	}
}
