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
CREATE TABLE builds (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    details    TEXT NOT NULL,
    log        BLOB
);
INSERT INTO builds VALUES('bd5qs73agwsa2f23tfys','tm2qsbubikmef2fjejq5',1798231938017743,1798231938467259,'{"template":"app:latest","digest":"5785b0d258d3f3b214b82826f774c9471c5ee30e16974a053e1d69f0ac827134"}',X'01736B3273636C78357273777070706E77703333660071FAC80A9364938CF34C5325AC53788242D67FFC915F4AF45EAB81F2AE95396C2CDCBEE934FEB755C38B76E94F3D0CA89ECB121BE243377488EEDFBCF837F5F0EBAB1FC8CD9DCC390DA51DF60AE946B83E89A04E62DC7119C7EF80319E430E2B1DB80594074935AAE9562E2A50C93FB5CC00487733245D4BD3BB47D57F0E20188746FD4D174F8C3727ED60E0118E075FD9AF150FAB59BC4DAE774D6CA45890DFA76110DFD263B52B1657654E563A');
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 20:52:17');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 20:52:17');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-25 20:52:17');
INSERT INTO goose_db_version VALUES(4,3,1,'2026-12-25 20:52:17');
INSERT INTO goose_db_version VALUES(5,4,1,'2026-12-25 20:52:17');
INSERT INTO goose_db_version VALUES(6,5,1,'2026-12-25 20:52:17');
INSERT INTO goose_db_version VALUES(7,6,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(8,7,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(9,8,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(10,9,1,'2027-01-02 05:40:01');
CREATE TABLE holds (
    holder      TEXT NOT NULL,
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
INSERT INTO holds VALUES('step 7f0950e1fe316c1b91d33e84006479479c82c0ca20a8ae76311d36b952b7d7dc','sn5tlrqtqvma62devdr5',1798836738192000);
INSERT INTO holds VALUES('step cd1aac10ddf4165b72008fb31d38673e4b888170d57b10d1b210b9cbbd7f9506','sn5mxe2wqovcbj7o3amq',1798836738215326);
INSERT INTO holds VALUES('tm2qsbubikmef2fjejq5 app@5785b0d258d3f3b214b82826f774c9471c5ee30e16974a053e1d69f0ac827134','sn55p4otheo5cxz3gllh',0);
INSERT INTO holds VALUES('sb2lr4ed4swr55yrjykg','sn55p4otheo5cxz3gllh',0);
INSERT INTO holds VALUES('sb2lr4ed4swr55yrjykg','sn7whbzmf5jxkgfzb4w7',0);
INSERT INTO holds VALUES('sb2lr4ed4swr55yrjykg vl7svyc3bq4f2rvup234','sn6cqnf7hpenkorcvnpe',1798235538827458);
INSERT INTO holds VALUES('sn25esuevkciqqopfyrc','sn55p4otheo5cxz3gllh',0);
INSERT INTO holds VALUES('sn25esuevkciqqopfyrc','sn6cqnf7hpenkorcvnpe',0);
CREATE TABLE mounts (
    volume_id  TEXT NOT NULL REFERENCES volumes (id),
    sandbox_id TEXT NOT NULL,
    writable   BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, volume_id)
);
INSERT INTO mounts VALUES('vl7svyc3bq4f2rvup234','sb2lr4ed4swr55yrjykg',1);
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
INSERT INTO packs VALUES('pk2dpohivyba5m5kqblq','tm2qsbubikmef2fjejq5','sk5iuytk7hunkoi7ppgb',2631,0,0,0,0,X'531A9655E1F7DF9684AD6FD68B9B2A6C63911365C7BF09F3C2FB3927C5F1257F32000000B26C279F5DDCFD13E6A838BAA31B7909518E439D3DAC9EB5879EB4B80E77B6998502000026A451BB3EE04B860B14DC025360BA45B5EF21D64D587224F812FEB045B6E43C84020000B58CDD29247748CA6103846AABCA8E9A1BDD6361D36B06EDCE518664CA4055E225000000369FA1E8CB44ACAE7489E71D0E5558B5F05B64AFF99186861D6E85964E0FAC8A630000006FD3EA7DE4C6D5FFA332809B5E4C06D16F820D34930C0EE9CD6D161DD3A533D2A60200003323243FB9913F3C83A7A29B7CE6D57D743C75187A4EBCA1D0B6001E98CFC8CC3B000000B67F283A2C46ED2A53AD1A337FDC4A42E176A68955C2F58B0147719ABABF225363000000',1798868401000000);
INSERT INTO packs VALUES('pk5uxzlqvqs2f7semjmr','tm2qsbubikmef2fjejq5','sk5iuytk7hunkoi7ppgb',1022,0,0,0,0,X'B3300DD87D39FDE62C73D669F2295961B591D9B4F7CF274CA374E8C38CA2996363000000FE0CE240A5AA27E79DDAB78A878FD9D8BDA1C9CC9B1E73B8FBAA761D39E3DCA02300000034BBD0F71E9B3877A64BEFC02DE7F57DF75EE2DCD129160C3CCEA2B259C208EEEC020000',1798868401000000);
INSERT INTO packs VALUES('pk4x54ybkx6b4763wiqk','tm2qsbubikmef2fjejq5','sk3g7tuamnguw6zv2gl4',826,0,0,0,0,X'24A3011DA2E9E350A3CB7058F4B675E1E5B12C42BC93A51089D997F92122DBF663000000F07CF80B9930923A87FA4A4B709401AFBA5101B8ED7454A4305F950DF1FC9E34230000001D6F6F2D6CC311461A86E5388D8E9A08D4FC03181698A951CDA99D17729BBD41B00100004E292A05A323FB6F1378C06DBB9DCAFF71FB71C69D4E563EF5C8F7256ED75B2E54000000',1798868401000000);
INSERT INTO packs VALUES('pk7odsgalo2l2midytln','tm2qsbubikmef2fjejq5','sk42ivg2kxidnkeu4d54',222,0,0,0,0,X'49B4D64E6B0DE9617F405730FBD575C0BB896FAF441CF5666C5452675C810412350000003C8BABD2FA405B5027D7122B87ED27DAEACB76E97A05D208314BC73D20F7547541000000',1798868401000000);
INSERT INTO packs VALUES('pk2mzuhzapyjemtfyeqe','tm2qsbubikmef2fjejq5','sk42ivg2kxidnkeu4d54',680,0,0,0,0,X'249282FC163DC036A7D94597E66446FF11A4DB4F4728D729E24FA4F180A79B3DF0000000BAEF2B925F6680FCA36F8080BADF34099F7FFBE86BC7225FE0C4AE0310402E9F630000003502DB48E88C33ECFBCCE01D2D91B8B63EE961E306EF4FF9E50723C39936320E3F000000F27EA778004B1997F5DBE07E7148EAFED1F3C75183CCAAD0DB2F15A56D0FD64821000000701088271A4CDFAA6DC7279278A7F9BB508710BFC59206C412D6C9EB7F3C402021000000',1798868401000000);
INSERT INTO packs VALUES('pk4k2jpmstqtflw3ahrp','tm2qsbubikmef2fjejq5','sk734o5k6mesflyecmk2',2843,0,0,0,0,X'2907B6E3786BB81CD2BCC015ADF80849C124F1833B11A842E13CE78A04EB6BAB39000000A336DA7F9D2ECD2ED74C6FD207F65E8E15336CDCC73899C45F878980DCBC3382320000001592209A62025C8D1A2533750E6D0928CFECA7CE268012B37E14D917CBD1409A700000009B15AD40BEA2B799C6BFB445A6AA7E5EA09A31FED4727F3F2968D2511CA03111320000005210F4F290B9CB4896DEACB12D2D6C240AA988F77F833421986082A8125D48948502000034FA49B7ADF0062C2203650F59EFA1AA1F825229743579E7673019F0F5C8C7D5840200000C8ADFD49DE76B583EB0643375A7CE9E971024FEBF2C1B83C03169D4AA7807D8540100004D3A5EA0F0BA20FC27A815D7985393DE68F80895CBED055D89951AF33036CC7E71020000',1798868401000000);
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
INSERT INTO sandboxes VALUES('sb2lr4ed4swr55yrjykg','tm2qsbubikmef2fjejq5','work','running','rn7ip7xnduemmohimsym',1,3,1798231938534908,0,0,'{"labels":null,"env":null,"template":"app","image":"2c5775256234ca2adb58e2665604dcb51fc4a348201abcb60ee0916cf82c5c52","isolation":"gvisor","shape":{"cpus":1,"memory":134217728,"disk":10737418240,"processes":1024},"enforcement":{"cpu":"cgroup_v1","memory":"cgroup_v1","processes":"cgroup_v1","disk":"file_system_size","output":"file_system_size"},"background":32,"failure":null,"ephemeral":false,"on_expire":"pause","network":{},"ports":null,"git":{"url":""},"claimed":true,"manifest":{"version":1,"name":"app","description":"語","image":"2c5775256234ca2adb58e2665604dcb51fc4a348201abcb60ee0916cf82c5c52","user":"root","cwd":"/app","env":{"A":"b"},"shape":{"cpus":1,"memory":134217728,"disk":10737418240,"processes":1024}},"idle":0,"parent":"","timeline":0,"rewind":null,"recovery":null,"unsaved":"","wall":"gvisor","mounts":[{"volume":"vl7svyc3bq4f2rvup234","name":"data","path":"/data","base":"sn7whbzmf5jxkgfzb4w7"}]}','sb2lr4ed4swr55yrjykg','sn25esuevkciqqopfyrc','','','',1.0,134217728,'','sb2lr4ed4swr55yrjykg work app');
CREATE TABLE sealers (
    id      TEXT PRIMARY KEY,
    owner   TEXT NOT NULL,
    purpose TEXT NOT NULL,
    version BIGINT NOT NULL,
    sealed  BLOB NOT NULL,
    UNIQUE (owner, purpose, version)
);
INSERT INTO sealers VALUES('sk42ve2cdfo5ivmojfr6','','proof',1,X'010099A53F735609FB4453C07E06522B2F1DFF76962B2DFFFC46BEDE20FEA6177F62C6BA1E345F5C94465EBE5B8E098E0B7F60328C8BA9208383A5E88FA2B9B69DB4DC3AB155B30317DA');
INSERT INTO sealers VALUES('sk7zsjz3kxb7frw45iqj','','audit key',1,X'0100A4D1E6419B33DC3B76DF058EE227E25CAA93095662299B8A0C4781335F30CD47D4F230E79FCB58C5B84F2208907F6624B7A9EF1C8DDC83394AF2A629B2CB131CE68C60B6A394D9AD89E0D8F983D1672C54722A5C69546E7F566109E98D50C900034CBDF261D20E59852608861280AFF4DF8C3981A21E601AB30AB6553E2F86FF4F3D19E61DFFADF653D1D48124C017F3ACFC8AB57D027192FABF59F254966F4AE1E93A5145E3E5B84C37203678FC4A2348B8C58995A62AD4D56D0915E524909560');
INSERT INTO sealers VALUES('sk2kobi3dq3xntjbms63','tm2qsbubikmef2fjejq5','team',1,X'0100F3D4FD043A762C3834A6F652C4984B4F97479E05D8949C08A786DF3AEB89859975D742C0E3A3E4E6D72374BFAF6FC0A9336E3882C6F5CC42FE4653452BE53D4EA097EDFE5C9B771C');
INSERT INTO sealers VALUES('sk5iuytk7hunkoi7ppgb','tm2qsbubikmef2fjejq5','lineage bd7sp3uksxqj3mgrxctj',1,X'01736B326B6F626933647133786E746A626D733633008FBE0F07D6A1A20F81414A189566C57F492FBB027D9E86C3BF8FCE1026382854F80EECDFCCB0E38FDBA1FB2DA04A8FC70036CBA4AF2E868BA3C74142FD959D4F9BB2EC56C534ECF7');
INSERT INTO sealers VALUES('sk3g7tuamnguw6zv2gl4','tm2qsbubikmef2fjejq5','lineage bd3sbiyq6fptua3y662h',1,X'01736B326B6F626933647133786E746A626D7336330077561494E3E514191A72053EEC0FCF5A49C1DC8DE380560A8192DCABB4C6997EABF7716746D0A06043B74200D388E154AB1FD1E93372AEE3532BFCB505429F5256E1011D8FED8C4B');
INSERT INTO sealers VALUES('sk2sclx5rswpppnwp33f','tm2qsbubikmef2fjejq5','build logs',1,X'01736B326B6F626933647133786E746A626D7336330072B56E5C737BC3D915238057A840C56F99E46E3EDD8E48C21FBB1211B888C49A7B26A69EF1F8A26E9AE2A215B5EE2453DD6DE0EC14C7DD1D62978580D40228D2863BAFF50D2286B2');
INSERT INTO sealers VALUES('sk42ivg2kxidnkeu4d54','tm2qsbubikmef2fjejq5','lineage vl7svyc3bq4f2rvup234',1,X'01736B326B6F626933647133786E746A626D7336330086B0178A36050994AF47B1ADB9D777DEC2DD5FED3C385BDB11F681C28915DC8C7C66B69103376D818DB9DCC9491C92BB8F1E15C862B35337A68D873C8A7484E6CF1A9F80843E5669');
INSERT INTO sealers VALUES('sk734o5k6mesflyecmk2','tm2qsbubikmef2fjejq5','lineage sb2lr4ed4swr55yrjykg',1,X'01736B326B6F626933647133786E746A626D73363300CFA8A29B16A2D765ECEFAE8A495805E5F0B8008E02888630FD080EDB7BD616D10BF0C9FB988B0F8CDC672B2E79E5BC9C99A49DE449C5A87C27E2498C6C3A29C2B9F3EC81EE809F7B');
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
INSERT INTO snapshot_packs VALUES('sn5tlrqtqvma62devdr5','pk2dpohivyba5m5kqblq',X'FF');
INSERT INTO snapshot_packs VALUES('sn5mxe2wqovcbj7o3amq','pk5uxzlqvqs2f7semjmr',X'07');
INSERT INTO snapshot_packs VALUES('sn5mxe2wqovcbj7o3amq','pk2dpohivyba5m5kqblq',X'CF');
INSERT INTO snapshot_packs VALUES('sn55p4otheo5cxz3gllh','pk4x54ybkx6b4763wiqk',X'0F');
INSERT INTO snapshot_packs VALUES('sn7whbzmf5jxkgfzb4w7','pk7odsgalo2l2midytln',X'03');
INSERT INTO snapshot_packs VALUES('sn6cqnf7hpenkorcvnpe','pk2mzuhzapyjemtfyeqe',X'1F');
INSERT INTO snapshot_packs VALUES('sn25esuevkciqqopfyrc','pk4k2jpmstqtflw3ahrp',X'FF');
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
INSERT INTO snapshots VALUES('sn5tlrqtqvma62devdr5','tm2qsbubikmef2fjejq5','','','bd7sp3uksxqj3mgrxctj','','step',0,1798231938198537,1798231938198537,'{"manifest":"Np+h6MtErK50iecdDlVYtfBbZK/5kYaGHW6Flk4PrIo=","template":"","image":"","isolation":"","shape":{"cpus":0,"memory":0,"disk":0,"processes":0},"files":17,"size":1339,"added":2631}');
INSERT INTO snapshots VALUES('sn5mxe2wqovcbj7o3amq','tm2qsbubikmef2fjejq5','','','bd7sp3uksxqj3mgrxctj','sn5tlrqtqvma62devdr5','step',0,1798231938220646,1798231938220646,'{"manifest":"szAN2H05/eYsc9Zp8ilZYbWR2bT3zydMo3Tow4yimWM=","template":"","image":"","isolation":"","shape":{"cpus":0,"memory":0,"disk":0,"processes":0},"files":18,"size":1345,"added":1022}');
INSERT INTO snapshots VALUES('sn55p4otheo5cxz3gllh','tm2qsbubikmef2fjejq5','2c5775256234ca2adb58e2665604dcb51fc4a348201abcb60ee0916cf82c5c52','','bd3sbiyq6fptua3y662h','','image',0,1798231938462023,1798231938462023,'{"manifest":"JKMBHaLp41Cjy3BY9LZ14eWxLEK8k6UQidmX+SEi2/Y=","template":"","image":"","isolation":"","shape":{"cpus":0,"memory":0,"disk":0,"processes":0},"files":2,"size":8192,"added":826}');
INSERT INTO snapshots VALUES('sn7whbzmf5jxkgfzb4w7','tm2qsbubikmef2fjejq5','','','vl7svyc3bq4f2rvup234','','volume',0,1798231938509270,1798231938509270,'{"manifest":"PIur0vpAW1An1xIrh+0n2urLdul6BdIIMUvHPSD3VHU=","template":"","image":"","isolation":"","shape":{"cpus":0,"memory":0,"disk":0,"processes":0},"files":1,"size":0,"added":222}');
INSERT INTO snapshots VALUES('sn6cqnf7hpenkorcvnpe','tm2qsbubikmef2fjejq5','','','vl7svyc3bq4f2rvup234','sn7whbzmf5jxkgfzb4w7','volume',0,1798231938823698,1798231938823698,'{"manifest":"uu8rkl9mgPyjb4CAut80CZ9/++hrxyJf4MSuAxBALp8=","template":"","image":"","isolation":"","shape":{"cpus":0,"memory":0,"disk":0,"processes":0},"files":4,"size":8,"added":680,"serial":21}');
INSERT INTO snapshots VALUES('sn25esuevkciqqopfyrc','tm2qsbubikmef2fjejq5','kept','sb2lr4ed4swr55yrjykg','sb2lr4ed4swr55yrjykg','','requested',0,1798231938804195,0,'{"manifest":"DIrf1J3na1g+sGQzdafOnpcQJP6/LBuDwDFp1Kp4B9g=","template":"app","image":"2c5775256234ca2adb58e2665604dcb51fc4a348201abcb60ee0916cf82c5c52","isolation":"gvisor","shape":{"cpus":1,"memory":134217728,"disk":10737418240,"processes":1024},"files":14,"size":1365,"added":2843,"layout":["/data"],"volumes":{"/data":"sn6cqnf7hpenkorcvnpe"}}');
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
, settings TEXT NOT NULL DEFAULT '{}', storage_metered_at BIGINT NOT NULL DEFAULT 0);
INSERT INTO teams VALUES('tm2qsbubikmef2fjejq5','default',1798231938001720,'{}',0);
CREATE TABLE template_tags (
    team_id TEXT NOT NULL,
    name    TEXT NOT NULL,
    tag     TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (team_id, name, tag),
    FOREIGN KEY (team_id, name, digest) REFERENCES templates ON DELETE CASCADE
);
INSERT INTO template_tags VALUES('tm2qsbubikmef2fjejq5','app','latest','5785b0d258d3f3b214b82826f774c9471c5ee30e16974a053e1d69f0ac827134');
INSERT INTO template_tags VALUES('tm2qsbubikmef2fjejq5','app','v1','5785b0d258d3f3b214b82826f774c9471c5ee30e16974a053e1d69f0ac827134');
CREATE TABLE templates (
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    manifest   TEXT NOT NULL,
    PRIMARY KEY (team_id, name, digest)
);
INSERT INTO templates VALUES('tm2qsbubikmef2fjejq5','app','5785b0d258d3f3b214b82826f774c9471c5ee30e16974a053e1d69f0ac827134',1798231938465292,'{"version":1,"name":"app","description":"語","image":"2c5775256234ca2adb58e2665604dcb51fc4a348201abcb60ee0916cf82c5c52","user":"root","cwd":"/app","env":{"A":"b"},"shape":{"cpus":1,"memory":134217728,"disk":10737418240,"processes":1024}}');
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
INSERT INTO volumes VALUES('vl7svyc3bq4f2rvup234','tm2qsbubikmef2fjejq5','data','vl7svyc3bq4f2rvup234','','',4194304,'sn6cqnf7hpenkorcvnpe',1798231938509147);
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
INSERT INTO meters VALUES('sb2lr4ed4swr55yrjykg','tm2qsbubikmef2fjejq5','',1.0,0.125,0.0,0.0,1798868401000000,1798868401000000);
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
