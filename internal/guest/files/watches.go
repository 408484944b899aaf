package files

import (
	"context"
	"path"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Watch starts recording changes.
func (s *Service) Watch(_ context.Context, req *guestpb.WatchRequest) (*guestpb.WatchResponse, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	t.path = path.Clean(t.path)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watches[req.GetId()] == nil {
		if len(s.watches) >= maxWatches {
			return nil, errdefs.New(errdefs.LimitReached, "the sandbox already has %d watches", maxWatches).WithHint("close one")
		}
		w, err := newWatch(t, req.GetRecursive())
		if err != nil {
			return nil, err
		}
		w.expiry = time.AfterFunc(watchIdle, func() { s.unwatch(req.GetId()) })
		s.watches[req.GetId()] = w
	}
	return &guestpb.WatchResponse{Id: req.GetId(), Path: []byte(t.path), Recursive: req.GetRecursive()}, nil
}

func (s *Service) watch(id string) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[id]
}

// Drain returns the events that no Drain has.
func (s *Service) Drain(_ context.Context, req *guestpb.UnwatchRequest) (*guestpb.DrainResponse, error) {
	w := s.watch(req.GetId())
	if w == nil {
		return nil, errNoWatch(req.GetId())
	}
	w.addReaders(1)
	defer w.addReaders(-1)
	w.draining.Lock()
	defer w.draining.Unlock()
	changes, _, err := w.since(w.drained)
	if len(changes) > 0 {
		w.drained = changes[len(changes)-1].GetSequence()
	}
	return &guestpb.DrainResponse{Path: []byte(w.target.path), Changes: changes}, err
}

// Changes streams a watch's events until it is closed.
func (s *Service) Changes(ctx context.Context, req *guestpb.ChangesRequest, out *connect.ServerStream[guestpb.Change]) error {
	w := s.watch(req.GetId())
	if w == nil {
		return errNoWatch(req.GetId())
	}
	w.addReaders(1)
	defer w.addReaders(-1)
	after := req.GetAfter()
	for first := true; ; first = false {
		changes, changed, err := w.since(after)
		if err != nil {
			return err
		}
		if first {
			changes = append([]*guestpb.Change{{Sequence: after}}, changes...)
		}
		for _, change := range changes {
			if err := out.Send(change); err != nil {
				return err
			}
			after = change.GetSequence()
		}
		select {
		case <-changed:
		case <-w.closed:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Unwatch closes a watch.
func (s *Service) Unwatch(_ context.Context, req *guestpb.UnwatchRequest) (*emptypb.Empty, error) {
	if !s.unwatch(req.GetId()) {
		return nil, errNoWatch(req.GetId())
	}
	return &emptypb.Empty{}, nil
}

func (s *Service) unwatch(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.watches[id]
	if w != nil {
		delete(s.watches, id)
		w.expiry.Stop()
		_ = w.watcher.Close()
	}
	return w != nil
}

func errNoWatch(id string) error {
	return errdefs.New(errdefs.WatchNotFound, "the sandbox has no watch %q", id).
		WithHint("start a new one; a watch with no reader ends after %v", watchIdle)
}
