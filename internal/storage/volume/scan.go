package volume

import (
	"context"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// A version of a volume is stored as a snapshot. A volume keeps no access times, so the Accessed field of a version's
// entries holds the inode's change time instead.

// WriteEmptyTree writes the layer stream of a new volume, in whose root directory any user can create files.
func WriteEmptyTree(out *layerstream.Writer) error {
	return out.Entry(layerstream.Entry, &snapshotpb.Entry{
		Inode:    RootInode,
		Mode:     syscall.S_IFDIR | 0o777,
		Uid:      defaultOwner,
		Gid:      defaultOwner,
		Modified: time.Now().UnixNano(),
	})
}

// Scan writes the volume as a layer stream, from which a new version is stored. base has the entries of the previous
// version, if there is one, and only the files that have changed since then are read.
func (c *WorkingCopy) Scan(ctx context.Context, out *layerstream.Writer, base []*snapshotpb.Entry) error {
	c.mu.Lock()
	defer c.mu.Unlock()

	s := &scanner{source: c, out: out, knownCtimes: make(map[uint64]int64, len(base))}
	for _, entry := range base {
		s.knownCtimes[entry.GetInode()] = entry.GetAccessed()
	}
	return s.scan(ctx, c.nodes[RootInode], nil)
}

type scanner struct {
	source *WorkingCopy
	out    *layerstream.Writer
	// knownCtimes has the change time of each inode that is in the base, or is earlier in the stream.
	knownCtimes map[uint64]int64
}

// scan writes a node and everything below it.
func (s *scanner) scan(ctx context.Context, n *node, path []byte) error {
	number := uint64(n.GetNumber())
	ctime, known := s.knownCtimes[number]
	if known && ctime == n.GetChanged() && !n.isDir() {
		return s.out.Entry(layerstream.Same, &snapshotpb.Entry{Path: path, Inode: number})
	}
	s.knownCtimes[number] = n.GetChanged()

	if err := s.out.Entry(layerstream.Entry, toEntry(n, path)); err != nil {
		return err
	}
	if err := s.scanContent(ctx, n); err != nil {
		return err
	}

	if len(path) > 0 {
		path = append(path, '/')
	}
	for _, name := range slices.Sorted(maps.Keys(n.children)) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.scan(ctx, s.source.nodes[n.children[name]], append(path, name...)); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) scanContent(ctx context.Context, n *node) error {
	for offset := int64(0); offset < n.GetSize(); offset += layerstream.MaxFrame {
		data, err := s.source.readContent(n, offset, layerstream.MaxFrame)
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := s.out.Content(offset, data); err != nil {
			return err
		}
	}
	return nil
}

func toEntry(n *node, path []byte) *snapshotpb.Entry {
	return &snapshotpb.Entry{
		Path:     path,
		Inode:    uint64(n.GetNumber()),
		Mode:     n.GetMode(),
		Uid:      n.GetUid(),
		Gid:      n.GetGid(),
		Modified: n.GetModified(),
		Accessed: n.GetChanged(),
		Target:   n.GetTarget(),
		Linked:   n.links > 1,
	}
}
