package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"golang.org/x/sync/singleflight"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// postgres is the dialect of a database that several processes write at once.
type postgres struct {
	// Each kind of call has connections of its own, so that none waits behind another kind.
	reader, writer, singles, pulse, deposer *sql.DB

	gates  gates
	probes singleflight.Group
}

// writers is how many transactions may be open at once.
const writers = 8

// Settings of a connection.
const (
	// A process that freezes in mid-write loses its locks. And our queries are too short to repay compiling or workers.
	always = `SET idle_in_transaction_session_timeout = '5s'; SET default_transaction_isolation = 'read committed';
		SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
		SET jit = off; SET max_parallel_workers_per_gather = 0; SET random_page_cost = 1.1; SET standard_conforming_strings = on;`
	bounded = `SET statement_timeout = '2min';`
	// A list's best plan depends on how rare its filter is.
	choosy = `SET plan_cache_mode = force_custom_plan;`
	// A write goes by keys. Its plan is kept, and one that was made for a small table must do for a large one.
	keyed = `SET enable_seqscan = off;`
	hasty = `SET synchronous_commit = off;`
	// It keeps a stronger setting, such as one that waits for a standby.
	durable = `SELECT set_config('synchronous_commit', 'on', FALSE) WHERE current_setting('synchronous_commit') = 'off';`
)

// OpenPostgres opens a database, and makes its tables if it has none. It uses up to 21 connections, each of which must be a session of its own.
func OpenPostgres(ctx context.Context, url string) (*DB, error) {
	config, err := parsePostgresURL(url)
	if err != nil {
		return nil, err
	}
	d := &postgres{
		reader: pool(config, 6, bounded+choosy), writer: pool(config, writers, bounded+keyed+durable), singles: pool(config, 3, bounded+keyed+hasty),
		pulse: pool(config, 3, bounded+hasty), deposer: pool(config, 1, bounded+durable),
	}
	if err := d.attend(ctx, func(ctx context.Context) error { return migratePostgres(ctx, config) }); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot open the database %s on %s: %w", config.Database, config.Host, err), d.close())
	}
	return &DB{dialect: d, reader: d.reader, pulse: d.pulse, queues: &queues{}, replicasUpgraded: &atomic.Bool{}}, nil
}

func parsePostgresURL(url string) (*pgx.ConnConfig, error) {
	// The parser's error is left out, since it quotes the URL.
	config, err := pgx.ParseConfig(url)
	// A password with a character that should have been escaped spills into the other parts, which errors show.
	if err != nil || url == "" || strings.Contains(fmt.Sprint(config.Host, config.Database, slices.Collect(maps.Keys(config.RuntimeParams))), "@") {
		return nil, errdefs.New(errdefs.Invalid, "the database's URL cannot be read, or names a file that cannot").
			WithHint("write it as postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %%XX for each special character in the password")
	}
	config.DialFunc = dialer.DialContext
	config.RuntimeParams["client_encoding"] = "UTF8"
	if config.RuntimeParams["application_name"] == "" {
		config.RuntimeParams["application_name"] = "paddock"
	}
	// A standby's reads may lag, and a URL with several hosts is then tried until it gives the primary.
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	return config, nil
}

func pool(config *pgx.ConnConfig, size int, settings string) *sql.DB {
	db := sql.OpenDB(connector{Connector: stdlib.GetConnector(*config), settings: always + settings})
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	db.SetConnMaxIdleTime(5 * time.Minute)
	return db
}

// migratePostgres takes turns with other replicas, by a lock that lasts as long as its one connection.
func migratePostgres(ctx context.Context, config *pgx.ConnConfig) error {
	db := pool(config, 1, durable)
	defer db.Close()
	var encoding string
	if err := db.QueryRowContext(ctx, `SELECT current_setting('server_encoding') FROM pg_advisory_lock($1)`, lockKey("schema")).Scan(&encoding); err != nil {
		return err
	} else if encoding != "UTF8" {
		return errdefs.New(errdefs.Invalid, "the database's encoding is %s", encoding).WithHint("create it with ENCODING 'UTF8'")
	}
	return migrate(ctx, db, goose.DialectPostgres, "postgres")
}

func (d *postgres) close() error {
	return errors.Join(d.reader.Close(), d.writer.Close(), d.singles.Close(), d.pulse.Close(), d.deposer.Close())
}
