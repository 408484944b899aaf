package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// Tree describes a file tree that Build has stored.
type Tree struct {
	Totals

	// Pages has the chunk IDs of the tree's pages, for the manifest.
	Pages [][]byte
}

// builder turns a layer stream into a tree. The stream comes from the guest, so the builder validates all of it.
type builder struct {
	pages   pageWriter
	content *contentWriter
	base    baseTree
	// linked has the files with hard links that came in Entry frames, by their inodes.
	linked map[uint64]*snapshotpb.Entry
	// taken has the inodes of the base that have been the source of a renamed directory or of Keep frames.
	taken map[uint64]bool

	// pending is the entry whose content may still follow, and pendingLength is how much content it has so far.
	pending       *snapshotpb.Entry
	pendingLength int64
	// kept is set once the pending file has had a Keep frame.
	kept *keptFile

	// unchanged has the entries of the base that come next in the tree, but have not been written yet.
	unchanged span
	// previous is the entry that was added last.
	previous *outline
}

// Build stores the file tree that a guest's layer stream describes. base is the snapshot that the guest compared its
// files with, or nil. Build reads only those parts of the base that lie near a change.
func Build(ctx context.Context, w *chunk.Writer, stream io.Reader, base *Stored) (*Tree, error) {
	b := &builder{
		pages:   pageWriter{chunks: w},
		content: newContentWriter(w),
		base:    baseTree{pageReader: base.newPageReader(ctx)},
		linked:  map[uint64]*snapshotpb.Entry{},
		taken:   map[uint64]bool{},
	}

	in := layerstream.NewReader(stream)
	for {
		frame, err := in.Next()
		if errors.Is(err, io.EOF) {
			return b.finish(ctx)
		}
		if err != nil {
			return nil, streamError(err)
		}
		if err := b.addFrame(frame); err != nil {
			return nil, err
		}
		if err := b.pages.checkLimits(len(b.content.pieces)); err != nil {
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

func (b *builder) addFrame(frame layerstream.Frame) error {
	if frame.Entry == nil {
		return b.addToPending(frame)
	}

	if err := b.addPending(); err != nil {
		return err
	}
	switch frame.Kind {
	case layerstream.Same:
		return b.addSame(frame.Entry)
	case layerstream.SameTree:
		return b.addSameTree(frame.Entry)
	default:
		b.pending = frame.Entry
		return nil
	}
}

// addToPending applies a frame that is about the content of the pending file.
func (b *builder) addToPending(frame layerstream.Frame) error {
	if fileType(b.pending) != syscall.S_IFREG {
		return malformedError("the guest sent content that belongs to no regular file")
	}
	switch frame.Kind {
	case layerstream.Retract:
		_, err := b.finishPending()
		return err
	case layerstream.Unstable:
		b.pending.Unsettled = true
		return nil
	default:
		return b.addContent(frame)
	}
}

// addContent appends a Data, Hole or Keep frame to the pending file.
func (b *builder) addContent(frame layerstream.Frame) error {
	if frame.Length > math.MaxInt64-b.pendingLength {
		return malformedError("a file's size overflows")
	}
	if frame.Length == 0 {
		return nil
	}
	offset := b.pendingLength
	b.pendingLength += frame.Length

	if frame.Kind == layerstream.Keep {
		return b.keep(offset, b.pendingLength)
	}
	if err := b.kept.flush(b.content, false); err != nil {
		return err
	}
	if frame.Kind == layerstream.Hole {
		b.content.skip(frame.Length)
		return nil
	}
	_, err := b.content.Write(frame.Data)
	return err
}

// finishPending returns the pending entry with its pieces, and leaves no entry pending.
func (b *builder) finishPending() (*snapshotpb.Entry, error) {
	if err := b.kept.flush(b.content, true); err != nil {
		return nil, err
	}
	pieces, err := b.content.finishFile()
	if err != nil {
		return nil, err
	}

	entry := b.pending
	entry.Pieces = pieces
	b.pending = nil
	b.pendingLength = 0
	b.kept = nil
	return entry, nil
}

// addPending completes the pending entry, if there is one, and adds it to the tree.
func (b *builder) addPending() error {
	if b.pending == nil {
		return nil
	}
	entry, err := b.finishPending()
	if err != nil {
		return err
	}
	if entry.GetLinked() {
		b.linked[entry.GetInode()] = entry
	}
	return b.addEntry(entry)
}

func (b *builder) addEntry(entry *snapshotpb.Entry) error {
	next := outline{path: entry.GetPath(), mode: entry.GetMode(), linked: entry.GetLinked(), removed: entry.GetRemoved()}
	if err := b.advanceTo(next); err != nil {
		return err
	}
	if err := b.copyUnchanged(); err != nil {
		return err
	}
	return b.pages.add(entry)
}

// advanceTo checks that an entry can be the next in the tree.
func (b *builder) advanceTo(next outline) error {
	if err := validateEntry(next, b.previous); err != nil {
		return err
	}
	b.previous = &next
	return nil
}

func (b *builder) finish(ctx context.Context) (*Tree, error) {
	if err := b.addPending(); err != nil {
		return nil, err
	}
	if b.previous == nil {
		return nil, malformedError("the guest sent no root directory")
	}
	if err := b.copyUnchanged(); err != nil {
		return nil, err
	}
	return b.pages.finish(ctx)
}
