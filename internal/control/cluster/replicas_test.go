package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/wire/mtls"
	"github.com/paddock-run/paddock/test/harness"
)

const patience, atLast, often = 3 * time.Second, time.Minute, 10 * time.Millisecond

// link is a replica's way to the database, which can be cut.
type link struct {
	*database.DB

	cut atomic.Bool
}

var errCut = errors.New("the link is cut")

func (l *link) Heartbeat(ctx context.Context) error {
	if l.cut.Load() {
		return errCut
	}
	return l.DB.Heartbeat(ctx)
}

func (l *link) Unlock(ctx context.Context, name string) error {
	if l.cut.Load() {
		return errCut
	}
	return l.DB.Unlock(ctx, name)
}

type member struct {
	*cluster.Group

	link    *link
	deposed chan struct{}
}

// join adds a replica, or with an address a server that has its database to itself.
func join(t *testing.T, url, host string, patience time.Duration) (*member, error) {
	t.Helper()
	db, err := database.OpenPostgres(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	m := &member{link: &link{DB: db}, deposed: make(chan struct{})}
	config := cluster.Config{DB: m.link, Address: cluster.SingleHostPrefix + host, HeartbeatTimeout: patience, OnFenced: func() { close(m.deposed) }}
	if host == "" {
		authority, err := mtls.NewAuthority(make([]byte, 32))
		require.NoError(t, err)
		config.Identity, err = authority.Identity(mtls.Control)
		require.NoError(t, err)
		config.Listener, err = mtls.Listen(t.Context(), "127.0.0.1:0")
		require.NoError(t, err)
		config.Address = config.Listener.Addr().String()
	}
	if m.Group, err = cluster.Join(t.Context(), config); err == nil {
		t.Cleanup(m.Leave)
	}
	return m, err
}

func pair(t *testing.T, url string, patience time.Duration) (a, b *member) {
	t.Helper()
	a, err := join(t, url, "", patience)
	require.NoError(t, err)
	b, err = join(t, url, "", patience)
	require.NoError(t, err)
	lives, err := a.IsMember(t.Context(), b.ID)
	require.NoError(t, err)
	require.True(t, lives)
	return a, b
}

func TestReplicas(t *testing.T) {
	postgres := harness.Postgres(t)
	for name, test := range map[string]func(*testing.T, string){
		"a lock has one holder":                            aLockHasOneHolder,
		"a silent one loses its leases and can do nothing": aSilentOneIsDeposed,
		"a lease that could not be given back is later":    aLeaseIsRepaid,
		"calls and news reach the others":                  callsAndNews,
		"a span lasts until its end or its holder's":       spans,
		"a single host shares its database with nobody":    aHostIsAlone,
	} {
		url := postgres.Database(t)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, url)
		})
	}
}

func aLockHasOneHolder(t *testing.T, url string) {
	a, b := pair(t, url, atLast)
	for _, groups := range [][]*cluster.Group{{a.Group, b.Group}, {{}}} {
		var inside, overlaps, turns atomic.Int64
		var all sync.WaitGroup
		for i := range 40 {
			all.Go(func() {
				if unlock, err := groups[i%len(groups)].Lock(t.Context(), "it"); err == nil {
					overlaps.Add(inside.Add(1) - 1)
					time.Sleep(time.Millisecond)
					inside.Add(-1)
					turns.Add(1)
					unlock()
					unlock()
				}
			})
		}
		all.Wait()
		require.Equal(t, []int64{40, 0}, []int64{turns.Load(), overlaps.Load()})
	}
	_, err := a.Lock(t.Context(), "it")
	require.NoError(t, err)
	for _, m := range []*member{a, b} {
		unlock, err := m.TryLock(t.Context(), "it")
		require.NoError(t, err)
		require.Nil(t, unlock)
		holder, _, err := m.LockHolder(t.Context(), "it")
		require.NoError(t, err)
		require.Equal(t, a.ID, holder)
	}
}

func aSilentOneIsDeposed(t *testing.T, url string) {
	a, b := pair(t, url, patience)
	a.RunAsLeader(t.Context(), func(context.Context) {})
	_, err := a.Lock(t.Context(), "it")
	require.NoError(t, err)
	var looks atomic.Int64
	require.NoError(t, b.Reconcile(t.Context(), "nothing", func(context.Context) error { looks.Add(1); return nil }))
	require.False(t, b.IsLeader())

	a.link.cut.Store(true)
	b.RunAsLeader(t.Context(), func(context.Context) { require.False(t, a.HeartbeatFresh(), "it could still be renewing pods' leases") })
	require.True(t, b.IsLeader())
	_, err = b.Lock(t.Context(), "it")
	require.NoError(t, err)
	require.Eventually(t, func() bool { return looks.Load() > 1 }, atLast, often)
	_, err = a.Lock(t.Context(), "another")
	require.ErrorIs(t, err, database.ErrFenced)
	a.link.cut.Store(false)
	<-a.deposed
}

func aLeaseIsRepaid(t *testing.T, url string) {
	a, b := pair(t, url, 2*patience)
	unlock, err := a.Lock(t.Context(), "it")
	require.NoError(t, err)
	a.link.cut.Store(true)
	unlock()
	a.link.cut.Store(false)
	_, err = b.Lock(t.Context(), "it")
	require.NoError(t, err)
	require.NoError(t, a.link.Heartbeat(t.Context()), "it was deposed, and did not give the lease back")
}

func callsAndNews(t *testing.T, url string) {
	a, b := pair(t, url, atLast)
	var heard sync.Map
	var calls []cluster.Call[int, string]
	var tells []func(string)
	for _, m := range []*member{a, b} {
		calls = append(calls, cluster.Handle(m.Group, "who", func(_ context.Context, n int) (string, error) {
			heard.Store(fmt.Sprint(m.ID, n), nil)
			if n < 0 {
				return "", errdefs.New(errdefs.Invalid, "it is negative").WithHint("add to it")
			}
			return m.ID, nil
		}))
		tells = append(tells, m.Topic("news", func(subject string) { heard.Store(m.ID+subject, nil) }))
	}
	has := func(key string) bool { _, ok := heard.Load(key); return ok }
	for _, m := range []*member{a, b} {
		who, err := calls[0].On(t.Context(), m.ID, 1)
		require.NoError(t, err)
		require.Equal(t, m.ID, who)
		_, err = calls[0].On(t.Context(), m.ID, -1)
		require.Equal(t, "add to it", errdefs.From(err).Hint)
	}
	require.NoError(t, calls[1].OnAll(t.Context(), 2))
	require.True(t, has(a.ID+"2") && has(b.ID+"2"))
	tells[0]("this")
	require.True(t, has(a.ID+"this"))
	require.Eventually(t, func() bool { return has(b.ID + "this") }, atLast, often)

	b.Leave()
	require.Eventually(t, func() bool { return has(a.ID + cluster.AllSubjects) }, atLast, often)
	_, err := calls[0].On(t.Context(), b.ID, 1)
	require.ErrorIs(t, err, cluster.ErrReplicaGone)
}

func spans(t *testing.T, url string) {
	a, b := pair(t, url, atLast)
	var open atomic.Int64
	begin := func(_ context.Context, n int) (int, func()) {
		open.Add(1)
		return n + 1, func() { open.Add(-1) }
	}
	span := cluster.HandleLongCall(a.Group, "hold", begin)
	cluster.HandleLongCall(b.Group, "hold", begin)
	for n := range 20 {
		ctx, cancel := context.WithCancel(t.Context())
		out, held, err := span.Begin(ctx, b.ID, n)
		cancel()
		require.NoError(t, err)
		require.Equal(t, []int64{int64(n + 1), 1}, []int64{int64(out), open.Load()})
		held.End()
		<-held.Done
		require.Zero(t, open.Load())
	}
	_, held, err := span.Begin(t.Context(), b.ID, 0)
	require.NoError(t, err)
	a.Leave()
	<-held.Done
	require.Eventually(t, func() bool { return open.Load() == 0 }, atLast, often)
}

func aHostIsAlone(t *testing.T, url string) {
	first, err := join(t, url, "first", patience)
	require.NoError(t, err)
	require.False(t, first.Clustered())
	for _, other := range []string{"second", ""} {
		_, err = join(t, url, other, atLast/4)
		require.ErrorContains(t, err, "the server at host:first is using this database")
	}
	first.link.cut.Store(true)
	second, err := join(t, url, "second", patience)
	require.NoError(t, err)
	second.link.cut.Store(true)
	_, err = join(t, url, "second", time.Hour)
	require.NoError(t, err, "a restart does not wait for its own earlier life")
}
