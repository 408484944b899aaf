-- +goose Up
-- The commands and code cells that the server has started. A row is written along with the audit event of its start,
-- and is pruned a while after its end, or after its sandbox's tombstone.
CREATE TABLE commands (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    epoch      BIGINT NOT NULL,
    -- These six are from the start event, and are repeated in the end event.
    target     TEXT NOT NULL,
    actor      TEXT NOT NULL,
    address    TEXT NOT NULL,
    trace_id   TEXT NOT NULL,
    span_id    TEXT NOT NULL,
    parent_id  TEXT NOT NULL,
    started_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL
);
CREATE INDEX commands_by_end ON commands (ended_at);
