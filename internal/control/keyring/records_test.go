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
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/database/databasetest"
	"github.com/paddock-run/paddock/internal/storage/kms"
	"github.com/paddock-run/paddock/test/harness"
)

const private = "hunter2-private"

// database can be opened again and again, as by a server that restarts.
type fakeDatabase struct {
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

func sqlite(t *testing.T) *fakeDatabase {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	raw, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = raw.Close() })
	return &fakeDatabase{
		raw: raw, master: filepath.Join(t.TempDir(), "master.key"),
		open:  func() (*database.DB, error) { return database.OpenSQLite(t.Context(), path) },
		files: func() string { return readAll(t, []string{path, path + "-wal"}) },
	}
}

func postgres(t *testing.T) *fakeDatabase {
	t.Helper()
	url := harness.Postgres(t).Database(t)
	raw, err := sql.Open("pgx", url)
	require.NoError(t, err)
	t.Cleanup(func() { _ = raw.Close() })
	return &fakeDatabase{
		raw: raw, master: filepath.Join(t.TempDir(), "master.key"),
		open: func() (*database.DB, error) { return database.OpenPostgres(t.Context(), url) },
		files: func() (text string) {
			require.NoError(t, raw.QueryRow(`SELECT concat((SELECT string_agg(details, '') FROM sandboxes),
				(SELECT string_agg(manifest, '') FROM templates),
				(SELECT string_agg(details, '') FROM builds))`).Scan(&text))
			return text
		},
	}
}

// plain opens a store that writes as the earlier release did.
func (d *fakeDatabase) plain(t *testing.T) *database.DB {
	t.Helper()
	s, err := d.open()
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func (d *fakeDatabase) start(t *testing.T) (*database.DB, *keyring.Ring) {
	t.Helper()
	s := d.plain(t)
	ring, err := keyring.Load(t.Context(), s, d.master)
	require.NoError(t, err)
	return s, ring
}

func (d *fakeDatabase) exec(t *testing.T, statement string) {
	t.Helper()
	_, err := d.raw.Exec(statement)
	require.NoError(t, err)
}

func addSandbox(t *testing.T, s *database.DB, id string) *sandbox.Sandbox {
	t.Helper()
	box := databasetest.Sample(id, "a", "")
	// Long enough to need pages of its own, which SQLite does not clear when it frees them.
	box.Env = map[string]string{"KEY": strings.Repeat(private, 1000)}
	box.Manifest = json.RawMessage(`{"env":{"KEY":"` + private + `"}}`)
	box.Agent = &sandbox.Agent{Harness: "codex", MCP: []sandbox.MCP{{Name: "a", URL: "https://a.test/?key=" + private}}}
	require.NoError(t, s.Commit(t.Context(), database.ChangeSet{Insert: []*sandbox.Sandbox{box}}))
	return box
}

// storeAsEarlierRelease leaves what the migration finds after an upgrade.
func (d *fakeDatabase) storeAsEarlierRelease(t *testing.T) {
	t.Helper()
	s := d.plain(t)
	addSandbox(t, s, "kept")
	deleted := addSandbox(t, s, "deleted")
	deleted.DeletedAt = database.Now()
	require.NoError(t, s.Commit(t.Context(), database.ChangeSet{Update: deleted}))
	failure := database.BuildDetails{Error: errdefs.New(errdefs.TemplateFailed, "it printed %s", private)}
	build := &database.Build{ID: "failed", Team: "a", CreatedAt: database.Now(), EndedAt: database.Now(), BuildDetails: failure}
	require.NoError(t, s.SaveBuild(t.Context(), build, nil))
	d.exec(t, `INSERT INTO templates (team_id, name, digest, created_at, manifest)
		VALUES ('a', 'app', '1', 1, '{"name":"app","env":{"KEY":"`+private+`"}}')`)
	d.exec(t, `INSERT INTO sealing_backlog VALUES ('team', 'a'), ('scrub', '')`)
	require.Contains(t, d.files(), private)
}

func requireReadable(t *testing.T, s *database.DB) {
	t.Helper()
	box, err := s.Sandbox(t.Context(), "a", "kept")
	require.NoError(t, err)
	require.NoError(t, box.DecryptErr)
	require.Contains(t, box.Env["KEY"], private)
	require.Contains(t, string(box.Manifest), private)
	require.Contains(t, box.Agent.MCP[0].URL, private)
	versions, err := s.Templates(t.Context(), "a", "app")
	require.NoError(t, err)
	require.Contains(t, string(versions[0].Manifest), private)
	build, err := s.Build(t.Context(), "a", "failed")
	require.NoError(t, err)
	require.Contains(t, build.Error.Message, private)
}

func addTeam(t *testing.T, s *database.DB) {
	t.Helper()
	require.NoError(t, s.InsertTeam(t.Context(), &apikey.Team{ID: "a", Name: "a", CreatedAt: database.Now()}))
}

func TestVariablesAreEncryptedUnderTheTeamsKey(t *testing.T) {
	for name, create := range map[string]func(*testing.T) *fakeDatabase{"SQLite": sqlite, "PostgreSQL": postgres} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			d := create(t)
			s, ring := d.start(t)
			addTeam(t, s)
			teamKey := filepath.Join(t.TempDir(), "team.key")
			identity, err := kms.Generate()
			require.NoError(t, err)
			revoke := func() { require.NoError(t, os.Remove(teamKey)) }
			restore := func() { require.NoError(t, os.WriteFile(teamKey, []byte(identity), 0o600)) }
			restore()
			event := audit.New(ctx, "a", audit.TeamUpdate, "", nil)
			require.NoError(t, ring.Rotate(ctx, "a", kms.Key(teamKey), event))
			d.storeAsEarlierRelease(t)

			revoke()
			d.start(t)
			require.NotContains(t, d.files(), private, "an upgrade does not wait for a revoked key")

			restore()
			s, _ = d.start(t)
			requireReadable(t, s)
			addSandbox(t, s, "new")
			require.NotContains(t, d.files(), private)

			revoke()
			s, _ = d.start(t)
			boxes, err := s.Sandboxes(ctx, "a", database.SandboxFilter{}, database.Page{Limit: 9})
			require.NoError(t, err)
			require.Len(t, boxes, 2)
			for _, box := range boxes {
				require.True(t, errdefs.Is(box.DecryptErr, errdefs.KeyUnavailable), box.DecryptErr)
				require.Empty(t, box.Env)
				if box.ID == "new" {
					box.DeletedAt = database.Now()
				}
				require.NoError(t, s.Commit(ctx, database.ChangeSet{Update: box}))
			}
			versions, err := s.Templates(ctx, "a", "")
			require.NoError(t, err)
			require.JSONEq(t, `{"name":"app"}`, string(versions[0].Manifest))

			restore()
			s, _ = d.start(t)
			requireReadable(t, s)
		})
	}
}

func TestEncryptionWaitsForTheEndOfARollingUpgrade(t *testing.T) {
	d := sqlite(t)
	addTeam(t, d.plain(t))
	d.storeAsEarlierRelease(t)
	d.exec(t, `INSERT INTO replicas VALUES ('old', '', 0); INSERT INTO sealing_backlog VALUES ('replica', 'old')`)
	s, _ := d.start(t)
	require.Nil(t, addSandbox(t, s, "during").Ciphertext, "the old replica may have to resume it")

	d.exec(t, `DELETE FROM replicas`)
	done, err := s.EncryptPlaintextRecords(t.Context())
	require.NoError(t, err)
	require.True(t, done)
	require.NotContains(t, d.files(), private)
	requireReadable(t, s)
}
