-- +goose Up
-- Earlier schemas know of commands only from the audit log. This copies those that have not ended, and those that ended
-- within the last day, whose requests may still be retried.
INSERT INTO commands
    (id, team_id, sandbox_id, epoch, target, actor, address, trace_id, span_id, parent_id, started_at, ended_at)
SELECT started.once, started.team_id, started.sandbox_id,
    coalesce(started.leaf ->> '$.details.epoch', 0),
    coalesce(started.leaf ->> 'target', ''),
    started.actor,
    coalesce(started.leaf ->> 'address', ''),
    coalesce(started.leaf ->> 'trace_id', ''),
    coalesce(started.leaf ->> 'span_id', ''),
    coalesce(started.leaf ->> 'parent_id', ''),
    started.time, coalesce(ended.time, 0)
FROM audit_events AS started
LEFT JOIN audit_events AS ended ON ended.once = started.once || ':end' AND ended.once <> ''
WHERE started.sandbox_id <> '' AND started.sandbox_id IN (SELECT id FROM sandboxes)
    AND started.type IN ('command.start', 'code.start') AND started.once <> ''
    AND (ended.time IS NULL OR ended.time > unixepoch('now', '-1 day') * 1000000)
    -- A log that has been tampered with must not keep the server from starting.
    AND json_valid(started.leaf);
