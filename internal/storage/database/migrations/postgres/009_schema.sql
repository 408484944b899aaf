-- The schema of the first release. SQLite's migration of the same number explains the tables.
-- COLLATE "C" compares text by its bytes, as SQLite does, whatever the database's locale.

-- +goose Up
CREATE TABLE teams (
    id                 TEXT COLLATE "C" PRIMARY KEY,
    name               TEXT COLLATE "C" NOT NULL UNIQUE,
    created_at         BIGINT NOT NULL,
    settings           TEXT COLLATE "C" NOT NULL DEFAULT '{}',
    storage_metered_at BIGINT NOT NULL DEFAULT 0
);

CREATE TABLE api_keys (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    hash       TEXT COLLATE "C" NOT NULL UNIQUE,
    hint       TEXT COLLATE "C" NOT NULL,
    scopes     TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL,
    ceilings   TEXT COLLATE "C" NOT NULL DEFAULT 'null',
    isolation  TEXT COLLATE "C" NOT NULL DEFAULT ''
);
CREATE INDEX api_keys_by_team ON api_keys (team_id, created_at, id);

CREATE TABLE sandboxes (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    state      TEXT COLLATE "C" NOT NULL,
    runner_id  TEXT COLLATE "C" NOT NULL,
    epoch      BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    deleted_at BIGINT NOT NULL,
    details    TEXT COLLATE "C" NOT NULL,
    lineage    TEXT COLLATE "C" NOT NULL DEFAULT '',
    head       TEXT COLLATE "C" NOT NULL DEFAULT '',
    origin     TEXT COLLATE "C" NOT NULL DEFAULT '',
    undo       TEXT COLLATE "C" NOT NULL DEFAULT '',
    key_id     TEXT COLLATE "C" NOT NULL DEFAULT '',
    cpus       DOUBLE PRECISION NOT NULL DEFAULT 0,
    memory     BIGINT NOT NULL DEFAULT 0,
    keeper     TEXT COLLATE "C" NOT NULL DEFAULT '',
    words      TEXT COLLATE "C" NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (team_id, name) WHERE name <> '' AND deleted_at = 0;
CREATE INDEX sandboxes_by_team ON sandboxes (team_id, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_runner ON sandboxes (runner_id);
CREATE INDEX sandboxes_by_ancestry ON sandboxes (lineage, created_at);
CREATE INDEX sandboxes_live ON sandboxes (keeper) WHERE deleted_at = 0 AND state IN ('starting', 'running', 'pausing');
CREATE INDEX sandboxes_by_state ON sandboxes (team_id, state, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_expiry ON sandboxes (expires_at) WHERE deleted_at = 0 AND expires_at > 0;
CREATE INDEX sandboxes_by_deletion ON sandboxes (deleted_at) WHERE deleted_at > 0;
CREATE INDEX sandboxes_live_by_key ON sandboxes (key_id) WHERE deleted_at = 0 AND state IN ('starting', 'running', 'pausing');

-- The owner of a database may add the extension pg_trgm wherever it is installed. Without the extension a search gives
-- the same results, but reads all of a team's sandboxes.
-- +goose StatementBegin
DO $$
BEGIN
    CREATE EXTENSION IF NOT EXISTS pg_trgm;
    -- The pending list is kept short, because every search reads it and a single write has to flush it.
    CREATE INDEX sandboxes_by_words ON sandboxes USING gin (words gin_trgm_ops) WITH (gin_pending_list_limit = 128) WHERE deleted_at = 0;
EXCEPTION WHEN feature_not_supported OR undefined_file OR undefined_object OR insufficient_privilege THEN
    RAISE WARNING 'searches of sandboxes have no index: %', SQLERRM;
END $$;
-- +goose StatementEnd

CREATE TABLE sandbox_labels (
    sandbox_id TEXT COLLATE "C" NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key        TEXT COLLATE "C" NOT NULL,
    value      TEXT COLLATE "C" NOT NULL,
    team_id    TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (sandbox_id, key)
);
CREATE INDEX sandbox_labels_by_value ON sandbox_labels (team_id, key, value, created_at, sandbox_id);

CREATE TABLE attempts (
    team_id     TEXT COLLATE "C" NOT NULL,
    key         TEXT COLLATE "C" NOT NULL,
    fingerprint TEXT COLLATE "C" NOT NULL,
    seed        TEXT COLLATE "C" NOT NULL,
    done        BOOLEAN NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (team_id, key)
);
CREATE INDEX attempts_by_age ON attempts (created_at);

CREATE TABLE sealers (
    id      TEXT COLLATE "C" PRIMARY KEY,
    owner   TEXT COLLATE "C" NOT NULL,
    purpose TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    sealed  BYTEA NOT NULL,
    UNIQUE (owner, purpose, version)
);

CREATE TABLE secrets (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    scope      TEXT COLLATE "C" NOT NULL,
    header     TEXT COLLATE "C" NOT NULL,
    sealed     BYTEA NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL,
    details    TEXT COLLATE "C" NOT NULL DEFAULT '{}',
    UNIQUE (team_id, name)
);

CREATE TABLE webhooks (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    url        TEXT COLLATE "C" NOT NULL,
    events     TEXT COLLATE "C" NOT NULL,
    sealed     BYTEA NOT NULL,
    position   BIGINT NOT NULL,
    failures   BIGINT NOT NULL,
    last_error TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE audit_events (
    team_id    TEXT COLLATE "C" NOT NULL,
    sequence   BIGINT NOT NULL,
    time       BIGINT NOT NULL,
    type       TEXT COLLATE "C" NOT NULL,
    sandbox_id TEXT COLLATE "C" NOT NULL,
    actor      TEXT COLLATE "C" NOT NULL,
    outcome    TEXT COLLATE "C" NOT NULL,
    once       TEXT COLLATE "C" NOT NULL,
    leaf       TEXT COLLATE "C" NOT NULL,
    hashes     BYTEA NOT NULL,
    content    BYTEA,
    PRIMARY KEY (team_id, sequence)
);
CREATE INDEX audit_events_by_sandbox ON audit_events (sandbox_id, sequence) WHERE sandbox_id <> '';
CREATE UNIQUE INDEX audit_events_once ON audit_events (once) WHERE once <> '';

CREATE TABLE audit_checkpoints (
    team_id TEXT COLLATE "C" PRIMARY KEY,
    signed  TEXT COLLATE "C" NOT NULL
);

CREATE TABLE snapshots (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    sandbox_id TEXT COLLATE "C" NOT NULL,
    lineage    TEXT COLLATE "C" NOT NULL,
    parent_id  TEXT COLLATE "C" NOT NULL,
    reason     TEXT COLLATE "C" NOT NULL,
    pending    BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    removed_at BIGINT NOT NULL,
    details    TEXT COLLATE "C" NOT NULL
);
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (team_id, name) WHERE name <> '' AND removed_at = 0;
CREATE INDEX snapshots_by_team ON snapshots (team_id, created_at, id);
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at, id);
CREATE INDEX snapshots_by_lineage ON snapshots (lineage, pending);
CREATE INDEX snapshots_of_images ON snapshots (name) WHERE reason = 'image';
CREATE INDEX snapshots_pending ON snapshots (id) WHERE pending;

CREATE TABLE packs (
    id           TEXT COLLATE "C" PRIMARY KEY,
    team_id      TEXT COLLATE "C" NOT NULL,
    key_id       TEXT COLLATE "C" NOT NULL,
    size         BIGINT NOT NULL,
    leased_until BIGINT NOT NULL,
    condemned_at BIGINT NOT NULL,
    loose        BOOLEAN NOT NULL,
    damaged      BOOLEAN NOT NULL,
    contents     BYTEA NOT NULL,
    created_at   BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX packs_by_key ON packs (key_id);
CREATE INDEX packs_loose ON packs (key_id) WHERE loose;
CREATE INDEX packs_condemned ON packs (condemned_at) WHERE condemned_at > 0;

CREATE TABLE snapshot_packs (
    snapshot_id TEXT COLLATE "C" NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    pack_id     TEXT COLLATE "C" NOT NULL REFERENCES packs (id),
    chunks      BYTEA NOT NULL,
    PRIMARY KEY (snapshot_id, pack_id)
);
CREATE INDEX snapshot_packs_by_pack ON snapshot_packs (pack_id);

CREATE TABLE holds (
    holder      TEXT COLLATE "C" NOT NULL,
    snapshot_id TEXT COLLATE "C" NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
CREATE INDEX holds_by_snapshot ON holds (snapshot_id);

CREATE TABLE templates (
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    digest     TEXT COLLATE "C" NOT NULL,
    created_at BIGINT NOT NULL,
    manifest   TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (team_id, name, digest)
);

CREATE TABLE template_tags (
    team_id TEXT COLLATE "C" NOT NULL,
    name    TEXT COLLATE "C" NOT NULL,
    tag     TEXT COLLATE "C" NOT NULL,
    digest  TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (team_id, name, tag),
    FOREIGN KEY (team_id, name, digest) REFERENCES templates ON DELETE CASCADE
);

CREATE TABLE builds (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    details    TEXT COLLATE "C" NOT NULL,
    log        BYTEA
);
CREATE INDEX builds_by_team ON builds (team_id, created_at, id);
CREATE INDEX builds_unended ON builds (id) WHERE ended_at = 0;

CREATE TABLE volumes (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT COLLATE "C" NOT NULL,
    lineage    TEXT COLLATE "C" NOT NULL,
    parent_id  TEXT COLLATE "C" NOT NULL,
    sandbox_id TEXT COLLATE "C" NOT NULL,
    size       BIGINT NOT NULL,
    head       TEXT COLLATE "C" NOT NULL REFERENCES snapshots (id),
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX volumes_by_name ON volumes (team_id, name) WHERE name <> '';
CREATE INDEX volumes_by_team ON volumes (team_id, created_at, id);
CREATE INDEX volumes_by_head ON volumes (head);
CREATE INDEX volumes_by_sandbox ON volumes (sandbox_id);

CREATE TABLE mounts (
    volume_id  TEXT COLLATE "C" NOT NULL REFERENCES volumes (id),
    sandbox_id TEXT COLLATE "C" NOT NULL,
    writable   BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, volume_id)
);
CREATE INDEX mounts_by_volume ON mounts (volume_id);

CREATE TABLE passes (
    sandbox_id TEXT COLLATE "C" NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key_id     TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (sandbox_id, key_id)
);

CREATE TABLE jobs (
    id         TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    kind       TEXT COLLATE "C" NOT NULL,
    key_id     TEXT COLLATE "C" NOT NULL,
    sandbox_id TEXT COLLATE "C" NOT NULL,
    lineage    TEXT COLLATE "C" NOT NULL,
    session    TEXT COLLATE "C" NOT NULL,
    number     BIGINT NOT NULL,
    name       TEXT COLLATE "C" NOT NULL,
    claim      TEXT COLLATE "C" NOT NULL,
    entries    BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    progress   BYTEA NOT NULL
);
CREATE INDEX jobs_by_team ON jobs (team_id, kind, created_at, id);
CREATE INDEX jobs_by_sandbox ON jobs (sandbox_id, created_at, id) WHERE sandbox_id <> '';
CREATE INDEX jobs_by_lineage ON jobs (lineage, session, number) WHERE lineage <> '';
CREATE INDEX jobs_unended ON jobs (kind, created_at, id) WHERE ended_at = 0;
CREATE UNIQUE INDEX jobs_by_claim ON jobs (claim) WHERE claim <> '';

CREATE TABLE job_entries (
    job_id TEXT COLLATE "C" NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    last   BIGINT NOT NULL,
    sealed BYTEA NOT NULL,
    PRIMARY KEY (job_id, last)
);

CREATE TABLE meters (
    sandbox_id TEXT COLLATE "C" PRIMARY KEY,
    team_id    TEXT COLLATE "C" NOT NULL,
    key_id     TEXT COLLATE "C" NOT NULL,
    cpus       DOUBLE PRECISION NOT NULL,
    memory     DOUBLE PRECISION NOT NULL,
    gpus       DOUBLE PRECISION NOT NULL,
    cost       DOUBLE PRECISION NOT NULL,
    opened_at  BIGINT NOT NULL,
    since      BIGINT NOT NULL
);
CREATE INDEX meters_by_team ON meters (team_id);
CREATE INDEX meters_by_key ON meters (key_id);

CREATE TABLE usage (
    team_id    TEXT COLLATE "C" NOT NULL,
    hour       BIGINT NOT NULL,
    sandbox_id TEXT COLLATE "C" NOT NULL,
    key_id     TEXT COLLATE "C" NOT NULL,
    model      TEXT COLLATE "C" NOT NULL,
    seconds    DOUBLE PRECISION NOT NULL,
    cpu        DOUBLE PRECISION NOT NULL,
    memory     DOUBLE PRECISION NOT NULL,
    gpu        DOUBLE PRECISION NOT NULL,
    storage    DOUBLE PRECISION NOT NULL,
    egress     BIGINT NOT NULL,
    input      BIGINT NOT NULL,
    cached     BIGINT NOT NULL,
    output     BIGINT NOT NULL,
    cost       DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (team_id, hour, sandbox_id, key_id, model)
);
CREATE INDEX usage_by_sandbox ON usage (sandbox_id);

CREATE TABLE spend (
    owner TEXT COLLATE "C" NOT NULL,
    day   BIGINT NOT NULL,
    cost  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, day)
);

CREATE TABLE quotas (
    owner   TEXT COLLATE "C" PRIMARY KEY,
    team_id TEXT COLLATE "C" NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    quota   TEXT COLLATE "C" NOT NULL
);

CREATE TABLE sessions (
    hash       TEXT COLLATE "C" PRIMARY KEY,
    key_id     TEXT COLLATE "C" NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,
    origin     TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

CREATE TABLE replicas (
    id      TEXT COLLATE "C" PRIMARY KEY,
    address TEXT COLLATE "C" NOT NULL,
    beats   BIGINT NOT NULL
);

CREATE TABLE leases (
    name       TEXT COLLATE "C" PRIMARY KEY,
    replica_id TEXT COLLATE "C" NOT NULL REFERENCES replicas (id) ON DELETE CASCADE
);

CREATE TABLE volume_writers (
    volume_id TEXT COLLATE "C" PRIMARY KEY,
    runner_id TEXT COLLATE "C" NOT NULL
);
CREATE INDEX volume_writers_by_runner ON volume_writers (runner_id);

-- +goose StatementBegin
CREATE FUNCTION refuse_audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'the audit log is append-only';
END $$;
-- +goose StatementEnd
CREATE TRIGGER audit_events_stay
BEFORE DELETE OR TRUNCATE OR UPDATE OF team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes ON audit_events
EXECUTE FUNCTION refuse_audit_change();

-- Every write of a replica begins by calling fence. Fencing the replica takes the same lock exclusively, so it happens
-- wholly before or wholly after the write.
-- +goose StatementBegin
CREATE FUNCTION fence(replica TEXT, lock_key BIGINT) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(lock_key);
    IF NOT EXISTS (SELECT 1 FROM replicas WHERE id = replica) THEN
        RAISE EXCEPTION 'the replica % has been deposed', replica USING ERRCODE = 'PD001';
    END IF;
END $$;
-- +goose StatementEnd

-- This defines ->> on text, as SQLite has it. PostgreSQL's operator on json refuses a document with a NUL anywhere.
CREATE FUNCTION json_member(document TEXT, member TEXT) RETURNS TEXT LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE strpos(document, '\u0000') WHEN 0 THEN document
        ELSE regexp_replace(document, '(?<!\\)((?:\\\\)*)\\u0000', '\1\\ufffd', 'g') END::json ->> member
$$;
CREATE OPERATOR ->> (LEFTARG = TEXT, RIGHTARG = TEXT, FUNCTION = json_member);
