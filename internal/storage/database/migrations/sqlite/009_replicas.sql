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

-- What a search looks in.
ALTER TABLE sandboxes ADD COLUMN words TEXT NOT NULL DEFAULT '';
UPDATE sandboxes SET words = lower(concat_ws(' ', id, name, details ->> 'template',
    (SELECT group_concat(key || '=' || value, ' ') FROM sandbox_labels WHERE sandbox_id = id)));

-- A label's rows are in the order of a list, and leave out the sandboxes that are deleted.
DELETE FROM sandbox_labels WHERE sandbox_id IN (SELECT id FROM sandboxes WHERE deleted_at > 0);
ALTER TABLE sandbox_labels ADD COLUMN team_id TEXT NOT NULL DEFAULT '';
ALTER TABLE sandbox_labels ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
UPDATE sandbox_labels SET (team_id, created_at) = (SELECT team_id, created_at FROM sandboxes WHERE id = sandbox_id);
CREATE INDEX sandbox_labels_by_value ON sandbox_labels (team_id, key, value, created_at, sandbox_id);
