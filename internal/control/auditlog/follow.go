package auditlog

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// Follow calls begin with the sequence number after which it starts, and then calls fn with each matching event as the
// event is recorded. It returns when either function fails or ctx is canceled.
func (s *Service) Follow(
	ctx context.Context, caller *apikey.Key, q Query, begin func(after int64) error, fn func(Line) error,
) error {
	team, filter, err := s.resolveQuery(ctx, caller, q)
	if err != nil {
		return err
	}
	if err := begin(filter.After); err != nil {
		return err
	}

	return s.Tail(ctx, team, filter, func(e *database.StoredEvent) error {
		line, err := s.lineOf(ctx, team, e)
		if err != nil {
			return err
		}
		return fn(line)
	})
}

// Tail is Follow for the server's own use. It checks no permission, and decrypts no content.
func (s *Service) Tail(
	ctx context.Context, team string, filter database.EventFilter, fn func(*database.StoredEvent) error,
) error {
	for {
		// The channel is taken before the read, so that an event that is recorded during the read is not missed.
		grown := s.nextGrowth(team)
		size, err := s.logSize(ctx, team)
		if err != nil {
			return err
		}

		filter.Through = size
		if err := s.forEachStored(ctx, team, filter, fn); err != nil {
			return err
		}
		filter.After = max(filter.After, size)

		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// EventsAdded wakes the followers and the signer, in every replica.
// It must be called with every event that is committed to the database, whoever wrote the event.
func (s *Service) EventsAdded(events []*audit.Event) {
	for i, e := range events {
		if i == 0 || e.Team != events[i-1].Team {
			s.publishGrowth(e.Team)
		}
	}
}

func (s *Service) nextGrowth(team string) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.growth[team] == nil {
		s.growth[team] = make(chan struct{})
	}
	return s.growth[team]
}

func (s *Service) onGrowth(team string) {
	s.mu.Lock()
	defer s.mu.Unlock()

	if team == cluster.AllSubjects {
		for _, grown := range s.growth {
			close(grown)
		}
		clear(s.growth)
		return
	}

	s.unsigned[team] = struct{}{}
	if grown := s.growth[team]; grown != nil {
		close(grown)
		delete(s.growth, team)
	}
}
