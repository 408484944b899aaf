-- SQLite's migration of the same number says what the table and the indexes are for.

-- +goose Up
CREATE TABLE snapshot_bases (
    snapshot_id TEXT COLLATE "C" PRIMARY KEY REFERENCES snapshots (id) ON DELETE CASCADE,
    base_id     TEXT COLLATE "C" NOT NULL
);
CREATE INDEX snapshot_bases_by_base ON snapshot_bases (base_id);

CREATE INDEX packs_committed ON packs (key_id, id, damaged) WHERE leased_until = 0 AND condemned_at = 0;
CREATE INDEX snapshots_by_parent ON snapshots (parent_id);
