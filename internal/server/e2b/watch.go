package e2b

import (
	"cmp"
	"context"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// withEntries ends the ID of a watcher whose events describe their files, so that no server has to remember that.
const withEntries = "-entries"

type (
	watchRequest struct {
		pathRequest
		Recursive    bool `json:"recursive"`
		IncludeEntry bool `json:"includeEntry"`
		// A volume can always be watched.
		AllowNetworkMounts bool `json:"allowNetworkMounts"`
	}
	watcher struct {
		ID string `json:"watcherId"`
	}
	fileEvent struct {
		Name  string `json:"name"`
		Type  string `json:"type"`
		Entry *entry `json:"entry,omitempty"`
	}
	watchReply struct {
		Start     *none      `json:"start,omitempty"`
		Event     *fileEvent `json:"filesystem,omitempty"`
		KeepAlive *none      `json:"keepalive,omitempty"`
	}
	eventsReply struct {
		Events []*fileEvent `json:"events"`
	}
)

func (s *server) watchRoutes() {
	const service = "/filesystem.Filesystem/"
	streaming(s, service+"WatchDir", watchReply{KeepAlive: &none{}}, s.watchFolder)
	unary(s, service+"CreateWatcher", func(ctx context.Context, g guest, in *watchRequest) (*watcher, error) {
		w, err := s.watch(ctx, g, in)
		if in.IncludeEntry {
			return &watcher{w.GetId() + withEntries}, err
		}
		return &watcher{w.GetId()}, err
	})
	unary(s, service+"GetWatcherEvents", func(ctx context.Context, g guest, in *watcher) (*eventsReply, error) {
		id, describe := strings.CutSuffix(in.ID, withEntries)
		drained, err := s.Files.Drain(ctx, g.Target, id)
		out := &eventsReply{[]*fileEvent{}}
		for _, change := range drained.GetChanges() {
			events, lost := s.eventsOf(ctx, g, string(drained.GetPath()), change, describe)
			out.Events = append(out.Events, events...)
			err = cmp.Or(err, lost)
		}
		return out, err
	})
	unary(s, service+"RemoveWatcher", func(ctx context.Context, g guest, in *watcher) (*none, error) {
		return &none{}, s.Files.Unwatch(ctx, g.Target, strings.TrimSuffix(in.ID, withEntries))
	})
}

func (s *server) watch(ctx context.Context, g guest, in *watchRequest) (*guestpb.WatchResponse, error) {
	e, err := s.Files.Stat(ctx, g.Target, g.file(in.Path))
	if err != nil {
		return nil, err
	} else if !isFolder(e) {
		return nil, errdefs.New(errdefs.Invalid, "%.200q is not a folder", in.Path).WithHint("watch the folder that it is in")
	}
	return s.Files.Watch(ctx, g.Target, &guestpb.WatchRequest{Target: g.file(in.Path), Recursive: in.Recursive})
}

func (s *server) watchFolder(ctx context.Context, g guest, in *watchRequest, out *stream[watchReply]) error {
	w, err := s.watch(ctx, g, in)
	if err != nil {
		return err
	}
	begun := false
	err = s.Files.Changes(ctx, g.Target, &guestpb.ChangesRequest{Id: w.GetId()}, func(change *guestpb.Change) error {
		if !begun {
			begun = true
			return out.send(watchReply{Start: &none{}})
		}
		events, err := s.eventsOf(ctx, g, string(w.GetPath()), change, in.IncludeEntry)
		for i := 0; i < len(events) && err == nil; i++ {
			err = out.send(watchReply{Event: events[i]})
		}
		return err
	})
	if !gone(err) { // closing it would wake the sandbox, and it ends by itself
		_ = s.Files.Unwatch(context.WithoutCancel(ctx), g.Target, w.GetId())
	}
	return err
}

// eventsOf adds the write that a file which was put in place whole never had.
func (s *server) eventsOf(ctx context.Context, g guest, root string, change *guestpb.Change, describe bool) ([]*fileEvent, error) {
	kind := change.GetType()
	name := string(change.GetPath())
	if kind < guestpb.ChangeType_CHANGE_TYPE_CREATE || kind >= guestpb.ChangeType_CHANGE_TYPE_OVERFLOW {
		return nil, errdefs.New(errdefs.OutputExpired, "changes came too fast, and some were lost").WithHint("list the folder, and watch it again")
	}
	event := fileEvent{Name: cmp.Or(strings.TrimPrefix(strings.TrimPrefix(name, root), "/"), "."), Type: strings.Replace(kind.String(), "CHANGE", "EVENT", 1)}
	if describe && kind != guestpb.ChangeType_CHANGE_TYPE_REMOVE && kind != guestpb.ChangeType_CHANGE_TYPE_RENAME {
		if e, err := s.Files.Stat(ctx, g.Target, g.file(name)); err == nil { // else it has gone since
			event.Entry = entryOf(e)
		}
	}
	if !change.GetWritten() {
		return []*fileEvent{&event}, nil
	}
	return []*fileEvent{&event, {Name: event.Name, Type: "EVENT_TYPE_WRITE", Entry: event.Entry}}, nil
}
