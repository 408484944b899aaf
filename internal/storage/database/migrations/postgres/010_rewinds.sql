-- SQLite's migration of the same number says what the columns and the steps mean.

-- +goose Up
CREATE TABLE rewinds (
    request    TEXT COLLATE "C" PRIMARY KEY,
    sandbox_id TEXT COLLATE "C" NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    lineage    TEXT COLLATE "C" NOT NULL,
    made_at    BIGINT NOT NULL,
    undo       TEXT COLLATE "C" NOT NULL,
    target     TEXT COLLATE "C" NOT NULL
);
CREATE INDEX rewinds_by_sandbox ON rewinds (sandbox_id, made_at);
CREATE INDEX rewinds_by_lineage ON rewinds (lineage);

INSERT INTO rewinds (request, sandbox_id, lineage, made_at, undo, target)
SELECT snapshots.id, sandboxes.id, sandboxes.lineage, snapshots.created_at + 1, snapshots.id, snapshots.details::json ->> 'rewound_to'
FROM snapshots JOIN sandboxes ON sandboxes.id = snapshots.sandbox_id
WHERE sandboxes.deleted_at = 0 AND snapshots.details::json ->> 'rewound_to' <> '';

-- PostgreSQL refuses JSON that has an escaped NUL anywhere, as a failure's message may.
INSERT INTO rewinds (request, sandbox_id, lineage, made_at, undo, target)
SELECT rewind ->> 'request', id, lineage, (extract(epoch FROM (rewind ->> 'at')::timestamptz) * 1000000)::bigint, undo, rewind ->> 'snapshot'
FROM sandboxes, LATERAL (SELECT replace(details, '\u0000', '\u0020')::json -> 'rewind' AS rewind) AS parsed
WHERE deleted_at = 0 AND rewind ->> 'request' <> ''
ON CONFLICT DO NOTHING;

UPDATE snapshots SET removed_at = 0
WHERE removed_at <> 0 AND name = '' AND reason <> 'requested'
    AND sandbox_id NOT IN (SELECT id FROM sandboxes WHERE deleted_at = 0)
    AND EXISTS (SELECT 1 FROM sandboxes WHERE lineage = snapshots.lineage AND deleted_at = 0 AND snapshots.id IN (head, origin, undo));
