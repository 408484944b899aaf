package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type (
	listChangesInput struct {
		InSandbox
		Paging

		From  string `query:"from" doc:"A snapshot, in place of the sandbox's creation"`
		To    string `query:"to" doc:"A snapshot, in place of now"`
		Path  string `query:"path" doc:"Keep to this file or folder"`
		Diffs bool   `query:"diffs" doc:"Add a unified diff for each text file"`
	}
	// AtStoredPath is a call about a file in a snapshot.
	AtStoredPath struct {
		InSnapshot

		Path string `query:"path" required:"true" doc:"A relative path, or ~, starts from the user's home"`
	}
	// Part is some of a file.
	Part struct {
		Offset int64 `query:"offset" minimum:"0"`
		Length int64 `query:"length" minimum:"0" doc:"The default is the rest of the file"`
	}
	// Listing is a page of a folder.
	Listing struct {
		Paging

		Depth int `query:"depth" default:"1" minimum:"1" doc:"How many levels to list"`
	}
	readStoredInput struct {
		AtStoredPath
		Part
	}
	listStoredInput struct {
		AtStoredPath
		Listing
	}
)

func (in AtStoredPath) target(ctx context.Context) history.Target {
	return history.Target{Caller: caller(ctx), Ref: in.Snapshot, Path: in.Path}
}

func (s *server) historyRoutes() {
	handle(s, operation("GET "+sandboxPath+"/changes", "list-changes", "List the files that were added, changed and removed"), s.listChanges)
	handle(s, operation("GET "+snapshotPath+"/files/stat", "stat-snapshot-file", "Describe a path in a snapshot"),
		func(ctx context.Context, in *AtStoredPath) (*reply[paddock.Entry], error) {
			return answer(entry)(s.History.Stat(ctx, in.target(ctx)))
		})
	handle(s, operation("GET "+snapshotPath+"/files/list", "list-snapshot-files", "List a folder in a snapshot"),
		func(ctx context.Context, in *listStoredInput) (*reply[paddock.Page[paddock.Entry]], error) {
			return s.listStored(ctx, in.target(ctx), in.Listing)
		})
	handleStream(s, operation("GET "+snapshotPath+"/files", "read-snapshot-file", "Read a file out of a snapshot"), bytesType,
		func(w http.ResponseWriter, r *http.Request, in *readStoredInput) error {
			return s.readStored(r.Context(), w, in.target(r.Context()), in.Part)
		})
	handleStream(s, operation("GET "+snapshotPath+"/files/archive", "read-snapshot-folder", "Read what a folder in a snapshot holds, as a tar archive"), tarType,
		func(w http.ResponseWriter, r *http.Request, in *AtStoredPath) error {
			out := &attachment{w: w}
			return out.end(s.History.Archive(r.Context(), in.target(r.Context()), out))
		})
}

// attachment is a body that can still become an error until its first byte.
type attachment struct {
	w       http.ResponseWriter
	headers map[string]int64
	begun   bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Disposition", "attachment")
		for name, value := range a.headers {
			a.w.Header().Set(name, strconv.FormatInt(value, 10))
		}
	}
	return a.w.Write(p)
}

func (a *attachment) end(err error) error {
	if err == nil {
		_, err = a.Write(nil)
	}
	if a.begun {
		middleware.AbortOn(err)
	}
	return err
}

// skipped reads a cursor into a list that never changes: how much of it is done, and then any more.
func (p Paging) skipped(more ...any) (n int, err error) {
	if p.Cursor == "" {
		return 0, nil
	}
	position, _ := p.position()
	if _, err := fmt.Sscan(string(position), append([]any{&n}, more...)...); err != nil || n < 0 {
		return 0, errCursor()
	}
	return n, nil
}

func (s *server) readStored(ctx context.Context, w http.ResponseWriter, t history.Target, part Part) error {
	out := &attachment{w: w}
	return out.end(s.History.Read(ctx, t, part.Offset, part.Length, func(length, size int64) io.Writer {
		out.headers = map[string]int64{"Content-Length": length, guestapi.SizeHeader: size}
		return out
	}))
}

func (s *server) listStored(ctx context.Context, t history.Target, in Listing) (*reply[paddock.Page[paddock.Entry]], error) {
	skip, err := in.skipped()
	if err != nil {
		return nil, err
	}
	entries, more, err := s.History.List(ctx, t, in.Depth, skip, in.Limit)
	page := wholeList(entry)(entries)
	if more {
		page.NextCursor = encodeCursor(fmt.Append(nil, skip+len(entries)))
	}
	return &reply[paddock.Page[paddock.Entry]]{Body: page}, err
}

func (s *server) listChanges(ctx context.Context, in *listChangesInput) (*reply[paddock.ChangesPage], error) {
	q := history.Query{From: in.From, To: in.To, Path: in.Path, Diffs: in.Diffs, Limit: in.Limit}
	var err error
	if q.Skip, err = in.skipped(&q.To); err != nil { // so that every page is of the same "now"
		return nil, err
	}
	return answer(func(c *history.Changes) paddock.ChangesPage {
		page := paddock.ChangesPage{Page: wholeList(change)(c.Items), From: c.From, To: c.To}
		if c.More {
			page.NextCursor = encodeCursor(fmt.Appendf(nil, "%d %s", q.Skip+len(c.Items), c.To))
		}
		return page
	})(s.History.Changes(ctx, in.target(ctx), q))
}

func change(c history.Change) paddock.Change {
	path := cmp.Or(c.After, c.Before).GetPath()
	out := paddock.Change{Path: string(path), RawPath: unlessText(path), Type: c.Type(), Diff: c.Diff, Binary: c.Binary}
	if c.Before != nil {
		out.Before = new(entry(c.Before))
	}
	if c.After != nil {
		out.After = new(entry(c.After))
	}
	return out
}
