package server

import (
	"bytes"
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/control/secrets"
	"github.com/paddock-run/paddock/internal/host/gateway/ca"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// storedHome is a database with the first release's schema, loaded from a dump in testdata.
// Its master key has never encrypted anything real.
type storedHome struct {
	db     *database.DB
	ring   *keyring.Ring
	log    *auditlog.Service
	caller *apikey.Key
}

func execSQL(t *testing.T, path, statements string) {
	t.Helper()
	raw, err := sql.Open("sqlite", path)
	require.NoError(t, err)
	_, err = raw.Exec(statements)
	require.NoError(t, err)
	require.NoError(t, raw.Close())
}

// releasedDatabase returns the path of a database as the first release left it.
func releasedDatabase(t *testing.T) string {
	t.Helper()
	dump, err := os.ReadFile("testdata/schema9.sql")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "db")
	execSQL(t, path, string(dump))
	return path
}

// upgradedDatabase returns the file of the release's database after its upgrade, which is too slow to repeat for
// each case of a test.
func upgradedDatabase(t *testing.T) []byte {
	t.Helper()
	path := releasedDatabase(t)
	db, err := database.OpenSQLite(t.Context(), path)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// openCopy opens a copy of a database's file, after running the SQL statements in tampering on the copy.
func openCopy(t *testing.T, content []byte, tampering string) storedHome {
	t.Helper()
	path := filepath.Join(t.TempDir(), "db")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	if tampering != "" {
		execSQL(t, path, tampering)
	}
	return openStored(t, path)
}

func openStored(t *testing.T, path string) storedHome {
	t.Helper()
	var s storedHome
	var err error
	s.db, err = database.OpenSQLite(t.Context(), path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.db.Close()) })
	s.ring, err = keyring.Load(t.Context(), s.db, "testdata/master.key")
	require.NoError(t, err)
	s.log, err = auditlog.Open(t.Context(), s.db, s.ring, &cluster.Group{})
	require.NoError(t, err)
	team, err := s.db.Team(t.Context(), "default")
	require.NoError(t, err)
	s.caller = &apikey.Key{Team: team.ID, Scopes: apikey.AllScopes}
	return s
}

func (s storedHome) reveal(t *testing.T) (string, error) {
	t.Helper()
	secret, err := s.db.Secret(t.Context(), s.caller.Team, "KEY")
	require.NoError(t, err)
	return (&secrets.Service{Ring: s.ring}).Reveal(t.Context(), secret)
}

func TestTheReleasesSecretsAndAuditLogStillOpen(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	s := openStored(t, releasedDatabase(t))
	value, err := s.reveal(t)
	require.NoError(t, err)
	require.Equal(t, "fixture-value", value)
	root, err := s.ring.ServerSecret(ctx, "root certificate", nil)
	require.NoError(t, err)
	_, err = ca.Parse(root)
	require.NoError(t, err)
	box, err := s.db.SandboxByName(ctx, s.caller.Team, "kept")
	require.NoError(t, err)
	require.Equal(t, "deny b.example/admin/*", box.Network.Rules[0].String())
	require.Len(t, box.Network.Grants, 1)
	require.Len(t, box.Ports, 1)
	require.Equal(t, 9, box.Network.Budget.Names)

	require.NoError(t, s.log.Record(ctx, audit.New(ctx, s.caller.Team, audit.TeamUpdate, "", nil)))
	var export bytes.Buffer
	require.NoError(t, s.log.Export(ctx, s.caller, "", func(line []byte) error {
		_, err := export.Write(line)
		return err
	}))
	require.Contains(t, export.String(), "語\\n")
	report, err := audit.Verify(&export, audit.Trust{Key: s.log.PublicKey})
	require.NoError(t, err)
	require.Zero(t, report.Erased)
}

const mismatch = "does not match its last checkpoint"

func TestEditingTheDatabaseGainsNothing(t *testing.T) {
	t.Parallel()
	upgraded := upgradedDatabase(t)
	_, err := openCopy(t, upgraded, `UPDATE secrets SET scope = '["elsewhere.example"]'`).reveal(t)
	require.ErrorContains(t, err, "authentication failed")

	for _, tampering := range []string{
		"DROP TRIGGER audit_events_stay; DELETE FROM audit_events WHERE sequence > 9",
		"DROP TRIGGER audit_events_stay_the_same; " +
			"UPDATE audit_events SET hashes = zeroblob(length(hashes)) WHERE sequence = 16",
	} {
		s := openCopy(t, upgraded, tampering)
		_, _, err := s.log.Checkpoint(t.Context(), s.caller, "")
		require.ErrorContains(t, err, mismatch)
	}
}

func TestVerifyingFindsAnEditedDatabase(t *testing.T) {
	t.Parallel()
	upgraded := upgradedDatabase(t)
	const unguarded = "DROP TRIGGER audit_events_stay; DROP TRIGGER audit_events_stay_the_same; "
	for _, c := range []struct{ tampering, want string }{
		{"DELETE FROM audit_events WHERE sequence > 9", mismatch},
		{"DELETE FROM audit_events WHERE sequence = 3", "it is event 4, but event 3 was expected"},
		{"DELETE FROM audit_events WHERE sequence = 16", "lost event 16"},
		{"UPDATE audit_events SET hashes = zeroblob(length(hashes)) WHERE sequence = 16", mismatch},
		{"UPDATE audit_events SET leaf = replace(leaf, '127.0.0.1', '127.0.0.2')", "at least one has been changed"},
		{"UPDATE audit_events SET leaf = 'junk' WHERE sequence = 2", "line 2"},
		{"UPDATE audit_events SET content = substr(content, 1, length(content) - 1)", "cannot be decrypted"},
	} {
		s := openCopy(t, upgraded, unguarded+c.tampering)
		verdict, err := s.log.Verify(t.Context(), s.caller, "", "")
		require.NoError(t, err, c.tampering)
		require.Contains(t, verdict.Error, c.want, c.tampering)
		require.False(t, verdict.Verified, c.tampering)
		require.Empty(t, verdict.Checkpoint, c.tampering)
	}
}

func TestALaterCheckpointFindsARollback(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	upgraded := upgradedDatabase(t)
	live := openCopy(t, upgraded, "")
	restored := openCopy(t, upgraded, "")
	require.NoError(t, live.log.Record(ctx, audit.New(ctx, live.caller.Team, audit.TeamUpdate, "", nil)))
	later, err := live.log.Verify(ctx, live.caller, "", "")
	require.NoError(t, err)
	require.True(t, later.Verified, later.Error)
	verdict, err := restored.log.Verify(ctx, restored.caller, "", later.Checkpoint)
	require.NoError(t, err)
	require.Contains(t, verdict.Error, "its last events have been removed")
}
