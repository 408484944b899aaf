package files

import (
	"context"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Watch makes the guest start recording the changes under a path. It sets the ID in req, so that a retry finds the
// watch that the first attempt created.
func (s *Service) Watch(
	ctx context.Context, target sandboxes.Target, req *guestpb.WatchRequest,
) (*guestpb.WatchResponse, error) {
	req.Id = idempotency.ID(ctx, ids.Watch)
	if err := validatePath(req.GetTarget()); err != nil {
		return nil, err
	}
	watch := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.WatchResponse, error) {
		return guest.Files.Watch(ctx, req)
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Read, watch)
}

// Changes calls handle for each of a watch's changes after a cursor, until the watch is closed. The first change is
// empty, and only signals that the stream has started.
func (s *Service) Changes(
	ctx context.Context, target sandboxes.Target, req *guestpb.ChangesRequest, handle func(*guestpb.Change) error,
) error {
	return s.Guests.Use(ctx, target, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		stream, err := guest.Files.Changes(ctx, req)
		return guestapi.ForEachMessage(stream, err, handle)
	})
}

// Drain returns a watch's changes since the previous Drain. It does not wait for more.
func (s *Service) Drain(ctx context.Context, target sandboxes.Target, watchID string) (*guestpb.DrainResponse, error) {
	drain := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.DrainResponse, error) {
		return guest.Files.Drain(ctx, &guestpb.UnwatchRequest{Id: watchID})
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Read, drain)
}

// Unwatch closes a watch.
func (s *Service) Unwatch(ctx context.Context, target sandboxes.Target, watchID string) error {
	if idempotency.AlreadyDone(ctx) {
		return target.Caller.Require(apikey.Read)
	}
	unwatch := func(ctx context.Context, guest *guestconn.Conn) (*emptypb.Empty, error) {
		return guest.Files.Unwatch(ctx, &guestpb.UnwatchRequest{Id: watchID})
	}
	_, err := guestconn.Call(ctx, s.Guests, target, apikey.Read, unwatch)
	return err
}
