package database

import "github.com/paddock-run/paddock/internal/sys/diskspace"

// Deleting things takes writes to the database. So that a user can still free space on a full disk, a ballast file
// beside the database sets some space aside.

const (
	// ballastSuffix is appended to the database's path, like the suffixes of SQLite's own side files.
	ballastSuffix = "-ballast"
	// ballastStep is how much space is released at a time, and is enough for an ordinary transaction.
	// It is small because another program may take whatever the transaction leaves.
	ballastStep = 64 << 10
	// startupSpace is enough for SQLite's side files and for what the server writes when it starts.
	startupSpace = 512 << 10
)

// Ballast returns the space that is set aside for when the database's disk is full. It is nil for PostgreSQL.
func (db *DB) Ballast() *diskspace.Ballast {
	if d, ok := db.dialect.(*sqliteDialect); ok {
		return d.ballast
	}
	return nil
}

// openBallast opens the ballast of the database at a path. If the disk is full, it releases enough space for the server
// to start, since nothing can be deleted without a server.
func openBallast(path string) (*diskspace.Ballast, error) {
	ballast, err := diskspace.OpenBallast(path + ballastSuffix)
	if err != nil {
		return nil, err
	}

	level, err := diskspace.Reserve(0).Measure(path)
	if err == nil && level.Free < startupSpace {
		done := ballast.Reclaiming()
		ballast.Release(startupSpace)
		done()
	}
	return ballast, nil
}
