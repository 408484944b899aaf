PRAGMA foreign_keys=OFF;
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
, ceilings TEXT NOT NULL DEFAULT 'null', isolation TEXT NOT NULL DEFAULT '');
CREATE TABLE attempts (
    team_id     TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seed        TEXT NOT NULL,
    done        BOOLEAN NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (team_id, key)
);
CREATE TABLE audit_checkpoints (
    team_id TEXT PRIMARY KEY,
    signed  TEXT NOT NULL
);
CREATE TABLE audit_events (
    team_id    TEXT NOT NULL,
    sequence   BIGINT NOT NULL,
    time       BIGINT NOT NULL,
    type       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    actor      TEXT NOT NULL,
    outcome    TEXT NOT NULL,
    once       TEXT NOT NULL,
    leaf       TEXT NOT NULL,
    hashes     BLOB NOT NULL,
    content    BLOB,
    PRIMARY KEY (team_id, sequence)
);
INSERT INTO audit_events VALUES('tm5s5vquxqdyzmhpreg5',1,1798198903227444,'team.update','','server','','','{"actor":"server","sequence":1,"team":"tm5s5vquxqdyzmhpreg5","time":"2026-12-25T11:41:43.227444Z","type":"team.update","v":1}',X'96E0E7AAA696273EEC876AE2533825BA306504666FADCF7A86C63BDA28265563',NULL);
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 11:41:43');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 11:41:43');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-25 11:41:43');
INSERT INTO goose_db_version VALUES(4,3,1,'2026-12-25 11:41:43');
INSERT INTO goose_db_version VALUES(5,4,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(6,5,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(7,6,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(8,7,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(9,8,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(10,9,1,'2027-01-02 05:40:01');
CREATE TABLE packs (
    id           TEXT PRIMARY KEY,
    team_id      TEXT NOT NULL,
    key_id       TEXT NOT NULL,
    size         BIGINT NOT NULL,
    leased_until BIGINT NOT NULL,
    condemned_at BIGINT NOT NULL,
    loose        BOOLEAN NOT NULL,
    damaged      BOOLEAN NOT NULL,
    contents     BLOB NOT NULL
, created_at BIGINT NOT NULL DEFAULT 0);
INSERT INTO packs VALUES('pk5kxcirltvxdmwllue4','tm5s5vquxqdyzmhpreg5','sk4iijh4czpfexuogb7f',6056,0,0,0,0,X'2E1FB7408873806080AF03C0B53A797B5A7F5155933FBDE01868581B2F1CA42E39000000CB70107722A89EB9CAA67893BE2556DB2299C1378191A5F31968F831A2E86DB049010000BB1A1FD02766FBAC0FFC4EEE8E0B9237CEE803ABBC5E00B3079093B2ECEF5B6221000000FB0CEBF09630FE9311CAEAA5544B081FCB4912F12BDB37CF737EA291A5B80CAA23000000E497C222DEAAF44F1AF6DBBDF55475330E6C0CFC4638BFFFFF858FBC086EA624A1060000D81576EED92F6A28EBF30823A9B02B253FA9EAC5A386E4C0E37CF30C4B272D97AC07000087C9F257CDE4739AD2FE9136767995690D64385FFA9A8D935C4BC1AEC8D79431030300001F1F9DB888E887144ED51D92625C422AB4E2300E6513CF1D3B1B0FA03FC729271501000035174C9442734B7459CDA6E29C1F9E0B1D55CE8225A96B87DE3C6097EDE5037019020000',1798868401000000);
INSERT INTO packs VALUES('pk7lvqyxmiqj2kdbprqp','tm5s5vquxqdyzmhpreg5','sk4iijh4czpfexuogb7f',1184,0,0,0,0,X'167BDF9A8A53AEFEC01C4913858A25541D1DCD4C93816266EB92BE8E927247E4240000007482EB77CE760D484315C6D87570D462B5F2C4135341AFD1C21701BA74018937190200000F0B37609ACDDCDF2E27A9DEF4319E1410EACFB9948D4B194A07E58FFF03B35D7B010000C8585189F299181E8B393CE687921F97FECF1B5D5F5096DF1EAE54A92270AE0338000000',1798868401000000);
CREATE TABLE sandbox_labels (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key        TEXT NOT NULL,
    value      TEXT NOT NULL, team_id TEXT NOT NULL DEFAULT '', created_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (sandbox_id, key)
);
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
    details    TEXT NOT NULL
, lineage TEXT NOT NULL DEFAULT '', head    TEXT NOT NULL DEFAULT '', origin  TEXT NOT NULL DEFAULT '', undo    TEXT NOT NULL DEFAULT '', key_id TEXT NOT NULL DEFAULT '', cpus DOUBLE PRECISION NOT NULL DEFAULT 0, memory BIGINT NOT NULL DEFAULT 0, keeper TEXT NOT NULL DEFAULT '', words TEXT NOT NULL DEFAULT '');
INSERT INTO sandboxes VALUES('sb3tycfewyphgdzllyw5','tm5s5vquxqdyzmhpreg5','paused','paused','rn6knttmfp224b3pthnu',1,1,1798198903232098,0,0,'{"labels":null,"env":{"KEPT":"語"},"template":"base","image":"fixture","isolation":"gvisor","shape":{"cpus":1,"memory":268435456,"disk":1073741824,"processes":256},"enforcement":{"cpu":"","memory":"","processes":"","disk":"","output":""},"background":32,"failure":null,"ephemeral":false,"on_expire":"pause","network":{},"ports":null,"git":{"url":""},"claimed":true,"manifest":{"version":1,"name":"base","image":"fixture","user":"user","env":{"PATH":"/usr/bin:/bin"},"shape":{"cpus":1,"memory":268435456,"disk":1073741824,"processes":256}},"idle":600000000000,"parent":"","timeline":0,"rewind":null,"recovery":null,"unsaved":""}','sb3tycfewyphgdzllyw5','sn2gfhbll752m73qwyb5','','','',1.0,268435456,'','sb3tycfewyphgdzllyw5 paused base');
CREATE TABLE sealers (
    id      TEXT PRIMARY KEY,
    owner   TEXT NOT NULL,
    purpose TEXT NOT NULL,
    version BIGINT NOT NULL,
    sealed  BLOB NOT NULL,
    UNIQUE (owner, purpose, version)
);
INSERT INTO sealers VALUES('sk3kwmr7f3t7jjggjkao','','proof',1,X'01001BE90E37F17B6B5B56D198040FE0F8B000F1AA2E73481684FCA01ABA1486346F2A4F24F9FA39AA4F215AA49D9098054026A02DA5727E2B1335E17679406FA765019556D1A8D78E39');
INSERT INTO sealers VALUES('sk3u62m74z7hmboxbcu3','','audit key',1,X'01003CF905FA0EF3C9222F8DE01631C5A2EA0F776FFEC38EF000B8A24E1536B0F05C5F44974C761C1CE4D8D63F3B98F3EF30091A9D9ADA27F4B717918544196FB1AF724EF6C2527D85EF3B1F0719D1335958BCE1CA914EC7449B682DE9D307DB06337DCA2E704701DBB8D1DBF3C7B5636F45D31A9EC85BD4D0D3664EA0A7086D79D86A73E92AC9E14B9A1F190AF8CA19FE87261742CDAF6ACEFB5DE5CCA330E7B2FB5DC690B30479F07A6D861D76ED7CD53D7D3E9AD85AF6A297AEF863B81A1A7A468B');
INSERT INTO sealers VALUES('sk4iijh4czpfexuogb7f','tm5s5vquxqdyzmhpreg5','lineage sb3tycfewyphgdzllyw5',1,X'01736B32796B617A786C3237706F3774356F33636600EDE1DA199DBEFE907957A2CFF9EBD491C1524EDA7C8F451A1074E1C03AD7A91B79D13C7DC2A342CC8D5CFE708439880B4AC4159F2920FBF8B1E0A359298BEECD0417C0C7781227E5');
INSERT INTO sealers VALUES('sk2ykazxl27po7t5o3cf','tm5s5vquxqdyzmhpreg5','team',1798198903227527,X'022F5445414D2E4B4559006167652D656E6372797074696F6E2E6F72672F76310A2D3E2058323535313920446C345A354C5953504E7836422B424C7569496275315154587677324969754D615845786E436762706B590A4254454C43586C35326443536135774F6746505861646E44552F5959665A4172577059672F58635A4F66410A2D2D2D20434C47706B67314A594831422F45513370616A64726B74347342556A314E307032306F7657786F494D6A730A0A9833B20BDE6AA8B4D4483271136840F17208FB8A3F7AFE4A237C8DFB09BB99446375B1FBF3E2FACBD28850BBC5E0F563F20DC04D56AE8CD1E7D610ED741F9C');
CREATE TABLE secrets (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    header     TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    updated_at BIGINT NOT NULL, details TEXT NOT NULL DEFAULT '{}',
    UNIQUE (team_id, name)
);
CREATE TABLE snapshot_packs (
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    pack_id     TEXT NOT NULL REFERENCES packs (id),
    chunks      BLOB NOT NULL,
    PRIMARY KEY (snapshot_id, pack_id)
);
INSERT INTO snapshot_packs VALUES('sn7qerqvuwngut4des34','pk5kxcirltvxdmwllue4',X'FF01');
INSERT INTO snapshot_packs VALUES('sn2gfhbll752m73qwyb5','pk5kxcirltvxdmwllue4',X'77');
INSERT INTO snapshot_packs VALUES('sn2gfhbll752m73qwyb5','pk7lvqyxmiqj2kdbprqp',X'0F');
CREATE TABLE snapshots (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    parent_id  TEXT NOT NULL,
    reason     TEXT NOT NULL,
    pending    BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    removed_at BIGINT NOT NULL,
    details    TEXT NOT NULL
);
INSERT INTO snapshots VALUES('sn7qerqvuwngut4des34','tm5s5vquxqdyzmhpreg5','first','sb3tycfewyphgdzllyw5','sb3tycfewyphgdzllyw5','','requested',0,1798198903248752,0,'{"manifest":"Hx+duIjohxRO1R2SYlxCKrTiMA5lE88dOxsPoD/HKSc=","template":"base","image":"fixture","isolation":"gvisor","shape":{"cpus":1,"memory":268435456,"disk":1073741824,"processes":256},"files":12,"size":600316,"added":6056}');
INSERT INTO snapshots VALUES('sn2gfhbll752m73qwyb5','tm5s5vquxqdyzmhpreg5','','sb3tycfewyphgdzllyw5','sb3tycfewyphgdzllyw5','sn7qerqvuwngut4des34','pause',0,1798198903264572,0,'{"manifest":"Dws3YJrN3N8uJ6ne9DGeFBDqz7mUjUsZSgflj/8Ds10=","template":"base","image":"fixture","isolation":"gvisor","shape":{"cpus":1,"memory":268435456,"disk":1073741824,"processes":256},"runtime":"gvisor gvisor-none+guest-none --flag","files":12,"size":600318,"added":1184}');
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
, settings TEXT NOT NULL DEFAULT '{}', storage_metered_at BIGINT NOT NULL DEFAULT 0);
INSERT INTO teams VALUES('tm5s5vquxqdyzmhpreg5','default',1798198903224892,'{"retention":4611686018427387904,"key":"/TEAM.KEY"}',0);
CREATE TABLE webhooks (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    url        TEXT NOT NULL,
    events     TEXT NOT NULL,
    sealed     BLOB NOT NULL,
    position   BIGINT NOT NULL,
    failures   BIGINT NOT NULL,
    last_error TEXT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE TABLE holds (
    holder      TEXT NOT NULL,
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
CREATE TABLE templates (
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    manifest   TEXT NOT NULL,
    PRIMARY KEY (team_id, name, digest)
);
CREATE TABLE template_tags (
    team_id TEXT NOT NULL,
    name    TEXT NOT NULL,
    tag     TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (team_id, name, tag),
    FOREIGN KEY (team_id, name, digest) REFERENCES templates ON DELETE CASCADE
);
CREATE TABLE builds (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    details    TEXT NOT NULL,
    log        BLOB
);
CREATE TABLE volumes (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    parent_id  TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    size       BIGINT NOT NULL,
    head       TEXT NOT NULL REFERENCES snapshots (id),
    created_at BIGINT NOT NULL
);
CREATE TABLE mounts (
    volume_id  TEXT NOT NULL REFERENCES volumes (id),
    sandbox_id TEXT NOT NULL,
    writable   BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, volume_id)
);
CREATE TABLE passes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key_id     TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key_id)
);
CREATE TABLE jobs (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    kind       TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    sandbox_id TEXT NOT NULL,
    lineage    TEXT NOT NULL,
    session    TEXT NOT NULL,
    number     BIGINT NOT NULL,
    name       TEXT NOT NULL,
    claim      TEXT NOT NULL,
    entries    BIGINT NOT NULL,
    version    BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    progress   BLOB NOT NULL
);
CREATE TABLE job_entries (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    last   BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (job_id, last)
);
CREATE TABLE meters (
    sandbox_id TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    cpus       DOUBLE PRECISION NOT NULL,
    memory     DOUBLE PRECISION NOT NULL,
    gpus       DOUBLE PRECISION NOT NULL,
    cost       DOUBLE PRECISION NOT NULL,
    opened_at  BIGINT NOT NULL,
    since      BIGINT NOT NULL
);
CREATE TABLE usage (
    team_id    TEXT NOT NULL,
    hour       BIGINT NOT NULL,
    sandbox_id TEXT NOT NULL,
    key_id     TEXT NOT NULL,
    model      TEXT NOT NULL,
    seconds    DOUBLE PRECISION NOT NULL,
    cpu        DOUBLE PRECISION NOT NULL,
    memory     DOUBLE PRECISION NOT NULL,
    gpu        DOUBLE PRECISION NOT NULL,
    storage    DOUBLE PRECISION NOT NULL,
    egress     BIGINT NOT NULL,
    input      BIGINT NOT NULL,
    cached     BIGINT NOT NULL,
    output     BIGINT NOT NULL,
    cost       DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (team_id, hour, sandbox_id, key_id, model)
);
CREATE TABLE spend (
    owner TEXT NOT NULL,
    day   BIGINT NOT NULL,
    cost  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, day)
);
CREATE TABLE quotas (
    owner   TEXT PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    quota   TEXT NOT NULL
);
CREATE TABLE sessions (
    hash       TEXT PRIMARY KEY,
    key_id     TEXT NOT NULL REFERENCES api_keys (id) ON DELETE CASCADE,
    origin     TEXT NOT NULL,
    expires_at BIGINT NOT NULL
);
CREATE TABLE replicas (
    id      TEXT PRIMARY KEY,
    address TEXT NOT NULL,
    beats   BIGINT NOT NULL
);
CREATE TABLE leases (
    name       TEXT PRIMARY KEY,
    replica_id TEXT NOT NULL REFERENCES replicas (id) ON DELETE CASCADE
);
CREATE TABLE volume_writers (
    volume_id TEXT PRIMARY KEY,
    runner_id TEXT NOT NULL
);
DELETE FROM sqlite_sequence;
INSERT INTO sqlite_sequence VALUES('goose_db_version',10);
CREATE INDEX api_keys_by_team ON api_keys (team_id, created_at, id);
CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (team_id, name) WHERE name <> '' AND deleted_at = 0;
CREATE INDEX sandboxes_by_team ON sandboxes (team_id, created_at, id) WHERE deleted_at = 0;
CREATE INDEX sandboxes_by_fate ON sandboxes (deleted_at, expires_at, state);
CREATE INDEX attempts_by_age ON attempts (created_at);
CREATE INDEX sandboxes_by_runner ON sandboxes (runner_id);
CREATE INDEX audit_events_by_sandbox ON audit_events (sandbox_id, sequence) WHERE sandbox_id <> '';
CREATE UNIQUE INDEX audit_events_once ON audit_events (once) WHERE once <> '';
CREATE TRIGGER audit_events_stay BEFORE DELETE ON audit_events
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE TRIGGER audit_events_stay_the_same
BEFORE UPDATE OF team_id, sequence, time, type, sandbox_id, actor, outcome, once, leaf, hashes ON audit_events
BEGIN SELECT RAISE(ABORT, 'the audit log is append-only'); END;
CREATE INDEX sandboxes_by_lineage ON sandboxes (lineage) WHERE deleted_at = 0;
CREATE UNIQUE INDEX snapshots_by_name ON snapshots (team_id, name) WHERE name <> '' AND removed_at = 0;
CREATE INDEX snapshots_by_team ON snapshots (team_id, created_at, id);
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox_id, created_at, id);
CREATE INDEX snapshots_by_lineage ON snapshots (lineage, pending);
CREATE INDEX packs_by_key ON packs (key_id);
CREATE INDEX snapshot_packs_by_pack ON snapshot_packs (pack_id);
CREATE INDEX holds_by_snapshot ON holds (snapshot_id);
CREATE INDEX snapshots_of_images ON snapshots (name) WHERE reason = 'image';
CREATE INDEX builds_by_team ON builds (team_id, created_at, id);
CREATE UNIQUE INDEX volumes_by_name ON volumes (team_id, name) WHERE name <> '';
CREATE INDEX volumes_by_team ON volumes (team_id, created_at, id);
CREATE INDEX volumes_by_head ON volumes (head);
CREATE INDEX volumes_by_sandbox ON volumes (sandbox_id);
CREATE INDEX mounts_by_volume ON mounts (volume_id);
CREATE INDEX jobs_by_team ON jobs (team_id, kind, created_at, id);
CREATE INDEX jobs_by_sandbox ON jobs (sandbox_id, created_at, id) WHERE sandbox_id <> '';
CREATE INDEX jobs_by_lineage ON jobs (lineage, session, number) WHERE lineage <> '';
CREATE INDEX jobs_unended ON jobs (kind, created_at, id) WHERE ended_at = 0;
CREATE UNIQUE INDEX jobs_by_claim ON jobs (claim) WHERE claim <> '';
CREATE INDEX sandboxes_by_ancestry ON sandboxes (lineage, created_at);
CREATE INDEX usage_by_sandbox ON usage (sandbox_id);
CREATE INDEX sessions_by_expiry ON sessions (expires_at);
CREATE INDEX sandboxes_live ON sandboxes (keeper) WHERE deleted_at = 0 AND state IN ('starting', 'running', 'pausing');
CREATE INDEX volume_writers_by_runner ON volume_writers (runner_id);
CREATE INDEX sandbox_labels_by_value ON sandbox_labels (team_id, key, value, created_at, sandbox_id);
COMMIT;
