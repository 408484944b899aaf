package commands_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/commands"
	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// fixture is a control plane with one sandbox, whose team stores the content of events.
type fixture struct {
	*controltest.Plane

	t      *testing.T
	target sandboxes.Target
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	plane := controltest.New(t)
	storeContent := func(s *apikey.Settings) { s.AuditContent = true }
	require.NoError(t, plane.DB.UpdateTeam(t.Context(), plane.Caller.Team, storeContent))
	return fixture{Plane: plane, t: t, target: plane.Target(plane.Create(lifecycle.Request{}).ID)}
}

// start starts a command without waiting for it, and returns its ID.
func (f fixture) start(req *guestpb.StartRequest) string {
	f.t.Helper()
	req.Background = true
	result, err := f.Commands.Start(f.t.Context(), f.target, req, false, 0)
	require.NoError(f.t, err)
	return result.GetCommand().GetId()
}

func (f fixture) events(eventType audit.Type) []audit.Event {
	f.t.Helper()
	lines, err := f.Log.List(f.t.Context(), f.Caller, auditlog.Query{Types: []string{string(eventType)}}, 100)
	require.NoError(f.t, err)
	events := make([]audit.Event, len(lines))
	for i, line := range lines {
		require.NoError(f.t, json.Unmarshal(line.JSON, &events[i]))
	}
	return events
}

func TestInvalidCommandsAreRefused(t *testing.T) {
	t.Parallel()
	for want, req := range map[string]*guestpb.StartRequest{
		"both argv and a script": {Argv: []string{"a"}, Script: "b"},
		"the command is empty":   {},
		"name of the program":    {Argv: []string{""}},
		"stdin is over":          {Script: "a", Stdin: make([]byte, commands.MaxInput+1)},
		"script, cwd or user":    {Script: "a\x00"},
		"argv[1] contains a NUL": {Argv: []string{"a", "\x00"}},
		"argv[1] is over":        {Argv: []string{"a", strings.Repeat("x", 1<<18)}},
		"BROKEN":                 {Script: "a", Env: map[string]string{"BROKEN": "\x00"}},
		"terminal is too large":  {Terminal: &guestpb.TerminalSize{Cols: 1 << 16}},
	} {
		err := commands.Validate(req)
		assert.ErrorContains(t, err, want)
		assert.True(t, errdefs.Is(err, errdefs.Invalid, errdefs.TooLarge), err)
	}

	service := &commands.Service{}
	_, err := service.Start(t.Context(), sandboxes.Target{}, &guestpb.StartRequest{Script: "a", StdinOpen: true}, true, 0)
	assert.ErrorContains(t, err, "keep its stdin open")
	_, err = service.Result(t.Context(), sandboxes.Target{}, &guestpb.ResultRequest{MaxOutput: commands.MaxOutput + 1})
	assert.ErrorContains(t, err, "max_output")
}

func TestACommandsStartAndEndAreRecordedOnce(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := newFixture(t)
	req := &guestpb.StartRequest{Script: "echo output; exit 3", Env: map[string]string{"TOKEN": "private"}}
	result, err := f.Commands.Start(ctx, f.target, req, true, 3)
	require.NoError(t, err)
	require.Equal(t, "out", string(result.GetStdout()))
	_, err = f.Commands.Result(ctx, f.target, &guestpb.ResultRequest{Id: req.GetId()})
	require.NoError(t, err)

	start := f.events(audit.CommandStart)[0]
	require.Equal(t, audit.Details{"command": req.GetId(), "epoch": 1.0, "variables": "TOKEN"}, start.Details)
	ends := f.events(audit.CommandEnd)
	require.Len(t, ends, 1)
	require.Equal(t, start.Origin, ends[0].Origin)
	require.Equal(t, req.GetScript(), ends[0].Target)
	require.Equal(t, audit.Failed, ends[0].Outcome)
	require.EqualValues(t, 3, ends[0].Details.Number("exit_code"))
	require.Equal(t, "output\n", ends[0].Content["stdout"])

	f.Faults.FailNext(controltest.GuestCall, controltest.Refused)
	_, err = f.Commands.Start(ctx, f.target, &guestpb.StartRequest{Argv: []string{"true"}}, true, 0)
	require.Error(t, err)
	require.Contains(t, f.events(audit.CommandEnd)[1].Details, "error")
}

func TestTheEndOfABackgroundCommandIsRecordedAfterARestart(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		f.start(&guestpb.StartRequest{Script: "sleep 5"})
		id := f.start(&guestpb.StartRequest{Script: "sleep 60"})
		time.Sleep(10 * time.Second)
		require.Len(t, f.events(audit.CommandEnd), 1)

		f.Restart()
		time.Sleep(time.Minute)
		ends := f.events(audit.CommandEnd)
		require.Len(t, ends, 2)
		require.Equal(t, id, ends[1].Details.Text("command"))
		require.InDelta(t, 60, ends[1].Details.Number("duration"), 1)
	})
}

func TestInputOutputAndSignals(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := newFixture(t)

	cat := f.start(&guestpb.StartRequest{Argv: []string{"cat"}, StdinOpen: true})
	require.NoError(t, f.Commands.Input(ctx, f.target, &guestpb.InputRequest{Id: cat, Data: []byte("hi"), Close: true}))
	var stdout strings.Builder
	var epoch int64
	collect := func(event *guestpb.OutputEvent) error {
		stdout.Write(event.GetData())
		return nil
	}
	require.NoError(t, f.Commands.Output(ctx, f.target, &guestpb.OutputRequest{Id: cat, Follow: true}, &epoch, collect))
	require.Equal(t, "hi", stdout.String())
	require.Equal(t, "hi", f.events(audit.CommandInput)[0].Content["stdin"])

	size := &guestpb.TerminalSize{Cols: 80, Rows: 24}
	sleep := f.start(&guestpb.StartRequest{Argv: []string{"sleep", "500"}, Terminal: size})
	require.NoError(t, f.Commands.Resize(ctx, f.target, &guestpb.ResizeRequest{Id: sleep, Size: size}))
	_, err := f.Commands.Signal(ctx, f.target, &guestpb.SignalRequest{Id: sleep, Signal: "KILL"})
	require.NoError(t, err)
	result, err := f.Commands.Result(ctx, f.target, &guestpb.ResultRequest{Id: sleep, Wait: true})
	require.NoError(t, err)
	require.NotZero(t, result.GetCommand().GetExit().GetCode())
	require.Len(t, f.events(audit.CommandSignal), 1)

	listed, err := f.Commands.List(ctx, f.target)
	require.NoError(t, err)
	require.Len(t, listed, 2)
}

func TestARetryAfterARewindDoesNotRunACommandAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	snap, err := f.Lifecycle.Snapshot(t.Context(), f.target, lifecycle.SnapshotRequest{FilesOnly: true})
	require.NoError(t, err)
	// The handler reports a failure, as if the server had died before it could record the request as done.
	attempt := func() (err error) {
		require.NoError(t, f.Idempotency.Do(t.Context(), f.Caller.Team, "key", nil, func(ctx context.Context) bool {
			_, err = f.Commands.Start(ctx, f.target, &guestpb.StartRequest{Script: "echo ran >> file"}, true, 0)
			return false
		}))
		return err
	}

	require.NoError(t, attempt())
	require.NoError(t, attempt())
	require.Equal(t, "ran\n", f.Run(f.target.Ref, "cat file"))

	_, err = f.Lifecycle.Rewind(t.Context(), f.target, lifecycle.RewindRequest{Snapshot: snap.ID})
	require.NoError(t, err)
	require.Error(t, attempt(), "the guest no longer knows the command")
	require.Equal(t, "missing\n", f.Run(f.target.Ref, "cat file || echo missing"))
}

func TestAGuestCannotEndAnotherSandboxsCommand(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := newFixture(t)
	id := f.start(&guestpb.StartRequest{Script: "sleep 500"})

	other := f.Target(f.Create(lifecycle.Request{}).ID)
	require.NoError(t, f.Guests.Use(ctx, other, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		require.False(t, f.Guests.AwaitsEnd(ctx, guest, id))
		f.Guests.RecordEnd(ctx, f.Log, guest, id, func(*audit.Event, time.Time) { t.Error("the end was accepted") })
		return nil
	}))
	require.Empty(t, f.events(audit.CommandEnd))
}
