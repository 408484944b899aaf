package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// This file reads files from the store, without a running sandbox: the files of snapshots and volumes, and the
// differences between two snapshots.

// SnapshotFileRef names a file in a snapshot.
type SnapshotFileRef struct {
	SnapshotRef

	Path string `query:"path" required:"true" doc:"The path in the snapshot. A relative path or ~ starts from the default user's home directory."`
}

func (in SnapshotFileRef) stored(ctx context.Context) history.Target {
	return history.Target{Caller: caller(ctx), Ref: in.Snapshot, Path: in.Path}
}

// DirPaging selects one page of a stored directory.
type DirPaging struct {
	Paging

	Depth int `query:"depth" default:"1" minimum:"1" doc:"How many levels of directories to list"`
}

func (s *server) addSnapshotFileRoutes() {
	handle(s, s.listChanges,
		newRoute("GET "+sandboxPath+"/changes", "list-changes", "List the files that were added, changed and removed"))
	handle(s, s.statSnapshotFile,
		newRoute("GET "+snapshotPath+"/files/stat", "stat-snapshot-file", "Describe a path in a snapshot"))
	handle(s, s.listSnapshotFiles,
		newRoute("GET "+snapshotPath+"/files/list", "list-snapshot-files", "List a directory in a snapshot"))
	handleRaw(s, s.readSnapshotFile, bytesType,
		newRoute("GET "+snapshotPath+"/files", "read-snapshot-file", "Read a file in a snapshot"))
	handleRaw(s, s.readSnapshotDir, tarType,
		newRoute("GET "+snapshotPath+"/files/archive", "read-snapshot-folder",
			"Download a directory in a snapshot as a tar archive"))
}

type listChangesInput struct {
	SandboxRef
	Paging

	From    string `query:"from" doc:"The snapshot of the earlier state. The default is the sandbox's initial state."`
	To      string `query:"to" doc:"The snapshot of the later state. The default is the sandbox's current state."`
	Command string `query:"command" doc:"Lists what the command or other step with this ID changed, in place of from and to"`
	Path    string `query:"path" doc:"Limits the list to this file or directory"`
	Diffs   bool   `query:"diffs" doc:"Adds a unified diff for each text file"`
}

func (s *server) listChanges(ctx context.Context, in *listChangesInput) (*response[paddock.ChangesPage], error) {
	query := history.Query{From: in.From, To: in.To, Step: in.Command, Path: in.Path, Diffs: in.Diffs, Limit: in.Limit}
	// The cursor also holds the later snapshot, so that every page compares the same two states.
	var err error
	query.At.Skip, err = in.skip(&query.To)
	if err != nil {
		return nil, err
	}
	if to, start, found := strings.Cut(query.To, ":"); found && in.Cursor != "" {
		query.To = to
		if query.At.Start, err = url.QueryUnescape(start); err != nil {
			return nil, errBadCursor()
		}
	}
	changes, err := s.History.Changes(ctx, in.target(ctx), query)
	if err != nil {
		return nil, err
	}

	page := paddock.ChangesPage{From: changes.From, To: changes.To}
	page.Items = convertAll(changes.Items, changeInfo)
	if changes.More {
		start := url.QueryEscape(changes.Next.Start)
		page.NextCursor = encodeCursor(fmt.Appendf(nil, "%d %s:%s", changes.Next.Skip, changes.To, start))
	}
	return respondWith(page, nil)
}

func (s *server) statSnapshotFile(ctx context.Context, in *SnapshotFileRef) (*response[paddock.Entry], error) {
	return respondWith(s.statStored(ctx, in.stored(ctx)))
}

type listSnapshotFilesInput struct {
	SnapshotFileRef
	DirPaging
}

func (s *server) listSnapshotFiles(
	ctx context.Context, in *listSnapshotFilesInput,
) (*pageResponse[paddock.Entry], error) {
	return s.listStored(ctx, in.stored(ctx), in.DirPaging)
}

type readSnapshotFileInput struct {
	SnapshotFileRef
	ByteRange
}

func (s *server) readSnapshotFile(w http.ResponseWriter, r *http.Request, in *readSnapshotFileInput) error {
	ctx := r.Context()
	return s.readStored(ctx, w, in.stored(ctx), in.ByteRange)
}

func (s *server) readSnapshotDir(w http.ResponseWriter, r *http.Request, in *SnapshotFileRef) error {
	ctx := r.Context()
	return s.archiveStored(ctx, w, in.stored(ctx))
}

func (s *server) statStored(ctx context.Context, target history.Target) (paddock.Entry, error) {
	entry, err := s.History.Stat(ctx, target)
	if err != nil {
		return paddock.Entry{}, err
	}
	return entryInfo(entry), nil
}

func (s *server) listStored(
	ctx context.Context, target history.Target, paging DirPaging,
) (*pageResponse[paddock.Entry], error) {
	skip, err := paging.skip()
	if err != nil {
		return nil, err
	}
	entries, more, err := s.History.List(ctx, target, paging.Depth, skip, paging.Limit)
	if err != nil {
		return nil, err
	}

	page := paddock.Page[paddock.Entry]{Items: convertAll(entries, entryInfo)}
	if more {
		page.NextCursor = encodeCursor(fmt.Append(nil, skip+len(entries)))
	}
	return respondWith(page, nil)
}

func (s *server) readStored(ctx context.Context, w http.ResponseWriter, target history.Target, part ByteRange) error {
	out := &attachment{w: w}
	open := func(length, fileSize int64) io.Writer {
		out.sizeHeaders = map[string]int64{"Content-Length": length, guestapi.SizeHeader: fileSize}
		return out
	}
	return out.finish(s.History.Read(ctx, target, part.Offset, part.Length, open))
}

func (s *server) archiveStored(ctx context.Context, w http.ResponseWriter, target history.Target) error {
	out := &attachment{w: w}
	return out.finish(s.History.Archive(ctx, target, out))
}

func changeInfo(change history.Change) paddock.Change {
	path := cmp.Or(change.After, change.Before).GetPath()
	info := paddock.Change{
		Path:    string(path),
		RawPath: rawPathUnlessUTF8(path),
		Type:    change.Type(),
		Diff:    change.Diff,
		Binary:  change.Binary,
	}
	if change.Before != nil {
		info.Before = new(entryInfo(change.Before))
	}
	if change.After != nil {
		info.After = new(entryInfo(change.After))
	}
	return info
}
