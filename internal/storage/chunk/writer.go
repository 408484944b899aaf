package chunk

import (
	"bytes"
	"context"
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
)

// Writer stores the chunks of one snapshot. Use it from one goroutine, and close it.
type Writer struct {
	// Reader reads the chunks that were committed before this writer's.
	*Reader

	// ctx is canceled by the first worker that fails, with its error as the cause.
	ctx     context.Context //nolint:containedctx // the workers outlive the calls that start them
	cancel  context.CancelCauseFunc
	workers errgroup.Group

	// The snapshot consists of the needed chunks, whether new or reused, and of the chunks that came in groups.
	needed       map[ID]bool
	grouped      map[*database.Pack]database.ChunkSet
	hasNewChunks bool

	snapshotID string
	parentID   string
	committed  bool

	mu sync.Mutex
	// current is the pack that is being filled, if any.
	current *packBuilder
	// finished has the packs that have been uploaded, or are being uploaded.
	finished  []*database.Pack
	newChunks locations
}

// NewWriter returns a Writer. It protects the packs that it uploads from garbage collection until it is closed or ctx
// ends.
func (s *Store) NewWriter(ctx context.Context, key *Key) (*Writer, error) {
	reader, err := s.NewReader(ctx, key)
	if err != nil {
		return nil, err
	}

	w := &Writer{
		Reader:    reader,
		needed:    map[ID]bool{},
		grouped:   map[*database.Pack]database.ChunkSet{},
		newChunks: locations{},
	}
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
	if !w.committed {
		w.reserveUntil(time.Now())
	}
}

// HasNewChunks reports whether Put has been given any chunk that it could not reuse.
func (w *Writer) HasNewChunks() bool { return w.hasNewChunks }

// Put adds a chunk to the snapshot, and stores it unless it can be reused. It does not retain content. The chunk is
// stored in the background, so a failure may be reported only by a later call.
func (w *Writer) Put(content []byte) (ID, error) { return w.put(content, false) }

// PutCached is like Put, but also caches a new chunk for Reader.EachCached.
func (w *Writer) PutCached(content []byte) (ID, error) { return w.put(content, true) }

func (w *Writer) put(content []byte, useCache bool) (ID, error) {
	id := w.key.chunkID(content)
	if w.Reuse(id) != nil {
		w.needed[id] = true
		w.hasNewChunks = true
		w.storeInBackground(id, bytes.Clone(content), useCache)
	}
	return id, context.Cause(w.ctx)
}

// storeInBackground blocks while all the workers are busy, which bounds the writer's memory.
func (w *Writer) storeInBackground(id ID, content []byte, useCache bool) {
	w.workers.Go(func() error {
		encrypted := w.key.encrypt(id, content)
		if useCache {
			w.addToCache(id, encrypted)
		}
		w.addToPack(id, encrypted)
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
