package chunk

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	// maxEncryptWorkers bounds the CPUs that one writer uses.
	maxEncryptWorkers = 8
	// uploadWorkers is how many extra workers a writer has, so that encryption continues while packs are uploaded.
	uploadWorkers = 2
	// maxRecordAttempts bounds how often a commit follows chunks that compaction keeps moving.
	maxRecordAttempts = 5
)

// ErrGone means that a chunk which a writer meant to reuse has been collected, or is in a damaged pack. A new writer
// that is given the content will store the chunk again.
var ErrGone = errors.New("a reused chunk is no longer stored")

// Writer stores the chunks of one snapshot. Use it from one goroutine, and close it.
type Writer struct {
	// Reader reads the chunks that were committed before this writer's.
	*Reader

	// ctx is canceled by the first worker that fails, with its error as the cause.
	ctx     context.Context //nolint:containedctx // the workers outlive the calls that start them
	cancel  context.CancelCauseFunc
	workers errgroup.Group

	// needed has every chunk of the snapshot, whether new or reused.
	needed       map[ID]bool
	hasNewChunks bool

	mu sync.Mutex
	// current is the pack that is being filled, if any.
	current *packBuilder
	// finished has the packs that have been uploaded, or are being uploaded.
	finished  []*database.Pack
	newChunks index
}

// NewWriter returns a Writer. It protects the packs that it uploads from garbage collection until it is closed or ctx
// ends.
func (s *Store) NewWriter(ctx context.Context, key *Key) (*Writer, error) {
	reader, err := s.NewReader(ctx, key)
	if err != nil {
		return nil, err
	}

	w := &Writer{Reader: reader, needed: map[ID]bool{}, newChunks: index{}}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.workers.SetLimit(min(runtime.NumCPU(), maxEncryptWorkers) + uploadWorkers)
	go w.renewReservations()
	return w, nil
}

func (w *Writer) renewReservations() {
	ticker := time.NewTicker(reservationTTL / 4)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			w.reserveUntil(time.Now().Add(reservationTTL))
		case <-w.ctx.Done():
			return
		}
	}
}

// reserveUntil only logs a failure. If a pack is collected as a result, the commit fails.
func (w *Writer) reserveUntil(deadline time.Time) {
	packs := w.finishedPacks()
	if len(packs) == 0 {
		return
	}
	if err := w.store.DB.ExtendReservations(w.ctx, packs, deadline); err != nil {
		slog.Warn("cannot update the reservations of new packs", "error", err)
	}
}

func (w *Writer) finishedPacks() []*database.Pack {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.finished)
}

// Close stops the writer, and leaves any packs that it has not committed to garbage collection.
func (w *Writer) Close() {
	w.cancel(nil)
	_ = w.workers.Wait()
	w.reserveUntil(time.Now())
}

// Reuse adds a chunk that is already stored to the snapshot, without reading it. It fails with ErrGone if the store has
// no usable copy.
func (w *Writer) Reuse(id ID) error {
	if !w.needed[id] {
		if _, ok := w.findReusable(id); !ok {
			return ErrGone
		}
	}
	w.needed[id] = true
	return nil
}

// findReusable looks for a chunk in the committed packs that are not known to be damaged.
func (w *Writer) findReusable(id ID) (location, bool) {
	loc, found := w.locations()[id]
	return loc, found && !loc.pack.Damaged
}

// HasNewChunks reports whether Put has been given any chunk that it could not reuse.
func (w *Writer) HasNewChunks() bool { return w.hasNewChunks }

// Put adds a chunk to the snapshot, and stores it unless it can be reused. It does not retain content. The chunk is
// stored in the background, so a failure may be reported only by a later call.
func (w *Writer) Put(content []byte) (ID, error) {
	id := w.key.chunkID(content)
	if w.Reuse(id) != nil {
		w.needed[id] = true
		w.hasNewChunks = true
		w.storeInBackground(id, bytes.Clone(content))
	}
	return id, context.Cause(w.ctx)
}

// storeInBackground blocks while all the workers are busy, which bounds the writer's memory.
func (w *Writer) storeInBackground(id ID, content []byte) {
	w.workers.Go(func() error {
		w.addToPack(id, w.key.encrypt(id, content))
		if err := w.uploadCurrent(targetPackSize); err != nil {
			w.cancel(err)
		}
		return nil
	})
}

func (w *Writer) addToPack(id ID, encrypted []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		w.current = newPackBuilder(w.key.Team, w.key.ID)
	}
	w.newChunks[id] = w.current.add(id, encrypted)
}

// uploadCurrent uploads the current pack, if there is one and it has at least minSize bytes.
func (w *Writer) uploadCurrent(minSize int) error {
	pack := w.finishCurrent(minSize)
	if pack == nil {
		return nil
	}

	release, err := w.store.claimSpace(w.ctx, pack.Size)
	if err != nil {
		return err
	}
	defer release()
	return w.store.upload(w.ctx, pack)
}

func (w *Writer) finishCurrent(minSize int) *packBuilder {
	w.mu.Lock()
	defer w.mu.Unlock()
	pack := w.current
	if pack == nil || len(pack.object) < minSize {
		return nil
	}
	pack.finish()
	w.current = nil
	w.finished = append(w.finished, pack.Pack)
	return pack
}

// Flush makes every chunk durable, and frees the memory that the chunks took. Put must not be called afterwards.
func (w *Writer) Flush() error {
	_ = w.workers.Wait() // a worker reports its error by canceling w.ctx
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if err := w.uploadCurrent(0); err != nil {
		return err
	}
	if !w.hasNewChunks {
		// No upload has shown that the bucket with the reused chunks is still there.
		return w.store.checkAvailable(w.ctx)
	}
	return nil
}

// Commit calls Flush and then Record.
func (w *Writer) Commit(record func(usage *database.PackUsage, addedBytes int64) error) error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.Record(record)
}

// Record commits the flushed chunks. It calls record, which must save usage in the same transaction as the snapshot.
//
// record must fail with database.ErrCondemned if one of the packs is marked for deletion. Record then looks the chunks
// up again, since compaction has probably moved them, and calls record again. If a chunk is gone, it returns ErrGone.
func (w *Writer) Record(record func(usage *database.PackUsage, addedBytes int64) error) error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}

	for range maxRecordAttempts {
		usage, err := w.packUsage()
		if err != nil {
			return err
		}
		var addedBytes int64
		for _, pack := range usage.Written {
			addedBytes += pack.Size
		}

		if err := record(usage, addedBytes); !errors.Is(err, database.ErrCondemned) {
			return err
		}
		if err := w.reloadIndex(w.ctx); err != nil {
			return err
		}
	}
	return ErrGone
}

// packUsage works out which chunks of which packs the snapshot needs.
func (w *Writer) packUsage() (*database.PackUsage, error) {
	usage := &database.PackUsage{Written: w.finishedPacks(), Chunks: map[string]database.ChunkSet{}}
	for id := range w.needed {
		loc, found := w.newChunks[id]
		if !found {
			loc, found = w.findReusable(id)
		}
		if !found {
			return nil, ErrGone
		}
		chunks := usage.Chunks[loc.pack.ID]
		chunks.Set(int(loc.row))
		usage.Chunks[loc.pack.ID] = chunks
	}
	return usage, nil
}
