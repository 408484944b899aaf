-- +goose Up

-- Turns, batches and GPU leases: work that the server carries on by itself, each with a numbered log.
CREATE TABLE jobs (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    -- A job that has one goes when the last sandbox of that lineage has been forgotten.
    lineage    TEXT NOT NULL,
    session    TEXT NOT NULL,
    -- Counts the jobs of a lineage and session, and is 0 with no session.
    number     BIGINT NOT NULL,
    name       TEXT NOT NULL,
    -- What it has to itself, such as a device.
    claim      TEXT NOT NULL,
    entries    BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    -- Sealed JSON.
    progress   BLOB NOT NULL
);
CREATE INDEX jobs_by_team ON jobs (team_id, kind, created_at, id);
CREATE INDEX jobs_by_sandbox ON jobs (sandbox_id, created_at, id) WHERE sandbox_id <> '';
CREATE INDEX jobs_by_lineage ON jobs (lineage, session, number) WHERE lineage <> '';
CREATE INDEX jobs_unended ON jobs (kind, created_at, id) WHERE ended_at = 0;
CREATE UNIQUE INDEX jobs_by_claim ON jobs (claim) WHERE claim <> '';

-- Each row is sealed JSON: a list of the entries up to last. That with 0 is the job's request instead.
CREATE TABLE job_entries (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    last   BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (job_id, last)
);

-- The key that pays for a sandbox, and copies of its size for quotas.
ALTER TABLE sandboxes ADD COLUMN key_id TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN cpus DOUBLE PRECISION NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN memory BIGINT NOT NULL DEFAULT 0;
CREATE INDEX sandboxes_by_ancestry ON sandboxes (lineage, created_at);
UPDATE sandboxes SET cpus = coalesce(json_extract(details, '$.shape.cpus'), 0), memory = coalesce(json_extract(details, '$.shape.memory'), 0);

-- One for each sandbox that runs. What it has used from since on is not yet in usage. memory is in GiB, and cost is for a second.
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
INSERT INTO meters SELECT id, team_id, '', cpus, memory / 1073741824.0, 0, 0, unixepoch() * 1000000, unixepoch() * 1000000
    FROM sandboxes WHERE deleted_at = 0 AND state = 'running';

ALTER TABLE packs ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
UPDATE packs SET created_at = unixepoch() * 1000000;
ALTER TABLE teams ADD COLUMN storage_metered_at BIGINT NOT NULL DEFAULT 0;

-- Usage outlives its sandbox, key and team.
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

-- The cost in usage again, by team and by key, so that a cap is quick to check.
CREATE TABLE spend (
    owner TEXT NOT NULL,
    day   BIGINT NOT NULL,
    cost  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, day)
);

-- The owner is a team or one of its keys.
CREATE TABLE quotas (
    owner   TEXT PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    quota   TEXT NOT NULL
);
