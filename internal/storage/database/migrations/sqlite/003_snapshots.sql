-- +goose Up
-- head, origin and undo are snapshots, or ''. They are kept while a sandbox names them.
ALTER TABLE sandboxes ADD COLUMN lineage TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN head    TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN origin  TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN undo    TEXT NOT NULL DEFAULT '';
UPDATE sandboxes SET lineage = id;
CREATE INDEX sandboxes_by_lineage ON sandboxes (lineage) WHERE deleted_at = 0;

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
    -- JSON, with all that no query looks at.
    details    TEXT NOT NULL
);
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (team_id, name) WHERE name <> '' AND removed_at = 0;
CREATE INDEX snapshots_by_team ON snapshots (team_id, created_at, id);
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at, id);
CREATE INDEX snapshots_by_lineage ON snapshots (lineage, pending);

-- A row comes before its object and goes after it, so the store holds nothing that has none.
CREATE TABLE packs (
    id           TEXT PRIMARY KEY,
    team_id      TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    size         BIGINT NOT NULL,
    -- Not 0 from before its upload until its commit.
    leased_until BIGINT NOT NULL,
    condemned_at BIGINT NOT NULL,
    -- A snapshot that used it has gone since the last compaction.
    loose        BOOLEAN NOT NULL,
    damaged      BOOLEAN NOT NULL,
    -- A copy of the pack's own table of contents.
    contents     BLOB NOT NULL
);
CREATE INDEX packs_by_key ON packs (key_id);

CREATE TABLE snapshot_packs (
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    pack_id     TEXT NOT NULL REFERENCES packs (id),
    -- A bit for each of the pack's chunks, set if the snapshot needs it.
    chunks      BLOB NOT NULL,
    PRIMARY KEY (snapshot_id, pack_id)
);
CREATE INDEX snapshot_packs_by_pack ON snapshot_packs (pack_id);
