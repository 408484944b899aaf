-- +goose Up
-- JSON, with all that no query looks at.
ALTER TABLE teams ADD COLUMN settings TEXT NOT NULL DEFAULT '{}';
ALTER TABLE api_keys ADD COLUMN ceilings TEXT NOT NULL DEFAULT 'null';
CREATE INDEX sandboxes_by_runner ON sandboxes (runner_id);

-- Keys that encrypt, each sealed by the one above it. The owner is a team, or '' for the server.
CREATE TABLE sealers (
    id      TEXT PRIMARY KEY,
    owner   TEXT NOT NULL,
    purpose TEXT NOT NULL,
    version BIGINT NOT NULL,
    sealed  BLOB NOT NULL,
    UNIQUE (owner, purpose, version)
);

CREATE TABLE secrets (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    header     TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    UNIQUE (team_id, name)
);

CREATE TABLE webhooks (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    url        TEXT NOT NULL,
    events     TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    -- The sequence of the last event that has been dealt with.
    position   BIGINT NOT NULL,
    failures   BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- A log outlives its team. leaf is the event, and the columns before it are copies for queries.
CREATE TABLE audit_events (
    team_id    TEXT NOT NULL,
    sequence   BIGINT NOT NULL,
    time       BIGINT NOT NULL,
    type       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    actor      TEXT NOT NULL,
    outcome    TEXT NOT NULL,
    once       TEXT NOT NULL,
    leaf       TEXT NOT NULL,
    -- The hash of the leaf, and of each subtree that it completes.
    hashes     BLOB NOT NULL,
    content    BLOB,
    PRIMARY KEY (team_id, sequence)
);
CREATE INDEX audit_events_by_sandbox ON audit_events (sandbox_id, sequence) WHERE sandbox_id <> '';
CREATE UNIQUE INDEX audit_events_once ON audit_events (once) WHERE once <> '';

-- +goose StatementBegin
CREATE TRIGGER audit_events_stay BEFORE DELETE ON audit_events
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- +goose StatementEnd
-- +goose StatementBegin
CREATE TRIGGER audit_events_stay_the_same
BEFORE UPDATE OF team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes ON audit_events
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
-- +goose StatementEnd

CREATE TABLE audit_checkpoints (
    team_id TEXT PRIMARY KEY,
    signed  TEXT NOT NULL
);
