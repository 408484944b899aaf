// Package files reads and changes the files in sandboxes, through their guest agents. It runs in the server.
//
// A path is only bytes to this package. The guest alone resolves it, so no path from a user is ever opened on the host.
// Changes and transfers are written to the audit log before they start, and do not start if that write fails.
package files

import (
	"bytes"
	"context"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// maxPathLength is Linux's PATH_MAX, less the terminating NUL.
const maxPathLength = 4095

// Service holds the use cases of files.
type Service struct {
	Guests *guestconn.Service
	Log    *auditlog.Service
}

// Stat describes the file or directory at a path.
func (s *Service) Stat(ctx context.Context, target sandboxes.Target, path *guestpb.Target) (*guestpb.Entry, error) {
	return s.stat(ctx, target, apikey.Read, path)
}

// stat also answers the retry of a change that has already been made. Such a retry needs the change's own scope.
func (s *Service) stat(
	ctx context.Context, target sandboxes.Target, scope apikey.Scope, path *guestpb.Target,
) (*guestpb.Entry, error) {
	if err := validatePath(path); err != nil {
		return nil, err
	}
	stat := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.Entry, error) {
		return guest.Files.Stat(ctx, path)
	}
	return guestconn.Call(ctx, s.Guests, target, scope, stat)
}

// List returns one page of a directory's entries.
func (s *Service) List(
	ctx context.Context, target sandboxes.Target, req *guestpb.ReadDirRequest,
) (*guestpb.ReadDirResponse, error) {
	if err := validatePath(req.GetTarget()); err != nil {
		return nil, err
	}
	readDir := func(ctx context.Context, guest *guestconn.Conn) (*guestpb.ReadDirResponse, error) {
		return guest.Files.ReadDir(ctx, req)
	}
	return guestconn.Call(ctx, s.Guests, target, apikey.Read, readDir)
}

func validatePath(target *guestpb.Target) error {
	path := target.GetPath()
	if len(path) == 0 {
		return errdefs.New(errdefs.Invalid, "the path is empty").WithHint("give a path, or . for the user's home directory")
	}
	if len(path) > maxPathLength {
		return errdefs.New(errdefs.Invalid, "the path is %d bytes long", len(path)).
			WithHint("Linux allows at most %d", maxPathLength)
	}
	if bytes.IndexByte(path, 0) >= 0 {
		return errdefs.New(errdefs.Invalid, "the path contains a NUL byte").WithHint("remove that byte")
	}
	return nil
}

// recordIntent writes the audit event for something that is about to be done to a path. It adds to details.
func (s *Service) recordIntent(
	ctx context.Context, guest *guestconn.Conn, eventType audit.Type, path *guestpb.Target, details audit.Details,
) error {
	if path.GetUser() != "" {
		details["user"] = path.GetUser()
	}
	if path.GetPrivileged() {
		details["privileged"] = true
	}
	return s.Log.Record(ctx, guest.Event(ctx, eventType, string(path.GetPath()), details))
}
