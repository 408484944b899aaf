-- SQLite's migration of the same number explains this step. It is apart from migration 12 because creating the trigger
-- there blocks all writes to the audit log until that migration commits.

-- +goose Up
SELECT count(insert_command(started, coalesce(ended.time, 0)))
FROM audit_events AS started
LEFT JOIN audit_events AS ended ON ended.once = started.once || ':end' AND ended.once <> ''
WHERE started.sandbox_id <> '' AND started.sandbox_id IN (SELECT id FROM sandboxes)
    AND started.type IN ('command.start', 'code.start') AND started.once <> ''
    AND (ended.time IS NULL OR ended.time > extract(epoch FROM now() - interval '1 day') * 1000000);
