//go:build !unit

package database_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/test/harness"
)

func TestEveryCallFailsDuringAnOutageAndWorksAfterwards(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := harness.Postgres(t)
	url := server.Database(t)
	db := joinPair(t, url)[0]
	require.NoError(t, db.InsertTeam(ctx, &apikey.Team{ID: "a"}))
	calls := []func() error{
		func() error { _, err := db.Team(ctx, "a"); return err },
		func() error { _, _, err := db.AuditTree(ctx, "a"); return err },
		func() error { _, err := db.Replicas(ctx); return err },
		func() error { _, err := db.TryLock(ctx, "lock"); return err },
		func() error { return db.UpdateTeam(ctx, "a", func(*apikey.Settings) {}) },
		func() error { return db.FinishIdempotentRequest(ctx, "a", "key", true) },
		func() error { return db.Commit(ctx, database.ChangeSet{Unpin: []string{"holder"}}) },
		func() error { return db.Heartbeat(ctx) },
		func() error {
			other, err := database.OpenPostgres(ctx, url)
			if err != nil {
				return err
			}
			return other.Close()
		},
	}
	stop := func() error {
		server.Stop()
		return nil
	}
	for _, outage := range []struct{ begin, end func() error }{{server.Freeze, server.Thaw}, {stop, server.Start}} {
		require.NoError(t, outage.begin())
		var callers sync.WaitGroup
		for i := range 12 * len(calls) { // There are more callers than connections.
			callers.Go(func() {
				err := calls[i%len(calls)]()
				if assert.True(t, errdefs.Is(err, errdefs.Unavailable), "call %d: %v", i%len(calls), err) {
					assert.Equal(t, "the database cannot be reached", errdefs.From(err).Message)
					assert.NotContains(t, err.Error(), harness.PostgresPassword)
				}
			})
		}
		callers.Wait()
		require.NoError(t, outage.end())
		for _, call := range calls {
			require.NoError(t, harness.Await("the database", func() bool { return call() == nil }))
		}
	}
}

// commitCutter is a proxy for PostgreSQL. If cut is set, the proxy calls it instead of forwarding the next COMMIT, and
// then closes the client's connection. Calling send forwards the COMMIT, but not its reply.
type commitCutter struct {
	cut atomic.Pointer[func(send func())]
}

func (c *commitCutter) serve(listener net.Listener, address string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer client.Close()
			if server, err := net.Dial("tcp", address); err == nil {
				defer server.Close()
				c.relay(client, server)
			}
		}()
	}
}

func (c *commitCutter) relay(client, server net.Conn) {
	var muted atomic.Bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		for answer := make([]byte, 1<<16); ; {
			n, err := server.Read(answer)
			if muted.Load() {
				return
			}
			_, _ = client.Write(answer[:n])
			if err != nil {
				_ = client.Close()
				return
			}
		}
	}()
	for request := make([]byte, 1<<16); ; {
		n, err := io.ReadAtLeast(client, request, 1)
		if err != nil {
			return
		}
		if bytes.Contains(request[:n], []byte("COMMIT")) {
			if cut := c.cut.Swap(nil); cut != nil {
				muted.Store(true)
				(*cut)(func() {
					_, _ = server.Write(request[:n])
					<-answered
				})
				return
			}
		}
		_, _ = server.Write(request[:n])
	}
}

func TestACommitThatIsCutOff(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := harness.Postgres(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	var proxy commitCutter
	go proxy.serve(listener, server.Address)
	db := openPostgres(t, strings.Replace(server.Database(t), server.Address, listener.Addr().String(), 1))
	write := func(team string, cut func(send func())) error {
		proxy.cut.Store(&cut)
		return db.InsertTeam(ctx, &apikey.Team{ID: team, Name: team})
	}
	isThere := func(team string) bool {
		var err error
		require.NoError(t, harness.Await("the database", func() bool {
			_, err = db.Team(ctx, team)
			return !errdefs.Is(err, errdefs.Unavailable)
		}))
		return err == nil
	}

	require.NoError(t, write("made", func(send func()) { send() }), "only the answer was lost")
	require.True(t, isThere("made"))

	err = write("lost", func(func()) {})
	require.True(t, errdefs.Is(err, errdefs.Unavailable) && !errors.Is(err, database.ErrCommitUnknown), err)
	require.False(t, isThere("lost"))

	stopped := make(chan struct{})
	err = write("unsure", func(send func()) {
		send()
		server.Stop()
		close(stopped)
	})
	require.True(t, errdefs.Is(err, errdefs.Unavailable) && errors.Is(err, database.ErrCommitUnknown), err)
	<-stopped
	require.NoError(t, server.Start())
	require.True(t, isThere("unsure"))
}

// stallWrites begins a write for each of some teams, and stops it within its transaction, as if the process had frozen.
// resume lets the writes continue, and returns their errors.
func stallWrites(t *testing.T, db *database.DB, teams int) (resume func() []error) {
	t.Helper()
	inside := make(chan struct{}, teams)
	thawed := make(chan struct{})
	errs := make([]error, teams)
	for i := range teams {
		require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: fmt.Sprint(i), Name: fmt.Sprint(i)}))
	}
	var writes sync.WaitGroup
	for i := range teams {
		writes.Go(func() {
			errs[i] = db.UpdateTeam(t.Context(), fmt.Sprint(i), func(settings *apikey.Settings) {
				inside <- struct{}{}
				<-thawed
				settings.LegalHold = true
			})
		})
	}
	for range min(teams, database.PostgresWriters) {
		<-inside
	}
	return func() []error {
		close(thawed)
		writes.Wait()
		return errs
	}
}

func TestAFrozenReplica(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := harness.Postgres(t)

	t.Run("commits nothing once it is fenced", func(t *testing.T) {
		replicas := joinPair(t, server.Database(t))
		resume := stallWrites(t, replicas[0], database.PostgresWriters+2)
		require.NoError(t, replicas[0].Heartbeat(ctx), "with every connection for writes taken")
		members, err := replicas[0].Replicas(ctx)
		require.NoError(t, err)
		require.NoError(t, replicas[1].Fence(ctx, *members[0]))
		for _, err := range resume() {
			require.True(t, errdefs.Is(err, errdefs.Unavailable) && !errors.Is(err, database.ErrCommitUnknown), err)
		}
		teams, err := replicas[1].Teams(ctx, database.Page{Limit: 99})
		require.NoError(t, err)
		for _, team := range teams {
			require.False(t, team.LegalHold)
		}
	})
	t.Run("loses its locks even if it is not fenced", func(t *testing.T) {
		replicas := joinPair(t, server.Database(t))
		resume := stallWrites(t, replicas[0], 1)
		require.NoError(t, replicas[1].UpdateTeam(ctx, "0", func(*apikey.Settings) {}), "a wait is no outage")
		require.True(t, errdefs.Is(resume()[0], errdefs.Unavailable))
	})
}
