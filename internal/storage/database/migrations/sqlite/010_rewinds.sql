-- +goose Up
-- A sandbox's snapshots and rewinds together tell which snapshot had the sandbox's state at any time.
CREATE TABLE rewinds (
    -- The ID of the request, which is the same on every retry.
    request    TEXT PRIMARY KEY,
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    lineage    TEXT NOT NULL,
    made_at    BIGINT NOT NULL,
    -- The snapshot that the sandbox left, or '', and the snapshot that it went to.
    undo       TEXT NOT NULL,
    target     TEXT NOT NULL
);
CREATE INDEX rewinds_by_sandbox ON rewinds (sandbox_id, made_at);
CREATE INDEX rewinds_by_lineage ON rewinds (lineage);

-- Schema 9 records each rewind of a running sandbox in the snapshot that was saved before the rewind, and the latest
-- rewind in the sandbox's details.
INSERT INTO rewinds (request, sandbox_id, lineage, made_at, undo, target)
SELECT snapshots.id, sandboxes.id, sandboxes.lineage, snapshots.created_at + 1, snapshots.id, snapshots.details ->> 'rewound_to'
FROM snapshots JOIN sandboxes ON sandboxes.id = snapshots.sandbox_id
WHERE sandboxes.deleted_at = 0 AND snapshots.details ->> 'rewound_to' <> '';

INSERT INTO rewinds (request, sandbox_id, lineage, made_at, undo, target)
SELECT details ->> '$.rewind.request', id, lineage, CAST(unixepoch(details ->> '$.rewind.at', 'subsec') * 1000000 AS INTEGER),
    undo, details ->> '$.rewind.snapshot'
FROM sandboxes
WHERE deleted_at = 0 AND details ->> '$.rewind.request' <> ''
ON CONFLICT DO NOTHING;

-- Schema 9 hid a deleted sandbox's automatic snapshots even from the forks that began with them.
UPDATE snapshots SET removed_at = 0
WHERE removed_at <> 0 AND name = '' AND reason <> 'requested'
    AND sandbox_id NOT IN (SELECT id FROM sandboxes WHERE deleted_at = 0)
    AND EXISTS (SELECT 1 FROM sandboxes WHERE lineage = snapshots.lineage AND deleted_at = 0 AND snapshots.id IN (head, origin, undo));
