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

// The server holds a tree in memory while it works on it, so a tree's size is limited.
const (
	// MaxEntries is the most entries that a snapshot's file tree can have.
	MaxEntries = 1_000_000
	// maxTreeSize bounds the encoded tree. Its pieces reach this size at about 500 GB of file content.
	maxTreeSize = 256 << 20
	// encodedPieceSize is roughly how much each piece adds to the encoded tree.
	encodedPieceSize = 40
)

// A page ends after any path whose checksum is a multiple of averagePageEntries. The boundaries therefore do not shift
// when entries are added or removed, and an edit rewrites only its own page.
const (
	averagePageEntries = 64
	maxPageSize        = 128 << 10
)

// ErrUnusableBase means that a stream refers to a file that the base snapshot does not have, or whose chunks are gone.
// The caller should have the files scanned again without a base.
var ErrUnusableBase = errors.New("the base snapshot lacks data that the new snapshot refers to")

// Tree describes a file tree that Build has stored.
type Tree struct {
	// Pages has the chunk IDs of the tree's pages, for the manifest.
	Pages   [][]byte
	Entries int64
	// Size is the total size of the files, without their holes.
	Size int64
	// Unsettled is how many files kept changing while they were read.
	Unsettled int64
}

// builder turns a layer stream into a tree. The stream comes from the guest, so the builder validates all of it.
type builder struct {
	tree    Tree
	chunks  *chunk.Writer
	content *contentWriter
	// byInode has the entries that a Same frame can refer to: the base's, and this tree's files with hard links.
	byInode map[uint64]*snapshotpb.Entry

	// pending is the entry whose content may still follow, and pendingLength is how much content it has so far.
	pending       *snapshotpb.Entry
	pendingLength int64
	// pendingIsSame is set if pending came in a Same frame, which has no content.
	pendingIsSame bool

	// previous is the entry that was added last.
	previous *snapshotpb.Entry
	// page is the encoding of the current page so far, and encodedSize is the size of all the pages.
	page        []byte
	encodedSize int
}

// Build stores the file tree that a guest's layer stream describes. base has the entries of the snapshot that the guest
// compared its files with, if there was one.
func Build(w *chunk.Writer, stream io.Reader, base []*snapshotpb.Entry) (*Tree, error) {
	b := &builder{chunks: w, content: newContentWriter(w), byInode: make(map[uint64]*snapshotpb.Entry, len(base))}
	for _, entry := range base {
		if !entry.GetRemoved() {
			b.byInode[entry.GetInode()] = entry
		}
	}

	in := layerstream.NewReader(stream)
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return b.finish()
		}
		if err != nil {
			return nil, streamError(err)
		}
		if err := b.addFrame(frame); err != nil {
			return nil, err
		}
		if err := b.checkLimits(); err != nil {
			return nil, err
		}
	}
}

// streamError reports a stream that cannot be read, unless err is already an error for API users.
func streamError(err error) error {
	if _, ok := errors.AsType[*errdefs.Error](err); ok {
		return err
	}
	return malformedError("%v", err)
}

func malformedError(format string, args ...any) error {
	return errdefs.New(errdefs.Internal, "the sandbox's files could not be read: %s", fmt.Sprintf(format, args...)).
		WithHint("try again")
}

func (b *builder) checkLimits() error {
	if b.tree.Entries <= MaxEntries && b.encodedSize+encodedPieceSize*len(b.content.pieces) <= maxTreeSize {
		return nil
	}
	const cause = "the sandbox is too large for a snapshot, which can hold %d new or changed files, or about 500 GB"
	return errdefs.New(errdefs.TooLarge, cause, MaxEntries).WithHint("remove some files, or put them in a template")
}

func (b *builder) addFrame(frame layerstream.Frame) error {
	if frame.Kind == layerstream.Entry || frame.Kind == layerstream.Same {
		if err := b.addPending(); err != nil {
			return err
		}
		b.pending = frame.Entry
		b.pendingLength = 0
		b.pendingIsSame = frame.Kind == layerstream.Same
		return nil
	}

	// Every other kind of frame is about the content of the pending file.
	if b.pendingIsSame || fileType(b.pending) != syscall.S_IFREG {
		return malformedError("the guest sent content that belongs to no regular file")
	}
	switch frame.Kind {
	case layerstream.Retract:
		b.pending = nil
		_, err := b.content.finishFile()
		return err
	case layerstream.Unstable:
		b.pending.Unsettled = true
		return nil
	default:
		return b.addContent(frame)
	}
}

// addContent appends a Data frame or a Hole frame to the pending file.
func (b *builder) addContent(frame layerstream.Frame) error {
	if frame.Length > math.MaxInt64-b.pendingLength {
		return malformedError("a file's size overflows")
	}
	b.pendingLength += frame.Length

	if frame.Kind == layerstream.Hole {
		b.content.skip(frame.Length)
		return nil
	}
	_, err := b.content.Write(frame.Data)
	return err
}

// addPending completes the pending entry, if there is one, and adds it to the tree.
func (b *builder) addPending() error {
	entry := b.pending
	if entry == nil {
		return nil
	}
	b.pending = nil

	var err error
	if b.pendingIsSame {
		entry, err = b.resolveSame(entry)
	} else {
		entry.Pieces, err = b.content.finishFile()
	}
	if err != nil {
		return err
	}
	if err := validateEntry(entry, b.previous); err != nil {
		return err
	}

	b.previous = entry
	if entry.GetLinked() {
		b.byInode[entry.GetInode()] = entry
	}
	b.tree.Entries++
	b.tree.Size += dataSize(entry.GetPieces())
	if entry.GetUnsettled() {
		b.tree.Unsettled++
	}
	return b.appendToPage(entry)
}

// resolveSame returns the full entry that a Same frame stands for, and adds its chunks to the snapshot.
func (b *builder) resolveSame(same *snapshotpb.Entry) (*snapshotpb.Entry, error) {
	entry := b.byInode[same.GetInode()]
	if entry == nil {
		return nil, ErrUnusableBase
	}
	if !bytes.Equal(entry.GetPath(), same.GetPath()) {
		entry = proto.CloneOf(entry)
		entry.Path = same.GetPath()
		entry.Managed = false // it was the user who gave the file this name
	}

	for _, piece := range entry.GetPieces() {
		if isHole(piece) {
			continue
		}
		if err := b.chunks.Reuse(toChunkID(piece.GetChunk())); err != nil {
			return nil, ErrUnusableBase
		}
	}
	return entry, nil
}

func (b *builder) appendToPage(entry *snapshotpb.Entry) error {
	// Concatenated protobuf messages decode as one message, with their repeated fields joined.
	page, err := proto.MarshalOptions{}.MarshalAppend(b.page, &snapshotpb.Page{Entries: []*snapshotpb.Entry{entry}})
	if err != nil {
		return fmt.Errorf("encode an entry of the file tree: %w", err)
	}
	b.encodedSize += len(page) - len(b.page)
	b.page = page

	if len(b.page) >= maxPageSize || crc32.ChecksumIEEE(entry.GetPath())%averagePageEntries == 0 {
		return b.storePage()
	}
	return nil
}

func (b *builder) storePage() error {
	if len(b.page) == 0 {
		return nil
	}
	id, err := b.chunks.Put(b.page)
	if err != nil {
		return err
	}
	b.tree.Pages = append(b.tree.Pages, id[:])
	b.page = b.page[:0]
	return nil
}

func (b *builder) finish() (*Tree, error) {
	if err := b.addPending(); err != nil {
		return nil, err
	}
	if b.tree.Entries == 0 {
		return nil, malformedError("the guest sent no root directory")
	}
	if err := b.storePage(); err != nil {
		return nil, err
	}
	return &b.tree, nil
}
