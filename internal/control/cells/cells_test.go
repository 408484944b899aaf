package cells_test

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
	"github.com/paddock-run/paddock/internal/control/cells"
	"github.com/paddock-run/paddock/internal/control/controltest"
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

func cell(contextName, code string) *guestpb.CellRequest {
	return &guestpb.CellRequest{Context: &guestpb.ContextRequest{Name: contextName}, Code: code}
}

func stdoutOf(res *guestpb.CellResponse) string {
	var stdout strings.Builder
	for _, output := range res.GetOutputs() {
		stdout.WriteString(output.GetStdout())
	}
	return stdout.String()
}

func (f fixture) run(contextName, code string, wait bool) *guestpb.CellResponse {
	f.t.Helper()
	res, err := f.Cells.Run(f.t.Context(), f.target, cell(contextName, code), wait)
	require.NoError(f.t, err)
	return res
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

func TestInvalidCellsAreRefused(t *testing.T) {
	t.Parallel()
	for want, req := range map[string]*guestpb.CellRequest{
		"over the limit":   cell("", strings.Repeat("x", cells.MaxCode+1)),
		"the code contain": cell("", "\x00"),
		"not a name":       cell("not a name", "true"),
		"name a language":  {Context: &guestpb.ContextRequest{Language: "two words"}},
		"cwd or user":      {Context: &guestpb.ContextRequest{Cwd: "\x00"}},
		"BROKEN":           {Context: &guestpb.ContextRequest{}, Env: map[string]string{"BROKEN": "\x00"}},
	} {
		_, err := (&cells.Service{}).Run(t.Context(), sandboxes.Target{}, req, true)
		assert.ErrorContains(t, err, want)
		assert.True(t, errdefs.Is(err, errdefs.Invalid, errdefs.TooLarge), err)
	}
}

func TestContextsKeepTheirVariablesUntilTheyRestart(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	f := newFixture(t)
	opened, err := f.Cells.OpenContext(ctx, f.target, &guestpb.ContextRequest{Name: "mine"})
	require.NoError(t, err)

	f.run("mine", "A=1", true)
	require.Equal(t, "a1\n", stdoutOf(f.run("mine", "echo a$A", true)))
	require.Equal(t, "a\n", stdoutOf(f.run("", "echo a$A", true)))
	_, err = f.Cells.RestartContext(ctx, f.target, opened.GetId())
	require.NoError(t, err)
	require.Equal(t, "a\n", stdoutOf(f.run("mine", "echo a$A", true)))

	require.NoError(t, f.Cells.DeleteContext(ctx, f.target, "mine"))
	contexts, err := f.Cells.Contexts(ctx, f.target)
	require.NoError(t, err)
	require.Len(t, contexts, 1)
	require.Equal(t, "python", contexts[0].GetName())

	var actions []string
	for _, e := range f.events(audit.CodeContext) {
		actions = append(actions, e.Details.Text("action"))
	}
	require.Equal(t, []string{"create", "restart", "delete"}, actions)
}

func TestACellsEndIsRecordedOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		f := newFixture(t)

		unwatched := f.run("", "echo first; sleep 5; echo second; false", false).GetCell().GetId()
		time.Sleep(10 * time.Second)
		require.Len(t, f.events(audit.CodeEnd), 1, "the end is recorded though nobody waited for it")
		_, err := f.Cells.Get(ctx, f.target, unwatched, true)
		require.NoError(t, err)

		ends := f.events(audit.CodeEnd)
		require.Len(t, ends, 1)
		require.Equal(t, audit.Failed, ends[0].Outcome)
		require.Equal(t, unwatched, ends[0].Details.Text("cell"))
		require.Equal(t, "first\nsecond\n", ends[0].Content["stdout"])
		require.Equal(t, f.events(audit.CodeStart)[0].Origin, ends[0].Origin)
	})
}

func TestFollowAndInterrupt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		f := newFixture(t)

		id := f.run("", "echo first; sleep 5; echo second; sleep 5", false).GetCell().GetId()
		var stdout strings.Builder
		var epoch int64
		require.NoError(t, f.Cells.Follow(ctx, f.target, id, 0, &epoch, func(res *guestpb.CellResponse) error {
			stdout.WriteString(stdoutOf(res))
			return nil
		}))
		require.Equal(t, "first\nsecond\n", stdout.String())
		require.Positive(t, epoch)

		interrupted, err := f.Cells.Interrupt(ctx, f.target, f.run("", "sleep 500", false).GetCell().GetId())
		require.NoError(t, err)
		require.NotNil(t, interrupted.GetEndedAt())
	})
}

func TestARetryDoesNotRunACellAgain(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	for range 2 {
		require.NoError(t, f.Idempotency.Do(t.Context(), f.Caller.Team, "key", nil, func(ctx context.Context) bool {
			res, err := f.Cells.Run(ctx, f.target, cell("", "echo ran >> file; cat file"), true)
			require.NoError(t, err)
			require.Equal(t, "ran\n", stdoutOf(res))
			return true
		}))
	}
	require.Len(t, f.events(audit.CodeStart), 1)
}
