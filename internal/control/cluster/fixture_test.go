package cluster_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

const (
	heartbeatTimeout = 10 * time.Second
	// realTimeout and realPoll are for the tests that use real connections, and so the real clock.
	realTimeout = time.Minute
	realPoll    = 10 * time.Millisecond
)

var errDisconnected = errors.New("the database is unreachable")

// flakyDB is a server's connection to the database. While it is down, heartbeats and unlocks fail.
type flakyDB struct {
	*database.DB

	down atomic.Bool
}

func (db *flakyDB) Heartbeat(ctx context.Context) error {
	if db.down.Load() {
		return errDisconnected
	}
	return db.DB.Heartbeat(ctx)
}

func (db *flakyDB) Unlock(ctx context.Context, name string) error {
	if db.down.Load() {
		return errDisconnected
	}
	return db.DB.Unlock(ctx, name)
}

// server is a member of a group.
type server struct {
	*cluster.Group

	db     *flakyDB
	fenced chan struct{}
}

// site is a database that servers can join. SQLite fences as PostgreSQL does, and works under testing/synctest.
type site struct {
	t    *testing.T
	path string
}

func newSite(t *testing.T) site {
	t.Helper()
	return site{t: t, path: databasetest.SQLiteFile(t)}
}

func (s site) join(config cluster.Config) (*server, error) {
	s.t.Helper()
	db, err := database.OpenSQLite(s.t.Context(), s.path)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, db.Close()) })

	joined := &server{db: &flakyDB{DB: db}, fenced: make(chan struct{})}
	config.DB = joined.db
	config.OnFenced = func() { close(joined.fenced) }
	joined.Group, err = cluster.Join(s.t.Context(), config)
	if err != nil {
		return nil, err
	}
	s.t.Cleanup(joined.Leave)
	return joined, nil
}

func (s site) joinAsSingleHost(name string, timeout time.Duration) (*server, error) {
	s.t.Helper()
	return s.join(cluster.Config{Address: cluster.SingleHostPrefix + name, HeartbeatTimeout: timeout})
}

func (s site) identity() *mtls.Identity {
	s.t.Helper()
	authority, err := mtls.NewAuthority(make([]byte, 32))
	require.NoError(s.t, err)
	identity, err := authority.Identity(mtls.Control)
	require.NoError(s.t, err)
	return identity
}

// connectedPair returns two replicas that can call each other over loopback.
func connectedPair(t *testing.T) (a, b *server) {
	t.Helper()
	s := newSite(t)
	join := func() *server {
		listener, err := mtls.Listen(t.Context(), "127.0.0.1:0")
		require.NoError(t, err)
		joined, err := s.join(cluster.Config{
			Address:          listener.Addr().String(),
			Listener:         listener,
			Identity:         s.identity(),
			HeartbeatTimeout: realTimeout,
		})
		require.NoError(t, err)
		return joined
	}
	a = join()
	b = join()
	requireMember(t, a, b.ID, true)
	return a, b
}

func requireMember(t *testing.T, observer *server, id string, want bool) {
	t.Helper()
	isMember, err := observer.IsMember(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, want, isMember)
}
