package volume

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Owner is the user and group of what is written from outside, and those of the built-in templates' user.
const Owner = 1000

// WriteEmptyTree writes the tree of a new volume, which any user may fill.
func WriteEmptyTree(out *layerstream.Writer) error {
	return out.Entry(layerstream.Entry, &snapshotpb.Entry{Inode: RootInode, Mode: syscall.S_IFDIR | 0o777, Uid: Owner, Gid: Owner, Modified: time.Now().UnixNano()})
}

// Scan writes the tree as a snapshot's. It reads only the files that have changed since base.
func (c *WorkingCopy) Scan(ctx context.Context, out *layerstream.Writer, base []*snapshotpb.Entry) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A volume keeps no time of access, so an entry has the time of change in its place.
	known := make(map[uint64]int64, len(base))
	for _, e := range base {
		known[e.GetInode()] = e.GetAccessed()
	}
	var walk func(n *node, at []byte) error
	walk = func(n *node, at []byte) error {
		number := uint64(n.GetNumber())
		if changed, ok := known[number]; ok && changed == n.GetChanged() && !n.is(syscall.S_IFDIR) {
			return out.Entry(layerstream.Same, &snapshotpb.Entry{Path: at, Inode: number})
		}
		known[number] = n.GetChanged()
		err := out.Entry(layerstream.Entry, &snapshotpb.Entry{
			Path: at, Inode: number, Mode: n.GetMode(), Uid: n.GetUid(), Gid: n.GetGid(),
			Modified: n.GetModified(), Accessed: n.GetChanged(), Target: n.GetTarget(), Linked: n.links > 1,
		})
		for offset := int64(0); offset < n.GetSize() && err == nil; offset += layerstream.MaxFrame {
			data, readErr := c.read(n, offset, layerstream.MaxFrame)
			err = cmp.Or(readErr, ctx.Err(), out.Content(offset, data))
		}
		if len(at) > 0 {
			at = append(at, '/')
		}
		for _, name := range slices.Sorted(maps.Keys(n.names)) {
			if err = cmp.Or(err, ctx.Err()); err == nil {
				err = walk(c.nodes[n.names[name]], append(at, name...))
			}
		}
		return err
	}
	return walk(c.nodes[RootInode], nil)
}

// CheckOut makes a working copy from the stream of a version, in place of whatever is in its folder.
func CheckOut(o Options, serial int64, stream io.Reader) error {
	if err := cmp.Or(Remove(o.Dir), os.MkdirAll(filepath.Join(o.Dir, dataDir), 0o700)); err != nil {
		return err
	}
	c, err := newCopy(o)
	if err != nil {
		return err
	}
	defer c.Close()
	var last *node
	folders := map[string]*node{}
	for in := layerstream.NewReader(stream); ; {
		frame, err := in.Next()
		if err == nil && frame.Kind == layerstream.Data {
			err = c.write(last, last.GetSize(), frame.Data)
		}
		switch {
		case errors.Is(err, io.EOF):
			// The journal comes last, and makes it a copy.
			if err := c.syncContent(); err != nil {
				return err
			}
			c.serial = serial
			return c.compact()
		case err != nil:
			return err
		case frame.Entry != nil:
			last = c.enter(frame.Entry, folders)
		default:
			last.Size += frame.Length
		}
	}
}

func (c *WorkingCopy) enter(e *snapshotpb.Entry, folders map[string]*node) *node {
	number := uint32(e.GetInode())
	r := &volumepb.Record{}
	if c.nodes[number] == nil {
		r.Inodes = append(r.Inodes, &volumepb.Inode{
			Number: number, Mode: e.GetMode(), Uid: e.GetUid(), Gid: e.GetGid(), Modified: e.GetModified(), Changed: e.GetAccessed(), Target: bytes.Clone(e.GetTarget()),
		})
	}
	if dir, name := path.Split(string(e.GetPath())); name != "" {
		r.Links = append(r.Links, naming(folders[path.Clean(dir)], []byte(name), number))
	}
	c.apply(r)
	if c.nodes[number].is(syscall.S_IFDIR) {
		folders[path.Clean(string(e.GetPath()))] = c.nodes[number]
	}
	return c.nodes[number]
}
