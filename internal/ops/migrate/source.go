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
	// auditKey is the purpose of a secret that is made once for an installation.
	auditKey = "audit key"
)

// Home is where a single host's installation is.
type Home struct {
	Dir string
	// Storage and MasterKey are the server's settings, and are empty for those in Dir.
	Storage, MasterKey string
}

// Source is an installation at rest. No server can start in its home until it is closed.
type Source struct {
	Home

	// Store is a scratch copy of the records, at today's schema.
	Store *database.DB

	ring    *keyring.Ring
	bucket  blob.Bucket
	teams   []*apikey.Team
	lock    *os.File
	scratch string
	// owner is what the label of the installation's storage says.
	owner string
}

// Open refuses an installation that has anything which would be left behind.
func Open(ctx context.Context, home Home) (*Source, error) {
	home.Storage = cmp.Or(home.Storage, filepath.Join(home.Dir, "store"))
	home.MasterKey = cmp.Or(home.MasterKey, filepath.Join(home.Dir, "master.key"))
	s := &Source{Home: home}
	for _, step := range []func(context.Context) error{s.hold, s.openRecords, s.openKeys, s.checkAtRest, s.checkVolumes} {
		if err := step(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close removes the scratch copy, and lets go of the home.
func (s *Source) Close() {
	if s.Store != nil {
		_ = s.Store.Close()
	}
	_ = os.RemoveAll(s.scratch)
	_ = s.lock.Close() // each is harmless on what was never made
}

// hold shares the byte that a server must have to itself.
func (s *Source) hold(context.Context) error {
	_, err := os.Stat(filepath.Join(s.Dir, databaseFile))
	if errors.Is(err, fs.ErrNotExist) {
		return errdefs.New(errdefs.NotFound, "there is no installation in %s", s.Dir).WithHint("name the server's home with --home")
	} else if s.lock, err = os.OpenFile(filepath.Join(s.Dir, paddock.ServerFile), os.O_RDONLY|os.O_CREATE, 0o600); err != nil {
		return fmt.Errorf("%w; run this as the server's user", err)
	}
	err = unix.FcntlFlock(s.lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_RDLCK, Len: 1})
	if errors.Is(err, unix.EAGAIN) {
		return errdefs.New(errdefs.Conflict, "a server is running in %s", s.Dir).WithHint("`paddock shutdown` pauses its sandboxes and ends it")
	}
	return err
}

// openRecords opens a copy, since SQLite would fold in its log, and the schema may need an upgrade.
func (s *Source) openRecords(ctx context.Context) (err error) {
	if s.scratch, err = os.MkdirTemp("", "paddock-migrate-"); err == nil {
		err = s.copyFile(databaseFile)
	}
	if _, missing := os.Stat(filepath.Join(s.Dir, databaseFile+"-wal")); err == nil && !errors.Is(missing, fs.ErrNotExist) {
		err = s.copyFile(databaseFile + "-wal")
	}
	if err != nil {
		return fmt.Errorf("cannot make a scratch copy of the records: %w; TMPDIR says where it goes", err)
	}
	if s.Store, err = database.OpenSQLite(ctx, filepath.Join(s.scratch, databaseFile)); err != nil {
		return fmt.Errorf("cannot use the records in %s: %w", s.Dir, cmp.Or(errors.Unwrap(err), err))
	}
	s.teams, err = s.Store.Teams(ctx, database.Page{Limit: math.MaxInt32})
	return err
}

func (s *Source) copyFile(name string) error {
	from, err := os.Open(filepath.Join(s.Dir, name))
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := os.Create(filepath.Join(s.scratch, name))
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	return errors.Join(err, to.Close())
}

// openKeys shows that the master key is the right one, before the user is told to hand it on.
func (s *Source) openKeys(ctx context.Context) (err error) {
	if _, err := os.Stat(s.MasterKey); err != nil { // else the ring may make one
		return fmt.Errorf("cannot use the master key: %w; restore it, or name it with --master-key", err)
	}
	if s.ring, err = keyring.Load(ctx, s.Store, s.MasterKey); err != nil {
		return err
	}
	pair, err := s.ring.ServerSecret(ctx, auditKey, func() ([]byte, error) {
		return nil, errdefs.New(errdefs.Conflict, "the home has no audit key yet").WithHint(settle)
	})
	_, public, _ := bytes.Cut(pair, []byte(" "))
	s.owner = fmt.Sprintf("%.16x", sha256.Sum256(public))
	return err
}
