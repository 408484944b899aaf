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

// ErrGone means that a chunk which a writer counted on is no longer stored, or is in a damaged pack.
var ErrGone = errors.New("a chunk that was counted on is gone")

// Writer gathers the chunks of one snapshot. Use it from one goroutine, and close it.
type Writer struct {
	// Reader reads what was there before.
	*Reader

	ctx     context.Context //nolint:containedctx // that of the workers
	fail    context.CancelCauseFunc
	workers *errgroup.Group
	// used has every chunk that the snapshot needs.
	used  map[ID]bool
	added bool

	mu      sync.Mutex
	open    *draft
	written []*database.Pack
	own     index
}

// NewWriter holds a lease on what it uploads, until it is closed or ctx ends.
func (s *Store) NewWriter(ctx context.Context, key *Key) (*Writer, error) {
	reader, err := s.NewReader(ctx, key)
	if err != nil {
		return nil, err
	}
	w := &Writer{Reader: reader, used: map[ID]bool{}, own: index{}, workers: &errgroup.Group{}}
	w.workers.SetLimit(min(runtime.NumCPU(), 8) + 2) // two may be waiting for an upload
	ctx, cancel := context.WithCancelCause(ctx)
	w.ctx = ctx
	w.fail = cancel
	go func() {
		for ticker := time.NewTicker(lease / 4); ; {
			select {
			case <-ticker.C:
				w.renew(time.Now().Add(lease))
			case <-ctx.Done():
				return
			}
		}
	}()
	return w, nil
}

func (w *Writer) packs() []*database.Pack {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.written)
}

func (w *Writer) renew(until time.Time) {
	if packs := w.packs(); len(packs) > 0 {
		if err := w.store.DB.ExtendReservations(w.ctx, packs, until); err != nil {
			slog.Warn("cannot renew the lease of some packs", "error", err) // the commit will tell if it mattered
		}
	}
}

// Close leaves what has not been committed to collection.
func (w *Writer) Close() {
	w.fail(nil)
	_ = w.workers.Wait()
	w.renew(time.Now())
}

// Reuse counts on a chunk that an earlier snapshot stored.
func (w *Writer) Reuse(id ID) error {
	if !w.used[id] && !w.has(id) {
		return ErrGone
	}
	w.used[id] = true
	return nil
}

// HasNewChunks reports whether anything has been put that was not there, or was damaged.
func (w *Writer) HasNewChunks() bool { return w.added }

func (w *Writer) has(id ID) bool {
	at, ok := (*w.places.Load())[id]
	return ok && !at.pack.Damaged
}

// Put stores a chunk unless it is there, and does not keep content. A failure may show only later.
func (w *Writer) Put(content []byte) (ID, error) {
	id := w.key.name(content)
	if w.Reuse(id) != nil {
		w.used[id], w.added, content = true, true, bytes.Clone(content)
		w.workers.Go(func() error {
			if err := w.add(id, w.key.seal(id, content)); err != nil {
				w.fail(err)
			}
			return nil
		})
	}
	return id, context.Cause(w.ctx)
}

func (w *Writer) add(id ID, sealed []byte) error {
	w.mu.Lock()
	if w.open == nil {
		w.open = newDraft(w.key.Team, w.key.ID)
	}
	w.own[id] = w.open.add(id, sealed)
	w.mu.Unlock()
	return w.flush(packSize)
}

// flush uploads the open pack if it has reached a size.
func (w *Writer) flush(size int) error {
	w.mu.Lock()
	d := w.open
	if d == nil || len(d.object) < size {
		w.mu.Unlock()
		return nil
	}
	d.finish()
	w.open = nil
	w.written = append(w.written, d.Pack)
	w.mu.Unlock()
	release, err := w.store.claimSpace(w.ctx, d.Size)
	if err != nil {
		return err
	}
	defer release()
	return w.store.upload(w.ctx, d)
}

// Flush makes every chunk durable, and frees the memory that the chunks took. Nothing more may be put afterwards.
func (w *Writer) Flush() error {
	_ = w.workers.Wait() // a worker's error becomes the cause of the context
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	if err := w.flush(0); err != nil {
		return err
	}
	if !w.added {
		return w.store.present(w.ctx)
	}
	return nil
}

// Commit flushes the chunks, and then records them as Record does.
func (w *Writer) Commit(record func(usage *database.PackUsage, added int64) error) error {
	if err := w.Flush(); err != nil {
		return err
	}
	return w.Record(record)
}

// Record has record write down what the flushed chunks are for. record must fail with database.ErrCondemned if one of
// their packs is about to be deleted, and is then called again.
func (w *Writer) Record(record func(usage *database.PackUsage, added int64) error) error {
	if err := context.Cause(w.ctx); err != nil {
		return err
	}
	for range 5 {
		usage := &database.PackUsage{Written: w.packs(), Chunks: map[string]database.ChunkSet{}}
		added := int64(0)
		for _, pack := range usage.Written {
			added += pack.Size
		}
		for id := range w.used {
			at, own := w.own[id]
			if !own {
				at = (*w.places.Load())[id]
				if !w.has(id) {
					return ErrGone
				}
			}
			chunks := usage.Chunks[at.pack.ID]
			chunks.Set(int(at.row))
			usage.Chunks[at.pack.ID] = chunks
		}
		if err := record(usage, added); !errors.Is(err, database.ErrCondemned) {
			return err
		}
		// Compaction has moved some, most likely.
		if err := w.reload(w.ctx); err != nil {
			return err
		}
	}
	return ErrGone
}
