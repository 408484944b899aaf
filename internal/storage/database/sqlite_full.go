package database

import (
	"errors"

	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

const (
	// ballastSuffix follows the database's path, as the suffixes of SQLite's own side files do.
	ballastSuffix = "-ballast"
	// ballastStep is enough for an ordinary transaction. Another program may take whatever that leaves of it.
	ballastStep = 64 << 10
	// startSpace is enough for SQLite's side files and for what a server writes when it starts.
	startSpace = 512 << 10
)

// Ballast returns the space that is set aside for when the database's disk is full. It is nil for PostgreSQL.
func (s *DB) Ballast() *diskspace.Ballast {
	if d, ok := s.dialect.(*sqliteDialect); ok {
		return d.ballast
	}
	return nil
}

// openBallast also makes the room to start on a full disk, since nothing can be deleted without a server.
func openBallast(database string) (*diskspace.Ballast, error) {
	ballast, err := diskspace.OpenBallast(database + ballastSuffix)
	if err != nil {
		return nil, err
	}
	level, err := diskspace.Reserve(0).Measure(database)
	if err == nil && level.Free < startSpace {
		defer ballast.Reclaiming()()
		ballast.Release(startSpace)
	}
	return ballast, nil
}

func isDiskFull(err error) bool {
	e, ok := errors.AsType[*sqlite.Error](err)
	return ok && (e.Code() == sqlite3.SQLITE_FULL || e.Code() == sqlite3.SQLITE_IOERR_SHMSIZE)
}
