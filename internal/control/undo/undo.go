// Package undo takes back one step's changes to files, while the sandbox's processes and later work stay. It runs in
// the server.
//
// It picks the step (choose.go), works out the edits from the snapshots on both sides of the step (plan.go), and
// streams them to the guest agent (send.go). The guest agent's package undo checks them against the live files, and
// applies all of them or none. The undo is itself a step, so it can be undone in turn.
package undo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const (
	maxExceptions = 100
	maxChanges    = 1000
	// applyTimeout bounds the guest's work on one undo, which may bring back a whole disk of files.
	applyTimeout = time.Hour
)

// errNothingToUndo means that a step has no change that an undo would take back.
var errNothingToUndo = errors.New("there is nothing to undo")

// Service undoes steps.
type Service struct {
	Lifecycle *lifecycle.Service
	History   *history.Service
	Guests    *guestconn.Service
	Log       *auditlog.Service
}

// Request says what to undo. Every field is optional.
type Request struct {
	// Step is the ID of the step. The default is the latest step that is no undo, and that has not been undone.
	Step string
	// Except has the paths to leave as they are.
	Except []string
	// Overlapping allows a step whose changes are mixed with those of other steps.
	Overlapping bool
	// Reachable, if set, reports whether the caller may undo a step that ran in the sandbox with that ID.
	Reachable func(sandbox string) bool
}

// Result is an undo that has been made.
type Result struct {
	// ID is that of the undo's own step.
	ID      string
	Sandbox *sandbox.Sandbox
	Undone  history.Step
	// Changes has the first of TotalChanges.
	Changes      []Change
	TotalChanges int
	// Kept has the logs that the guest left alone.
	Kept         []string
	Effects      []*auditlog.Effect
	TotalEffects int
}

// call is one request for an undo.
type call struct {
	*Service

	id     string
	target sandboxes.Target
	req    Request
	box    *sandbox.Sandbox
	// steps is the sandbox's history, newest first.
	steps []history.Step
}

// Undo takes back a step, or changes nothing. It wakes a paused sandbox. The caller needs the scope read as well as
// exec, because an undo brings back what only the snapshots still have.
func (s *Service) Undo(ctx context.Context, target sandboxes.Target, req Request) (*Result, error) {
	if err := target.Caller.Require(apikey.Exec); err != nil {
		return nil, err
	}
	if len(req.Except) > maxExceptions {
		return nil, errdefs.New(errdefs.Invalid, "the undo has %d exceptions", len(req.Except)).
			WithHint("give at most %d, such as the directories that hold those files", maxExceptions)
	}
	box, steps, err := s.History.Steps(ctx, target)
	if err != nil {
		return nil, err
	}
	target.Ref = box.ID
	c := &call{Service: s, id: idempotency.ID(ctx, ids.Command), target: target, req: req, box: box, steps: steps}

	result, err := c.undoOnce(ctx)
	if err != nil {
		return nil, err
	}
	step := result.Undone
	result.Effects, result.TotalEffects, err = s.Log.Effects(ctx, box.Team, step.Sandbox, step.StartedAt, step.EndedAt)
	if err != nil {
		return nil, fmt.Errorf("list what the undo could not take back: %w", err)
	}
	return result, nil
}

func (c *call) undoOnce(ctx context.Context) (*Result, error) {
	if index := history.IndexOfStep(c.steps, c.id); index >= 0 {
		return c.describeEarlierTry(ctx, c.steps[index].Text)
	}
	if idempotency.AlreadyDone(ctx) {
		return nil, errdefs.New(errdefs.Conflict, "this undo was already made, but is no longer in the sandbox's history").
			WithHint("see `paddock steps`")
	}
	if c.req.Step != "" {
		return c.undoNamed(ctx)
	}
	return c.undoLatest(ctx)
}

// describeEarlierTry answers the retry of an undo that has been made.
func (c *call) describeEarlierTry(ctx context.Context, undone string) (result *Result, err error) {
	step, err := c.Lifecycle.FindStep(ctx, c.target, undone)
	if err != nil {
		return nil, err
	}
	err = c.withPlan(ctx, step, func(_ context.Context, p *plan) error {
		result = c.result(step, p, nil)
		return nil
	})
	return result, err
}

// undo takes back a step. It returns errNothingToUndo if that changes no file.
func (c *call) undo(ctx context.Context, step *lifecycle.FoundStep) (result *Result, err error) {
	err = c.withPlan(ctx, step, func(ctx context.Context, p *plan) error {
		if len(p.edits) == 0 {
			return errNothingToUndo
		}
		if err := c.checkOverlap(step.Step); err != nil {
			return err
		}
		p.touch = c.hasLaterWork(step.ID)
		return c.Guests.Use(ctx, c.target, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) error {
			reply, err := c.apply(ctx, guest, step.ID, p)
			if err != nil {
				return err
			}
			result = c.result(step, p, reply.GetKept())
			return nil
		})
	})
	if err == nil && result.TotalChanges == 0 {
		return nil, errNothingToUndo
	}
	return result, err
}

func (c *call) withPlan(ctx context.Context, step *lifecycle.FoundStep, fn func(context.Context, *plan) error) error {
	compared := func(ctx context.Context, comparison snapshot.Comparison, except []string) error {
		except = append(except, guestapi.UndoDir)
		except = append(except, step.Ignored...)
		for _, mount := range c.box.Mounts {
			except = append(except, mount.Path)
		}
		p, err := newPlan(ctx, comparison, except)
		if err != nil {
			return err
		}
		return fn(ctx, p)
	}
	return c.History.Compare(ctx, step.From, step.To, c.req.Except, compared)
}

// apply has the guest carry out a plan. As with any change to files, the audit event comes first.
func (c *call) apply(ctx context.Context, guest *guestconn.Conn, step string, p *plan) (*guestpb.UndoResponse, error) {
	details := audit.Details{"undo": c.id, "paths": len(p.flatten())}
	if err := c.Log.Record(ctx, guest.Event(ctx, audit.SandboxUndo, step, details)); err != nil {
		return nil, err
	}

	frames, out := io.Pipe()
	sent := make(chan error, 1)
	go func() {
		err := p.send(ctx, out)
		out.CloseWithError(err)
		sent <- err
	}()
	reply, err := guestapi.Within(ctx, applyTimeout, func(ctx context.Context) (*guestpb.UndoResponse, error) {
		return guest.Undo(ctx, c.id, step, frames)
	})
	_ = frames.Close()
	sendErr := <-sent

	switch {
	case err == nil:
		return reply, nil
	case sendErr != nil && !errors.Is(sendErr, io.ErrClosedPipe):
		return nil, sendErr // The guest saw only that the stream broke.
	case errdefs.Is(err, errdefs.Conflict):
		return nil, errdefs.From(err).WithHint(
			"undo that work first, leave those files out with --except, or go back with `paddock rewind %s --before %s`",
			c.box.ID, step)
	default:
		return nil, err
	}
}

func (c *call) result(step *lifecycle.FoundStep, p *plan, keptByGuest [][]byte) *Result {
	isKept := map[string]bool{}
	for _, path := range keptByGuest {
		isKept[string(path)] = true
	}
	result := &Result{ID: c.id, Sandbox: c.box, Undone: history.Step{Step: step.Step, UndoneBy: c.id}}
	for _, e := range p.edits {
		if isKept[e.path] {
			result.Kept = append(result.Kept, e.path)
		} else if e.action != check {
			result.TotalChanges++
			if len(result.Changes) < maxChanges {
				result.Changes = append(result.Changes, e.change())
			}
		}
	}
	return result
}
