package auditlog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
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

const (
	// gather lets a busy sandbox's events be written many at a time.
	gather = 250 * time.Millisecond
	// catchUpTimeout is how long a query waits for a runner that is slow to hand over its events.
	catchUpTimeout = 2 * time.Second
)

// Runner is what a collector needs of one.
type Runner interface {
	Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error)
}

// collector takes the events of one sandbox.
type collector struct {
	service *Service
	runner  Runner
	box     sandbox.Sandbox

	mu sync.Mutex
	// position is how much of the journal is in the log.
	position int64
}

// Collector returns what moves a running sandbox's events into the log until its context ends. It must be called.
func (s *Service) Collector(runner Runner, box sandbox.Sandbox) func(context.Context) {
	c := &collector{service: s, runner: runner, box: box}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.collectors[box.ID] = c
	return c.run
}

func (c *collector) run(ctx context.Context) {
	s := c.service
	box := c.box
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.collectors[box.ID] == c { // a later epoch may have its own by now
			delete(s.collectors, box.ID)
		}
	}()
	for ctx.Err() == nil {
		if size, err := c.take(ctx, true); err != nil || size < journal.SegmentSize {
			select {
			case <-time.After(gather):
			case <-ctx.Done():
			}
		}
	}
}

// take moves one batch, and returns its size.
func (c *collector) take(ctx context.Context, wait bool) (int, error) {
	c.mu.Lock()
	req := &runnerpb.EventsRequest{Owner: &runnerpb.Owner{Sandbox: c.box.ID, Epoch: c.box.Epoch}, Position: c.position, Wait: wait}
	c.mu.Unlock()
	res, err := c.runner.Events(ctx, req)
	if err != nil {
		return 0, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if res.GetNext() > c.position {
		if err := c.service.ingest(ctx, &c.box, journal.Batch{Lines: res.GetLines(), End: res.GetNext()}); err != nil {
			return 0, err
		}
		c.position = res.GetNext()
	}
	return len(res.GetLines()), nil
}

// CatchUp takes in the backlog, and all that a team's sandboxes, or only one of them, have done so far.
func (s *Service) CatchUp(ctx context.Context, team, only string) {
	ctx, cancel := context.WithTimeout(ctx, catchUpTimeout)
	defer cancel()
	s.mu.Lock()
	here := s.collectors[only] != nil
	s.mu.Unlock()
	if here {
		_ = s.catchUpHere(ctx, scope{team, only})
	} else {
		_ = s.catchUp.OnAll(ctx, scope{team, only}) // what is missed comes a moment later
	}
}

type scope struct{ Team, Only string }

func (s *Service) catchUpHere(ctx context.Context, of scope) error {
	var all sync.WaitGroup
	s.mu.Lock()
	chosen := s.collectors
	if c := s.collectors[of.Only]; of.Only != "" {
		chosen = map[string]*collector{of.Only: c}
	}
	for _, c := range chosen {
		if c != nil && c.box.Team == of.Team {
			all.Go(func() {
				for size := 1; size > 0; {
					size, _ = c.take(ctx, false) // what is missed comes a moment later
				}
			})
		}
	}
	s.mu.Unlock()
	s.awaitDelivery(ctx)
	all.Wait()
	return nil
}

// ingest does not take a runner's word on whose events they are. A line that it has had before is ignored.
func (s *Service) ingest(ctx context.Context, box *sandbox.Sandbox, batch journal.Batch) error {
	var events []*audit.Event
	position := batch.End - int64(len(batch.Lines))
	for line := range bytes.Lines(batch.Lines) {
		e := &audit.Event{}
		if json.Unmarshal(line, e) != nil {
			e = gap(ctx, box, "a part of its runner's journal cannot be read")
		} else {
			e.Team = box.Team
			e.Sandbox = box.ID
			e.Actor = audit.BySandbox
		}
		e.DedupKey = box.Runner + ":" + strconv.FormatInt(position, 10)
		events = append(events, e)
		position = position + int64(len(line))
	}
	return s.Record(ctx, events...)
}

func gap(ctx context.Context, box *sandbox.Sandbox, why string) *audit.Event {
	e := audit.New(ctx, box.Team, audit.Gap, "", audit.Details{"reason": why}).WithSandbox(box.ID)
	e.DedupKey = box.Runner + ":gap"
	return e
}

// Salvage takes what a stopped runner has left, before that is removed. left is nil if it has been lost.
func (s *Service) Salvage(ctx context.Context, runner string, left fs.FS) error {
	box, err := s.store.SandboxInAnyTeam(ctx, runner)
	if errors.Is(err, database.ErrNotFound) {
		return nil // a spare or a build
	} else if err != nil {
		return err
	}
	whole := false
	if left != nil {
		whole, err = journal.Salvage(left, func(batch journal.Batch) error { return s.ingest(ctx, box, batch) })
	}
	if err != nil || whole || !box.Claimed {
		return err
	}
	s.RecordOrQueue(ctx, gap(ctx, box, "its runner's journal was lost or full, or the host restarted before it had been synced"))
	return nil
}
