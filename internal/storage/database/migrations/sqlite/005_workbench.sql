-- +goose Up
-- Templates' images, the steps of builds and volumes' versions are snapshots that are removed from the start.
-- Each lasts for as long as something holds it.
CREATE TABLE holds (
    holder      TEXT NOT NULL,
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    -- 0 if it holds until it lets go.
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
CREATE INDEX holds_by_snapshot ON holds (snapshot_id);
CREATE INDEX snapshots_of_images ON snapshots (name) WHERE reason = 'image';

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
    -- JSON, with all that no query looks at.
    details    TEXT NOT NULL,
    -- Sealed, and NULL until it has ended.
    log        BLOB
);
CREATE INDEX builds_by_team ON builds (team_id, created_at, id);

CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    -- Of a fork's branch: the volume that it came from, and the sandbox that it goes with.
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
