package cells

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// OpenContext returns the context that has the request's name, or creates a context. Its kernel is ready for a cell.
func (s *Service) OpenContext(
	ctx context.Context, target sandboxes.Target, req *guestpb.ContextRequest,
) (*guestpb.Context, error) {
	if err := prepareContext(ctx, req); err != nil {
		return nil, err
	}
	open := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Context, error) {
		if err := s.recordContextChange(ctx, guest, "create", cmp.Or(req.GetName(), req.GetId())); err != nil {
			return nil, err
		}
		return guest.Code.Open(ctx, req)
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Exec, open)
}

// Contexts lists a sandbox's contexts, oldest first.
func (s *Service) Contexts(ctx context.Context, target sandboxes.Target) ([]*guestpb.Context, error) {
	list := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.ContextList, error) {
		return guest.Code.Contexts(ctx, &emptypb.Empty{})
	}
	res, err := guestconn.Call(ctx, s.Guests, target, apikey.Read, list)
	return res.GetContexts(), err
}

// RestartContext gives a context a new kernel, and stops the context's cells and their processes.
func (s *Service) RestartContext(ctx context.Context, target sandboxes.Target, ref string) (*guestpb.Context, error) {
	restart := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Context, error) {
		if idempotency.AlreadyDone(ctx) {
			return guest.Code.Open(ctx, &guestpb.ContextRequest{Id: idempotency.ID(ctx, ids.Context), Name: ref})
		}
		if err := s.recordContextChange(ctx, guest, "restart", ref); err != nil {
			return nil, err
		}
		return guest.Code.Restart(ctx, &guestpb.Reference{Id: ref})
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Exec, restart)
}

// DeleteContext deletes a context, and stops its cells and their processes.
func (s *Service) DeleteContext(ctx context.Context, target sandboxes.Target, ref string) error {
	if idempotency.AlreadyDone(ctx) {
		return target.Caller.Require(apikey.Exec)
	}
	remove := func(ctx context.Context, guest *guestconn.Conn) (*emptypb.Empty, error) {
		// The error is ignored, so that code can be stopped even while the log cannot be written.
		_ = s.recordContextChange(ctx, guest, "delete", ref)
		return guest.Code.Close(ctx, &guestpb.Reference{Id: ref})
	}
	_, err := guestconn.Call(ctx, s.Guests, target, apikey.Exec, remove)
	return err
}
