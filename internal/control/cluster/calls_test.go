package cluster_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// inbox records what a server has received.
type inbox struct{ items sync.Map }

func (i *inbox) add(item string) { i.items.Store(item, nil) }

func (i *inbox) has(item string) bool {
	_, found := i.items.Load(item)
	return found
}

// handleWho registers a call that records its argument and returns the ID of the server that ran it.
func handleWho(g *cluster.Group, received *inbox) cluster.Call[string, string] {
	return cluster.Handle(g, "who", func(_ context.Context, in string) (string, error) {
		received.add(in)
		if in == "" {
			return "", errdefs.New(errdefs.Invalid, "the argument is empty").WithHint("say something")
		}
		return g.ID, nil
	})
}

func TestCallsReachEveryReplica(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	a, b := connectedPair(t)
	var atA, atB inbox
	who := handleWho(a.Group, &atA)
	whoFromB := handleWho(b.Group, &atB)

	for _, id := range []string{a.ID, b.ID} {
		answered, err := who.On(ctx, id, "hello")
		require.NoError(t, err)
		require.Equal(t, id, answered)

		_, err = who.On(ctx, id, "")
		require.Equal(t, "say something", errdefs.From(err).Hint)
	}

	require.NoError(t, whoFromB.OnAll(ctx, "all"))
	require.True(t, atA.has("all"))
	require.True(t, atB.has("all"))

	require.NoError(t, who.OnAnyPeer(ctx, "peer"))
	require.False(t, atA.has("peer"))
	require.True(t, atB.has("peer"))

	a.RunAsLeader(ctx, noTask)
	answered, err := who.OnLeader(ctx, "leader")
	require.NoError(t, err)
	require.Equal(t, a.ID, answered)

	onlyOnA := cluster.HandleAction(a.Group, "new", func(context.Context, string) error { return nil })
	_, err = onlyOnA.On(ctx, b.ID, "")
	require.True(t, errdefs.Is(err, errdefs.Unavailable), err)
}

func TestNotificationsReachEveryReplica(t *testing.T) {
	t.Parallel()
	a, b := connectedPair(t)
	var atA, atB inbox
	publish := a.Topic("topic", atA.add)
	b.Topic("topic", atB.add)

	publish("subject")
	require.True(t, atA.has("subject"))
	require.Eventually(t, func() bool { return atB.has("subject") }, realTimeout, realPoll)

	b.Leave()
	require.Eventually(t, func() bool { return atA.has(cluster.AllSubjects) }, realTimeout, realPoll)
	_, err := handleWho(a.Group, &atA).On(t.Context(), b.ID, "hello")
	require.ErrorIs(t, err, cluster.ErrReplicaGone)
}

func TestALongCallLastsUntilItsCallerEndsItOrLeaves(t *testing.T) {
	t.Parallel()
	a, b := connectedPair(t)
	var open atomic.Int64
	begin := func(_ context.Context, n int) (int, func()) {
		open.Add(1)
		return n + 1, func() { open.Add(-1) }
	}
	longCall := cluster.HandleLongCall(a.Group, "long", begin)
	cluster.HandleLongCall(b.Group, "long", begin)

	for _, id := range []string{a.ID, b.ID} {
		for n := range 20 {
			ctx, cancel := context.WithCancel(t.Context())
			out, call, err := longCall.Begin(ctx, id, n)
			cancel()
			require.NoError(t, err)
			require.Equal(t, n+1, out)
			require.EqualValues(t, 1, open.Load())

			call.End()
			<-call.Done
			require.Zero(t, open.Load())
		}
	}

	_, call, err := longCall.Begin(t.Context(), b.ID, 0)
	require.NoError(t, err)
	a.Leave()
	<-call.Done
	require.Eventually(t, func() bool { return open.Load() == 0 }, realTimeout, realPoll)
}

func TestASingleHostDoesEverythingItself(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	g := &cluster.Group{}
	defer g.Leave()
	require.True(t, g.IsSelf("any replica"))
	require.True(t, g.IsLeader())
	require.True(t, g.HeartbeatFresh())

	var received inbox
	g.RunAsLeader(ctx, func(context.Context) { received.add("task") })
	require.NoError(t, g.Reconcile(ctx, "work", func(context.Context) error {
		received.add("reconciliation")
		return nil
	}))
	g.Topic("topic", received.add)("subject")
	who := handleWho(g, &received)
	require.NoError(t, who.OnAll(ctx, "all"))
	_, err := who.OnLeader(ctx, "leader")
	require.NoError(t, err)
	for _, item := range []string{"task", "reconciliation", "subject", "all", "leader"} {
		require.True(t, received.has(item), item)
	}

	require.ErrorIs(t, who.OnAnyPeer(ctx, "peer"), cluster.ErrReplicaGone)
	g.HandOver(func() { t.Error("a single host keeps its files") })

	_, err = g.Lock(ctx, "lock")
	require.NoError(t, err)
	_, locked, err := g.LockHolder(ctx, "lock")
	require.NoError(t, err)
	require.True(t, locked)
}

func TestACanceledLongCallLeavesNothingOpen(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	ended := false
	longCall := cluster.HandleLongCall(&cluster.Group{}, "long", func(ctx context.Context, _ int) (int, func()) {
		cancel()
		<-ctx.Done()
		return 0, func() { ended = true }
	})

	_, _, err := longCall.Begin(ctx, "", 0)
	require.ErrorIs(t, err, context.Canceled)
	require.True(t, ended)
}
