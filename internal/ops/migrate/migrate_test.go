package migrate_test

import (
	"context"
	"database/sql"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/ops/migrate"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// The stored home has a sandbox that runs, and a volume whose working copy is ahead of the storage.
const (
	team, volumeID = "tm2qsbubikmef2fjejq5", "vl7svyc3bq4f2rvup234"
	pack           = "pk7odsgalo2l2midytln"
	pauseAll       = `UPDATE sandboxes SET state = 'paused', runner_id = '';`
)

// move is a home that an earlier release wrote, and an empty target.
type move struct {
	*testing.T
	migrate.Home
	migrate.Target
}

func storedHome(t *testing.T, name, dump, more string) migrate.Home {
	t.Helper()
	m := move{T: t, Home: migrate.Home{Dir: t.TempDir()}}
	require.NoError(t, os.CopyFS(m.Dir, os.DirFS(filepath.Join(harness.Root(), "test/e2e/testdata", name))))
	statements, err := os.ReadFile(m.in(dump))
	require.NoError(t, err)
	m.edit(string(statements) + more)
	require.NoError(t, os.WriteFile(m.in(paddock.ServerFile), nil, 0o600))
	return m.Home
}

func newMove(t *testing.T, server *harness.PostgresServer) *move {
	t.Helper()
	m := &move{t, storedHome(t, "workbench1", "schema9.sql", pauseAll), migrate.Target{Database: server.Database(t), Bucket: blob.Folder(t.TempDir())}}
	require.NoError(t, os.Rename(m.in("volumes"), m.in("set aside")))
	return m
}

func (m *move) in(name ...string) string { return filepath.Join(m.Dir, filepath.Join(name...)) }

func (m *move) edit(statements string) {
	db, err := sql.Open("sqlite", m.in("paddock.db?_pragma=synchronous(OFF)"))
	require.NoError(m, err)
	defer db.Close()
	_, err = db.Exec(statements)
	require.NoError(m, err)
}

func (m *move) try() (*migrate.Report, error) {
	source, err := migrate.Open(m.Context(), m.Home)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return source.Move(m.Context(), m.Target)
}

func (m *move) must() *migrate.Report {
	report, err := m.try()
	require.NoError(m, err)
	return report
}

func (m *move) moved() *database.DB {
	db, err := database.OpenPostgres(m.Context(), m.Database)
	require.NoError(m, err)
	m.Cleanup(func() { _ = db.Close() })
	return db
}

func (m *move) local() *database.DB {
	db, err := database.OpenSQLite(m.Context(), m.in("paddock.db"))
	require.NoError(m, err)
	m.Cleanup(func() { _ = db.Close() })
	return db
}

func (m *move) event(db *database.DB) {
	require.NoError(m, db.AppendEvents(m.Context(), audit.New(m.Context(), team, audit.TeamUpdate, audit.NewID(8), nil)))
}

func (m *move) files(dir string) map[string]string {
	files := map[string]string{}
	require.NoError(m, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var content []byte
			content, err = os.ReadFile(filepath.Join(dir, name))
			files[name] = string(content)
		}
		return err
	}))
	return files
}

// failing takes so many objects, and then no more.
type failing struct {
	blob.Bucket

	left atomic.Int64
}

func (f *failing) Put(ctx context.Context, name string, content []byte) error {
	if f.left.Add(-1) < 0 {
		return errors.New("the line is down")
	}
	return f.Bucket.Put(ctx, name, content)
}

func TestMove(t *testing.T) {
	server := harness.Postgres(t)
	for name, test := range map[string]func(*move){
		"goes on after each interruption": interruptions, "takes what is only in SQLite's log": unfolded, "of a damaged store": damaged,
		"keeps jobs": jobs, "waits for volumes": volumes, "is made once": once, "refuses": refusals(server),
	} {
		t.Run(name, func(t *testing.T) { test(newMove(t, server)) })
	}
}

func interruptions(m *move) {
	source := m.local()
	for range 5 {
		m.event(source)
	}
	require.NoError(m, source.Close())
	folder := m.TempDir()
	before := m.files(m.Dir)
	db := m.moved()
	bucket := &failing{Bucket: blob.Folder(folder)}
	m.Bucket, m.Also = bucket, func(ctx context.Context, b blob.Bucket) error { return b.Put(ctx, "also", []byte("this")) }
	// The marker, then that and the label, and then one more object a try. None would end if it began afresh.
	var report *migrate.Report
	for tries := 0; report == nil; tries++ {
		require.Less(m, tries, 12)
		occupied, err := db.HasRecords(m.Context())
		require.NoError(m, err)
		require.False(m, occupied)
		bucket.left.Store(1)
		if tries == 1 {
			bucket.left.Store(2)
		}
		if report, err = m.try(); err != nil {
			require.ErrorContains(m, err, "the line is down")
		}
	}
	want := m.files(m.in("store"))
	require.EqualValues(m, len(want)-1, report.Packs)
	want["also"] = "this"
	require.Equal(m, want, m.files(folder))
	require.Equal(m, before, m.files(m.Dir))

	_, err := keyring.Load(m.Context(), db, m.in("master.key"))
	require.NoError(m, err)
	moved, err := db.SandboxByName(m.Context(), team, "work")
	require.NoError(m, err)
	require.NotEmpty(m, moved.Ciphertext, "variables that were in plain text are encrypted on the way")
	moved.Ciphertext = nil
	local, err := m.local().SandboxByName(m.Context(), team, "work")
	require.NoError(m, err)
	require.Equal(m, local, moved)
}

func unfolded(m *move) {
	const odd = "\x00\xff\U0010FE00"
	local := m.local() // it stays open, as a killed server's would have
	require.NoError(m, local.BeginIdempotentRequest(m.Context(), &database.IdempotentRequest{Team: team, Key: odd, Seed: odd}))
	require.NoError(m, local.FinishIdempotentRequest(m.Context(), team, odd, true))
	require.NoError(m, local.InsertWrappedKey(m.Context(), &database.WrappedKey{ID: "empty", Purpose: "test", Ciphertext: []byte{}}, ""))
	require.NoError(m, local.Join(m.Context(), database.Replica{ID: "old"}))
	m.must()
	db := m.moved()
	attempt := &database.IdempotentRequest{Team: team, Key: odd}
	require.NoError(m, db.BeginIdempotentRequest(m.Context(), attempt))
	require.Equal(m, &database.IdempotentRequest{Team: team, Key: odd, Seed: odd, Done: true}, attempt)
	replicas, err := db.Replicas(m.Context())
	require.NoError(m, err)
	require.Empty(m, replicas)
}

func damaged(m *move) {
	require.NoError(m, os.Remove(m.in("store/packs/ln", pack)))
	_, err := m.try()
	require.ErrorContains(m, err, pack+" is missing")
	require.NoError(m, m.local().SetPackDamaged(m.Context(), pack, true))
	require.EqualValues(m, 1, m.must().Lost)
}

func jobs(m *move) {
	m.Home = storedHome(m.T, "jobs1", "schema9.sql", "UPDATE packs SET condemned_at = 1;")
	m.must()
	moved, err := m.moved().Jobs(m.Context(), database.JobFilter{Kind: "turn"}, database.Page{Limit: 99})
	require.NoError(m, err)
	local, err := m.local().Jobs(m.Context(), database.JobFilter{Kind: "turn"}, database.Page{Limit: 99})
	require.NoError(m, err)
	require.NotEmpty(m, local)
	require.Equal(m, local, moved)
}

func volumes(m *move) {
	require.NoError(m, os.Rename(m.in("set aside"), m.in("volumes")))
	_, err := m.try()
	require.ErrorContains(m, err, "the volume data has writes that the storage lacks")

	m.edit(`UPDATE snapshots SET details = json_set(details, '$.serial', 999) WHERE reason = 'volume'`)
	ring, err := keyring.Load(m.Context(), m.local(), m.in("master.key"))
	require.NoError(m, err)
	_, key, err := ring.LineageKey(m.Context(), team, volumeID)
	require.NoError(m, err)
	c, err := volume.Open(m.Context(), volume.Options{Dir: m.in("volumes", volumeID), Key: key, Size: 1 << 22})
	require.NoError(m, err)
	defer c.Close()
	_, err = c.Do(&volumepb.Call{Op: volumepb.Op_OP_UNLINK, Inode: volume.Root, Name: []byte("later")})
	require.NoError(m, err)
	_, err = m.try()
	require.ErrorContains(m, err, "has a deleted file of the volume data open")

	require.NoError(m, c.DropOrphans())
	m.must()
}

func once(m *move) {
	require.False(m, m.must().Already)
	m.event(m.moved())
	m.Also = func(context.Context, blob.Bucket) error { return errors.New("it writes to a cluster's storage") }
	require.True(m, m.must().Already)

	m.Bucket = blob.Folder(m.TempDir())
	_, err := m.try()
	require.ErrorContains(m, err, "with its chunks somewhere else")
	m.event(m.local())
	_, err = m.try()
	require.ErrorContains(m, err, "has used the home since")
}

func refusals(server *harness.PostgresServer) func(*move) {
	other := func(m *move) migrate.Home { return storedHome(m.T, "store1", "schema9.sql", "") }
	return func(all *move) {
		for says, spoil := range map[string]func(*move){
			"there is no installation": func(m *move) { m.Dir = m.TempDir() },
			"a server is running": func(m *move) {
				f, err := os.OpenFile(m.in(paddock.ServerFile), os.O_RDWR, 0)
				require.NoError(m, err)
				m.Cleanup(func() { _ = f.Close() })
				require.NoError(m, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}))
			},
			"the sandbox work is not paused":  func(m *move) { m.edit(`UPDATE sandboxes SET state = 'pausing'`) },
			"events that the audit log lacks": func(m *move) { require.NoError(m, os.MkdirAll(m.in("runners/one"), 0o700)) },
			"is not stored yet":               func(m *move) { m.edit(`UPDATE snapshots SET pending = TRUE`) },
			"later release":                   func(m *move) { m.edit(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`) },
			"cannot use the master key":       func(m *move) { m.MasterKey = m.in("none") },
			"is not the master key":           func(m *move) { m.MasterKey = filepath.Join(other(m).Dir, "master.key") },
			"not this installation's storage": func(m *move) { m.Storage = m.in("nowhere") },
			"belongs to another installation": func(m *move) { m.Bucket = blob.Folder(filepath.Join(other(m).Dir, "store")) },
			"is in use already":               func(m *move) { m.Bucket = blob.Folder(m.in("store")) },
			"no label that says whose":        func(m *move) { require.NoError(m, m.Bucket.Put(m.Context(), "packs/ab/cd", []byte{1})) },
			"records of another installation": func(m *move) { // a server starts at the last moment
				m.Also = func(ctx context.Context, _ blob.Bucket) error {
					return m.moved().InsertTeam(ctx, &apikey.Team{ID: "first"})
				}
			},
			"records of another installation; give": func(m *move) {
				require.NoError(m, m.moved().InsertTeam(m.Context(), &apikey.Team{ID: "first"}))
				m.Bucket = &failing{Bucket: m.Bucket}
			},
			"the table webhooks": func(m *move) {
				m.edit(`INSERT INTO webhooks VALUES ('w', '` + team + `', '', '', '', 'no number', 0, '', 0)`)
			},
		} {
			all.Run(says, func(t *testing.T) {
				m := newMove(t, server)
				spoil(m)
				before := m.files(m.Dir)
				_, err := m.try()
				require.ErrorContains(t, err, says)
				require.Equal(t, before, m.files(m.Dir))
				_, err = m.moved().Team(t.Context(), team)
				require.ErrorIs(t, err, database.ErrNotFound)
			})
		}
	}
}
