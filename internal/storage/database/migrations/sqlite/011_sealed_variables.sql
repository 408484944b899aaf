-- +goose Up

-- The parts of each record that can hold a user's variables, encrypted under the team's key.
ALTER TABLE sandboxes ADD COLUMN sealed BLOB;
ALTER TABLE templates ADD COLUMN sealed BLOB;
ALTER TABLE builds ADD COLUMN sealed BLOB;

-- Earlier schemas kept those parts in plain text. SQL has no keys, so the server works through this list:
--   'replica': a server that cannot read the new columns, and must have left before they are used
--   'team':    a team whose records are not yet encrypted under its key
--   'scrub':   the database's files still have the old text in their free space
CREATE TABLE sealing_backlog (
    kind TEXT NOT NULL,
    id   TEXT NOT NULL,
    PRIMARY KEY (kind, id)
);
INSERT INTO sealing_backlog SELECT 'team', id FROM teams;
INSERT INTO sealing_backlog SELECT 'scrub', '' WHERE EXISTS (SELECT 1 FROM teams);
