package tmpfs

import (
	stdcontext "context"
	"io"
	"slices"
	"sync"

	"gvisor.dev/gvisor/pkg/abi/linux"
	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/errors/linuxerr"
	"gvisor.dev/gvisor/pkg/hostarch"
	"gvisor.dev/gvisor/pkg/safemem"
	"gvisor.dev/gvisor/pkg/sentry/kernel/auth"
	"gvisor.dev/gvisor/pkg/sentry/memmap"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
	"gvisor.dev/gvisor/pkg/sentry/vfs"
	"gvisor.dev/gvisor/pkg/state"
	"gvisor.dev/gvisor/pkg/usermem"
)

// deltaFD is the file from which a delta is read. It holds a reference to each page of the delta's content.
type deltaFD struct {
	vfsfd vfs.FileDescription
	vfs.FileDescriptionDefaultImpl
	vfs.DentryMetadataFileDescriptionImpl
	vfs.NoLockFD

	fs *filesystem
	// records has everything but the content of files.
	records []byte
	// contents has the pieces of content that belong between the records. Each is an offset in records, an offset in
	// the disk's MemoryFile, and a length.
	contents [][3]uint64

	mu sync.Mutex
	// abandoned is set once the delta has given up its content, and can no longer be read.
	abandoned bool
	// The read position is at recordsRead in records, and at contentRead in the piece nextContent.
	recordsRead, nextContent, contentRead uint64
}

func newDeltaFD(ctx context.Context, fs *filesystem) (*deltaFD, error) {
	vd := fs.vfsfs.VirtualFilesystem().NewAnonVirtualDentry("[paddock-delta]")
	defer vd.DecRef(ctx)

	fd := &deltaFD{fs: fs}
	options := &vfs.FileDescriptionOptions{UseDentryMetadata: true, DenyPRead: true, DenyPWrite: true}
	err := fd.vfsfd.Init(fd, linux.O_RDONLY, auth.CredentialsFromContext(ctx), vd.Mount(), vd.Dentry(), options)
	if err != nil {
		return nil, err
	}
	fs.vfsfs.IncRef()
	fs.disk.openDeltas.Add(1)
	return fd, nil
}

// addContent appends content, and takes over the caller's reference to its pages.
func (fd *deltaFD) addContent(start, length uint64) {
	fd.contents = append(fd.contents, [3]uint64{uint64(len(fd.records)), start, length})
}

func (fd *deltaFD) size() uint64 {
	size := uint64(len(fd.records))
	for _, content := range fd.contents {
		size += content[2]
	}
	return size
}

// Release implements vfs.FileDescriptionImpl.
func (fd *deltaFD) Release(ctx context.Context) {
	completeDeltas.Delete(fd)
	fd.mu.Lock()
	fd.abandonLocked()
	fd.mu.Unlock()
	fd.fs.disk.openDeltas.Add(-1)
	fd.fs.vfsfs.DecRef(ctx)
}

func pagesOf(content [3]uint64) memmap.FileRange {
	return memmap.FileRange{Start: content[1], End: hostarch.MustPageRoundUp(content[1] + content[2])}
}

func (fd *deltaFD) abandonLocked() {
	for _, content := range fd.contents {
		fd.fs.mf.DecRef(pagesOf(content))
	}
	fd.contents = nil
	fd.abandoned = true
}

// completeDeltas has each open deltaFD as a key, once nothing more is added to it.
var completeDeltas sync.Map

// abandonCostlyDeltas runs when the host's disk is full. The host cannot store deltas then, so they would keep deleted
// files forever, and deleting would free nothing. The guest agent replaces a lost delta by one that covers more.
func abandonCostlyDeltas() {
	for key := range completeDeltas.Range {
		fd := key.(*deltaFD)
		if !fd.mu.TryLock() {
			continue // The delta is being read, and the reader may be waiting for a lock that the caller holds.
		}
		if slices.ContainsFunc(fd.contents, fd.isOnlyHolder) {
			fd.abandonLocked()
		}
		fd.mu.Unlock()
	}
}

// isOnlyHolder reports whether giving up a piece of content would free any of the host's disk.
func (fd *deltaFD) isOnlyHolder(content [3]uint64) bool {
	pages := pagesOf(content)
	if pgalloc.IsFrozen(pages) {
		return false
	}
	shared, _ := fd.fs.mf.FirstSharedRange(pages)
	return shared != pages
}

// Read implements vfs.FileDescriptionImpl.
func (fd *deltaFD) Read(ctx context.Context, dst usermem.IOSequence, _ vfs.ReadOptions) (int64, error) {
	fd.mu.Lock()
	defer fd.mu.Unlock()
	if fd.abandoned {
		return 0, linuxerr.ESTALE
	}
	return dst.CopyOutFrom(ctx, safemem.ReaderFunc(func(dsts safemem.BlockSeq) (uint64, error) {
		return safemem.ReadFullToBlocks(fd.readPart, dsts)
	}))
}

// Seek implements vfs.FileDescriptionImpl. It can only go back to the start.
func (fd *deltaFD) Seek(_ context.Context, offset int64, whence int32) (int64, error) {
	if offset != 0 || whence != linux.SEEK_SET {
		return 0, linuxerr.ESPIPE
	}
	fd.mu.Lock()
	defer fd.mu.Unlock()
	fd.recordsRead, fd.nextContent, fd.contentRead = 0, 0, 0
	return 0, nil
}

// readPart reads either records or content, whichever is next.
func (fd *deltaFD) readPart(dsts safemem.BlockSeq) (uint64, error) {
	recordsEnd := uint64(len(fd.records))
	hasContent := fd.nextContent < uint64(len(fd.contents))
	if hasContent {
		recordsEnd = fd.contents[fd.nextContent][0]
	}
	if fd.recordsRead < recordsEnd {
		records := safemem.BlockFromSafeSlice(fd.records[fd.recordsRead:recordsEnd])
		n, err := safemem.CopySeq(dsts, safemem.BlockSeqOf(records))
		fd.recordsRead += n
		return n, err
	}
	if !hasContent {
		return 0, io.EOF
	}

	content := fd.contents[fd.nextContent]
	rest := memmap.FileRange{Start: content[1] + fd.contentRead, End: content[1] + content[2]}
	source, err := fd.fs.mf.MapInternal(rest, hostarch.Read)
	if err != nil {
		return 0, err
	}
	n, err := safemem.CopySeq(dsts, source)
	fd.contentRead += n
	if fd.contentRead == content[2] {
		fd.nextContent++
		fd.contentRead = 0
	}
	return n, err
}

func init() {
	pgalloc.ReclaimDisk = abandonCostlyDeltas
	state.RegisterNoHooks((*deltaFD)(nil))
}

// StateTypeName implements state.Type.
func (*deltaFD) StateTypeName() string { return "pkg/sentry/fsimpl/tmpfs.deltaFD" }

// StateFields implements state.Type.
func (*deltaFD) StateFields() []string {
	return []string{"vfsfd", "fs", "records", "contents", "abandoned", "recordsRead", "nextContent", "contentRead"}
}

func (fd *deltaFD) savedFields() []any {
	return []any{
		&fd.vfsfd, &fd.fs, &fd.records, &fd.contents, &fd.abandoned, &fd.recordsRead, &fd.nextContent, &fd.contentRead,
	}
}

// StateSave implements state.SaverLoader.
func (fd *deltaFD) StateSave(sink state.Sink) { saveFields(sink, fd.savedFields()) }

// StateLoad implements state.SaverLoader.
func (fd *deltaFD) StateLoad(_ stdcontext.Context, source state.Source) {
	loadFields(source, fd.savedFields())
	completeDeltas.Store(fd, nil)
}
