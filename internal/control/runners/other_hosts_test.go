package runners_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/runners"
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// pods is a launcher whose runners are on other hosts. It notes what is asked of it.
type pods struct {
	launcher.Remote

	mu      sync.Mutex
	calls   []string
	placed  []launcher.Placement
	sendErr error
}

func (p *pods) note(call string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = append(p.calls, call)
}

func (p *pods) takeCalls() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	calls := p.calls
	p.calls = nil
	return calls
}

func (p *pods) Launch(_ context.Context, spec launcher.Spec) error {
	p.note("launch " + spec.ID)
	return nil
}

func (p *pods) SendDir(_ context.Context, _ string, dir launcher.Dir) error {
	p.note("send " + dir.Name)
	return p.sendErr
}

func (p *pods) Stop(context.Context, string) (fs.FS, error) { return fstest.MapFS{}, nil }

func (p *pods) Remove(_ context.Context, id string) error {
	p.note("remove " + id)
	return nil
}

func (p *pods) WaitStopped(_ context.Context, id string) error {
	p.note("wait for " + id)
	return nil
}

func (p *pods) ExtendDeadline(_ context.Context, id string, _ func() bool) error {
	p.note("renew " + id)
	return nil
}

func (p *pods) FenceTimeout() time.Duration { return 8 * time.Second }

func (p *pods) Placements() []launcher.Placement { return p.placed }

// records has sandboxes by the IDs of their runners.
type records map[string]*sandbox.Sandbox

func (r records) LiveSandboxes(context.Context) ([]*sandbox.Sandbox, error) {
	all := slices.Collect(maps.Values(r))
	return slices.DeleteFunc(all, func(box *sandbox.Sandbox) bool { return !box.State.Live() }), nil
}

func (r records) SandboxInAnyTeam(_ context.Context, runner string) (*sandbox.Sandbox, error) {
	if r[runner] == nil {
		return nil, database.ErrNotFound
	}
	return r[runner], nil
}

func TestOnlyRunnersThatNobodyNeedsAreCollected(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &pods{placed: []launcher.Placement{{ID: "in use"}, {ID: "left by a pause"}, {ID: "warm"}}}
		db := records{
			"in use":          {Runner: "in use", State: sandbox.Running},
			"left by a pause": {Runner: "left by a pause", State: sandbox.Paused},
		}
		fleet := runners.New(cluster, time.Minute)
		fleet.Disown("in use")
		fleet.Disown("never recorded")
		go fleet.Collect(t.Context(), db)

		time.Sleep(15 * time.Second)
		require.Empty(t, cluster.takeCalls(), "a record may still be on its way")
		time.Sleep(10 * time.Second)
		require.ElementsMatch(t, []string{"remove left by a pause", "remove never recorded"}, cluster.takeCalls())
	})
}

func TestARunnerIsRenewedUntilItIsFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := &pods{}
		fleet := runners.New(cluster, time.Minute)
		ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
		defer cancel()
		fleet.KeepRenewing(ctx, "pod")
		require.NoError(t, fleet.Fence(t.Context(), "pod"))
		require.Equal(t, []string{"renew pod", "renew pod", "remove pod", "wait for pod"}, cluster.takeCalls())
	})
}

func TestAStartWhoseCheckpointCannotBeSentLeavesNoRunner(t *testing.T) {
	cluster := &pods{sendErr: errors.New("no route")}
	request := &runnerpb.StartRequest{Restore: &runnerpb.Restore{Capture: "checkpoint"}}
	err := runners.New(cluster, time.Minute).Start(t.Context(), launcher.Spec{ID: "pod"}, request)
	require.ErrorIs(t, err, cluster.sendErr)
	require.Equal(t, []string{"launch pod", "send checkpoint", "remove pod"}, cluster.takeCalls())
}

func TestARunnersFilesStayUntilTheyAreSalvaged(t *testing.T) {
	cluster := &pods{}
	fleet := runners.New(cluster, time.Minute)
	salvageErr := errors.New("the database is away")
	fleet.Salvage = func(context.Context, string, fs.FS) error { return salvageErr }
	require.ErrorIs(t, fleet.Terminate("pod"), salvageErr)
	require.Empty(t, cluster.takeCalls())

	salvageErr = nil
	require.NoError(t, fleet.Terminate("pod"))
	require.Equal(t, []string{"remove pod"}, cluster.takeCalls())
}
