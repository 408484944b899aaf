-- The schema of the first release, which numbered it 9. The comments here also explain PostgreSQL's tables.
--
-- A time is a number of microseconds since 1970, or 0 for none. An absent ID is ''. A column named details or settings
-- is a JSON object with the fields that no query looks at. A column named sealed is encrypted.

-- +goose Up
CREATE TABLE teams (
    id                 TEXT PRIMARY KEY,
    name               TEXT NOT NULL UNIQUE,
    created_at         BIGINT NOT NULL,
    settings           TEXT NOT NULL DEFAULT '{}',
    -- The team's storage has been charged up to this time.
    storage_metered_at BIGINT NOT NULL DEFAULT 0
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
    revoked_at BIGINT NOT NULL,
    ceilings   TEXT NOT NULL DEFAULT 'null',
    -- The isolation that the key's sandboxes must have, or ''.
    isolation  TEXT NOT NULL DEFAULT ''
);
CREATE INDEX api_keys_by_team ON api_keys (team_id, created_at, id);

-- The browsers that are signed in, and the one-time links by which they sign in. Only hashes of secrets are stored.
CREATE TABLE sessions (
    hash       TEXT PRIMARY KEY,
    key_id     TEXT NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,
    -- Empty for a link.
    origin     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);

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
    details    TEXT NOT NULL,
    lineage    TEXT NOT NULL DEFAULT '',
    -- These three are snapshots, which are not purged while a sandbox names them.
    head       TEXT NOT NULL DEFAULT '',
    origin     TEXT NOT NULL DEFAULT '',
    undo       TEXT NOT NULL DEFAULT '',
    -- The API key that pays for the sandbox.
    key_id     TEXT NOT NULL DEFAULT '',
    -- Copies of the sandbox's resources, for quotas.
    cpus       DOUBLE PRECISION NOT NULL DEFAULT 0,
    memory     BIGINT NOT NULL DEFAULT 0,
    -- The owner replica, which supervises the sandbox while it is live.
    keeper     TEXT NOT NULL DEFAULT '',
    -- The text that a search looks in.
    words      TEXT NOT NULL DEFAULT ''
);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (team_id, name) WHERE name <> '' AND deleted_at = 0;
CREATE INDEX sandboxes_by_team ON sandboxes (team_id, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_fate ON sandboxes (deleted_at, expires_at, state);
CREATE INDEX sandboxes_by_runner ON sandboxes (runner_id);
CREATE INDEX sandboxes_by_lineage ON sandboxes (lineage) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_ancestry ON sandboxes (lineage, created_at);
CREATE INDEX sandboxes_live ON sandboxes (keeper) WHERE deleted_at = 0 AND state IN ('starting', 'running', 'pausing');

-- A deleted sandbox has no rows here. team_id and created_at are copied so that the index is in the order of a list.
CREATE TABLE sandbox_labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL,
    team_id    TEXT NOT NULL DEFAULT '',
    created_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (sandbox_id, key)
);
CREATE INDEX sandbox_labels_by_value ON sandbox_labels (team_id, key, value, created_at, sandbox_id);

-- The API keys that have been given a scoped token for a sandbox. The tokens themselves are derived, and never stored.
CREATE TABLE passes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key_id     TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key_id)
);

-- Idempotency keys.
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

-- Encryption keys, each wrapped by its parent key. The owner is a team, or '' for the server.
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
    details    TEXT NOT NULL DEFAULT '{}',
    UNIQUE (team_id, name)
);

CREATE TABLE webhooks (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    url        TEXT NOT NULL,
    events     TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    -- The sequence number of the last event that has been delivered or skipped.
    position   BIGINT NOT NULL,
    failures   BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

-- An audit log outlives its team. leaf is the event's JSON, and the columns before it are there for queries.
CREATE TABLE audit_events (
    team_id    TEXT NOT NULL,
    sequence   BIGINT NOT NULL,
    time       BIGINT NOT NULL,
    type       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    actor      TEXT NOT NULL,
    outcome    TEXT NOT NULL,
    -- The event's deduplication key, or ''.
    once       TEXT NOT NULL,
    leaf       TEXT NOT NULL,
    -- The hash of the leaf, followed by the hash of each subtree that the leaf completes.
    hashes     BLOB NOT NULL,
    -- Encrypted. It is the only column that may be changed, so that content can be erased.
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

-- Templates' images, the steps of builds and the versions of volumes are stored as snapshots too. Those have removed_at
-- set from the start, so each lasts only for as long as something pins it.
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    parent_id  TEXT NOT NULL,
    reason     TEXT NOT NULL,
    pending    BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    removed_at BIGINT NOT NULL,
    details    TEXT NOT NULL
);
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (team_id, name) WHERE name <> '' AND removed_at = 0;
CREATE INDEX snapshots_by_team ON snapshots (team_id, created_at, id);
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at, id);
CREATE INDEX snapshots_by_lineage ON snapshots (lineage, pending);
CREATE INDEX snapshots_of_images ON snapshots (name) WHERE reason = 'image';

-- Pins, which keep snapshots from being purged.
CREATE TABLE holds (
    holder      TEXT NOT NULL,
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    -- 0 if the pin does not expire.
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
CREATE INDEX holds_by_snapshot ON holds (snapshot_id);

-- A row is inserted before its object is uploaded and deleted after its object is, so every object has a row.
CREATE TABLE packs (
    id           TEXT PRIMARY KEY,
    team_id      TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    size         BIGINT NOT NULL,
    -- When the pack's reservation expires. It is 0 once the pack has been committed.
    leased_until BIGINT NOT NULL,
    condemned_at BIGINT NOT NULL,
    -- A snapshot that used the pack has been purged since the last compaction.
    loose        BOOLEAN NOT NULL,
    damaged      BOOLEAN NOT NULL,
    -- A copy of the pack's table of contents.
    contents     BLOB NOT NULL,
    created_at   BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX packs_by_key ON packs (key_id);

CREATE TABLE snapshot_packs (
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    pack_id     TEXT NOT NULL REFERENCES packs (id),
    -- A bit for each of the pack's chunks, which is set if the snapshot needs the chunk.
    chunks      BLOB NOT NULL,
    PRIMARY KEY (snapshot_id, pack_id)
);
CREATE INDEX snapshot_packs_by_pack ON snapshot_packs (pack_id);

CREATE TABLE templates (
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    manifest   TEXT NOT NULL,
    PRIMARY KEY (team_id, name, digest)
);

CREATE TABLE template_tags (
    team_id TEXT NOT NULL,
    name    TEXT NOT NULL,
    tag     TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (team_id, name, tag),
    FOREIGN KEY (team_id, name, digest) REFERENCES templates ON DELETE CASCADE
);

CREATE TABLE builds (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    details    TEXT NOT NULL,
    -- Encrypted, and NULL until the build has finished.
    log        BLOB
);
CREATE INDEX builds_by_team ON builds (team_id, created_at, id);

CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    -- These two are set for a fork's branch: the volume that it was branched from, and the sandbox that it belongs to.
    parent_id  TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    size       BIGINT NOT NULL,
    head       TEXT NOT NULL REFERENCES snapshots (id),
    created_at BIGINT NOT NULL
);
CREATE UNIQUE INDEX volumes_by_name ON volumes (team_id, name) WHERE name <> '';
CREATE INDEX volumes_by_team ON volumes (team_id, created_at, id);
CREATE INDEX volumes_by_head ON volumes (head);
CREATE INDEX volumes_by_sandbox ON volumes (sandbox_id);

CREATE TABLE mounts (
    volume_id  TEXT NOT NULL REFERENCES volumes (id),
    sandbox_id TEXT NOT NULL,
    writable   BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, volume_id)
);
CREATE INDEX mounts_by_volume ON mounts (volume_id);

-- The runner that has each volume's working copy. The volume may have no record yet.
CREATE TABLE volume_writers (
    volume_id TEXT PRIMARY KEY,
    runner_id TEXT NOT NULL
);
CREATE INDEX volume_writers_by_runner ON volume_writers (runner_id);

-- Turns, batches and GPU leases: work that the server carries on by itself, each with a numbered log.
CREATE TABLE jobs (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    -- A job that has a lineage is deleted when the lineage's last tombstone has been pruned.
    lineage    TEXT NOT NULL,
    session    TEXT NOT NULL,
    -- The job's position in its lineage and session, or 0 if it has no session.
    number     BIGINT NOT NULL,
    name       TEXT NOT NULL,
    -- A resource that the job has to itself, such as a GPU.
    claim      TEXT NOT NULL,
    entries    BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    -- Encrypted JSON.
    progress   BLOB NOT NULL
);
CREATE INDEX jobs_by_team ON jobs (team_id, kind, created_at, id);
CREATE INDEX jobs_by_sandbox ON jobs (sandbox_id, created_at, id) WHERE sandbox_id <> '';
CREATE INDEX jobs_by_lineage ON jobs (lineage, session, number) WHERE lineage <> '';
CREATE INDEX jobs_unended ON jobs (kind, created_at, id) WHERE ended_at = 0;
CREATE UNIQUE INDEX jobs_by_claim ON jobs (claim) WHERE claim <> '';

-- Each row is a JSON list of the log's entries up to the number last. The row where last is 0 has the job's request.
CREATE TABLE job_entries (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    last   BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (job_id, last)
);

-- A row for each running sandbox. The time after since has not been added to usage yet.
CREATE TABLE meters (
    sandbox_id TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    cpus       DOUBLE PRECISION NOT NULL,
    -- In GiB.
    memory     DOUBLE PRECISION NOT NULL,
    gpus       DOUBLE PRECISION NOT NULL,
    -- For one second.
    cost       DOUBLE PRECISION NOT NULL,
    opened_at  BIGINT NOT NULL,
    since      BIGINT NOT NULL
);

-- Usage outlives its sandbox, API key and team.
CREATE TABLE usage (
    team_id    TEXT NOT NULL,
    hour       BIGINT NOT NULL,
    sandbox_id TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    model      TEXT NOT NULL,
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

-- The costs in usage, added up by day for each team and each API key, so that a spend cap is quick to check.
CREATE TABLE spend (
    owner TEXT NOT NULL,
    day   BIGINT NOT NULL,
    cost  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, day)
);

-- The owner is a team or one of its API keys.
CREATE TABLE quotas (
    owner   TEXT PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    quota   TEXT NOT NULL
);

-- The servers that use the database. A server whose row has been deleted is fenced, and can write nothing.
CREATE TABLE replicas (
    id      TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    -- The number of heartbeats so far.
    beats   BIGINT NOT NULL
);

-- The named locks that replicas hold.
CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    replica_id TEXT NOT NULL REFERENCES replicas (id) ON DELETE CASCADE
);
