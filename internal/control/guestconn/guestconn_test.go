package guestconn_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/controltest"
	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

func TestABrokenCallNamesWhatBecameOfTheSandbox(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		ctx := t.Context()
		plane := controltest.New(t)
		for code, interrupt := range map[errdefs.Code]func(id string) error{
			errdefs.SandboxPaused: func(id string) error {
				_, err := plane.Lifecycle.Pause(ctx, plane.Target(id))
				return err
			},
			errdefs.SandboxNotFound: func(id string) error { return plane.Lifecycle.Delete(ctx, plane.Caller, id) },
			errdefs.SandboxRestarted: func(id string) error {
				plane.Runner(id).Kill()
				return nil
			},
			errdefs.SandboxFailed: func(id string) error {
				plane.Runner(id).CrashGuest(sandbox.OutOfMemory, "too much")
				return nil
			},
		} {
			id := plane.Create(lifecycle.Request{}).ID
			result := make(chan error)
			go func() {
				result <- plane.Guests.Use(ctx, plane.Target(id), apikey.Exec, sleepForAnHour)
			}()
			time.Sleep(time.Second)
			require.NoError(t, interrupt(id))
			err := <-result
			require.True(t, errdefs.Is(err, code), "want %s, got %v", code, err)
		}
	})
}

func sleepForAnHour(ctx context.Context, guest *guestconn.Conn) error {
	id := ids.New(ids.Command)
	if _, err := guest.Commands.Start(ctx, &guestpb.StartRequest{Id: id, Script: "sleep 3600"}); err != nil {
		return err
	}
	_, err := guest.Commands.Result(ctx, &guestpb.ResultRequest{Id: id, Wait: true})
	return err
}

func TestOnlyAUsersCallWakesASandbox(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	plane := controltest.New(t)
	running := plane.Create(lifecycle.Request{})
	box := plane.Create(lifecycle.Request{})
	target := plane.Target(box.ID)
	_, err := plane.Lifecycle.Pause(ctx, target)
	require.NoError(t, err)

	job := target
	job.Since = box.Epoch
	_, err = plane.Guests.Processes(ctx, job)
	require.True(t, errdefs.Is(err, errdefs.SandboxPaused), err)

	usage, err := plane.Guests.Usage(ctx, target)
	require.NoError(t, err)
	require.Zero(t, usage.GetMemory())
	histories, err := plane.Guests.Histories(ctx, plane.Caller, []string{box.ID, "gone", running.ID}, 5)
	require.NoError(t, err)
	require.Len(t, histories, 1)
	require.Equal(t, running.ID, histories[0].Sandbox)

	_, err = plane.Guests.Processes(ctx, target)
	require.NoError(t, err)
	usage, err = plane.Guests.UsageHistory(ctx, target)
	require.NoError(t, err)
	require.Positive(t, usage.GetMemory())
}

func TestACursorFromAnAbandonedPastIsRefused(t *testing.T) {
	guest := &guestconn.Conn{Sandbox: &sandbox.Sandbox{Epoch: 4, History: sandbox.History{Timeline: 3}}}
	require.NoError(t, guest.CheckCursor(0))
	require.NoError(t, guest.CheckCursor(3))
	require.True(t, errdefs.Is(guest.CheckCursor(2), errdefs.OutputExpired))
}
