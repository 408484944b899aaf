package database

import (
	"context"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// commitQueue has the writes that wait for a group commit, by the names of their locks.
type commitQueue struct {
	// committers has a lock for each queue. Its holder commits all of the queue's writes.
	committers keylock.Map

	mu     sync.Mutex
	writes map[string][]*queuedWrite
}

// queuedWrite is a write that waits for a group commit. The committer's lock guards done and err.
type queuedWrite struct {
	mode   writeMode
	events []*audit.Event
	fn     txFunc

	done bool
	err  error
}

func (q *commitQueue) add(name string, w *queuedWrite) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writes == nil {
		q.writes = map[string][]*queuedWrite{}
	}
	q.writes[name] = append(q.writes[name], w)
}

func (q *commitQueue) takeAll(name string) []*queuedWrite {
	q.mu.Lock()
	defer q.mu.Unlock()
	writes := q.writes[name]
	delete(q.writes, name)
	return writes
}

// groupCommit is like write, but shares one transaction with the other waiting writes that have the same locks.
// A team's writes run one after another and each waits for the disk, so sharing that wait multiplies their throughput.
func (db *DB) groupCommit(ctx context.Context, options writeOptions, fn txFunc) error {
	locks := options.locks.sorted()
	name := strings.Join(locks, "\n")
	w := &queuedWrite{mode: options.mode, events: options.events, fn: fn}
	db.commitQueue.add(name, w)

	unlock, _ := db.commitQueue.committers.Lock(context.WithoutCancel(ctx), name) // Only a cancellation can fail it.
	defer unlock()
	if !w.done {
		db.commitBatch(ctx, locks, db.commitQueue.takeAll(name))
	}
	return w.err
}

// commitBatch gives each write the outcome that it would have had if the writes had run alone, in order.
func (db *DB) commitBatch(ctx context.Context, locks lockSet, batch []*queuedWrite) {
	// The transaction is as durable as the most demanding write asks.
	options := writeOptions{mode: unsynced, locks: locks}
	for _, w := range batch {
		options.events = append(options.events, w.events...)
		if options.mode != synced && w.mode.syncsOnPostgres() {
			options.mode = w.mode
		}
	}

	err := db.write(ctx, options, func(ctx context.Context, tx transaction) error {
		for _, w := range batch {
			if err := w.fn(ctx, tx); err != nil {
				return err
			}
		}
		return nil
	})

	// Bisect to find the write that failed. An outage fails every write, and must not lead to a retry, because the
	// transaction may have been committed.
	if err != nil && len(batch) > 1 && !errdefs.Is(err, errdefs.Unavailable) {
		half := len(batch) / 2
		db.commitBatch(ctx, locks, batch[:half])
		db.commitBatch(ctx, locks, batch[half:])
		return
	}
	for _, w := range batch {
		w.done = true
		w.err = err
	}
}
