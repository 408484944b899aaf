package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Limits on a tree, which the server holds in memory while it works on it.
const (
	MaxEntries  = 1_000_000
	MaxTreeSize = 256 << 20
	maxName     = 255
)

// A page ends after a path whose checksum is a multiple of pageEntries, so an
// edit rewrites its own page and leaves the others as they were.
const pageEntries, maxPage = 64, 128 << 10

// ErrUnusableBase means that a stream counts on something that its base does not have. A scan with no base will do.
var ErrUnusableBase = errors.New("the base snapshot cannot be built on")

// Tree is one that has been built.
type Tree struct {
	Pages [][]byte
	// Size leaves out holes.
	Entries, Size, Unsettled int64
}

// builder checks all that it is sent, which is a guest's own report.
type builder struct {
	Tree

	chunks  *chunk.Writer
	content *content
	// known has the base's entries, and this tree's linked ones, by inode.
	known map[uint64]*snapshotpb.Entry
	// pending is the entry whose content may follow, and length how much has.
	pending *snapshotpb.Entry
	same    bool
	length  int64
	// previous is the last entry that was added.
	previous *snapshotpb.Entry
	page     []byte
	treeSize int
}

// Build stores the tree that a guest's stream describes. base is that of the scan which the guest compared with.
func Build(w *chunk.Writer, stream io.Reader, base []*snapshotpb.Entry) (*Tree, error) {
	b := &builder{chunks: w, content: newContent(w), known: make(map[uint64]*snapshotpb.Entry, len(base))}
	for _, e := range base {
		if !e.GetRemoved() {
			b.known[e.GetInode()] = e
		}
	}
	for in := layerstream.NewReader(stream); ; {
		frame, err := in.Next()
		if _, worded := errors.AsType[*errdefs.Error](err); errors.Is(err, io.EOF) {
			break
		} else if err != nil && !worded {
			err = errMalformed("%v", err)
		} else if err == nil {
			err = b.take(frame)
		}
		if err != nil {
			return nil, err
		}
	}
	if err := b.add(); err != nil {
		return nil, err
	} else if b.Entries == 0 {
		return nil, errMalformed("it has no root")
	}
	return &b.Tree, b.endPage()
}

func errMalformed(format string, args ...any) error {
	return errdefs.New(errdefs.Internal, "the sandbox's files could not be read: %s", fmt.Sprintf(format, args...)).WithHint("try again")
}

func kindOf(e *snapshotpb.Entry) uint32 { return e.GetMode() & syscall.S_IFMT }

func (b *builder) take(f layerstream.Frame) (err error) {
	switch {
	case f.Kind == layerstream.Entry || f.Kind == layerstream.Same:
		err = b.add()
		b.pending = f.Entry
		b.same = f.Kind == layerstream.Same
		b.length = 0
	case b.same || kindOf(b.pending) != syscall.S_IFREG:
		err = errMalformed("there is content for what is not a file")
	case f.Kind == layerstream.Retract:
		b.pending = nil
		_, err = b.content.finish()
	case f.Kind == layerstream.Unstable:
		b.pending.Unsettled = true
	case f.Length > math.MaxInt64-b.length:
		err = errMalformed("a file is endless")
	case f.Kind == layerstream.Hole:
		b.content.skipped, b.length = b.content.skipped+f.Length, b.length+f.Length
	default:
		_, err = b.content.Write(f.Data)
		b.length += f.Length
	}
	if b.Entries > MaxEntries || b.treeSize+40*len(b.content.pieces) > MaxTreeSize {
		return errdefs.New(errdefs.TooLarge, "the sandbox has more than a snapshot can hold: %d new or changed files, or about 500 GB", MaxEntries).
			WithHint("remove some, or put them in a template")
	}
	return err
}

// add puts the pending entry in the tree.
func (b *builder) add() (err error) {
	e := b.pending
	b.pending = nil
	if e == nil {
		return nil
	} else if b.same {
		e, err = b.reuse(e)
	} else {
		e.Pieces, err = b.content.finish()
	}
	if err != nil {
		return err
	}
	if err := b.check(e); err != nil {
		return err
	}
	b.previous = e
	if e.GetLinked() {
		b.known[e.GetInode()] = e
	}
	for _, piece := range e.GetPieces() {
		if len(piece.GetChunk()) > 0 {
			b.Size += piece.GetLength()
		}
	}
	b.Entries++
	if e.GetUnsettled() {
		b.Unsettled++
	}
	before := len(b.page)
	if b.page, err = (proto.MarshalOptions{}).MarshalAppend(b.page, &snapshotpb.Page{Entries: []*snapshotpb.Entry{e}}); err != nil {
		return err
	}
	b.treeSize += len(b.page) - before
	if len(b.page) >= maxPage || crc32.ChecksumIEEE(e.GetPath())%pageEntries == 0 {
		return b.endPage()
	}
	return nil
}

func (b *builder) reuse(same *snapshotpb.Entry) (*snapshotpb.Entry, error) {
	e := b.known[same.GetInode()]
	if e == nil {
		return nil, ErrUnusableBase
	}
	if !bytes.Equal(e.GetPath(), same.GetPath()) {
		e = proto.CloneOf(e)
		e.Path = same.GetPath()
		e.Managed = false
	}
	for _, piece := range e.GetPieces() {
		if len(piece.GetChunk()) > 0 && b.chunks.Reuse(idOf(piece.GetChunk())) != nil {
			return nil, ErrUnusableBase
		}
	}
	return e, nil
}

func (b *builder) endPage() error {
	if len(b.page) == 0 {
		return nil
	}
	id, err := b.chunks.Put(b.page)
	b.Pages = append(b.Pages, id[:])
	b.page = b.page[:0]
	return err
}

// check holds an entry to the order of a walk, so that every tree has each name once, in a folder that it has too.
func (b *builder) check(e *snapshotpb.Entry) error {
	path := e.GetPath()
	before := b.previous.GetPath()
	cut := bytes.LastIndexByte(path, '/') + 1
	dir := path[:cut]
	name := string(path[cut:])
	ordered := kindOf(b.previous) == syscall.S_IFDIR && bytes.Equal(before, path[:max(cut-1, 0)]) && cut != 1
	if rest, below := bytes.CutPrefix(before, dir); below && len(rest) > 0 {
		sibling, _, _ := bytes.Cut(rest, []byte("/"))
		ordered = string(sibling) < name
	}
	switch kind := kindOf(e); {
	case b.previous == nil && len(path) == 0 && kind == syscall.S_IFDIR && !e.GetRemoved():
	case !ordered || name == "" || name == "." || name == ".." || len(name) > maxName || bytes.IndexByte(path, 0) >= 0:
		return errMalformed("%.200q is out of place", path)
	case e.GetRemoved() != (kind == 0) || e.GetLinked() && kind == syscall.S_IFDIR:
		return errMalformed("%.200q is of no known kind", path)
	}
	return nil
}
