package files

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Mkdir creates a directory and any missing parents.
func (s *Service) Mkdir(
	ctx context.Context, target sandboxes.Target, req *guestpb.ModeRequest,
) (*guestpb.Entry, error) {
	if idempotency.AlreadyDone(ctx) {
		return s.stat(ctx, target, apikey.Exec, req.GetTarget())
	}
	mkdir := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Entry, error) {
		return guest.Files.Mkdir(ctx, req)
	}
	return change(ctx, s, target, req.GetTarget(), audit.Details{"action": "mkdir"}, mkdir)
}

// Chmod sets the permissions of a file or directory.
func (s *Service) Chmod(
	ctx context.Context, target sandboxes.Target, req *guestpb.ModeRequest,
) (*guestpb.Entry, error) {
	if req.Mode == nil {
		return nil, errdefs.New(errdefs.Invalid, "the mode is missing").WithHint("give the mode in octal, as in 755")
	}
	if idempotency.AlreadyDone(ctx) {
		return s.stat(ctx, target, apikey.Exec, req.GetTarget())
	}

	details := audit.Details{"action": "chmod", "mode": fmt.Sprintf("%04o", req.GetMode())}
	chmod := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Entry, error) {
		return guest.Files.Chmod(ctx, req)
	}
	return change(ctx, s, target, req.GetTarget(), details, chmod)
}

// Move renames a file or directory, and describes it at its new path.
func (s *Service) Move(ctx context.Context, target sandboxes.Target, req *guestpb.MoveRequest) (*guestpb.Entry, error) {
	source := req.GetTarget()
	if err := validatePath(source); err != nil {
		return nil, err
	}
	destination := proto.CloneOf(source)
	destination.Path = req.GetTo()
	if err := validatePath(destination); err != nil {
		return nil, err
	}
	if idempotency.AlreadyDone(ctx) {
		return s.stat(ctx, target, apikey.Exec, destination)
	}

	details := audit.Details{"action": "move", "to": audit.Truncate(string(req.GetTo()))}
	move := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Entry, error) {
		return guest.Files.Move(ctx, req)
	}
	return change(ctx, s, target, source, details, move)
}

// Remove deletes a file or directory.
func (s *Service) Remove(ctx context.Context, target sandboxes.Target, req *guestpb.RemoveRequest) error {
	if idempotency.AlreadyDone(ctx) {
		return target.Caller.Require(apikey.Exec)
	}

	details := audit.Details{"action": "remove", "recursive": req.GetRecursive()}
	remove := func(ctx context.Context, guest *guestconn.Conn) (*emptypb.Empty, error) {
		return guest.Files.Remove(ctx, req)
	}
	_, err := change(ctx, s, target, req.GetTarget(), details, remove)
	return err
}

// change records a change to a path in the audit log, and then calls apply to make the change.
func change[Result any](
	ctx context.Context, s *Service, target sandboxes.Target, path *guestpb.Target, details audit.Details,
	apply func(context.Context, *guestconn.Conn) (*Result, error),
) (*Result, error) {
	if err := validatePath(path); err != nil {
		return nil, err
	}
	recordAndApply := func(ctx context.Context, guest *guestconn.Conn) (*Result, error) {
		if err := s.recordIntent(ctx, guest, audit.FileChange, path, details); err != nil {
			return nil, err
		}
		return apply(ctx, guest)
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Exec, recordAndApply)
}
