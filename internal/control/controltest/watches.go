package controltest

import (
	"context"
	"fmt"
	"path"
	"syscall"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// watch is a numbered log of the changes at a path. The file system's lock guards it. It does not survive a pause.
type watch struct {
	path      string
	recursive bool
	changes   []*guestpb.Change
	drained   int
	closed    bool
}

// recordLocked notes a change to the files.
func (f *fileSystem) recordLocked(name string, kind guestpb.ChangeType) {
	f.lastWrite = time.Now()
	written := kind == guestpb.ChangeType_CHANGE_TYPE_CREATE && f.nodes[name].is(syscall.S_IFREG)
	for _, w := range f.watches {
		if name == w.path || path.Dir(name) == w.path || w.recursive && within(w.path, name) {
			change := &guestpb.Change{Sequence: int64(len(w.changes) + 1), Type: kind, Path: []byte(name), Written: written}
			w.changes = append(w.changes, change)
		}
	}
	f.notify()
}

func (f *fileSystem) findWatch(id string) (*watch, error) {
	f.Lock()
	defer f.Unlock()
	if w := f.watches[id]; w != nil && !w.closed {
		return w, nil
	}
	return nil, errdefs.New(errdefs.WatchNotFound, "the sandbox has no watch %q", id)
}

// nextChanges waits for the changes after a sequence number. It returns none once the watch is closed.
func (f *fileSystem) nextChanges(ctx context.Context, w *watch, after int) ([]*guestpb.Change, error) {
	f.Lock()
	defer f.Unlock()
	if after > len(w.changes) {
		return nil, errdefs.New(errdefs.Invalid, "the watch has no event %d", after)
	}
	err := f.waitUntil(ctx, func() bool { return w.closed || len(w.changes) > after })
	return w.changes[after:], err
}

func (s fileService) Watch(_ context.Context, req *guestpb.WatchRequest) (*guestpb.WatchResponse, error) {
	t, err := s.resolveTarget(req.GetTarget())
	if err != nil {
		return nil, err
	}
	if _, _, err := s.files.find(t.path, true); err != nil {
		return nil, err
	}
	s.files.Lock()
	defer s.files.Unlock()
	if s.files.watches[req.GetId()] == nil {
		s.files.watches[req.GetId()] = &watch{path: t.path, recursive: req.GetRecursive()}
	}
	return &guestpb.WatchResponse{Id: req.GetId(), Path: []byte(t.path), Recursive: req.GetRecursive()}, nil
}

func (s fileService) Changes(
	ctx context.Context, req *guestpb.ChangesRequest, out *connect.ServerStream[guestpb.Change],
) error {
	w, err := s.files.findWatch(req.GetId())
	if err != nil {
		return err
	}
	// The first message is empty, and tells the reader that the stream has begun.
	changes := []*guestpb.Change{{Sequence: req.GetAfter()}}
	for len(changes) > 0 {
		for _, change := range changes {
			if err := out.Send(change); err != nil {
				return fmt.Errorf("send a change: %w", err)
			}
		}
		changes, err = s.files.nextChanges(ctx, w, int(changes[len(changes)-1].GetSequence()))
		if err != nil {
			return err
		}
	}
	return nil
}

func (s fileService) Drain(_ context.Context, req *guestpb.UnwatchRequest) (*guestpb.DrainResponse, error) {
	w, err := s.files.findWatch(req.GetId())
	if err != nil {
		return nil, err
	}
	s.files.Lock()
	defer s.files.Unlock()
	changes := w.changes[w.drained:]
	w.drained = len(w.changes)
	return &guestpb.DrainResponse{Path: []byte(w.path), Changes: changes}, nil
}

func (s fileService) Unwatch(_ context.Context, req *guestpb.UnwatchRequest) (*emptypb.Empty, error) {
	w, err := s.files.findWatch(req.GetId())
	if err != nil {
		return nil, err
	}
	s.files.Lock()
	defer s.files.Unlock()
	w.closed = true
	s.files.notify()
	return &emptypb.Empty{}, nil
}
