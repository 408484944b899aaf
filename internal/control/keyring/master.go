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

// masterPrefix comes before the key's hexadecimal digits, and names the format's version.
const masterPrefix = "paddock-master-key-1:"

// Load returns the ring of a master key's file. It makes that file only for a
// database that has never sealed anything. From then on the database encrypts users' variables with the ring.
func Load(ctx context.Context, db Database, name string) (*Ring, error) {
	_, err := db.LatestWrappedKey(ctx, "", string(proof))
	fresh := errors.Is(err, database.ErrNotFound)
	if err != nil && !fresh {
		return nil, err
	}
	text, err := textfile.Read(name)
	if fresh && errors.Is(err, fs.ErrNotExist) {
		text = masterPrefix + hex.EncodeToString(random(chacha20poly1305.KeySize)) + "\n"
		err = writeDurably(name, text)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot use the master key, which the database's secrets are sealed by: %w; restore it, or name it with --master-key", err)
	}
	secret, err := parseMaster(name, text)
	if err != nil {
		return nil, err
	}
	r := &Ring{store: db, master: key{secret: secret}, loans: map[string]*loan{}, recordKeys: map[string]key{}}
	if _, err := r.ServerSecret(ctx, string(proof), NewSecret); err != nil {
		return nil, fmt.Errorf("%s is not the master key of this database (%w); restore the one that is", name, err)
	}
	if err := db.UseCipher(ctx, r); err != nil {
		return nil, err
	}
	r.sealEarlierRecords(ctx)
	return r, nil
}

func parseMaster(name, text string) ([]byte, error) {
	digits, ok := strings.CutPrefix(strings.TrimSpace(text), masterPrefix)
	secret, err := hex.DecodeString(digits)
	if !ok || err != nil || len(secret) != chacha20poly1305.KeySize {
		return nil, fmt.Errorf("%s is not %s and 64 hexadecimal digits; restore it from a backup", name, masterPrefix)
	}
	return secret, nil
}

// Derive returns a key for one purpose, which all who have a master key's file agree on with no database.
func Derive(name, purpose string) ([]byte, error) {
	text, err := textfile.Read(name)
	if err != nil {
		return nil, fmt.Errorf("cannot use the master key: %w; name its file with --master-key", err)
	}
	secret, err := parseMaster(name, text)
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, secret, nil, "paddock "+purpose, chacha20poly1305.KeySize)
}

// writeDurably has the key on disk, whole, before anything is sealed by it.
func writeDurably(name, text string) error {
	dir, err := os.Open(filepath.Dir(name))
	if err != nil {
		return err
	}
	defer dir.Close()
	f, err := os.CreateTemp(dir.Name(), ".master-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.WriteString(text)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return errors.Join(os.Link(f.Name(), name), dir.Sync())
}
