package commands

import (
	"context"
	"math"
	"time"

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

const noTimeout = time.Duration(math.MaxInt64)

// Start starts a command. With wait, it returns when the command has exited, with the first maxOutput bytes of each of
// its streams.
func (s *Service) Start(
	ctx context.Context, target sandboxes.Target, req *guestpb.StartRequest, wait bool, maxOutput int64,
) (result *guestpb.ResultResponse, err error) {
	if err := validateStart(req, wait, maxOutput); err != nil {
		return nil, err
	}
	req.Id = idempotency.ID(ctx, ids.Command)
	req.Script = sandbox.NormalizeScript(req.GetScript())
	req.ExpectReader = !wait && !req.GetBackground()

	err = s.Guests.Use(ctx, target, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (err error) {
		result, err = s.startOrRejoin(ctx, guest, req, wait, maxOutput)
		if result.GetCommand().GetExit() != nil {
			s.recordIfExited(ctx, guest, req.GetId(), result.GetCommand())
		} else if err == nil || ctx.Err() != nil {
			// The command runs on, even if its caller has gone.
			go s.watch(context.WithoutCancel(ctx), guest, req.GetId())
		}
		return err
	})
	return result, err
}

// startOrRejoin starts the command unless an earlier attempt of the request has done so, and returns its result.
func (s *Service) startOrRejoin(
	ctx context.Context, guest *guestconn.Conn, req *guestpb.StartRequest, wait bool, maxOutput int64,
) (*guestpb.ResultResponse, error) {
	started, err := s.Guests.AlreadyStarted(ctx, guest, req.GetId())
	if err != nil {
		return nil, err
	}
	if !started {
		result, err := s.launch(ctx, guest, req, wait, maxOutput)
		if err != nil || result.GetCommand() != nil {
			return result, err
		}
		idempotency.Commit(ctx)
	}

	query := &guestpb.ResultRequest{Id: req.GetId()}
	if wait {
		query.Wait = true
		query.MaxOutput = maxOutput
	}
	return fetchResult(ctx, guest, query, req.GetTimeout().AsDuration())
}

// launch records a command's start and gives the command to the guest. With wait, the guest replies with the whole
// result if the command is quick, which saves a round trip. Otherwise that reply is empty.
func (s *Service) launch(
	ctx context.Context, guest *guestconn.Conn, req *guestpb.StartRequest, wait bool, maxOutput int64,
) (*guestpb.ResultResponse, error) {
	start := startEvent(ctx, guest, req)
	if err := s.Log.Record(ctx, start); err != nil {
		return nil, err
	}

	send := func(ctx context.Context) (*guestpb.ResultResponse, error) {
		if wait {
			return guest.Commands.Run(ctx, &guestpb.RunRequest{Start: req, MaxOutput: maxOutput})
		}
		command, err := guest.Commands.Start(ctx, req)
		return &guestpb.ResultResponse{Command: command}, err
	}
	result, err := callWithLimits(ctx, guestapi.CallTimeout, maxOutput, send)
	if err != nil && ctx.Err() == nil {
		details := audit.Details{"command": req.GetId(), "error": audit.Truncate(err.Error())}
		s.Log.RecordOrQueue(ctx, start.FollowUp(audit.CommandEnd, audit.Failed, details))
	}
	return result, err
}

// fetchResult asks the guest for a command's result. If the command has a timeout, the server enforces it on the wait
// too, since it cannot rely on the guest to.
func fetchResult(
	ctx context.Context, guest *guestconn.Conn, req *guestpb.ResultRequest, commandTimeout time.Duration,
) (*guestpb.ResultResponse, error) {
	timeout := commandTimeout + guestapi.CallTimeout
	if req.GetWait() && commandTimeout == 0 {
		timeout = noTimeout
	}
	return callWithLimits(ctx, timeout, req.GetMaxOutput(), func(ctx context.Context) (*guestpb.ResultResponse, error) {
		return guest.Commands.Result(ctx, req)
	})
}

// callWithLimits refuses a reply that comes too late or has more output than was asked for.
func callWithLimits(
	ctx context.Context, timeout time.Duration, maxOutput int64,
	call func(context.Context) (*guestpb.ResultResponse, error),
) (*guestpb.ResultResponse, error) {
	result, err := guestapi.Within(ctx, timeout, call)
	if err != nil {
		return result, err
	}
	if longest := max(len(result.GetStdout()), len(result.GetStderr())); int64(longest) > maxOutput {
		return nil, errdefs.New(errdefs.Internal, "the sandbox sent more output than was asked for")
	}
	return result, nil
}
