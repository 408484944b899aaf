-- +goose Up
-- If a snapshot is listed here, its bitmaps in snapshot_packs have only the bits in which it differs from its base.
CREATE TABLE snapshot_bases (
    snapshot_id TEXT PRIMARY KEY REFERENCES snapshots (id) ON DELETE CASCADE,
    base_id     TEXT NOT NULL
);
CREATE INDEX snapshot_bases_by_base ON snapshot_bases (base_id);

-- Every snapshot lists its key's packs, and every purge looks for the snapshot's children.
CREATE INDEX packs_committed ON packs (key_id, id, damaged) WHERE leased_until = 0 AND condemned_at = 0;
CREATE INDEX snapshots_by_parent ON snapshots (parent_id);
