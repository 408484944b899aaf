//go:build !unit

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

// These IDs are from the stored home workbench1. It has a running sandbox, and a volume whose working copy is ahead of
// the storage.
const (
	team     = "tm2qsbubikmef2fjejq5"
	volumeID = "vl7svyc3bq4f2rvup234"
	pack     = "pk7odsgalo2l2midytln"
	pauseAll = `UPDATE sandboxes SET state = 'paused', runner_id = '';`
)

// move is a test that has a stored home and an empty target.
type move struct {
	*testing.T
	migrate.Home
	migrate.Target
}

// storedHome copies a home from the end-to-end tests' data, loads its SQL dump, and then runs extraSQL.
func storedHome(t *testing.T, name, extraSQL string) migrate.Home {
	t.Helper()
	m := move{T: t, Home: migrate.Home{Dir: t.TempDir()}}
	require.NoError(t, os.CopyFS(m.Dir, os.DirFS(filepath.Join(harness.Root(), "test/e2e/testdata", name))))
	statements, err := os.ReadFile(m.path("schema9.sql"))
	require.NoError(t, err)
	m.execSQL(string(statements) + extraSQL)
	require.NoError(t, os.WriteFile(m.path(paddock.ServerFile), nil, 0o600))
	return m.Home
}

// newMove returns a move that can succeed: the sandbox is paused, and the volume's working copy is set aside.
func newMove(t *testing.T, server *harness.PostgresServer) *move {
	t.Helper()
	m := &move{
		T:      t,
		Home:   storedHome(t, "workbench1", pauseAll),
		Target: migrate.Target{Database: server.Database(t), Bucket: blob.Directory(t.TempDir())},
	}
	require.NoError(t, os.Rename(m.path("volumes"), m.path("set aside")))
	return m
}

func (m *move) path(name ...string) string { return filepath.Join(m.Dir, filepath.Join(name...)) }

func (m *move) execSQL(statements string) {
	db, err := sql.Open("sqlite", m.path("paddock.db?_pragma=synchronous(OFF)"))
	require.NoError(m, err)
	defer db.Close()
	_, err = db.Exec(statements)
	require.NoError(m, err)
}

func (m *move) run() (*migrate.Report, error) {
	source, err := migrate.Open(m.Context(), m.Home)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	return source.Move(m.Context(), m.Target)
}

func (m *move) mustRun() *migrate.Report {
	report, err := m.run()
	require.NoError(m, err)
	return report
}

func (m *move) targetDB() *database.DB {
	db, err := database.OpenPostgres(m.Context(), m.Database)
	require.NoError(m, err)
	m.Cleanup(func() { _ = db.Close() })
	return db
}

func (m *move) homeDB() *database.DB {
	db, err := database.OpenSQLite(m.Context(), m.path("paddock.db"))
	require.NoError(m, err)
	m.Cleanup(func() { _ = db.Close() })
	return db
}

func (m *move) appendEvent(db *database.DB) {
	require.NoError(m, db.AppendEvents(m.Context(), audit.New(m.Context(), team, audit.TeamUpdate, audit.NewID(8), nil)))
}

// readTree returns the content of every file below dir.
func (m *move) readTree(dir string) map[string]string {
	files := map[string]string{}
	require.NoError(m, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(content)
		return err
	}))
	return files
}

// failingBucket accepts a set number of writes, and fails the rest.
type failingBucket struct {
	blob.Bucket

	writesLeft atomic.Int64
}

func (f *failingBucket) Put(ctx context.Context, name string, content []byte) error {
	if f.writesLeft.Add(-1) < 0 {
		return errors.New("the line is down")
	}
	return f.Bucket.Put(ctx, name, content)
}

func TestMove(t *testing.T) {
	server := harness.Postgres(t)
	for name, test := range map[string]func(*move){
		"continues after each interruption": testInterruptions,
		"includes SQLite's write-ahead log": testWriteAheadLog,
		"accepts only known damage":         testDamagedStore,
		"keeps jobs":                        testJobs,
		"waits for volumes to be stored":    testVolumes,
		"happens only once":                 testRepeatedMove,
		"refuses":                           func(m *move) { testRefusals(m.T, server) },
	} {
		t.Run(name, func(t *testing.T) { test(newMove(t, server)) })
	}
}

func testInterruptions(m *move) {
	source := m.homeDB()
	for range 5 {
		m.appendEvent(source)
	}
	require.NoError(m, source.Close())
	targetDir := m.TempDir()
	before := m.readTree(m.Dir)
	db := m.targetDB()
	bucket := &failingBucket{Bucket: blob.Directory(targetDir)}
	m.Bucket = bucket
	m.UploadExtras = func(ctx context.Context, b blob.Bucket) error { return b.Put(ctx, "also", []byte("this")) }

	// The first try writes the marker, the second the marker and the label, and each later try one more object. The move
	// would never finish if every try started from scratch.
	var report *migrate.Report
	for tries := 0; report == nil; tries++ {
		require.Less(m, tries, 12)
		occupied, err := db.HasRecords(m.Context())
		require.NoError(m, err)
		require.False(m, occupied)
		bucket.writesLeft.Store(1)
		if tries == 1 {
			bucket.writesLeft.Store(2)
		}
		report, err = m.run()
		if err != nil {
			require.ErrorContains(m, err, "the line is down")
		}
	}
	want := m.readTree(m.path("store"))
	require.EqualValues(m, len(want)-1, report.Packs)
	want["also"] = "this"
	require.Equal(m, want, m.readTree(targetDir))
	require.Equal(m, before, m.readTree(m.Dir))

	_, err := keyring.Load(m.Context(), db, m.path("master.key"))
	require.NoError(m, err)
	moved, err := db.SandboxByName(m.Context(), team, "work")
	require.NoError(m, err)
	require.NotEmpty(m, moved.Ciphertext, "the move encrypts variables that were in plain text")
	moved.Ciphertext = nil
	local, err := m.homeDB().SandboxByName(m.Context(), team, "work")
	require.NoError(m, err)
	require.Equal(m, local, moved)
}

func testWriteAheadLog(m *move) {
	const odd = "\x00\xff\U0010FE00"
	local := m.homeDB() // left open, so that its log is not merged, as after a server is killed
	request := &database.IdempotentRequest{Team: team, Key: odd, Seed: odd}
	require.NoError(m, local.BeginIdempotentRequest(m.Context(), request))
	require.NoError(m, local.FinishIdempotentRequest(m.Context(), team, odd, true))
	emptyKey := &database.WrappedKey{ID: "empty", Purpose: "test", Ciphertext: []byte{}}
	require.NoError(m, local.InsertWrappedKey(m.Context(), emptyKey, ""))
	require.NoError(m, local.Join(m.Context(), database.Replica{ID: "old"}))
	m.mustRun()
	db := m.targetDB()
	attempt := &database.IdempotentRequest{Team: team, Key: odd}
	require.NoError(m, db.BeginIdempotentRequest(m.Context(), attempt))
	require.Equal(m, &database.IdempotentRequest{Team: team, Key: odd, Seed: odd, Done: true}, attempt)
	replicas, err := db.Replicas(m.Context())
	require.NoError(m, err)
	require.Empty(m, replicas)
}

func testDamagedStore(m *move) {
	require.NoError(m, os.Remove(m.path("store/packs/ln", pack)))
	_, err := m.run()
	require.ErrorContains(m, err, pack+" is missing")
	require.NoError(m, m.homeDB().SetPackDamaged(m.Context(), pack, true))
	require.EqualValues(m, 1, m.mustRun().LostPacks)
}

func testJobs(m *move) {
	m.Home = storedHome(m.T, "jobs1", "UPDATE packs SET condemned_at = 1;")
	m.mustRun()
	moved, err := m.targetDB().Jobs(m.Context(), database.JobFilter{Kind: "turn"}, database.Page{Limit: 99})
	require.NoError(m, err)
	local, err := m.homeDB().Jobs(m.Context(), database.JobFilter{Kind: "turn"}, database.Page{Limit: 99})
	require.NoError(m, err)
	require.NotEmpty(m, local)
	require.Equal(m, local, moved)
}

func testVolumes(m *move) {
	require.NoError(m, os.Rename(m.path("set aside"), m.path("volumes")))
	_, err := m.run()
	require.ErrorContains(m, err, "the volume data has writes that the storage lacks")

	m.execSQL(`UPDATE snapshots SET details = json_set(details, '$.serial', 999) WHERE reason = 'volume'`)
	ring, err := keyring.Load(m.Context(), m.homeDB(), m.path("master.key"))
	require.NoError(m, err)
	_, key, err := ring.LineageKey(m.Context(), team, volumeID)
	require.NoError(m, err)
	workingCopy, err := volume.Open(m.Context(), volume.Options{Dir: m.path("volumes", volumeID), Key: key, Size: 1 << 22})
	require.NoError(m, err)
	defer workingCopy.Close()
	_, err = workingCopy.Do(&volumepb.Call{Op: volumepb.Op_OP_UNLINK, Inode: volume.RootInode, Name: []byte("later")})
	require.NoError(m, err)
	_, err = m.run()
	require.ErrorContains(m, err, "has a deleted file of the volume data open")

	require.NoError(m, workingCopy.DropOrphans())
	m.mustRun()
}

func testRepeatedMove(m *move) {
	require.False(m, m.mustRun().AlreadyMoved)
	m.appendEvent(m.targetDB())
	m.UploadExtras = func(context.Context, blob.Bucket) error { return errors.New("it writes to a cluster's storage") }
	require.True(m, m.mustRun().AlreadyMoved)

	m.Bucket = blob.Directory(m.TempDir())
	_, err := m.run()
	require.ErrorContains(m, err, "with its chunks somewhere else")
	m.appendEvent(m.homeDB())
	_, err = m.run()
	require.ErrorContains(m, err, "has used the home since")
}

func otherHome(m *move) migrate.Home { return storedHome(m.T, "store1", "") }

// refusals has, for a part of each error, a change that must cause that error.
var refusals = map[string]func(*move){
	"there is no installation": func(m *move) { m.Dir = m.TempDir() },
	"a server is running": func(m *move) {
		f, err := os.OpenFile(m.path(paddock.ServerFile), os.O_RDWR, 0)
		require.NoError(m, err)
		m.Cleanup(func() { _ = f.Close() })
		require.NoError(m, unix.FcntlFlock(f.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK, Len: 1}))
	},
	"the sandbox work is not paused": func(m *move) {
		m.execSQL(`UPDATE sandboxes SET state = 'pausing'`)
	},
	"events that the audit log lacks": func(m *move) {
		require.NoError(m, os.MkdirAll(m.path("runners/one"), 0o700))
	},
	"is not stored yet": func(m *move) {
		m.execSQL(`UPDATE snapshots SET pending = TRUE`)
	},
	"later release": func(m *move) {
		m.execSQL(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (999, 1)`)
	},
	"cannot use the master key": func(m *move) { m.MasterKey = m.path("none") },
	"is not the master key": func(m *move) {
		m.MasterKey = filepath.Join(otherHome(m).Dir, "master.key")
	},
	"not this installation's storage": func(m *move) { m.Storage = m.path("nowhere") },
	"belongs to another installation": func(m *move) {
		m.Bucket = blob.Directory(filepath.Join(otherHome(m).Dir, "store"))
	},
	"is in use already": func(m *move) {
		m.Bucket = blob.Directory(m.path("store"))
	},
	"no label that says whose": func(m *move) {
		require.NoError(m, m.Bucket.Put(m.Context(), "packs/ab/cd", []byte{1}))
	},
	"records of another installation": func(m *move) { // a server starts at the last moment
		m.UploadExtras = func(ctx context.Context, _ blob.Bucket) error {
			return m.targetDB().InsertTeam(ctx, &apikey.Team{ID: "first"})
		}
	},
	"records of another installation; give": func(m *move) {
		require.NoError(m, m.targetDB().InsertTeam(m.Context(), &apikey.Team{ID: "first"}))
		m.Bucket = &failingBucket{Bucket: m.Bucket}
	},
	"the table webhooks": func(m *move) {
		m.execSQL(`INSERT INTO webhooks VALUES ('w', '` + team + `', '', '', '', 'no number', 0, '', 0)`)
	},
}

// testRefusals also checks that a refused move changes neither the home nor the target's database.
func testRefusals(t *testing.T, server *harness.PostgresServer) {
	for cause, spoil := range refusals {
		t.Run(cause, func(t *testing.T) {
			m := newMove(t, server)
			spoil(m)
			before := m.readTree(m.Dir)
			_, err := m.run()
			require.ErrorContains(t, err, cause)
			require.Equal(t, before, m.readTree(m.Dir))
			_, err = m.targetDB().Team(t.Context(), team)
			require.ErrorIs(t, err, database.ErrNotFound)
		})
	}
}
