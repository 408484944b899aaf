package keyring

import (
	"context"
	"crypto/hkdf"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/chacha20poly1305"

	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// masterKeyPrefix comes before the hexadecimal digits in the master key's file, and gives the format's version.
const masterKeyPrefix = "paddock-master-key-1:"

// proofSecret names a server secret whose only use is to show whether a master key is the database's.
const proofSecret = "proof"

// Load returns the ring for the master key in a file, and has the database encrypt users' variables with that ring.
// It creates the file only for a database that has never had a master key.
func Load(ctx context.Context, db Database, path string) (*Ring, error) {
	_, err := db.LatestWrappedKey(ctx, server, proofSecret)
	isNewDatabase := errors.Is(err, database.ErrNotFound)
	if err != nil && !isNewDatabase {
		return nil, err
	}

	text, err := textfile.Read(path)
	if isNewDatabase && errors.Is(err, fs.ErrNotExist) {
		text = masterKeyPrefix + hex.EncodeToString(randomBytes(chacha20poly1305.KeySize)) + "\n"
		err = createDurably(path, text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the master key, which encrypts the database's secrets: %w; "+
			"restore the file, or give its path with --master-key", err)
	}
	secret, err := parseMasterKey(path, text)
	if err != nil {
		return nil, err
	}

	r := &Ring{db: db, master: key{secret: secret}, teams: map[string]*teamState{}, recordKeys: map[string]key{}}
	if _, err := r.ServerSecret(ctx, proofSecret, NewSecret); err != nil {
		return nil, fmt.Errorf("%s is not the master key of this database (%w); restore the original key", path, err)
	}
	if err := db.UseCipher(ctx, r); err != nil {
		return nil, err
	}
	r.encryptPlaintext(ctx)
	return r, nil
}

// Derive returns a key for one purpose from the master key in a file. Every process that has the file gets the same
// key, without a database.
func Derive(path, purpose string) ([]byte, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the master key: %w; give its path with --master-key", err)
	}
	secret, err := parseMasterKey(path, text)
	if err != nil {
		return nil, err
	}

	derived, err := hkdf.Key(sha256.New, secret, nil, "paddock "+purpose, chacha20poly1305.KeySize)
	if err != nil {
		return nil, fmt.Errorf("derive the key %q: %w", purpose, err)
	}
	return derived, nil
}

func parseMasterKey(path, text string) ([]byte, error) {
	digits, hasPrefix := strings.CutPrefix(strings.TrimSpace(text), masterKeyPrefix)
	secret, err := hex.DecodeString(digits)
	if !hasPrefix || err != nil || len(secret) != chacha20poly1305.KeySize {
		return nil, fmt.Errorf("%s is not a master key, which is %q and 64 hexadecimal digits; restore it from a backup",
			path, masterKeyPrefix)
	}
	return secret, nil
}

// createDurably has a whole file on disk when it returns, so that nothing is ever encrypted with a key that a crash
// could lose. It fails if the file exists.
func createDurably(path, text string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer dir.Close()

	temp, err := os.CreateTemp(dir.Name(), ".master-")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, writeErr := temp.WriteString(text)
	if err := errors.Join(writeErr, temp.Sync(), temp.Close()); err != nil {
		return err
	}

	// Unlike a rename, a link does not replace a key that another process has just created.
	if err := os.Link(temp.Name(), path); err != nil {
		return err
	}
	return dir.Sync()
}
