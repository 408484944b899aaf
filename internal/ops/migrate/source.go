package migrate

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/control/keyring"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	databaseFile = "paddock.db"
	// auditKeyPurpose names the key that signs the audit log. It is created once for an installation, so it identifies
	// the installation.
	auditKeyPurpose = "audit key"
)

// Home locates a single host's installation.
type Home struct {
	Dir string
	// Storage and MasterKey are the server's settings of those names. If empty, they default to paths in Dir.
	Storage, MasterKey string
}

// Source is a stopped installation that is ready to be moved. No server can start in its home until Close is called.
type Source struct {
	Home

	lock *os.File
	// db is a copy of the home's database in scratchDir, upgraded to the current schema.
	db         *database.DB
	scratchDir string

	teams   []*apikey.Team
	keyring *keyring.Ring
	// installationID is what the label of the installation's chunk store says.
	installationID string
	// bucket holds the home's chunk store. It is opened only if there is something to copy.
	bucket blob.Bucket
}

// Open locks an installation. It refuses one that has any state that a move would leave behind.
func Open(ctx context.Context, home Home) (_ *Source, err error) {
	home.Storage = cmp.Or(home.Storage, filepath.Join(home.Dir, "store"))
	home.MasterKey = cmp.Or(home.MasterKey, filepath.Join(home.Dir, "master.key"))
	s := &Source{Home: home}
	defer func() {
		if err != nil {
			s.Close()
		}
	}()
	if err := s.lockHome(); err != nil {
		return nil, err
	}
	if err := s.openDatabase(ctx); err != nil {
		return nil, err
	}
	if err := s.loadKeys(ctx); err != nil {
		return nil, err
	}
	if err := s.checkStopped(ctx); err != nil {
		return nil, err
	}
	if err := s.checkVolumes(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// Close removes the copy of the database, and unlocks the home.
func (s *Source) Close() {
	if s.db != nil {
		_ = s.db.Close()
	}
	// If Open failed early, the path is empty and the file is nil, and both calls are harmless.
	_ = os.RemoveAll(s.scratchDir)
	_ = s.lock.Close()
}

// lockHome takes a shared lock on the byte that a running server locks exclusively.
func (s *Source) lockHome() error {
	if _, err := os.Stat(filepath.Join(s.Dir, databaseFile)); errors.Is(err, fs.ErrNotExist) {
		return errdefs.New(errdefs.NotFound, "there is no installation in %s", s.Dir).
			WithHint("give the server's home directory with --home")
	}

	var err error
	s.lock, err = os.OpenFile(filepath.Join(s.Dir, paddock.ServerFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return fmt.Errorf("%w; run this command as the server's user", err)
	}

	err = unix.FcntlFlock(s.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
	if errors.Is(err, unix.EAGAIN) {
		return errdefs.New(errdefs.Conflict, "a server is running in %s", s.Dir).
			WithHint("run `paddock shutdown`, which pauses its sandboxes and stops it")
	}
	if err != nil {
		return fmt.Errorf("lock the home directory: %w", err)
	}
	return nil
}

// openDatabase opens a copy, because opening the original would change it: SQLite would merge its write-ahead log, and
// the schema might be upgraded.
func (s *Source) openDatabase(ctx context.Context) error {
	if err := s.copyDatabase(); err != nil {
		return fmt.Errorf("cannot make a temporary copy of the database: %w; set TMPDIR to put it elsewhere", err)
	}

	var err error
	s.db, err = database.OpenSQLite(ctx, filepath.Join(s.scratchDir, databaseFile))
	if err != nil {
		// The outer error names the copy, which would mean nothing to the user.
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		return fmt.Errorf("cannot use the database in %s: %w", s.Dir, err)
	}

	s.teams, err = s.db.Teams(ctx, database.Page{Limit: math.MaxInt32})
	if err != nil {
		return fmt.Errorf("list the teams: %w", err)
	}
	return nil
}

func (s *Source) copyDatabase() error {
	var err error
	s.scratchDir, err = os.MkdirTemp("", "paddock-migrate-")
	if err != nil {
		return err
	}
	if err := s.copyToScratch(databaseFile); err != nil {
		return err
	}

	// Only a server that was killed leaves a write-ahead log.
	const logFile = databaseFile + "-wal"
	if _, err := os.Stat(filepath.Join(s.Dir, logFile)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.copyToScratch(logFile)
}

func (s *Source) copyToScratch(name string) error {
	from, err := os.Open(filepath.Join(s.Dir, name))
	if err != nil {
		return err
	}
	defer from.Close()

	to, err := os.Create(filepath.Join(s.scratchDir, name))
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// loadKeys proves that the master key is the right one, before the user is told to give it to the cluster.
func (s *Source) loadKeys(ctx context.Context) error {
	// Loading the keyring might create a master key that is missing.
	if _, err := os.Stat(s.MasterKey); err != nil {
		return fmt.Errorf("cannot use the master key: %w; restore it, or give its path with --master-key", err)
	}

	var err error
	s.keyring, err = keyring.Load(ctx, s.db, s.MasterKey)
	if err != nil {
		return err
	}

	refuseToCreate := func() ([]byte, error) {
		return nil, errdefs.New(errdefs.Conflict, "the installation has no audit key yet").WithHint(restartHint)
	}
	keyPair, err := s.keyring.ServerSecret(ctx, auditKeyPurpose, refuseToCreate)
	if err != nil {
		return err
	}
	_, publicKey, _ := bytes.Cut(keyPair, []byte(" "))
	s.installationID = fmt.Sprintf("%.16x", sha256.Sum256(publicKey))
	return nil
}
