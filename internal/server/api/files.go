package api

import (
	"cmp"
	"context"
	"net/http"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	filesPath = "/v1/sandboxes/{sandbox}/files"
	watchPath = "/v1/sandboxes/{sandbox}/watches"
)

// AtPath is a call about a file. Paths travel in the query, where any bytes can be percent-encoded.
type AtPath struct {
	InSandbox

	Path string `query:"path" required:"true" doc:"A relative path, or ~, starts from the user's home"`
	User string `query:"user" maxLength:"128" doc:"Whose rights apply. The default is the template's user."`
}

func (in AtPath) file() *guestpb.Target {
	return &guestpb.Target{Path: []byte(in.Path), User: strings.ToValidUTF8(in.User, "?")}
}

// mode is optional permission bits.
type mode struct{ value *uint32 }

func (m *mode) UnmarshalText(text []byte) error {
	var bits paddock.Mode
	err := bits.UnmarshalText(text)
	m.value = new(uint32(bits))
	return err
}

func (mode) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, Examples: []any{"0755"}}
}

type (
	readDirInput struct {
		AtPath
		Paging

		Depth int32 `query:"depth" default:"1" minimum:"1" doc:"How many levels to list"`
	}
	modeInput struct {
		AtPath

		Mode mode `query:"mode" doc:"In octal"`
	}
	moveInput struct {
		AtPath

		To        string `query:"to" required:"true"`
		Overwrite bool   `query:"overwrite"`
	}
	recursiveInput struct {
		AtPath

		Recursive bool `query:"recursive"`
	}
	// InWatch is the path of a call about one watch.
	InWatch struct {
		InSandbox

		Watch string `path:"watch" maxLength:"64" pattern:"^[ -~]*$"`
	}
	changesInput struct {
		InWatch

		After       int64  `query:"after" minimum:"0" doc:"The sequence of the last event that has been seen"`
		LastEventID string `header:"Last-Event-ID" doc:"Takes the place of after"`
	}
)

func (s *server) fileRoutes() {
	handle(s, operation("GET "+filesPath+"/stat", "stat-file", "Describe a path, without following a final link"),
		func(ctx context.Context, in *AtPath) (*reply[paddock.Entry], error) {
			return answer(entry)(s.Files.Stat(ctx, in.target(ctx), in.file()))
		})
	handle(s, operation("GET "+filesPath+"/list", "list-files", "List a folder"), s.listFiles)
	handle(s, operation("POST "+filesPath+"/mkdir", "make-folder", "Make a folder and its parents"),
		func(ctx context.Context, in *modeInput) (*reply[paddock.Entry], error) {
			return answer(entry)(s.Files.Mkdir(ctx, in.target(ctx), &guestpb.ModeRequest{Target: in.file(), Mode: in.Mode.value}))
		})
	handle(s, operation("POST "+filesPath+"/chmod", "chmod-file", "Set permissions"),
		func(ctx context.Context, in *modeInput) (*reply[paddock.Entry], error) {
			return answer(entry)(s.Files.Chmod(ctx, in.target(ctx), &guestpb.ModeRequest{Target: in.file(), Mode: in.Mode.value}))
		})
	handle(s, operation("POST "+filesPath+"/move", "move-file", "Move a file or folder"),
		func(ctx context.Context, in *moveInput) (*reply[paddock.Entry], error) {
			return answer(entry)(s.Files.Move(ctx, in.target(ctx), &guestpb.MoveRequest{Target: in.file(), To: []byte(in.To), Overwrite: in.Overwrite}))
		})
	handle(s, operation("DELETE "+filesPath, "remove-file", "Remove a file or folder"),
		func(ctx context.Context, in *recursiveInput) (*struct{}, error) {
			return nil, s.Files.Remove(ctx, in.target(ctx), &guestpb.RemoveRequest{Target: in.file(), Recursive: in.Recursive})
		})

	watch := operation("POST "+watchPath, "create-watch", "Start recording the changes under a path")
	watch.DefaultStatus = http.StatusCreated
	handle(s, watch, func(ctx context.Context, in *recursiveInput) (*reply[paddock.WatchInfo], error) {
		return answer(watchInfo)(s.Files.Watch(ctx, in.target(ctx), &guestpb.WatchRequest{Target: in.file(), Recursive: in.Recursive}))
	})
	changes := operation("GET "+watchPath+"/{watch}/events", "follow-watch", "Follow a watch")
	changes.Description = "Events: `start`; `change` with `{sequence, type, path}`; and last `end` when the watch is closed, or `error` with a problem."
	handleStream(s, changes, eventsType, s.followWatch)
	handle(s, operation("DELETE "+watchPath+"/{watch}", "delete-watch", "Close a watch"),
		func(ctx context.Context, in *InWatch) (*struct{}, error) {
			return nil, s.Files.Unwatch(ctx, in.target(ctx), in.Watch)
		})
}

func (s *server) listFiles(ctx context.Context, in *readDirInput) (*reply[paddock.Page[paddock.Entry]], error) {
	after, err := in.position()
	if err != nil {
		return nil, err
	}
	return answer(func(res *guestpb.ReadDirResponse) paddock.Page[paddock.Entry] {
		page := wholeList(entry)(res.GetEntries())
		page.NextCursor = encodeCursor(res.GetNext())
		return page
	})(s.Files.List(ctx, in.target(ctx), &guestpb.ReadDirRequest{Target: in.file(), Depth: in.Depth, Limit: int32(in.Limit), After: after}))
}

func (s *server) followWatch(w http.ResponseWriter, r *http.Request, in *changesInput) error {
	req := &guestpb.ChangesRequest{Id: in.Watch, After: in.After}
	if in.LastEventID != "" {
		after, err := strconv.ParseUint(in.LastEventID, 10, 63)
		req.After = int64(after)
		if err != nil {
			return errEventID()
		}
	}
	return serveEvents(w, r, func(events *eventStream) error {
		err := s.Files.Changes(r.Context(), in.target(r.Context()), req, func(change *guestpb.Change) error {
			id := strconv.FormatInt(change.GetSequence(), 10)
			if change.GetType() == guestpb.ChangeType_CHANGE_TYPE_UNSPECIFIED {
				return events.send("start", id, struct{}{})
			}
			return events.send("change", id, paddock.FileChange{
				Sequence: change.GetSequence(), Type: strings.ToLower(strings.TrimPrefix(change.GetType().String(), "CHANGE_TYPE_")),
				Path: string(change.GetPath()), RawPath: unlessText(change.GetPath()),
			})
		})
		if err != nil {
			return err
		}
		return events.send("end", "", struct{}{})
	})
}

func unlessText(name []byte) []byte {
	if utf8.Valid(name) {
		return nil
	}
	return name
}

var entryTypes = map[guestpb.FileType]string{
	guestpb.FileType_FILE_TYPE_FILE:      paddock.TypeFile,
	guestpb.FileType_FILE_TYPE_DIRECTORY: paddock.TypeDirectory,
	guestpb.FileType_FILE_TYPE_SYMLINK:   paddock.TypeSymlink,
}

func entry(e *guestpb.Entry) paddock.Entry {
	return paddock.Entry{
		Name: path.Base(string(e.GetPath())), Path: string(e.GetPath()), RawPath: unlessText(e.GetPath()),
		Type: cmp.Or(entryTypes[e.GetType()], paddock.TypeOther), Size: e.GetSize(), Mode: paddock.Mode(e.GetMode() & 0o7777),
		Owner: e.GetOwner(), Group: e.GetGroup(), ModifiedAt: guestTime(e.GetModifiedAt()), LinkTarget: string(e.GetLinkTarget()),
	}
}

func watchInfo(w *guestpb.WatchResponse) paddock.WatchInfo {
	return paddock.WatchInfo{ID: w.GetId(), Path: string(w.GetPath()), Recursive: w.GetRecursive()}
}
