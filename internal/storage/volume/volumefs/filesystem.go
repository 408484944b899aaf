package volumefs

import (
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

// A FUSE node ID has the volume's index plus one in its upper 32 bits, and the inode number in its lower 32 bits. IDs
// therefore need no table, and stay valid when a restored guest gets a new runner.
const (
	// mountRoot is the node ID of the directory that contains the volumes.
	mountRoot = fuse.FUSE_ROOT_ID
	// volumeRootInode is volume.RootInode. The guest agent must not depend on that package.
	volumeRootInode = 1
)

func nodeID(volume, inode uint32) uint64 { return uint64(volume+1)<<32 | uint64(inode) }
func volumeOf(node uint64) uint32        { return uint32(node>>32) - 1 }
func inodeOf(node uint64) uint32         { return uint32(node) }

// nodeRef is the kernel's reference to a node.
type nodeRef struct {
	// lookups is FUSE's reference count. Each reply that has an entry increments it, and Forget decrements it.
	lookups uint64
	// unlinked is set if the inode has lost its last name, and so must be released with the last reference.
	unlinked bool
}

// fileSystem implements fuse.RawFileSystem.
type fileSystem struct {
	// RawFileSystem answers the requests that are not supported.
	fuse.RawFileSystem

	handler Handler
	inGuest bool
	// cacheTimeout is how long the kernel may cache names and attributes.
	cacheTimeout time.Duration

	mu   sync.Mutex
	refs map[uint64]nodeRef
	// listings has the entries of each open directory, by its handle.
	listings   map[uint64][]*volumepb.Link
	lastHandle uint64
}

func newFileSystem(handler Handler, inGuest bool) *fileSystem {
	f := &fileSystem{
		RawFileSystem: fuse.NewDefaultRawFileSystem(),
		handler:       handler,
		inGuest:       inGuest,
		cacheTimeout:  hostCacheTimeout,
		refs:          map[uint64]nodeRef{},
		listings:      map[uint64][]*volumepb.Link{},
	}
	if inGuest {
		f.cacheTimeout = guestCacheTimeout
	}
	return f
}

// call addresses a call to a node, and performs it.
func (f *fileSystem) call(node uint64, call *volumepb.Call) (*volumepb.Reply, fuse.Status) {
	if node == mountRoot {
		return nil, fuse.EPERM
	}
	call.Volume = volumeOf(node)
	call.Inode = inodeOf(node)
	reply := f.handler(call)
	return reply, fuse.Status(reply.GetErrno())
}

// callForAttributes performs a call that returns a node's attributes to the kernel.
func (f *fileSystem) callForAttributes(node uint64, call *volumepb.Call, out *fuse.AttrOut) fuse.Status {
	reply, status := f.call(node, call)
	out.Attr = toAttr(volumeOf(node), reply)
	out.SetTimeout(f.cacheTimeout)
	return status
}

// callForEntry performs a call that gives the kernel a reference to the inode in its reply.
func (f *fileSystem) callForEntry(node uint64, call *volumepb.Call, out *fuse.EntryOut) fuse.Status {
	reply, status := f.call(node, call)
	out.SetEntryTimeout(f.cacheTimeout) // Lookup needs this even after a failure
	if !status.Ok() {
		return status
	}
	out.Attr = toAttr(volumeOf(node), reply)
	out.NodeId = out.Ino
	out.SetAttrTimeout(f.cacheTimeout)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.refs[out.NodeId] = nodeRef{lookups: f.refs[out.NodeId].lookups + 1}
	return status
}

// callToUnlink performs a call that may remove an inode's last name.
func (f *fileSystem) callToUnlink(node uint64, call *volumepb.Call) fuse.Status {
	reply, status := f.call(node, call)
	if reply.GetInode() != nil && reply.GetLinks() == 0 {
		f.updateRef(nodeID(volumeOf(node), reply.GetInode().GetNumber()), 0, true)
	}
	return status
}

func (f *fileSystem) Forget(node, lookups uint64) { f.updateRef(node, lookups, false) }

// updateRef subtracts from a node's reference count, and can mark the node as unlinked. It releases an inode that has
// neither names nor references left.
func (f *fileSystem) updateRef(node, forgotten uint64, unlinked bool) {
	f.mu.Lock()
	ref := f.refs[node]
	// A restored kernel may forget references that an earlier runner gave it.
	ref.lookups -= min(ref.lookups, forgotten)
	ref.unlinked = ref.unlinked || unlinked
	if ref.lookups == 0 {
		delete(f.refs, node)
	} else {
		f.refs[node] = ref
	}
	f.mu.Unlock()

	if ref.lookups == 0 && ref.unlinked {
		f.call(node, &volumepb.Call{Op: volumepb.Op_OP_RELEASE})
	}
}

// toAttr converts the inode in a reply. A volume keeps no access times, so it reports the modification time for both.
func toAttr(volume uint32, reply *volumepb.Reply) fuse.Attr {
	inode := reply.GetInode()
	size := uint64(inode.GetSize()) + uint64(len(inode.GetTarget()))
	attr := fuse.Attr{
		Ino:     nodeID(volume, inode.GetNumber()),
		Size:    size,
		Blocks:  (size + 511) / 512,
		Blksize: 128 << 10,
		Mode:    inode.GetMode(),
		Nlink:   reply.GetLinks(),
		Owner:   fuse.Owner{Uid: inode.GetUid(), Gid: inode.GetGid()},
	}
	modified := time.Unix(0, inode.GetModified())
	changed := time.Unix(0, inode.GetChanged())
	attr.SetTimes(&modified, &modified, &changed)
	return attr
}
