// Package launchertest is the suite that every launcher must pass, on real runners.
package launchertest

import (
	"context"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// Run runs the suite. Each call of open returns a launcher of the same place, as after a restart.
func Run(t *testing.T, open func() launcher.Launcher, base *image.Manifest) {
	t.Helper()
	ctx := t.Context()
	first := open()
	shape := base.Resources.Within(first.Largest())
	require.NoError(t, first.Admit(ctx, shape))
	ids := []string{ids.New(ids.Runner), ids.New(ids.Runner)}
	for _, id := range ids {
		require.NoError(t, first.Launch(ctx, launcher.Spec{ID: id, Shape: shape, Isolation: sandbox.GVisor, Image: base.Image}))
		t.Cleanup(func() { require.NoError(t, first.Remove(context.WithoutCancel(ctx), id)) })
	}
	require.Error(t, first.Launch(ctx, launcher.Spec{ID: ids[0], Shape: shape, Isolation: sandbox.GVisor}), "an ID is launched once")
	clientOf := func(l launcher.Launcher) *runner.Client {
		return runner.NewClient(func(ctx context.Context) (net.Conn, error) { return l.Dial(ctx, ids[0]) })
	}
	owner := &runnerpb.Owner{Sandbox: "box", Epoch: 2}
	_, err := clientOf(first).Start(ctx, runner.StartRequest(base, shape))
	require.NoError(t, err)
	claimed, err := clientOf(first).Claim(ctx, &runnerpb.ClaimRequest{Owner: owner, Hostname: "box"})
	require.NoError(t, err)
	require.EqualValues(t, sandbox.BackendGVisor, claimed.GetWall())

	second := open()
	listed, err := second.List(ctx)
	require.NoError(t, err)
	require.ElementsMatch(t, ids, listed)
	_, err = clientOf(second).Guest(owner).Agent.Stats(ctx, &emptypb.Empty{})
	require.NoError(t, err)
	for _, stale := range []*runnerpb.Owner{{Sandbox: "box", Epoch: 1}, {Sandbox: "other", Epoch: 2}} {
		_, err = clientOf(second).Guest(stale).Agent.Stats(ctx, &emptypb.Empty{})
		require.True(t, errdefs.Is(err, errdefs.Conflict), "a call for %v gave: %v", stale, err)
		_, err = clientOf(second).Claim(ctx, &runnerpb.ClaimRequest{Owner: stale})
		require.True(t, errdefs.Is(err, errdefs.Conflict), "a claim for %v gave: %v", stale, err)
	}

	died := make(chan error, 1)
	go func() {
		_, err := clientOf(first).Wait(ctx, &emptypb.Empty{})
		died <- err
	}()
	left, err := second.Stop(ctx, ids[0])
	require.NoError(t, err)
	require.Error(t, <-died)
	whole, err := journal.Salvage(left, func(journal.Batch) error { return nil })
	require.NoError(t, err)
	require.True(t, whole, "a stopped runner's journal can be read")
	for range 2 {
		require.NoError(t, second.Remove(ctx, ids[0]))
	}
	left, err = second.Stop(ctx, ids[0])
	require.NoError(t, err)
	require.Nil(t, left)
	for i, id := range ids {
		status, err := second.Inspect(ctx, id)
		require.NoError(t, err)
		require.Equal(t, i == 1, status.Alive)
		require.Equal(t, i == 0, status.Gone)
	}
	listed, err = first.List(ctx)
	require.NoError(t, err)
	require.Equal(t, ids[1:], listed)
}
