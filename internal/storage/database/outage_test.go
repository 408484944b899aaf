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

func TestAnOutageFailsEveryCallAndPasses(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := harness.Postgres(t)
	url := server.Database(t)
	s := joinPair(t, url)[0]
	require.NoError(t, s.InsertTeam(ctx, &apikey.Team{ID: "a"}))
	calls := []func() error{
		func() error { _, err := s.Team(ctx, "a"); return err },
		func() error { _, _, err := s.AuditTree(ctx, "a"); return err },
		func() error { _, err := s.Replicas(ctx); return err },
		func() error { _, err := s.TryLock(ctx, "lease"); return err },
		func() error { return s.UpdateTeam(ctx, "a", func(*apikey.Settings) {}) },
		func() error { return s.FinishIdempotentRequest(ctx, "a", "key", true) },
		func() error { return s.Commit(ctx, database.ChangeSet{Unpin: []string{"holder"}}) },
		func() error { return s.Heartbeat(ctx) },
		func() error {
			other, err := database.OpenPostgres(ctx, url)
			if err != nil {
				return err
			}
			return other.Close()
		},
	}
	for _, outage := range [][2]func() error{{server.Freeze, server.Thaw}, {func() error { server.Stop(); return nil }, server.Start}} {
		require.NoError(t, outage[0]())
		var callers sync.WaitGroup
		for i := range 12 * len(calls) { // more than there are connections
			callers.Go(func() {
				if err := calls[i%len(calls)](); assert.True(t, errdefs.Is(err, errdefs.Unavailable), "call %d: %v", i%len(calls), err) {
					assert.Equal(t, "the database cannot be reached", errdefs.From(err).Message)
					assert.NotContains(t, err.Error(), harness.PostgresPassword)
				}
			})
		}
		callers.Wait()
		require.NoError(t, outage[1]())
		for _, call := range calls {
			require.NoError(t, harness.Await("the database", func() bool { return call() == nil }))
		}
	}
}

// cutter passes connections on to a server. If cut is set, it is given the next COMMIT, and the client's connection then ends.
type cutter struct {
	cut atomic.Pointer[func(send func())]
}

func (c *cutter) serve(listener net.Listener, address string) {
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

func (c *cutter) relay(client, server net.Conn) {
	var muted atomic.Bool
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		for answer := make([]byte, 1<<16); ; {
			n, err := server.Read(answer)
			if muted.Load() {
				return
			} else if _, _ = client.Write(answer[:n]); err != nil {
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
	var proxy cutter
	go proxy.serve(listener, server.Address)
	s := openPostgres(t, strings.Replace(server.Database(t), server.Address, listener.Addr().String(), 1))
	write := func(team string, cut func(send func())) error {
		proxy.cut.Store(&cut)
		return s.InsertTeam(ctx, &apikey.Team{ID: team, Name: team})
	}
	isThere := func(team string) bool {
		var err error
		require.NoError(t, harness.Await("the database", func() bool { _, err = s.Team(ctx, team); return !errdefs.Is(err, errdefs.Unavailable) }))
		return err == nil
	}

	require.NoError(t, write("made", func(send func()) { send() }), "only the answer was lost")
	require.True(t, isThere("made"))

	err = write("lost", func(func()) {})
	require.True(t, errdefs.Is(err, errdefs.Unavailable) && !errors.Is(err, database.ErrCommitUnknown), err)
	require.False(t, isThere("lost"))

	stopped := make(chan struct{})
	err = write("unsure", func(send func()) { send(); server.Stop(); close(stopped) })
	require.True(t, errdefs.Is(err, errdefs.Unavailable) && errors.Is(err, database.ErrCommitUnknown), err)
	<-stopped
	require.NoError(t, server.Start())
	require.True(t, isThere("unsure"))
}

// stall begins writes that stop in mid-transaction, as those of a frozen process would. The function lets them go on.
func stall(t *testing.T, s *database.DB, teams int) (resume func() []error) {
	t.Helper()
	inside := make(chan struct{}, teams)
	thawed := make(chan struct{})
	errs := make([]error, teams)
	for i := range teams {
		require.NoError(t, s.InsertTeam(t.Context(), &apikey.Team{ID: fmt.Sprint(i), Name: fmt.Sprint(i)}))
	}
	var writes sync.WaitGroup
	for i := range teams {
		writes.Go(func() {
			errs[i] = s.UpdateTeam(t.Context(), fmt.Sprint(i), func(settings *apikey.Settings) {
				inside <- struct{}{}
				<-thawed
				settings.LegalHold = true
			})
		})
	}
	for range min(teams, database.Writers) {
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

	t.Run("commits nothing once it is deposed", func(t *testing.T) {
		stores := joinPair(t, server.Database(t))
		resume := stall(t, stores[0], database.Writers+2)
		require.NoError(t, stores[0].Heartbeat(ctx), "with every connection for writes taken")
		replicas, err := stores[0].Replicas(ctx)
		require.NoError(t, err)
		require.NoError(t, stores[1].Fence(ctx, *replicas[0]))
		for _, err := range resume() {
			require.True(t, errdefs.Is(err, errdefs.Unavailable) && !errors.Is(err, database.ErrCommitUnknown), err)
		}
		teams, err := stores[1].Teams(ctx, database.Page{Limit: 99})
		require.NoError(t, err)
		for _, team := range teams {
			require.False(t, team.LegalHold)
		}
	})
	t.Run("loses its locks even if it is not", func(t *testing.T) {
		stores := joinPair(t, server.Database(t))
		resume := stall(t, stores[0], 1)
		require.NoError(t, stores[1].UpdateTeam(ctx, "0", func(*apikey.Settings) {}), "a wait is no outage")
		require.True(t, errdefs.Is(resume()[0], errdefs.Unavailable))
	})
}
