BEGIN TRANSACTION;
CREATE TABLE api_keys (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    hash       TEXT NOT NULL UNIQUE,
    hint       TEXT NOT NULL,
    scopes     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    revoked_at BIGINT NOT NULL
);
INSERT INTO "api_keys" VALUES('key','team','','hash','pdk_000000','["read","exec","manage"]',1767323045000006,0,0);
CREATE TABLE attempts (
    team_id     TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seed        TEXT NOT NULL,
    done        BOOLEAN NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (team_id, key)
);
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO "goose_db_version" VALUES(1,0,1,'2026-12-25 05:50:16');
INSERT INTO "goose_db_version" VALUES(2,1,1,'2026-12-25 05:50:16');
CREATE TABLE sandbox_labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key)
);
INSERT INTO "sandbox_labels" VALUES('id','k''','"語%');
CREATE TABLE sandboxes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    state      TEXT NOT NULL,
    runner_id  TEXT NOT NULL,
    epoch      BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    deleted_at BIGINT NOT NULL,
    -- JSON, with all that no query looks at.
    details    TEXT NOT NULL
);
INSERT INTO "sandboxes" VALUES('id','team','name','running','runner',2,1,1767323045000006,1767326645000006,0,'{"labels":{"k''":"\"語%"},"env":{"A":"line\nbreak"},"template":"base","image":"digest","isolation":"gvisor","shape":{"cpus":1.5,"memory":8589934592,"disk":1099511627776,"processes":9},"enforcement":{"cpu":"a","memory":"b","processes":"c","disk":"d","output":"e"},"background":32,"failure":{"reason":"r","message":"m"},"ephemeral":true,"on_expire":"delete"}');
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
);
INSERT INTO "teams" VALUES('team','default',1767323045000006);
CREATE INDEX api_keys_by_team ON api_keys (team_id, created_at, id);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (team_id, name) WHERE name <> '' AND deleted_at = 0;
CREATE INDEX sandboxes_by_team ON sandboxes (team_id, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_fate ON sandboxes (deleted_at, expires_at, state);
CREATE INDEX attempts_by_age ON attempts (created_at);
COMMIT;
