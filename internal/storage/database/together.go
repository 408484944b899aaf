package database

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// A team's writes take turns, and each turn waits for the disk. So those that are waiting share one.

// waiting is a write whose outcome is set by whichever caller has the turn.
type waiting struct {
	mode   mode
	fn     step
	events []*audit.Event
	done   bool
	err    error
}

// queues has the writes that wait, by their locks.
type queues struct {
	turns gates

	mu     sync.Mutex
	writes map[string][]*waiting
}

func (q *queues) add(name string, w *waiting) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.writes == nil {
		q.writes = map[string][]*waiting{}
	}
	q.writes[name] = append(q.writes[name], w)
}

func (q *queues) take(name string) []*waiting {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer delete(q.writes, name)
	return q.writes[name]
}

// together is write, in one transaction with any others that have the same locks.
func (s *DB) together(ctx context.Context, m mode, l locks, fn step, events []*audit.Event) error {
	l = slices.Compact(slices.Sorted(slices.Values(l)))
	name := strings.Join(l, "\n")
	own := &waiting{mode: m, fn: fn, events: events}
	s.queues.add(name, own)
	leave, _ := s.queues.turns.enter(context.WithoutCancel(ctx), name) // it fails only on a cancellation
	defer leave()
	if !own.done {
		s.transactAll(ctx, l, s.queues.take(name))
	}
	return own.err
}

// transactAll gives each write the outcome that it would have had alone, in this order.
func (s *DB) transactAll(ctx context.Context, l locks, writes []*waiting) {
	var events []*audit.Event
	m := unsynced
	for _, w := range writes {
		events = append(events, w.events...)
		if m != synced && w.mode.waitsForDisk() {
			m = w.mode
		}
	}
	err := s.write(ctx, m, l, func(ctx context.Context, tx transaction) (err error) {
		for i := 0; i < len(writes) && err == nil; i++ {
			err = writes[i].fn(ctx, tx)
		}
		return err
	}, events)
	// An outage is everyone's, and may leave it open whether they were made.
	if half := len(writes) / 2; err != nil && half > 0 && !errdefs.Is(err, errdefs.Unavailable) {
		s.transactAll(ctx, l, writes[:half])
		s.transactAll(ctx, l, writes[half:])
		return
	}
	for _, w := range writes {
		w.done = true
		w.err = err
	}
}
