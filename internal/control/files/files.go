// Package files reads and changes the files of sandboxes. Paths are opaque
// here: only the guest resolves them, so none is ever opened on the host.
package files

import (
	"bytes"
	"context"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const maxPath = 4095

// Service holds the use cases of files.
type Service struct {
	Guests *guestconn.Service
	Log    *auditlog.Service
}

func checkPath(path []byte) error {
	switch {
	case len(path) == 0:
		return errdefs.New(errdefs.Invalid, "the path is empty").WithHint("give one; . is the user's home")
	case len(path) > maxPath:
		return errdefs.New(errdefs.Invalid, "the path has %d bytes", len(path)).WithHint("Linux allows %d", maxPath)
	case bytes.IndexByte(path, 0) >= 0:
		return errdefs.New(errdefs.Invalid, "the path holds a NUL byte").WithHint("remove it")
	}
	return nil
}

// call makes one call about a path.
func call[Req, Res any](ctx context.Context, s *Service, t sandboxes.Target, scope apikey.Scope, path *guestpb.Target,
	method func(guestpb.FileServiceClient, context.Context, Req) (*Res, error), req Req,
) (*Res, error) {
	if err := checkPath(path.GetPath()); err != nil {
		return nil, err
	}
	return guestconn.Call(ctx, s.Guests, t, scope, func(ctx context.Context, guest *guestconn.Conn) (*Res, error) {
		return method(guest.Files, ctx, req)
	})
}

// change is call for a change to path, on record. A retry that comes after it was made only looks at the result.
func change[Req any](ctx context.Context, s *Service, t sandboxes.Target, details audit.Details, path, result *guestpb.Target,
	method func(guestpb.FileServiceClient, context.Context, Req) (*guestpb.Entry, error), req Req,
) (*guestpb.Entry, error) {
	if idempotency.AlreadyDone(ctx) {
		return call(ctx, s, t, apikey.Exec, result, guestpb.FileServiceClient.Stat, result)
	}
	return announced(ctx, s, t, details, path, result, method, req)
}

// announced makes one call that changes a path, and records the change first.
func announced[Req, Res any](ctx context.Context, s *Service, t sandboxes.Target, details audit.Details, path, checked *guestpb.Target,
	method func(guestpb.FileServiceClient, context.Context, Req) (*Res, error), req Req,
) (*Res, error) {
	if err := checkPath(checked.GetPath()); err != nil {
		return nil, err
	}
	return guestconn.Call(ctx, s.Guests, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) (*Res, error) {
		if err := s.announce(ctx, guest, audit.FileChange, path, details); err != nil {
			return nil, err
		}
		return method(guest.Files, ctx, req)
	})
}

// Stat describes a path.
func (s *Service) Stat(ctx context.Context, t sandboxes.Target, path *guestpb.Target) (*guestpb.Entry, error) {
	return call(ctx, s, t, apikey.Read, path, guestpb.FileServiceClient.Stat, path)
}

// List returns a page of a folder.
func (s *Service) List(ctx context.Context, t sandboxes.Target, req *guestpb.ReadDirRequest) (*guestpb.ReadDirResponse, error) {
	return call(ctx, s, t, apikey.Read, req.GetTarget(), guestpb.FileServiceClient.ReadDir, req)
}

// Mkdir makes a folder and its parents.
func (s *Service) Mkdir(ctx context.Context, t sandboxes.Target, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	return change(ctx, s, t, audit.Details{"action": "mkdir"}, req.GetTarget(), req.GetTarget(), guestpb.FileServiceClient.Mkdir, req)
}

// Chmod sets permissions.
func (s *Service) Chmod(ctx context.Context, t sandboxes.Target, req *guestpb.ModeRequest) (*guestpb.Entry, error) {
	if req.Mode == nil {
		return nil, errdefs.New(errdefs.Invalid, "the mode is missing").WithHint("give it in octal, as in 755")
	}
	details := audit.Details{"action": "chmod", "mode": fmt.Sprintf("%04o", req.GetMode())}
	return change(ctx, s, t, details, req.GetTarget(), req.GetTarget(), guestpb.FileServiceClient.Chmod, req)
}

// Move renames a file or folder.
func (s *Service) Move(ctx context.Context, t sandboxes.Target, req *guestpb.MoveRequest) (*guestpb.Entry, error) {
	if err := checkPath(req.GetTarget().GetPath()); err != nil {
		return nil, err
	}
	to := proto.CloneOf(req.GetTarget())
	to.Path = req.GetTo()
	return change(ctx, s, t, audit.Details{"action": "move", "to": audit.Truncate(string(req.GetTo()))}, req.GetTarget(), to, guestpb.FileServiceClient.Move, req)
}

// Remove deletes a file or folder.
func (s *Service) Remove(ctx context.Context, t sandboxes.Target, req *guestpb.RemoveRequest) error {
	if idempotency.AlreadyDone(ctx) {
		return t.Caller.Require(apikey.Exec)
	}
	details := audit.Details{"action": "remove", "recursive": req.GetRecursive()}
	_, err := announced(ctx, s, t, details, req.GetTarget(), req.GetTarget(), guestpb.FileServiceClient.Remove, req)
	return err
}

// Download passes fn the body of a file or a folder. route is guestapi.FilePath or guestapi.ArchivePath.
func (s *Service) Download(ctx context.Context, t sandboxes.Target, route string, req *guestpb.Transfer, fn func(*guestapi.Download) error) error {
	if err := checkPath(req.GetTarget().GetPath()); err != nil {
		return err
	}
	return s.Guests.Use(ctx, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		return s.transfer(ctx, guest, audit.FileRead, route, req.GetTarget(), func(tap *tap) error {
			download, err := guest.Download(ctx, route, req)
			if err != nil {
				return err
			}
			tap.ReadCloser, download.ReadCloser = download.ReadCloser, tap
			defer download.Close()
			return fn(download)
		})
	})
}

// Upload writes a file, or merges a tar into a folder. length is -1 if unknown.
func (s *Service) Upload(ctx context.Context, t sandboxes.Target, route string, req *guestpb.Transfer, body io.Reader, length int64) (entry *guestpb.Entry, err error) {
	path := req.GetTarget()
	if err := checkPath(path.GetPath()); err != nil {
		return nil, err
	}
	if idempotency.AlreadyDone(ctx) {
		return call(ctx, s, t, apikey.Exec, path, guestpb.FileServiceClient.Stat, path)
	}
	err = s.Guests.Use(ctx, t, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) error {
		return s.transfer(ctx, guest, audit.FileWrite, route, path, func(tap *tap) (err error) {
			tap.ReadCloser = io.NopCloser(body)
			entry, err = guest.Upload(ctx, route, req, tap, length)
			return err
		})
	})
	return entry, err
}

// Watch starts recording the changes under a path.
func (s *Service) Watch(ctx context.Context, t sandboxes.Target, req *guestpb.WatchRequest) (*guestpb.WatchResponse, error) {
	req.Id = idempotency.ID(ctx, ids.Watch)
	return call(ctx, s, t, apikey.Read, req.GetTarget(), guestpb.FileServiceClient.Watch, req)
}

// Changes calls fn with a watch's events after a cursor, until the watch is closed. The first is empty.
func (s *Service) Changes(ctx context.Context, t sandboxes.Target, req *guestpb.ChangesRequest, fn func(*guestpb.Change) error) error {
	return s.Guests.Use(ctx, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		stream, err := guest.Files.Changes(ctx, req)
		return guestapi.ForEachMessage(stream, err, fn)
	})
}

// Drain returns at once with the events of a watch that no Drain has returned.
func (s *Service) Drain(ctx context.Context, t sandboxes.Target, id string) (*guestpb.DrainResponse, error) {
	return guestconn.Call(ctx, s.Guests, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (*guestpb.DrainResponse, error) {
		return guest.Files.Drain(ctx, &guestpb.UnwatchRequest{Id: id})
	})
}

// Unwatch closes a watch.
func (s *Service) Unwatch(ctx context.Context, t sandboxes.Target, id string) error {
	if idempotency.AlreadyDone(ctx) {
		return t.Caller.Require(apikey.Read)
	}
	_, err := guestconn.Call(ctx, s.Guests, t, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) (*emptypb.Empty, error) {
		return guest.Files.Unwatch(ctx, &guestpb.UnwatchRequest{Id: id})
	})
	return err
}
