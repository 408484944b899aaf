-- +goose Up
-- The kind of wall that a key requires, or ''.
ALTER TABLE api_keys ADD COLUMN isolation TEXT NOT NULL DEFAULT '';
