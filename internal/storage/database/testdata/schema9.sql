PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(2,1,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(3,2,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(4,3,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(5,4,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(6,5,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(7,6,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(8,7,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(9,8,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(10,9,1,'2027-01-02 05:40:00');
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
, settings TEXT NOT NULL DEFAULT '{}', storage_metered_at BIGINT NOT NULL DEFAULT 0);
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
, ceilings TEXT NOT NULL DEFAULT 'null', isolation TEXT NOT NULL DEFAULT '');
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
    details    TEXT NOT NULL
, lineage TEXT NOT NULL DEFAULT '', head    TEXT NOT NULL DEFAULT '', origin  TEXT NOT NULL DEFAULT '', undo    TEXT NOT NULL DEFAULT '', key_id TEXT NOT NULL DEFAULT '', cpus DOUBLE PRECISION NOT NULL DEFAULT 0, memory BIGINT NOT NULL DEFAULT 0, keeper TEXT NOT NULL DEFAULT '', words TEXT NOT NULL DEFAULT '');
CREATE TABLE sandbox_labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL, team_id TEXT NOT NULL DEFAULT '', created_at BIGINT NOT NULL DEFAULT 0,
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
    updated_at BIGINT NOT NULL, details TEXT NOT NULL DEFAULT '{}',
    UNIQUE (team_id, name)
);
CREATE TABLE webhooks (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    url        TEXT NOT NULL,
    events     TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    position   BIGINT NOT NULL,
    failures   BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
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
    hashes     BLOB NOT NULL,
    content    BLOB,
    PRIMARY KEY (team_id, sequence)
);
CREATE TABLE audit_checkpoints (
    team_id TEXT PRIMARY KEY,
    signed  TEXT NOT NULL
);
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
CREATE TABLE packs (
    id           TEXT PRIMARY KEY,
    team_id      TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    size         BIGINT NOT NULL,
    leased_until BIGINT NOT NULL,
    condemned_at BIGINT NOT NULL,
    loose        BOOLEAN NOT NULL,
    damaged      BOOLEAN NOT NULL,
    contents     BLOB NOT NULL
, created_at BIGINT NOT NULL DEFAULT 0);
CREATE TABLE snapshot_packs (
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    pack_id     TEXT NOT NULL REFERENCES packs (id),
    chunks      BLOB NOT NULL,
    PRIMARY KEY (snapshot_id, pack_id)
);
CREATE TABLE holds (
    holder      TEXT NOT NULL,
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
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
    log        BLOB
);
CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    parent_id  TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    size       BIGINT NOT NULL,
    head       TEXT NOT NULL REFERENCES snapshots (id),
    created_at BIGINT NOT NULL
);
CREATE TABLE mounts (
    volume_id  TEXT NOT NULL REFERENCES volumes (id),
    sandbox_id TEXT NOT NULL,
    writable   BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, volume_id)
);
CREATE TABLE passes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key_id     TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key_id)
);
CREATE TABLE jobs (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    session    TEXT NOT NULL,
    number     BIGINT NOT NULL,
    name       TEXT NOT NULL,
    claim      TEXT NOT NULL,
    entries    BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    progress   BLOB NOT NULL
);
CREATE TABLE job_entries (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    last   BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (job_id, last)
);
CREATE TABLE meters (
    sandbox_id TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    cpus       DOUBLE PRECISION NOT NULL,
    memory     DOUBLE PRECISION NOT NULL,
    gpus       DOUBLE PRECISION NOT NULL,
    cost       DOUBLE PRECISION NOT NULL,
    opened_at  BIGINT NOT NULL,
    since      BIGINT NOT NULL
);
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
CREATE TABLE spend (
    owner TEXT NOT NULL,
    day   BIGINT NOT NULL,
    cost  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, day)
);
CREATE TABLE quotas (
    owner   TEXT PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    quota   TEXT NOT NULL
);
CREATE TABLE sessions (
    hash       TEXT PRIMARY KEY,
    key_id     TEXT NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,
    origin     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE replicas (
    id      TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    beats   BIGINT NOT NULL
);
CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    replica_id TEXT NOT NULL REFERENCES replicas (id) ON DELETE CASCADE
);
CREATE TABLE volume_writers (
    volume_id TEXT PRIMARY KEY,
    runner_id TEXT NOT NULL
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('goose_db_version',10);
CREATE INDEX api_keys_by_team ON api_keys (team_id, created_at, id);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (team_id, name) WHERE name <> '' AND deleted_at = 0;
CREATE INDEX sandboxes_by_team ON sandboxes (team_id, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_fate ON sandboxes (deleted_at, expires_at, state);
CREATE INDEX attempts_by_age ON attempts (created_at);
CREATE INDEX sandboxes_by_runner ON sandboxes (runner_id);
CREATE INDEX audit_events_by_sandbox ON audit_events (sandbox_id, sequence) WHERE sandbox_id <> '';
CREATE UNIQUE INDEX audit_events_once ON audit_events (once) WHERE once <> '';
CREATE TRIGGER audit_events_stay BEFORE DELETE ON audit_events
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_events_stay_the_same
BEFORE UPDATE OF team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes ON audit_events
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE INDEX sandboxes_by_lineage ON sandboxes (lineage) WHERE deleted_at = 0;
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (team_id, name) WHERE name <> '' AND removed_at = 0;
CREATE INDEX snapshots_by_team ON snapshots (team_id, created_at, id);
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at, id);
CREATE INDEX snapshots_by_lineage ON snapshots (lineage, pending);
CREATE INDEX packs_by_key ON packs (key_id);
CREATE INDEX snapshot_packs_by_pack ON snapshot_packs (pack_id);
CREATE INDEX holds_by_snapshot ON holds (snapshot_id);
CREATE INDEX snapshots_of_images ON snapshots (name) WHERE reason = 'image';
CREATE INDEX builds_by_team ON builds (team_id, created_at, id);
CREATE UNIQUE INDEX volumes_by_name ON volumes (team_id, name) WHERE name <> '';
CREATE INDEX volumes_by_team ON volumes (team_id, created_at, id);
CREATE INDEX volumes_by_head ON volumes (head);
CREATE INDEX volumes_by_sandbox ON volumes (sandbox_id);
CREATE INDEX mounts_by_volume ON mounts (volume_id);
CREATE INDEX jobs_by_team ON jobs (team_id, kind, created_at, id);
CREATE INDEX jobs_by_sandbox ON jobs (sandbox_id, created_at, id) WHERE sandbox_id <> '';
CREATE INDEX jobs_by_lineage ON jobs (lineage, session, number) WHERE lineage <> '';
CREATE INDEX jobs_unended ON jobs (kind, created_at, id) WHERE ended_at = 0;
CREATE UNIQUE INDEX jobs_by_claim ON jobs (claim) WHERE claim <> '';
CREATE INDEX sandboxes_by_ancestry ON sandboxes (lineage, created_at);
CREATE INDEX usage_by_sandbox ON usage (sandbox_id);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
CREATE INDEX sandboxes_live ON sandboxes (keeper) WHERE deleted_at = 0 AND state IN ('starting', 'running', 'pausing');
CREATE INDEX volume_writers_by_runner ON volume_writers (runner_id);
CREATE INDEX sandbox_labels_by_value ON sandbox_labels (team_id, key, value, created_at, sandbox_id);
COMMIT;
