// Package launchertest is the conformance suite that every launcher must pass. It starts real runners, and only tests
// import it.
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

// Run runs the suite with guests of the template base. Each call of open must return a new launcher for the same host
// or cluster, as a restart of the server would.
func Run(t *testing.T, open func() launcher.Launcher, base *image.Manifest) {
	t.Helper()
	ctx := t.Context()
	original := open()
	resources := base.Resources.ClampTo(original.MaxResources())
	require.NoError(t, original.Admit(ctx, resources))

	// The tests use the first runner. The second runner shows that they leave other runners alone.
	id := ids.New(ids.Runner)
	bystander := ids.New(ids.Runner)
	for _, id := range []string{id, bystander} {
		spec := launcher.Spec{ID: id, Resources: resources, Isolation: sandbox.GVisor, Image: base.Image}
		require.NoError(t, original.Launch(ctx, spec))
		t.Cleanup(func() { require.NoError(t, original.Remove(context.WithoutCancel(ctx), id)) })
	}
	duplicate := launcher.Spec{ID: id, Resources: resources, Isolation: sandbox.GVisor}
	require.Error(t, original.Launch(ctx, duplicate), "an ID can only be launched once")

	owner := &runnerpb.Owner{Sandbox: "box", Epoch: 2}
	_, err := clientOf(original, id).Start(ctx, runner.NewStartRequest(base, resources))
	require.NoError(t, err)
	claimed, err := clientOf(original, id).Claim(ctx, &runnerpb.ClaimRequest{Owner: owner, Hostname: "box"})
	require.NoError(t, err)
	require.EqualValues(t, sandbox.BackendGVisor, claimed.GetWall())

	restarted := open()
	listed, err := restarted.List(ctx)
	require.NoError(t, err)
	require.ElementsMatch(t, []string{id, bystander}, listed)
	requireOnlyOwnerIsServed(t, restarted, id, owner)
	requireStop(t, original, restarted, id)
	requireRemove(t, restarted, id)

	status, err := restarted.Inspect(ctx, bystander)
	require.NoError(t, err)
	require.True(t, status.Alive)
	require.False(t, status.Gone)
	listed, err = original.List(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{bystander}, listed)
}

func clientOf(l launcher.Launcher, id string) *runner.Client {
	return runner.NewClient(func(ctx context.Context) (net.Conn, error) { return l.Dial(ctx, id) })
}

// requireOnlyOwnerIsServed checks that a runner refuses calls from an earlier epoch and for another sandbox.
func requireOnlyOwnerIsServed(t *testing.T, l launcher.Launcher, id string, owner *runnerpb.Owner) {
	t.Helper()
	ctx := t.Context()
	_, err := clientOf(l, id).Guest(owner).Agent.Stats(ctx, &emptypb.Empty{})
	require.NoError(t, err)

	earlierEpoch := &runnerpb.Owner{Sandbox: owner.GetSandbox(), Epoch: owner.GetEpoch() - 1}
	otherSandbox := &runnerpb.Owner{Sandbox: "other", Epoch: owner.GetEpoch()}
	for _, stale := range []*runnerpb.Owner{earlierEpoch, otherSandbox} {
		_, err = clientOf(l, id).Guest(stale).Agent.Stats(ctx, &emptypb.Empty{})
		require.True(t, errdefs.Is(err, errdefs.Conflict), "a call for %v gave: %v", stale, err)
		_, err = clientOf(l, id).Claim(ctx, &runnerpb.ClaimRequest{Owner: stale})
		require.True(t, errdefs.Is(err, errdefs.Conflict), "a claim for %v gave: %v", stale, err)
	}
}

// requireStop checks that one launcher can stop a runner that another launched, and can then read its journal.
func requireStop(t *testing.T, original, restarted launcher.Launcher, id string) {
	t.Helper()
	ctx := t.Context()
	waitErr := make(chan error, 1)
	go func() {
		_, err := clientOf(original, id).Wait(ctx, &emptypb.Empty{})
		waitErr <- err
	}()

	files, err := restarted.Stop(ctx, id)
	require.NoError(t, err)
	require.Error(t, <-waitErr)
	complete, err := journal.Salvage(files, func(journal.Batch) error { return nil })
	require.NoError(t, err)
	require.True(t, complete, "the journal of a stopped runner must be readable")
}

// requireRemove checks that a runner can be removed repeatedly, and is then gone.
func requireRemove(t *testing.T, l launcher.Launcher, id string) {
	t.Helper()
	ctx := t.Context()
	for range 2 {
		require.NoError(t, l.Remove(ctx, id))
	}

	files, err := l.Stop(ctx, id)
	require.NoError(t, err)
	require.Nil(t, files)
	status, err := l.Inspect(ctx, id)
	require.NoError(t, err)
	require.False(t, status.Alive)
	require.True(t, status.Gone)
}
