// Package guestconn connects a request to the guest agent of a sandbox, in the server. It checks the caller's rights,
// wakes a paused sandbox, keeps the sandbox from going idle during the call, and explains a connection that breaks.
package guestconn

import (
	"context"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/supervisor"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Database is what this package needs of the database.
type Database interface {
	Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error)
	Command(ctx context.Context, id string) (*database.Command, error)
}

// Service gives access to the guests.
type Service struct {
	db          Database
	sandboxes   *sandboxes.Service
	lifecycle   *lifecycle.Service
	supervisors *supervisor.Manager
	fleet       *runners.Fleet
}

// New returns a service.
func New(db Database, records *sandboxes.Service, operations *lifecycle.Service, fleet *runners.Fleet) *Service {
	return &Service{
		db:          db,
		sandboxes:   records,
		lifecycle:   operations,
		supervisors: operations.Supervisors(),
		fleet:       fleet,
	}
}

// Conn is the client of a running sandbox's guest agent. Its user must not close it.
type Conn struct {
	*guestapi.Client

	// Sandbox is the record as it was when the connection was made.
	Sandbox *sandbox.Sandbox
}

// Event returns an audit event about something that is done in the sandbox.
func (c *Conn) Event(ctx context.Context, kind audit.Type, target string, details audit.Details) *audit.Event {
	return audit.New(ctx, c.Sandbox.Team, kind, target, details).WithSandbox(c.Sandbox.ID)
}

// CheckCursor refuses a cursor into output that was written before the sandbox went back to a snapshot.
// epoch is the epoch that the cursor is from, or zero if that is unknown.
func (c *Conn) CheckCursor(epoch int64) error {
	if epoch != 0 && epoch < c.Sandbox.Timeline {
		return errdefs.New(errdefs.OutputExpired,
			"the cursor is from before the sandbox went back to a snapshot, so the output may differ now").
			WithHint("read the output from the start")
	}
	return nil
}

// Use gives fn the guest agent of a sandbox for as long as fn likes, if the caller has the scope.
func (s *Service) Use(
	ctx context.Context, target sandboxes.Target, scope apikey.Scope, fn func(context.Context, *Conn) error,
) error {
	if err := target.Caller.Require(scope); err != nil {
		return err
	}
	box, err := s.sandboxes.LoadWithDeleted(ctx, target.Caller.Team, target.Ref)
	if err != nil {
		return err
	}
	if err := target.CheckIsolation(scope, box); err != nil {
		return err
	}

	release, waited, err := s.supervisors.Activity.EnterCall(ctx, box)
	defer release()
	if err != nil {
		return err
	}
	if waited { // the sandbox may have been paused meanwhile
		if box, err = s.sandboxes.LoadWithDeleted(ctx, box.Team, box.ID); err != nil {
			return err
		}
	}
	if box, err = s.awaitRunning(ctx, target, box); err != nil {
		return err
	}
	return s.explain(ctx, box, s.withConn(ctx, box, fn))
}

// Call is Use for one question, which the guest must answer within guestapi.CallTimeout.
func Call[T any](
	ctx context.Context, s *Service, target sandboxes.Target, scope apikey.Scope,
	ask func(context.Context, *Conn) (T, error),
) (answer T, err error) {
	err = s.Use(ctx, target, scope, func(ctx context.Context, guest *Conn) (err error) {
		answer, err = guestapi.Within(ctx, guestapi.CallTimeout, func(ctx context.Context) (T, error) {
			return ask(ctx, guest)
		})
		return err
	})
	return answer, err
}

// awaitRunning wakes a paused sandbox for a user, but not for a job, which would otherwise undo the user's pause.
func (s *Service) awaitRunning(
	ctx context.Context, target sandboxes.Target, box *sandbox.Sandbox,
) (*sandbox.Sandbox, error) {
	if target.Since == 0 {
		return s.lifecycle.EnsureRunning(ctx, box)
	}
	box, err := s.supervisors.AwaitStart(ctx, box)
	if err != nil {
		return nil, err
	}
	return box, target.CheckJob(box)
}

// withConn shares the supervisor's connection if the supervisor is in this replica.
func (s *Service) withConn(ctx context.Context, box *sandbox.Sandbox, fn func(context.Context, *Conn) error) error {
	client := s.supervisors.Guest(box)
	if client == nil {
		client = s.fleet.Client(box.Runner).Guest(runners.OwnerOf(box))
		defer client.Close()
	}
	return fn(ctx, &Conn{Client: client, Sandbox: box})
}

// KeepAlive keeps a sandbox from counting as idle until release is called.
func (s *Service) KeepAlive(ctx context.Context, box *sandbox.Sandbox) (release func()) {
	return s.supervisors.Activity.KeepAlive(ctx, box)
}

// OnResume calls fn, in the background, for every guest that may have commands which this server did not start.
// See supervisor.Manager.OnResume.
func (s *Service) OnResume(fn func(context.Context, *Conn)) {
	s.supervisors.OnResume(func(ctx context.Context, box *sandbox.Sandbox, client *guestapi.Client) {
		fn(ctx, &Conn{Client: client, Sandbox: box})
	})
}
