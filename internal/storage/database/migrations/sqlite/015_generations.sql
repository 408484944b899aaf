-- +goose Up
-- The generations of each checkpoint, so that a later checkpoint of the lineage can refer to them without reading them.
CREATE TABLE snapshot_generations (
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    name        TEXT NOT NULL,
    lineage     TEXT NOT NULL,
    -- The generation's Part message, as the snapshot's manifest has it.
    part        BLOB NOT NULL,
    PRIMARY KEY (snapshot_id, name)
);
CREATE INDEX snapshot_generations_by_name ON snapshot_generations (lineage, name);
