package files_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auth"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/files"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func newSandbox(t *testing.T) (*controltest.Plane, sandboxes.Target) {
	t.Helper()
	plane := controltest.New(t)
	return plane, plane.Target(plane.Create(lifecycle.Request{}).ID)
}

func path(name string) *guestpb.Target { return &guestpb.Target{Path: []byte(name)} }

func text(body string) files.Content {
	return files.Content{Body: strings.NewReader(body), Length: int64(len(body))}
}

// errorOf drops a call's result.
func errorOf[T any](_ T, err error) error { return err }

// changes returns a call for every way to change a file. Made in order on "a", the calls all succeed.
func changes(s *files.Service, target sandboxes.Target, name string) []func(context.Context) error {
	return []func(context.Context) error{
		func(ctx context.Context) error { return s.WriteContent(ctx, target, path(name), text("content")) },
		func(ctx context.Context) error {
			return errorOf(s.Chmod(ctx, target, &guestpb.ModeRequest{Target: path(name), Mode: new(uint32(0o600))}))
		},
		func(ctx context.Context) error {
			return errorOf(s.Move(ctx, target, &guestpb.MoveRequest{Target: path(name), To: []byte("moved")}))
		},
		func(ctx context.Context) error {
			return errorOf(s.Mkdir(ctx, target, &guestpb.ModeRequest{Target: path(name)}))
		},
		func(ctx context.Context) error {
			return s.Remove(ctx, target, &guestpb.RemoveRequest{Target: path(name), Recursive: true})
		},
	}
}

func TestARetriedChangeIsMadeAndRecordedOnce(t *testing.T) {
	t.Parallel()
	plane, target := newSandbox(t)
	for i, change := range changes(plane.Files, target, "a") {
		key := strings.Repeat("k", i+1)
		require.NoError(t, plane.Attempt(key, change))
		require.NoError(t, plane.Attempt(key, change))
	}

	listing, err := plane.Files.List(t.Context(), target, &guestpb.ReadDirRequest{Target: path("."), Limit: 10})
	require.NoError(t, err)
	require.Len(t, listing.GetEntries(), 1)
	require.Contains(t, string(listing.GetEntries()[0].GetPath()), "moved")
	require.EqualValues(t, 0o600, listing.GetEntries()[0].GetMode()&0o777)

	var recorded []audit.Details
	for _, event := range plane.AuditEvents(audit.FileChange) {
		require.Equal(t, "a", event.Target)
		recorded = append(recorded, event.Details)
	}
	require.Equal(t, []audit.Details{
		{"action": "chmod", "mode": "0600"},
		{"action": "move", "to": "moved"},
		{"action": "mkdir"},
		{"action": "remove", "recursive": true},
	}, recorded)
	require.Len(t, plane.AuditEvents(audit.FileWrite), 1)
}

func TestAReaderCanChangeNothingEvenByARetry(t *testing.T) {
	t.Parallel()
	plane, target := newSandbox(t)
	reader := sandboxes.Target{Caller: plane.NewKey(apikey.Read), Ref: target.Ref}
	require.NoError(t, plane.Attempt("done", changes(plane.Files, target, "a")[0]))

	require.NoError(t, errorOf(plane.Files.Stat(t.Context(), reader, path("a"))))
	for _, change := range changes(plane.Files, reader, "a") {
		controltest.RequireCode(t, errdefs.Forbidden, change(t.Context()))
		controltest.RequireCode(t, errdefs.Forbidden, plane.Attempt("done", change))
	}
}

func TestInvalidPathsAreNeitherSentNorRecorded(t *testing.T) {
	t.Parallel()
	plane, target := newSandbox(t)
	ctx := t.Context()
	s := plane.Files
	for _, name := range []string{"", "a\x00b", strings.Repeat("a", 4096)} {
		errs := []error{
			errorOf(s.Stat(ctx, target, path(name))),
			errorOf(s.List(ctx, target, &guestpb.ReadDirRequest{Target: path(name)})),
			errorOf(s.Watch(ctx, target, &guestpb.WatchRequest{Target: path(name)})),
			errorOf(s.Move(ctx, target, &guestpb.MoveRequest{Target: path("a"), To: []byte(name)})),
			s.Download(ctx, target, guestapi.FilePath, &guestpb.Transfer{Target: path(name)}, nil),
		}
		for _, change := range changes(s, target, name) {
			errs = append(errs, change(ctx))
		}
		for _, err := range errs {
			controltest.RequireCode(t, errdefs.Invalid, err)
		}
	}
	require.ErrorContains(t, errorOf(s.Chmod(ctx, target, &guestpb.ModeRequest{Target: path("a")})), "mode is missing")
	require.Empty(t, plane.AuditEvents("file.*"))
}

func TestTransfersAreRecordedWithContentOnlyOnRequest(t *testing.T) {
	t.Parallel()
	plane, target := newSandbox(t)
	ctx := t.Context()
	body := strings.Repeat("x", audit.MaxContent+100)
	asRoot := &guestpb.Target{Path: []byte("/tmp/big"), User: "root"}
	require.NoError(t, plane.Files.WriteContent(ctx, target, asRoot, text(body)))
	require.Equal(t, "root", plane.AuditEvents(audit.FileWrite)[0].Details.Text("user"))

	require.NoError(t, errorOf(plane.Auth.UpdateTeam(ctx, plane.Caller, "", auth.TeamChange{AuditContent: new(true)})))
	require.NoError(t, plane.Files.ReadContent(ctx, target, asRoot, func(content files.Content) error {
		return errorOf(io.Copy(io.Discard, content.Body))
	}))

	events := plane.AuditEvents(audit.FileTransfer)
	require.Len(t, events, 2)
	for i, direction := range []string{"in", "out"} {
		require.Equal(t, audit.OK, events[i].Outcome)
		require.Equal(t, direction, events[i].Details.Text("direction"))
		require.EqualValues(t, len(body), events[i].Details.Number("bytes"))
	}
	require.Empty(t, events[0].Content)
	require.Equal(t, body[:audit.MaxContent], events[1].Content["body"])
}

func TestAnAbortedDownloadIsRecordedAsFailed(t *testing.T) {
	t.Parallel()
	plane, target := newSandbox(t)
	plane.Run(target.Ref, "echo content > a")
	require.PanicsWithValue(t, http.ErrAbortHandler, func() {
		_ = plane.Files.ReadContent(t.Context(), target, path("a"), func(files.Content) error { panic(http.ErrAbortHandler) })
	})

	events := plane.AuditEvents(audit.FileTransfer)
	require.Len(t, events, 1)
	require.Equal(t, audit.Failed, events[0].Outcome)
}

func TestContentCopiesFilesAndDirectories(t *testing.T) {
	t.Parallel()
	plane, from := newSandbox(t)
	to := plane.Target(plane.Create(lifecycle.Request{}).ID)
	ctx := t.Context()
	plane.Run(from.Ref, "mkdir -p dir; echo one > dir/file")
	script := text("two\n")
	script.Mode = new(uint32(0o755))
	require.NoError(t, plane.Files.WriteContent(ctx, from, path("script"), script))

	for _, name := range []string{"dir", "script"} {
		require.NoError(t, plane.Files.ReadContent(ctx, from, path(name), func(content files.Content) error {
			return plane.Files.WriteContent(ctx, to, path(name), content)
		}))
	}
	require.Equal(t, "one\ntwo\n", plane.Run(to.Ref, "cat dir/file script"))
	entry, err := plane.Files.Stat(ctx, to, path("script"))
	require.NoError(t, err)
	require.EqualValues(t, 0o755, entry.GetMode()&0o777)
}

func TestRelativeTo(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"a": "/work/a", "~a": "/work/~a", "/a": "/a", "~": "~", "~/a": "~/a"} {
		require.Equal(t, want, string(files.RelativeTo("/work", name, "").GetPath()))
	}
	require.Equal(t, "a", string(files.RelativeTo("", "a", "").GetPath()))
}

func TestAWatchReportsChangesUntilItIsClosed(t *testing.T) {
	t.Parallel()
	plane, target := newSandbox(t)
	ctx := t.Context()
	var watchIDs []string
	for range 2 {
		require.NoError(t, plane.Attempt("watch", func(ctx context.Context) error {
			watch, err := plane.Files.Watch(ctx, target, &guestpb.WatchRequest{Target: path("/tmp")})
			watchIDs = append(watchIDs, watch.GetId())
			return err
		}))
	}
	id := watchIDs[0]
	require.Equal(t, id, watchIDs[1], "a retry finds the same watch")

	plane.Run(target.Ref, "mkdir /tmp/new")
	for _, want := range []int{1, 0} {
		drained, err := plane.Files.Drain(ctx, target, id)
		require.NoError(t, err)
		require.Len(t, drained.GetChanges(), want)
	}

	unwatch := func(ctx context.Context) error { return plane.Files.Unwatch(ctx, target, id) }
	var streamed []string
	err := plane.Files.Changes(ctx, target, &guestpb.ChangesRequest{Id: id}, func(change *guestpb.Change) error {
		streamed = append(streamed, string(change.GetPath()))
		return plane.Attempt("unwatch", unwatch)
	})
	require.NoError(t, err)
	require.Equal(t, []string{"", "/tmp/new"}, streamed)
	controltest.RequireCode(t, errdefs.WatchNotFound, unwatch(ctx))
}
