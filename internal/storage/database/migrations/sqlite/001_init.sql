-- Times are microseconds since 1970, and 0 where there is none.

-- +goose Up
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    hint       TEXT NOT NULL,
    scopes     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL
);
CREATE INDEX api_keys_by_team ON api_keys (team_id, created_at, id);

CREATE TABLE sandboxes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    state      TEXT NOT NULL,
    runner_id  TEXT NOT NULL,
    epoch      BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    deleted_at BIGINT NOT NULL,
    -- JSON, with all that no query looks at.
    details    TEXT NOT NULL
);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (team_id, name) WHERE name <> '' AND deleted_at = 0;
CREATE INDEX sandboxes_by_team ON sandboxes (team_id, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_fate ON sandboxes (deleted_at, expires_at, state);

CREATE TABLE sandbox_labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key)
);

CREATE TABLE attempts (
    team_id     TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seed        TEXT NOT NULL,
    done        BOOLEAN NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (team_id, key)
);
CREATE INDEX attempts_by_age ON attempts (created_at);
