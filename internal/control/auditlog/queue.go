package auditlog

import (
	"context"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog/backlog"
	"github.com/paddock-run/paddock/internal/model/audit"
)

// slowWrite is how long a write may take before its events are also put in the backlog. A database that hangs takes
// seconds to fail, and the server may be stopped meanwhile.
const slowWrite = 250 * time.Millisecond

// RecordOrQueue records what has already happened. If the database cannot be written, the events wait in the backlog.
func (s *Service) RecordOrQueue(ctx context.Context, events ...*audit.Event) {
	entries := make([]backlog.Entry, len(events))
	for i, e := range events {
		entries[i] = s.entryOf(e)
	}

	if !s.stalled.Load() {
		if s.writeWithBackup(ctx, entries) == nil {
			return
		}
		s.stalled.Store(true)
	}
	s.enqueue(entries)
}

// QueueUnverified records a request that was refused because its credential could not be looked up. The event has no
// team yet. It is dropped if the credential turns out to be invalid.
func (s *Service) QueueUnverified(credential audit.Credential, e *audit.Event) {
	entry := s.entryOf(e)
	entry.Credential = credential
	s.enqueue([]backlog.Entry{entry})
}

// entryOf gives every entry a deduplication key, because a write that fails may still have been committed.
func (s *Service) entryOf(e *audit.Event) backlog.Entry {
	key := e.DedupKey
	if key == "" {
		// Ascending keys keep the inserts at one place in the index.
		key = fmt.Sprintf("%s%08x", s.dedupPrefix, s.dedupCounter.Add(1))
	}
	return backlog.Entry{Event: e, DedupKey: key}
}

// eventOf returns a copy of an entry's event, because a write changes the events that it is given.
func eventOf(entry backlog.Entry) *audit.Event {
	e := *entry.Event
	e.DedupKey = entry.DedupKey
	return &e
}

// writeWithBackup writes the entries' events, and also offers the entries to the backlog if the write is slow.
func (s *Service) writeWithBackup(ctx context.Context, entries []backlog.Entry) error {
	backup := time.AfterFunc(slowWrite, func() {
		for _, entry := range entries {
			s.backlog.Offer(entry)
		}
		s.wakeDelivery()
	})
	defer backup.Stop()

	events := make([]*audit.Event, len(entries))
	for i, entry := range entries {
		events[i] = eventOf(entry)
	}
	return s.write(ctx, events)
}

func (s *Service) enqueue(entries []backlog.Entry) {
	for _, entry := range entries {
		s.backlog.Add(entry)
	}
	s.wakeDelivery()
}
