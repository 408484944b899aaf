package volume

import (
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// node is an inode with what follows from the links. The inode is replaced, and never changed.
type node struct {
	*volumepb.Inode

	links uint32
	// Of a folder: what it holds, how many of those are folders, and the one that holds it.
	names           map[string]uint32
	folders, parent uint32
}

func (n *node) is(kind uint32) bool { return n != nil && n.GetMode()&syscall.S_IFMT == kind }

// touched returns the inode with a new time of change.
func (n *node) touched() *volumepb.Inode {
	next := proto.CloneOf(n.Inode)
	next.Changed = max(time.Now().UnixNano(), next.GetChanged()+1)
	return next
}

// written returns the inode with a new time of modification too.
func (n *node) written() *volumepb.Inode {
	next := n.touched()
	next.Modified = time.Now().UnixNano()
	return next
}

// tree is all but the content of files.
type tree struct {
	nodes               map[uint32]*node
	serial, used, names int64
}

// room is what a file takes of the limit, holes and all.
func room(size int64) int64 { return (size + pageSize - 1) / pageSize * pageSize }

func (t *tree) apply(r *volumepb.Record) {
	t.serial = r.GetSerial()
	for _, inode := range r.GetInodes() {
		n := t.nodes[inode.GetNumber()]
		if n == nil {
			n = &node{}
			t.nodes[inode.GetNumber()] = n
		}
		t.used += room(inode.GetSize()) - room(n.GetSize())
		n.Inode = inode
		if n.names == nil && n.is(syscall.S_IFDIR) {
			n.names = map[string]uint32{}
		}
	}
	for _, link := range r.GetLinks() {
		t.link(t.nodes[link.GetFolder()], string(link.GetName()), t.nodes[link.GetInode()])
	}
	for _, number := range r.GetDropped() {
		t.used -= room(t.nodes[number].GetSize())
		delete(t.nodes, number)
	}
}

func (t *tree) link(folder *node, name string, n *node) {
	if old := t.nodes[folder.names[name]]; old != nil {
		delete(folder.names, name)
		old.links = old.links - 1
		t.names = t.names - 1
		if old.is(syscall.S_IFDIR) {
			folder.folders--
		}
	}
	if n != nil {
		folder.names[name] = n.GetNumber()
		n.links = n.links + 1
		t.names = t.names + 1
		if n.is(syscall.S_IFDIR) {
			folder.folders, n.parent = folder.folders+1, folder.GetNumber()
		}
	}
}

// within reports whether a folder is another or lies below it.
func (t *tree) within(folder, other *node) bool {
	for folder != other && folder.GetNumber() != RootInode {
		folder = t.nodes[folder.parent]
	}
	return folder == other
}

// records calls fn with records that together make the tree.
func (t *tree) records(fn func(*volumepb.Record) error) (err error) {
	const batch = 200
	r := &volumepb.Record{Serial: t.serial}
	flush := func(least int) {
		if len(r.GetInodes())+len(r.GetLinks()) >= least {
			if err == nil {
				err = fn(r)
			}
			r.Inodes = r.Inodes[:0]
			r.Links = r.Links[:0]
		}
	}
	for _, n := range t.nodes {
		r.Inodes = append(r.Inodes, n.Inode)
		flush(batch)
	}
	for folder, n := range t.nodes {
		for name, number := range n.names {
			r.Links = append(r.Links, &volumepb.Link{Folder: folder, Name: []byte(name), Inode: number})
			flush(batch)
		}
	}
	flush(1)
	return err
}
