-- +goose Up

-- The keys that have been given a token for a sandbox. The tokens themselves are derived, and never stored.
CREATE TABLE passes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key_id     TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key_id)
);

-- JSON, with all that no query looks at.
ALTER TABLE secrets ADD COLUMN details TEXT NOT NULL DEFAULT '{}';
