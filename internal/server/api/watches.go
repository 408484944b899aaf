package api

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const watchPath = sandboxPath + "/watches/{watch}"

// WatchRef names a watch in the path.
type WatchRef struct {
	SandboxRef

	Watch string `path:"watch" maxLength:"64" pattern:"^[ -~]*$" doc:"The watch's ID"`
}

func (s *server) addWatchRoutes() {
	handle(s, s.createWatch,
		newRoute("POST "+sandboxPath+"/watches", "create-watch", "Start recording the file changes under a path").
			withStatus(http.StatusCreated))
	handleRaw(s, s.followWatch, eventsType,
		newRoute("GET "+watchPath+"/events", "follow-watch", "Follow the changes that a watch records").
			withDescription("Server-sent events: `start`; a `change` with `{sequence, type, path}` for each change; and "+
				"finally `end` when the watch is closed, or `error` if the stream fails."))
	handle(s, s.deleteWatch,
		newRoute("DELETE "+watchPath, "delete-watch", "Close a watch"))
}

func (s *server) createWatch(ctx context.Context, in *recursiveFileInput) (*response[paddock.WatchInfo], error) {
	watch, err := s.Files.Watch(ctx, in.target(ctx), &guestpb.WatchRequest{Target: in.file(), Recursive: in.Recursive})
	return respond(watchInfo, watch, err)
}

type followWatchInput struct {
	WatchRef

	After       int64  `query:"after" minimum:"0" doc:"Starts after the change with this sequence number"`
	LastEventID string `header:"Last-Event-ID" doc:"Resumes after the event with this ID. It overrides the after parameter."`
}

func (s *server) followWatch(w http.ResponseWriter, r *http.Request, in *followWatchInput) error {
	ctx := r.Context()
	req := &guestpb.ChangesRequest{Id: in.Watch, After: in.After}
	if in.LastEventID != "" {
		after, ok := parseCount(in.LastEventID)
		if !ok {
			return errBadEventID()
		}
		req.After = after
	}

	return serveEvents(w, r, func(events *eventStream) error {
		forward := func(change *guestpb.Change) error {
			id := strconv.FormatInt(change.GetSequence(), 10)
			// The guest opens the stream with a change that has no type.
			if change.GetType() == guestpb.ChangeType_CHANGE_TYPE_UNSPECIFIED {
				return events.sendEmpty("start", id)
			}
			return events.send("change", id, fileChangeInfo(change))
		}
		if err := s.Files.Changes(ctx, in.target(ctx), req, forward); err != nil {
			return err
		}
		return events.sendEmpty("end", "")
	})
}

func (s *server) deleteWatch(ctx context.Context, in *WatchRef) (*none, error) {
	return nil, s.Files.Unwatch(ctx, in.target(ctx), in.Watch)
}

func watchInfo(watch *guestpb.WatchResponse) paddock.WatchInfo {
	return paddock.WatchInfo{ID: watch.GetId(), Path: string(watch.GetPath()), Recursive: watch.GetRecursive()}
}

func fileChangeInfo(change *guestpb.Change) paddock.FileChange {
	return paddock.FileChange{
		Sequence: change.GetSequence(),
		Type:     strings.ToLower(strings.TrimPrefix(change.GetType().String(), "CHANGE_TYPE_")),
		Path:     string(change.GetPath()),
		RawPath:  rawPathUnlessUTF8(change.GetPath()),
	}
}
