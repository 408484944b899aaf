-- +goose Up
CREATE TABLE snapshot_generations (
    snapshot_id TEXT COLLATE "C" NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    name        TEXT COLLATE "C" NOT NULL,
    lineage     TEXT COLLATE "C" NOT NULL,
    part        BYTEA NOT NULL,
    PRIMARY KEY (snapshot_id, name)
);
CREATE INDEX snapshot_generations_by_name ON snapshot_generations (lineage, name);
