// Package commands runs programs in sandboxes and reads their output.
package commands

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Limits on what one call carries, for each stream.
const (
	DefaultOutput = 1 << 20
	MaxOutput     = 16 << 20
	MaxInput      = 8 << 20
)

// Service holds the use cases of commands.
type Service struct {
	Guests *guestconn.Service
	Log    *auditlog.Service
}

// Start starts a command. If wait is set it returns when the command has ended,
// with the first maxOutput bytes of each stream.
func (s *Service) Start(ctx context.Context, t sandboxes.Target, req *guestpb.StartRequest, wait bool, maxOutput int64) (result *guestpb.ResultResponse, err error) {
	if err := check(req, wait, maxOutput); err != nil {
		return nil, err
	}
	req.Id, req.Script = idempotency.ID(ctx, ids.Command), sandbox.NormalizeScript(req.GetScript())
	req.ExpectReader = !wait && !req.GetBackground()
	err = s.Guests.Use(ctx, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		defer func() {
			if command := result.GetCommand(); command.GetExit() != nil {
				s.recordEnd(ctx, guest, req.GetId(), command)
			} else if err == nil || ctx.Err() != nil {
				go s.watch(context.WithoutCancel(ctx), guest, req.GetId())
			}
		}()
		if begun, err := s.Guests.AlreadyStarted(ctx, guest, req.GetId()); err != nil {
			return err
		} else if !begun {
			if result, err = s.begin(ctx, guest, req, wait, maxOutput); err != nil || result.GetCommand() != nil {
				return err
			}
			idempotency.Commit(ctx)
		}
		query := &guestpb.ResultRequest{Id: req.GetId()}
		if wait {
			query.Wait = true
			query.MaxOutput = maxOutput
		}
		result, err = fetch(ctx, guest, query, req.GetTimeout().AsDuration())
		return err
	})
	return result, err
}

// begin starts a command. Its result is empty if there is more to wait for.
func (s *Service) begin(ctx context.Context, guest *guestconn.Conn, req *guestpb.StartRequest, wait bool, maxOutput int64) (*guestpb.ResultResponse, error) {
	start, err := s.recordStart(ctx, guest, req)
	if err != nil {
		return nil, err
	}
	result, err := bounded(ctx, guestapi.CallTimeout, maxOutput, func(ctx context.Context) (*guestpb.ResultResponse, error) {
		if wait {
			return guest.Commands.Run(ctx, &guestpb.RunRequest{Start: req, MaxOutput: maxOutput})
		}
		command, err := guest.Commands.Start(ctx, req)
		return &guestpb.ResultResponse{Command: command}, err
	})
	if err != nil && ctx.Err() == nil {
		s.Log.RecordOrQueue(ctx, endOf(start, audit.Failed, audit.Details{"error": audit.Truncate(err.Error())}))
	}
	return result, err
}

// Result describes a command with the start of its output, after its end if wait is set.
func (s *Service) Result(ctx context.Context, t sandboxes.Target, req *guestpb.ResultRequest) (result *guestpb.ResultResponse, err error) {
	if err := checkMaxOutput(req.GetMaxOutput()); err != nil {
		return nil, err
	}
	err = s.Guests.Use(ctx, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		result, err = fetch(ctx, guest, req, 0)
		s.recordEnd(ctx, guest, req.GetId(), result.GetCommand())
		return err
	})
	return result, err
}

// fetch does not leave the command's timeout to the guest alone.
func fetch(ctx context.Context, guest *guestconn.Conn, req *guestpb.ResultRequest, timeout time.Duration) (*guestpb.ResultResponse, error) {
	limit := timeout + guestapi.CallTimeout
	if req.GetWait() && timeout == 0 {
		limit = 1<<63 - 1
	}
	return bounded(ctx, limit, req.GetMaxOutput(), func(ctx context.Context) (*guestpb.ResultResponse, error) {
		return guest.Commands.Result(ctx, req)
	})
}

func bounded(ctx context.Context, limit time.Duration, maxOutput int64, call func(context.Context) (*guestpb.ResultResponse, error)) (*guestpb.ResultResponse, error) {
	result, err := guestapi.Within(ctx, limit, call)
	if err == nil && int64(max(len(result.GetStdout()), len(result.GetStderr()))) > maxOutput {
		return nil, errdefs.New(errdefs.Internal, "the sandbox sent more output than was asked for")
	}
	return result, err
}

// List describes a sandbox's commands, oldest first.
func (s *Service) List(ctx context.Context, t sandboxes.Target) ([]*guestpb.Command, error) {
	list, err := guestconn.Call(ctx, s.Guests, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.CommandList, error) {
		return guest.Commands.List(ctx, &emptypb.Empty{})
	})
	return list.GetCommands(), err
}

// Output calls fn with each event from a cursor on. The first is empty. When
// following, it succeeds only if the last holds the ended command.
// epoch is the one that the cursor is from, or 0 if that is not known. It is set to the present one before fn is called.
func (s *Service) Output(ctx context.Context, t sandboxes.Target, req *guestpb.OutputRequest, epoch *int64, fn func(*guestpb.OutputEvent) error) error {
	if req.GetStdoutOffset() < 0 || req.GetStderrOffset() < 0 {
		return errdefs.New(errdefs.Invalid, "an offset is negative").WithHint("count from 0")
	}
	return s.Guests.Use(ctx, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		if err := guest.CheckCursor(*epoch); err != nil {
			return err
		}
		*epoch = guest.Sandbox.Epoch
		stream, err := guest.Commands.Output(ctx, req)
		ended := false
		err = guestapi.ForEachMessage(stream, err, func(event *guestpb.OutputEvent) error {
			ended = event.GetEnded().GetExit() != nil
			s.recordEnd(ctx, guest, req.GetId(), event.GetEnded())
			return fn(event)
		})
		if err == nil && req.GetFollow() && !ended {
			return errdefs.New(errdefs.Unavailable, "the output stopped before the command had ended")
		}
		return err
	})
}

// Input writes to a command's stdin. It waits for as long as the command does not read.
func (s *Service) Input(ctx context.Context, t sandboxes.Target, req *guestpb.InputRequest) error {
	return s.Guests.Use(ctx, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) error {
		if idempotency.AlreadyDone(ctx) {
			return nil
		}
		// Without its content, an event for each key that is pressed would say nothing.
		if len(req.GetData()) > 0 && s.Log.StoresContent(ctx, t.Caller.Team) {
			e := guest.Event(ctx, audit.CommandInput, "", audit.Details{"command": req.GetId(), "bytes": len(req.GetData())})
			e.Content = audit.Content{}.Add("stdin", req.GetData())
			if err := s.Log.Record(ctx, e); err != nil {
				return err
			}
		}
		_, err := guest.Commands.Input(ctx, req)
		return err
	})
}

// Signal signals a command's tree.
func (s *Service) Signal(ctx context.Context, t sandboxes.Target, req *guestpb.SignalRequest) (*guestpb.Command, error) {
	return guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Command, error) {
		if idempotency.AlreadyDone(ctx) {
			result, err := guest.Commands.Result(ctx, &guestpb.ResultRequest{Id: req.GetId()})
			return result.GetCommand(), err
		}
		// Not Record: a command can be killed even when the log cannot be written.
		s.Log.RecordOrQueue(ctx, guest.Event(ctx, audit.CommandSignal, req.GetSignal(), audit.Details{"command": req.GetId()}))
		return guest.Commands.Signal(ctx, req)
	})
}

// Resize sets the size of a command's terminal.
func (s *Service) Resize(ctx context.Context, t sandboxes.Target, req *guestpb.ResizeRequest) error {
	if err := checkTerminal(req.GetSize()); err != nil {
		return err
	}
	_, err := guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*emptypb.Empty, error) {
		return guest.Commands.Resize(ctx, req)
	})
	return err
}
