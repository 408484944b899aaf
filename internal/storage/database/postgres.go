package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/singleflight"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/keylock"
)

// postgresDialect is the dialect of a database that several processes write to at once.
type postgresDialect struct {
	// Each kind of call has its own pool of connections, so that no call waits behind calls of another kind.
	reader           *sql.DB
	writer           *sql.DB
	singleStatements *sql.DB
	heartbeats       *sql.DB
	fencer           *sql.DB

	// localLocks queues this process's writes by lock name before they take a connection. Otherwise the writes of one
	// busy team could take every connection just to wait for each other.
	localLocks keylock.Map
	probes     singleflight.Group
}

// postgresWriters is how many ordinary transactions may be open at once.
const postgresWriters = 8

// The settings that a connection can start with.
const (
	// commonSettings make a process that freezes or loses its network during a write lose its locks. They also turn off
	// JIT compilation and parallel workers, which cost more than our short queries do.
	commonSettings = `SET idle_in_transaction_session_timeout = '5s';
		SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
		SET default_transaction_isolation = 'read committed'; SET standard_conforming_strings = on;
		SET jit = off; SET max_parallel_workers_per_gather = 0; SET random_page_cost = 1.1;`
	// tracksCommands turns off the trigger that writes the commands table for replicas of the first release.
	tracksCommands   = `SET paddock.tracks_commands = on;`
	statementTimeout = `SET statement_timeout = '2min';`
	// customPlans is for lists, whose best plan depends on how rare the values in the filter are.
	customPlans = `SET plan_cache_mode = force_custom_plan;`
	// indexScansOnly is for writes, which find their rows by key. Their plans are cached, and a plan that was made while
	// a table was small must still do when the table is large.
	indexScansOnly = `SET enable_seqscan = off;`
	asyncCommit    = `SET synchronous_commit = off;`
	// syncCommit leaves a stronger setting in place, such as one that waits for a standby.
	syncCommit = `SELECT set_config('synchronous_commit', 'on', FALSE)
		WHERE current_setting('synchronous_commit') = 'off';`
)

// OpenPostgres opens a PostgreSQL database, and brings its schema up to date. It uses up to 21 connections, each of
// which must be a session of its own: a pooler in transaction mode will not do.
func OpenPostgres(ctx context.Context, url string) (*DB, error) {
	config, err := parsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	d := &postgresDialect{
		reader:           newPool(config, 6, statementTimeout+customPlans),
		writer:           newPool(config, postgresWriters, statementTimeout+indexScansOnly+syncCommit),
		singleStatements: newPool(config, 3, statementTimeout+indexScansOnly+asyncCommit),
		heartbeats:       newPool(config, 3, statementTimeout+asyncCommit),
		fencer:           newPool(config, 1, statementTimeout+syncCommit),
	}

	if err := d.run(ctx, func(ctx context.Context) error { return migratePostgres(ctx, config) }); err != nil {
		err = fmt.Errorf("cannot open the database %s on %s: %w", config.Database, config.Host, err)
		return nil, errors.Join(err, d.close())
	}
	return newDB(d, d.reader, d.heartbeats), nil
}

func parsePostgresURL(url string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil || url == "" || hasSpilledPassword(config) {
		// The parser's error is not passed on, because it quotes the URL with its password.
		return nil, errdefs.New(errdefs.Invalid, "the database URL is not valid, or names a file that cannot be read").
			WithHint("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, " +
				"with %%XX for each special character in the password")
	}

	config.DialFunc = postgresDialer.DialContext
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "paddock"
	}
	// A standby is refused because its reads may lag. If the URL has several hosts, pgx then tries the next.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return config, nil
}

// hasSpilledPassword reports whether an unescaped character has made part of the password be parsed as another part of
// the URL. Error messages show those other parts.
func hasSpilledPassword(config *pgx.ConnConfig) bool {
	for name := range config.RuntimeParams {
		if strings.Contains(name, "@") {
			return true
		}
	}
	return strings.Contains(config.Host, "@") || strings.Contains(config.Database, "@")
}

func newPool(config *pgx.ConnConfig, size int, settings string) *sql.DB {
	settings = commonSettings + tracksCommands + settings
	pool := sql.OpenDB(pgConnector{Connector: stdlib.GetConnector(*config), settings: settings})
	pool.SetMaxOpenConns(size)
	pool.SetMaxIdleConns(size)
	pool.SetConnMaxIdleTime(5 * time.Minute)
	return pool
}

// migratePostgres excludes other replicas with a session lock, which is released when its one connection is closed.
func migratePostgres(ctx context.Context, config *pgx.ConnConfig) error {
	pool := newPool(config, 1, syncCommit)
	defer pool.Close()

	const lockAndReadEncoding = `SELECT current_setting('server_encoding') FROM pg_advisory_lock($1)`
	var encoding string
	if err := queryRow(ctx, pool, lockAndReadEncoding, advisoryKey("schema"))(&encoding); err != nil {
		return err
	}
	if encoding != "UTF8" {
		return errdefs.New(errdefs.Invalid, "the database's encoding is %s", encoding).
			WithHint("create it with ENCODING 'UTF8'")
	}
	return migrate(ctx, pool, goose.DialectPostgres, "postgres")
}

func (d *postgresDialect) scrub(ctx context.Context) error {
	if err := exec(ctx, d.writer, `VACUUM (FULL, ANALYZE) sandboxes, templates, builds`); err != nil {
		return err
	}
	// The planner's statistics quote rows too. PostgreSQL skips this table unless our role owns the database.
	return exec(ctx, d.writer, `VACUUM FULL pg_statistic`)
}

func (d *postgresDialect) close() error {
	return errors.Join(
		d.reader.Close(), d.writer.Close(), d.singleStatements.Close(), d.heartbeats.Close(), d.fencer.Close())
}
