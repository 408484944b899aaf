package auditlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// A runner writes its sandbox's events to a journal, and the server copies them from there into the log.

const (
	// collectInterval lets a busy sandbox's events be written many at a time.
	collectInterval = 250 * time.Millisecond
	// catchUpTimeout is how long a query waits for a runner that is slow to hand over its events.
	catchUpTimeout = 2 * time.Second
)

// Runner is what a collector needs of a runner.
type Runner interface {
	Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error)
}

// collector copies the events of one running sandbox into the log.
type collector struct {
	service *Service
	runner  Runner
	sandbox sandbox.Sandbox

	mu sync.Mutex
	// position is the offset in the journal up to which the events are in the log.
	position int64
}

// Collector registers a running sandbox with CatchUp, and returns a function that copies the sandbox's events into the
// log until its context is canceled. The function must be called, since it also ends the registration.
func (s *Service) Collector(runner Runner, sb sandbox.Sandbox) func(context.Context) {
	c := &collector{service: s, runner: runner, sandbox: sb}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collectors[sb.ID] = c
	return c.run
}

func (s *Service) unregister(c *collector) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// The sandbox may have been started again, with a new collector.
	if s.collectors[c.sandbox.ID] == c {
		delete(s.collectors, c.sandbox.ID)
	}
}

func (c *collector) run(ctx context.Context) {
	defer c.service.unregister(c)
	for ctx.Err() == nil {
		size, err := c.collectBatch(ctx, true)
		if err == nil && size >= journal.SegmentSize {
			continue // More events are waiting.
		}
		select {
		case <-time.After(collectInterval):
		case <-ctx.Done():
		}
	}
}

// drain collects until the journal is empty. It stops at an error, since run will collect the rest.
func (c *collector) drain(ctx context.Context) {
	for {
		if size, err := c.collectBatch(ctx, false); err != nil || size == 0 {
			return
		}
	}
}

// collectBatch copies one batch of events, and returns its size in bytes. With wait, it waits until there is an event.
func (c *collector) collectBatch(ctx context.Context, wait bool) (int, error) {
	c.mu.Lock()
	position := c.position
	c.mu.Unlock()

	owner := &runnerpb.Owner{Sandbox: c.sandbox.ID, Epoch: c.sandbox.Epoch}
	res, err := c.runner.Events(ctx, &runnerpb.EventsRequest{Owner: owner, Position: position, Wait: wait})
	if err != nil {
		return 0, fmt.Errorf("read the runner's journal: %w", err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	// A concurrent call may have copied this batch already.
	if res.GetNext() > c.position {
		batch := journal.Batch{Lines: res.GetLines(), End: res.GetNext()}
		if err := c.service.ingest(ctx, &c.sandbox, batch); err != nil {
			return 0, err
		}
		c.position = res.GetNext()
	}
	return len(res.GetLines()), nil
}

// catchUpScope is the argument of a catch-up. Its JSON form is sent between replicas.
type catchUpScope struct {
	Team    string `json:"Team"`
	Sandbox string `json:"Only"`
}

// CatchUp brings a team's log up to date with the backlog and with the journal of a sandbox, or of all the team's
// sandboxes if sandboxID is empty. It does its best within catchUpTimeout, and any events that it misses arrive later.
func (s *Service) CatchUp(ctx context.Context, team, sandboxID string) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()

	s.mu.Lock()
	collectedHere := s.collectors[sandboxID] != nil
	s.mu.Unlock()

	scope := catchUpScope{Team: team, Sandbox: sandboxID}
	if collectedHere {
		_ = s.catchUpHere(ctx, scope)
	} else {
		_ = s.catchUp.OnAll(ctx, scope)
	}
}

func (s *Service) catchUpHere(ctx context.Context, scope catchUpScope) error {
	var drains sync.WaitGroup
	for _, c := range s.collectorsIn(scope) {
		drains.Go(func() { c.drain(ctx) })
	}
	s.awaitDelivery(ctx)
	drains.Wait()
	return nil
}

func (s *Service) collectorsIn(scope catchUpScope) []*collector {
	s.mu.Lock()
	defer s.mu.Unlock()

	if scope.Sandbox != "" {
		if c := s.collectors[scope.Sandbox]; c != nil && c.sandbox.Team == scope.Team {
			return []*collector{c}
		}
		return nil
	}

	var found []*collector
	for _, c := range s.collectors {
		if c.sandbox.Team == scope.Team {
			found = append(found, c)
		}
	}
	return found
}

// ingest records a batch of a runner's journal. It overwrites each event's team, sandbox and actor, because a runner is
// not trusted to say whose events they are. An event's position in the journal keeps it from being recorded twice.
func (s *Service) ingest(ctx context.Context, sb *sandbox.Sandbox, batch journal.Batch) error {
	var events []*audit.Event
	position := batch.End - int64(len(batch.Lines))
	for line := range bytes.Lines(batch.Lines) {
		e := &audit.Event{}
		if json.Unmarshal(line, e) == nil {
			e.Team = sb.Team
			e.Sandbox = sb.ID
			e.Actor = audit.BySandbox
		} else {
			e = journalGap(ctx, sb, "a part of its runner's journal cannot be read")
		}
		e.DedupKey = sb.Runner + ":" + strconv.FormatInt(position, 10)
		events = append(events, e)
		position += int64(len(line))
	}
	return s.Record(ctx, events...)
}

func journalGap(ctx context.Context, sb *sandbox.Sandbox, reason string) *audit.Event {
	e := audit.New(ctx, sb.Team, audit.Gap, "", audit.Details{"reason": reason}).WithSandbox(sb.ID)
	e.DedupKey = sb.Runner + ":gap"
	return e
}

// Salvage records the events that remain in a stopped runner's journal. Call it before the runner's files are removed.
// journalDir is nil if the journal has been lost. If events may be missing, Salvage records a gap event.
func (s *Service) Salvage(ctx context.Context, runnerID string, journalDir fs.FS) error {
	sb, err := s.db.SandboxInAnyTeam(ctx, runnerID)
	if errors.Is(err, database.ErrNotFound) {
		return nil // It was a warm runner or a build's runner.
	}
	if err != nil {
		return err
	}

	complete := false
	if journalDir != nil {
		complete, err = journal.Salvage(journalDir, func(batch journal.Batch) error { return s.ingest(ctx, sb, batch) })
		if err != nil {
			return err
		}
	}

	// A runner that was never claimed has served no request, and so has no events to lose.
	if !complete && sb.Claimed {
		const reason = "its runner's journal was lost or full, or the host restarted before it had been synced"
		s.RecordOrQueue(ctx, journalGap(ctx, sb, reason))
	}
	return nil
}
