package keyring_test

import (
	"database/sql"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
)

const private = "hunter2-private"

// testHome is a database and a master key, which a test can open repeatedly, as a server that restarts would.
type testHome struct {
	open   func() (*database.DB, error)
	raw    *sql.DB
	master string
	// files returns the bytes that hold the records.
	files func() string
}

func readAll(t *testing.T, paths []string) string {
	t.Helper()
	var all []byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		all = append(all, content...)
	}
	return string(all)
}

func sqlite(t *testing.T) *testHome {
	t.Helper()
	path := databasetest.SQLiteFile(t)
	raw, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = raw.Close() })
	return &testHome{
		raw: raw, master: filepath.Join(t.TempDir(), "master.key"),
		open:  func() (*database.DB, error) { return database.OpenSQLite(t.Context(), path) },
		files: func() string { return readAll(t, []string{path, path + "-wal"}) },
	}
}

// openWithoutKey opens a database that writes plain text, as the first release did.
func (home *testHome) openWithoutKey(t *testing.T) *database.DB {
	t.Helper()
	db, err := home.open()
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func (home *testHome) start(t *testing.T) (*database.DB, *keyring.Ring) {
	t.Helper()
	db := home.openWithoutKey(t)
	ring, err := keyring.Load(t.Context(), db, home.master)
	require.NoError(t, err)
	return db, ring
}

func (home *testHome) exec(t *testing.T, statement string) {
	t.Helper()
	_, err := home.raw.Exec(statement)
	require.NoError(t, err)
}

func addSandbox(t *testing.T, db *database.DB, id string) *sandbox.Sandbox {
	t.Helper()
	box := databasetest.Sample(id, "a", "")
	// The value is long enough to need pages of its own, which SQLite does not clear when it frees them.
	box.Env = map[string]string{"KEY": strings.Repeat(private, 1000)}
	box.Manifest = json.RawMessage(`{"env":{"KEY":"` + private + `"}}`)
	box.Agent = &sandbox.Agent{Harness: "codex", MCP: []sandbox.MCP{{Name: "a", URL: "https://a.test/?key=" + private}}}
	require.NoError(t, db.Commit(t.Context(), database.ChangeSet{Insert: []*sandbox.Sandbox{box}}))
	return box
}

// storeAsEarlierRelease leaves what the migration finds after an upgrade.
func (home *testHome) storeAsEarlierRelease(t *testing.T) {
	t.Helper()
	db := home.openWithoutKey(t)
	addSandbox(t, db, "kept")
	deleted := addSandbox(t, db, "deleted")
	deleted.DeletedAt = database.Now()
	require.NoError(t, db.Commit(t.Context(), database.ChangeSet{Update: deleted}))
	failure := database.BuildDetails{Error: errdefs.New(errdefs.TemplateFailed, "it printed %s", private)}
	build := &database.Build{
		ID:           "failed",
		Team:         "a",
		CreatedAt:    database.Now(),
		EndedAt:      database.Now(),
		BuildDetails: failure,
	}
	require.NoError(t, db.SaveBuild(t.Context(), build, nil))
	home.exec(t, `INSERT INTO templates (team_id, name, digest, created_at, manifest)
		VALUES ('a', 'app', '1', 1, '{"name":"app","env":{"KEY":"`+private+`"}}')`)
	home.exec(t, `INSERT INTO sealing_backlog VALUES ('team', 'a'), ('scrub', '')`)
	require.Contains(t, home.files(), private)
}

func requireReadable(t *testing.T, db *database.DB) {
	t.Helper()
	box, err := db.Sandbox(t.Context(), "a", "kept")
	require.NoError(t, err)
	require.NoError(t, box.DecryptErr)
	require.Contains(t, box.Env["KEY"], private)
	require.Contains(t, string(box.Manifest), private)
	require.Contains(t, box.Agent.MCP[0].URL, private)
	versions, err := db.Templates(t.Context(), "a", "app")
	require.NoError(t, err)
	require.Contains(t, string(versions[0].Manifest), private)
	build, err := db.Build(t.Context(), "a", "failed")
	require.NoError(t, err)
	require.Contains(t, build.Error.Message, private)
}

func addTeam(t *testing.T, db *database.DB) {
	t.Helper()
	require.NoError(t, db.InsertTeam(t.Context(), &apikey.Team{ID: "a", Name: "a", CreatedAt: database.Now()}))
}

func TestVariablesAreEncryptedUnderTheTeamsKeyOnSQLite(t *testing.T) {
	t.Parallel()
	testVariablesAreEncryptedUnderTheTeamsKey(t, sqlite(t))
}

func testVariablesAreEncryptedUnderTheTeamsKey(t *testing.T, home *testHome) {
	ctx := t.Context()
	db, ring := home.start(t)
	addTeam(t, db)
	external := newExternalKey(t)
	require.NoError(t, rotate(t, ring, external.path))
	home.storeAsEarlierRelease(t)

	external.revoke(t)
	home.start(t)
	require.NotContains(t, home.files(), private, "an upgrade does not wait for a revoked key")

	external.restore(t)
	db, _ = home.start(t)
	requireReadable(t, db)
	addSandbox(t, db, "new")
	require.NotContains(t, home.files(), private)

	external.revoke(t)
	db, _ = home.start(t)
	boxes, err := db.Sandboxes(ctx, "a", database.SandboxFilter{}, database.Page{Limit: 9})
	require.NoError(t, err)
	require.Len(t, boxes, 2)
	for _, box := range boxes {
		require.True(t, errdefs.Is(box.DecryptErr, errdefs.KeyUnavailable), box.DecryptErr)
		require.Empty(t, box.Env)
		if box.ID == "new" {
			box.DeletedAt = database.Now()
		}
		require.NoError(t, db.Commit(ctx, database.ChangeSet{Update: box}))
	}
	versions, err := db.Templates(ctx, "a", "")
	require.NoError(t, err)
	require.JSONEq(t, `{"name":"app"}`, string(versions[0].Manifest))

	external.restore(t)
	db, _ = home.start(t)
	requireReadable(t, db)
}

func TestEncryptionWaitsForTheEndOfARollingUpgrade(t *testing.T) {
	t.Parallel()
	home := sqlite(t)
	addTeam(t, home.openWithoutKey(t))
	home.storeAsEarlierRelease(t)
	home.exec(t, `INSERT INTO replicas VALUES ('old', '', 0); INSERT INTO sealing_backlog VALUES ('replica', 'old')`)
	db, _ := home.start(t)
	require.Nil(t, addSandbox(t, db, "during").Ciphertext, "the old replica may have to resume it")

	home.exec(t, `DELETE FROM replicas`)
	done, err := db.EncryptPlaintextRecords(t.Context())
	require.NoError(t, err)
	require.True(t, done)
	require.NotContains(t, home.files(), private)
	requireReadable(t, db)
}
