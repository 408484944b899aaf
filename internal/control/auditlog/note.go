package auditlog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog/backlog"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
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
		if s.writeOrOffer(ctx, entries) == nil {
			return
		}
		s.stalled.Store(true)
	}
	s.postpone(entries)
}

// QueueUnverified records a call that was refused because its credential could not be looked up. The event has no
// team yet. It is dropped if the credential turns out to be invalid.
func (s *Service) QueueUnverified(credential audit.Credential, e *audit.Event) {
	entry := s.entryOf(e)
	entry.Credential = credential
	s.postpone([]backlog.Entry{entry})
}

// entryOf gives every event a value of Once, because a write that fails may still have been committed.
func (s *Service) entryOf(e *audit.Event) backlog.Entry {
	once := e.DedupKey
	if once == "" {
		// Values that rise keep the inserts at one place in the index.
		once = fmt.Sprintf("%s%08x", s.oncePrefix, s.noted.Add(1))
	}
	return backlog.Entry{Event: e, Once: once}
}

// eventOf returns a copy of the entry's event, which a write may change.
func eventOf(entry backlog.Entry) *audit.Event {
	e := *entry.Event
	e.DedupKey = entry.Once
	return &e
}

func (s *Service) writeOrOffer(ctx context.Context, entries []backlog.Entry) error {
	slow := time.AfterFunc(slowWrite, func() {
		for _, entry := range entries {
			s.backlog.Offer(entry)
		}
		s.wakeDelivery()
	})
	defer slow.Stop()
	events := make([]*audit.Event, len(entries))
	for i, entry := range entries {
		events[i] = eventOf(entry)
	}
	return s.write(ctx, events)
}

func (s *Service) postpone(entries []backlog.Entry) {
	for _, entry := range entries {
		s.backlog.Add(entry)
	}
	s.wakeDelivery()
}

// RecordEnd records, once, the end of the command or cell whose start event has id as its Once. It ignores an id that
// was not started in the given sandbox, since the guest reports the end. describe makes the event. If the database
// is unavailable, NoteEnd returns, and calls describe when the start can be read.
func (s *Service) RecordEnd(ctx context.Context, sandbox, id string, describe func(start *audit.Event) *audit.Event) {
	ended := time.Now()
	note := func() error {
		start, err := s.findUnended(ctx, id)
		if start == nil || start.Sandbox != sandbox {
			return err
		}
		e := describe(start)
		e.DedupKey = id + ":end"
		e.Time = ended
		s.CatchUp(ctx, e.Team, e.Sandbox) // so that what the command did comes before its end
		s.RecordOrQueue(ctx, e)
		return nil
	}
	err := note()
	if err == nil {
		return
	}
	// These goroutines do not pile up: no command or call can start while the database cannot be read.
	go func() {
		for errdefs.Is(err, errdefs.Unavailable) {
			time.Sleep(retryEvery)
			err = note()
		}
		if err != nil {
			slog.Error("cannot record the end of a command or cell", "id", id, "error", err)
		}
	}()
}

// findUnended returns the start event of id, or nil if there is none or its end is recorded already.
func (s *Service) findUnended(ctx context.Context, id string) (*audit.Event, error) {
	end, err := s.find(ctx, id+":end")
	if end != nil || err != nil {
		return nil, err
	}
	return s.find(ctx, id)
}

// Find returns the event that has a value of Once, without its content, or nil.
func (s *Service) Find(ctx context.Context, once string) *audit.Event {
	e, _ := s.find(ctx, once)
	return e
}

func (s *Service) find(ctx context.Context, once string) (*audit.Event, error) {
	stored, err := s.store.EventByDedupKey(ctx, once)
	if errors.Is(err, database.ErrNotFound) {
		return nil, nil //nolint:nilnil // no event is a usual answer
	}
	if err != nil {
		return nil, err
	}
	var e audit.Event
	if err := json.Unmarshal(stored.Leaf, &e); err != nil {
		return nil, fmt.Errorf("decode event %d: %w", stored.Sequence, err)
	}
	return &e, nil
}
