package keyring_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/kms"
)

// externalKey is a key file that a test can take away and put back.
type externalKey struct{ path, content string }

func newExternalKey(t *testing.T) externalKey {
	t.Helper()
	content, err := kms.Generate()
	require.NoError(t, err)
	k := externalKey{path: filepath.Join(t.TempDir(), "team.key"), content: content}
	k.restore(t)
	return k
}

func (k externalKey) revoke(t *testing.T) {
	t.Helper()
	require.NoError(t, os.Remove(k.path))
}

func (k externalKey) restore(t *testing.T) {
	t.Helper()
	require.NoError(t, os.WriteFile(k.path, []byte(k.content), 0o600))
}

func rotate(t *testing.T, ring *keyring.Ring, path string) error {
	t.Helper()
	return ring.Rotate(t.Context(), "a", kms.Key(path), audit.New(t.Context(), "a", audit.TeamUpdate, "", nil))
}

func encrypt(t *testing.T, ring *keyring.Ring) []byte {
	t.Helper()
	ciphertext, err := ring.Encrypt(t.Context(), "a", keyring.Secrets, []byte(private), "label")
	require.NoError(t, err)
	return ciphertext
}

func requireDecrypts(t *testing.T, ring *keyring.Ring, ciphertext []byte) {
	t.Helper()
	plaintext, err := ring.Decrypt(t.Context(), ciphertext, "label")
	require.NoError(t, err)
	require.Equal(t, private, string(plaintext))
}

func TestACiphertextNeedsItsLabelAndItsKey(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	db, ring := sqlite(t).start(t)
	addTeam(t, db)
	ciphertext := encrypt(t, ring)
	require.NotContains(t, string(ciphertext), private)
	requireDecrypts(t, ring, ciphertext)

	_, err := ring.Decrypt(ctx, ciphertext, "another label")
	require.ErrorIs(t, err, keyring.ErrDamaged)
	laterFormat := append([]byte{9}, ciphertext[1:]...)
	for _, damaged := range [][]byte{nil, ciphertext[:len(ciphertext)-1], ciphertext[:30], laterFormat} {
		_, err = ring.Decrypt(ctx, damaged, "label")
		require.ErrorIs(t, err, keyring.ErrDamaged)
	}

	require.NoError(t, db.DeleteTeam(ctx, "a"))
	_, err = ring.Decrypt(ctx, ciphertext, "label")
	require.ErrorIs(t, err, database.ErrNotFound)
}

func TestConcurrentCallersGetTheSameNewKey(t *testing.T) {
	t.Parallel()
	_, ring := sqlite(t).start(t)
	secrets := make([][]byte, 8)
	var callers sync.WaitGroup
	for i := range secrets {
		callers.Go(func() {
			var err error
			_, secrets[i], err = ring.LineageKey(t.Context(), "a", "lineage")
			assert.NoError(t, err)
		})
	}
	callers.Wait()

	_, other, err := ring.LineageKey(t.Context(), "a", "another lineage")
	require.NoError(t, err)
	for _, secret := range secrets {
		require.Equal(t, secrets[0], secret)
		require.NotEqual(t, other, secret)
	}
}

func TestADatabaseAcceptsOnlyItsOwnMasterKey(t *testing.T) {
	t.Parallel()
	home := sqlite(t)
	home.start(t)
	other := sqlite(t)
	other.start(t)
	malformed := filepath.Join(t.TempDir(), "malformed")
	require.NoError(t, os.WriteFile(malformed, []byte("paddock-master-key-1:00"), 0o600))
	missing := filepath.Join(t.TempDir(), "missing")

	for path, want := range map[string]string{
		other.master: "is not the master key of this database",
		malformed:    "64 hexadecimal digits",
		missing:      "cannot use the master key",
	} {
		_, err := keyring.Load(t.Context(), home.openWithoutKey(t), path)
		require.ErrorContains(t, err, want)
	}
	require.NoFileExists(t, missing)

	derive := func(path, purpose string) []byte {
		derived, err := keyring.Derive(path, purpose)
		require.NoError(t, err)
		return derived
	}
	require.Equal(t, derive(home.master, "a"), derive(home.master, "a"))
	require.NotEqual(t, derive(home.master, "a"), derive(home.master, "b"))
	require.NotEqual(t, derive(home.master, "a"), derive(other.master, "a"))
}

func TestDataOutlivesRotations(t *testing.T) {
	t.Parallel()
	home := sqlite(t)
	db, ring := home.start(t)
	addTeam(t, db)
	ciphertext := encrypt(t, ring)
	external := newExternalKey(t)

	err := rotate(t, ring, external.path+".missing")
	require.True(t, errdefs.Is(err, errdefs.Invalid), err)
	require.NoError(t, rotate(t, ring, external.path))
	_, restarted := home.start(t)
	requireDecrypts(t, restarted, ciphertext)

	require.NoError(t, rotate(t, ring, ""))
	external.revoke(t)
	_, restarted = home.start(t)
	requireDecrypts(t, restarted, ciphertext)
}

func TestARevokedKeyIsForgottenAfterThreeChecks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const interval = time.Minute
		db, ring := sqlite(t).start(t)
		addTeam(t, db)
		external := newExternalKey(t)
		require.NoError(t, rotate(t, ring, external.path))
		ciphertext := encrypt(t, ring)
		work, endWork := ring.UntilRevoked(t.Context(), "a")
		defer endWork()

		var revocations atomic.Int64
		go ring.Watch(t.Context(), interval, func(ctx context.Context, team string, _ error) {
			revocations.Add(1)
			assert.Error(t, ring.CheckKey(team))
			_, err := ring.Decrypt(ctx, ciphertext, "label")
			assert.NoError(t, err, "the team's sandboxes can still be saved")
		})
		time.Sleep(interval / 2)

		external.revoke(t)
		time.Sleep(2 * interval)
		require.NoError(t, ring.CheckKey("a"))
		require.Zero(t, revocations.Load())

		time.Sleep(interval)
		require.EqualValues(t, 1, revocations.Load())
		_, err := ring.Decrypt(t.Context(), ciphertext, "label")
		for _, err := range []error{err, ring.CheckKey("a"), context.Cause(work)} {
			require.True(t, errdefs.Is(err, errdefs.KeyUnavailable), err)
		}

		external.restore(t)
		time.Sleep(interval)
		require.NoError(t, ring.CheckKey("a"))
		requireDecrypts(t, ring, ciphertext)
		laterWork, endLaterWork := ring.UntilRevoked(t.Context(), "a")
		defer endLaterWork()
		synctest.Wait()
		require.NoError(t, laterWork.Err())
	})
}
