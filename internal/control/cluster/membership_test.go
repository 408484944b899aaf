package cluster_test

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// idleListener accepts no connections. A real listener would keep the clock of testing/synctest from advancing.
type idleListener struct {
	net.Listener

	closed chan struct{}
	once   sync.Once
}

func (l *idleListener) Accept() (net.Conn, error) {
	<-l.closed
	return nil, net.ErrClosed
}

func (l *idleListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

// joinOffline adds a replica that the others know only through the database. Its address has a port that is out of
// range, so a call to it fails without touching the network.
func (s site) joinOffline(port string) (*server, error) {
	s.t.Helper()
	return s.join(cluster.Config{
		Address:          "127.0.0.1:" + port,
		Listener:         &idleListener{closed: make(chan struct{})},
		Identity:         s.identity(),
		HeartbeatTimeout: heartbeatTimeout,
	})
}

func offlinePair(t *testing.T) (a, b *server) {
	t.Helper()
	s := newSite(t)
	a, err := s.joinOffline("70001")
	require.NoError(t, err)
	b, err = s.joinOffline("70002")
	require.NoError(t, err)
	requireMember(t, a, b.ID, true)
	return a, b
}

func noTask(context.Context) {}

func TestALockHasOneHolder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := offlinePair(t)
		for _, groups := range [][]*cluster.Group{{a.Group, b.Group}, {{}}} {
			var holders, acquisitions atomic.Int64
			var callers sync.WaitGroup
			for i := range 40 {
				callers.Go(func() {
					unlock, err := groups[i%len(groups)].Lock(t.Context(), "lock")
					if !assert.NoError(t, err) {
						return
					}
					assert.EqualValues(t, 1, holders.Add(1))
					time.Sleep(time.Millisecond)
					holders.Add(-1)
					acquisitions.Add(1)
					unlock()
					unlock()
				})
			}
			callers.Wait()
			require.EqualValues(t, 40, acquisitions.Load())
		}
	})
}

func TestAHeldLockIsSeenByEveryReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := offlinePair(t)
		unlock, err := a.Lock(t.Context(), "lock")
		require.NoError(t, err)

		for _, s := range []*server{a, b} {
			unlock, err := s.TryLock(t.Context(), "lock")
			require.NoError(t, err)
			require.Nil(t, unlock)

			holder, locked, err := s.LockHolder(t.Context(), "lock")
			require.NoError(t, err)
			require.True(t, locked)
			require.Equal(t, a.ID, holder)

			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			_, err = s.Lock(ctx, "lock")
			cancel()
			require.ErrorIs(t, err, context.DeadlineExceeded)
		}

		unlock()
		unlock, err = b.TryLock(t.Context(), "lock")
		require.NoError(t, err)
		require.NotNil(t, unlock, "a caller that stopped waiting holds nothing")
	})
}

func TestASilentReplicaIsFenced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := offlinePair(t)
		a.RunAsLeader(t.Context(), noTask)
		_, err := a.Lock(t.Context(), "lock")
		require.NoError(t, err)
		var reconciliations atomic.Int64
		require.NoError(t, b.Reconcile(t.Context(), "nothing", func(context.Context) error {
			reconciliations.Add(1)
			return nil
		}))
		require.False(t, b.IsLeader())

		a.db.down.Store(true)
		b.RunAsLeader(t.Context(), func(context.Context) {
			require.False(t, a.HeartbeatFresh(), "the old leader could still be extending pods' deadlines")
		})
		require.True(t, b.IsLeader())
		time.Sleep(heartbeatTimeout / 4)
		requireMember(t, b, a.ID, false)
		_, err = b.Lock(t.Context(), "lock")
		require.NoError(t, err)
		synctest.Wait()
		require.Greater(t, reconciliations.Load(), int64(1))

		_, err = a.Lock(t.Context(), "another")
		require.ErrorIs(t, err, database.ErrFenced)
		a.db.down.Store(false)
		<-a.fenced
	})
}

func TestAnOutageOfTheDatabaseFencesNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := offlinePair(t)
		var resyncs atomic.Int64
		a.Topic("topic", func(subject string) {
			assert.Equal(t, cluster.AllSubjects, subject)
			resyncs.Add(1)
		})

		a.db.down.Store(true)
		b.db.down.Store(true)
		time.Sleep(3 * heartbeatTimeout)
		require.False(t, a.HeartbeatFresh())

		a.db.down.Store(false)
		time.Sleep(heartbeatTimeout / 2)
		b.db.down.Store(false)
		time.Sleep(2 * heartbeatTimeout)

		requireMember(t, a, b.ID, true)
		require.True(t, b.HeartbeatFresh())
		require.EqualValues(t, 1, resyncs.Load())
	})
}

func TestALockThatCouldNotBeReleasedIsReleasedLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := offlinePair(t)
		unlock, err := a.Lock(t.Context(), "lock")
		require.NoError(t, err)
		a.db.down.Store(true)
		unlock()
		a.db.down.Store(false)

		_, err = b.Lock(t.Context(), "lock")
		require.NoError(t, err)
		require.NoError(t, a.db.Heartbeat(t.Context()), "the lock was freed only by fencing its holder")
	})
}

func TestALeaderWhoseLockIsLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := offlinePair(t)
		a.RunAsLeader(t.Context(), noTask)

		require.NoError(t, a.db.Unlock(t.Context(), "leader"))
		time.Sleep(heartbeatTimeout / 4)
		holder, _, err := b.LockHolder(t.Context(), "leader")
		require.NoError(t, err)
		require.Equal(t, a.ID, holder, "the leader takes its lock again")

		require.NoError(t, a.db.Unlock(t.Context(), "leader"))
		b.RunAsLeader(t.Context(), noTask)
		<-a.fenced
	})
}

func TestAFailedReconciliationIsRetriedSoon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, _ := offlinePair(t)
		var calls atomic.Int64
		require.NoError(t, a.Reconcile(t.Context(), "work", func(context.Context) error {
			if calls.Add(1) == 2 {
				return errors.New("not now")
			}
			return nil
		}))

		time.Sleep(31 * time.Second)
		require.EqualValues(t, 2, calls.Load())
		time.Sleep(10 * time.Second)
		require.EqualValues(t, 3, calls.Load())
	})
}

func TestASingleHostSharesItsDatabaseWithNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const refusal = "the server at host:first is using this database"
		s := newSite(t)
		first, err := s.joinAsSingleHost("first", heartbeatTimeout)
		require.NoError(t, err)
		require.False(t, first.Clustered())

		_, err = s.joinAsSingleHost("second", heartbeatTimeout)
		require.ErrorContains(t, err, refusal)
		_, err = s.joinOffline("70001")
		require.ErrorContains(t, err, refusal)

		first.db.down.Store(true)
		second, err := s.joinAsSingleHost("second", heartbeatTimeout)
		require.NoError(t, err)

		second.db.down.Store(true)
		began := time.Now()
		_, err = s.joinAsSingleHost("second", time.Hour)
		require.NoError(t, err)
		require.Less(t, time.Since(began), time.Hour, "a restart does not wait for its own earlier run to time out")
	})
}
