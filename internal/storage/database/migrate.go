package database

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"io/fs"

	"github.com/pressly/goose/v3"
)

//go:embed migrations
var migrations embed.FS

// firstSchema is the schema version of the first release, and the number of the migration that creates the tables.
const firstSchema = 9

// migrate brings the schema up to date with the migrations in a subdirectory of migrations.
func migrate(ctx context.Context, pool *sql.DB, dialect goose.Dialect, dir string) error {
	files, err := fs.Sub(migrations, "migrations/"+dir)
	if err != nil {
		return fmt.Errorf("find the migrations: %w", err)
	}
	provider, err := goose.NewProvider(dialect, pool, files)
	if err != nil {
		return fmt.Errorf("load the migrations: %w", err)
	}

	current, latest, err := provider.GetVersions(ctx)
	if err != nil {
		return fmt.Errorf("read the schema's version: %w", err)
	}
	if current > latest {
		return fmt.Errorf("its schema is version %d, but this release supports only up to %d; "+
			"run the later release that wrote it", current, latest)
	}
	if current > 0 && current < firstSchema {
		return fmt.Errorf("its schema is version %d, which is older than the first release of Paddock; "+
			"start that release once to upgrade it to version %d, or use a new home", current, firstSchema)
	}

	if _, err := provider.Up(ctx); err != nil {
		return fmt.Errorf("migrate the schema: %w", err)
	}
	return nil
}
