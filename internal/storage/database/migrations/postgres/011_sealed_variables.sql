-- +goose Up
ALTER TABLE sandboxes ADD COLUMN sealed BYTEA;
ALTER TABLE templates ADD COLUMN sealed BYTEA;
ALTER TABLE builds ADD COLUMN sealed BYTEA;

CREATE TABLE sealing_backlog (
    kind TEXT COLLATE "C" NOT NULL,
    id   TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (kind, id)
);
INSERT INTO sealing_backlog SELECT 'replica', id FROM replicas;
INSERT INTO sealing_backlog SELECT 'team', id FROM teams;
INSERT INTO sealing_backlog SELECT 'scrub', '' WHERE EXISTS (SELECT 1 FROM teams);
