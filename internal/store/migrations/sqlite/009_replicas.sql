-- +goose Up

-- The servers that share the database. One that has no row can write nothing.
CREATE TABLE replicas (
    id      TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    beats   BIGINT NOT NULL
);

CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    replica_id TEXT NOT NULL REFERENCES replicas (id) ON DELETE CASCADE
);

-- The replica that looks after a live sandbox.
ALTER TABLE sandboxes ADD COLUMN keeper TEXT NOT NULL DEFAULT '';
CREATE INDEX sandboxes_live ON sandboxes (keeper) WHERE deleted_at = 0 AND state IN ('starting', 'running', 'pausing');

-- The runner that has a volume's working copy. The volume may have no record yet.
CREATE TABLE volume_writers (
    volume_id TEXT PRIMARY KEY,
    runner_id TEXT NOT NULL
);
CREATE INDEX volume_writers_by_runner ON volume_writers (runner_id);
