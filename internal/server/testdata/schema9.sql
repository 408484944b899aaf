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
INSERT INTO api_keys VALUES('ky2bam7w3kv463whwh4v','tm4uj43p2b7lj5oxamep','local','ffac8e33d5955a3089b056a8f8d3a58f0ac8c850eccfcc8307eb993687a74143','pdk_d5a2fb','["read","exec","manage","admin","operator"]',1798189623532515,0,0,'null','');
INSERT INTO api_keys VALUES('ky3a32of4q3uy7uebppo','tm4uj43p2b7lj5oxamep','bound','949f794f9efc9225fcbb19dd12c4ff7c99247a7fec9e9f148a14ba19d8070f9f','pdk_690bd8','["read","exec","manage"]',1798189623579097,0,0,'[{"of":"ky3a32of4q3uy7uebppo","rules":["*.example"]}]','');
CREATE TABLE attempts (
    team_id     TEXT NOT NULL,
    key         TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    seed        TEXT NOT NULL,
    done        BOOLEAN NOT NULL,
    created_at  BIGINT NOT NULL,
    PRIMARY KEY (team_id, key)
);
INSERT INTO attempts VALUES('tm4uj43p2b7lj5oxamep','BZVCCXTV32TSS73L544VMXO5DJ','8571b7cd06a37749310ca71e0bb18345919395ff20003761fdfbc38411dd5410','A7WV6HYVXJLIPDVV3F7GFRC7FU',1,1798189623544121);
INSERT INTO attempts VALUES('tm4uj43p2b7lj5oxamep','JADHFTLMJCP3A4OHFWXNMCZI2I','738c0ec688cc7d0a8a83a36f11dc60f78c1979c550d6faf9b8c7dd3192c73fd9','4VF2XYGQJXC6DVCYP6QOPL76IH',1,1798189623559654);
INSERT INTO attempts VALUES('tm4uj43p2b7lj5oxamep','TXMHT2BPO74UDIJLNU4VBX3RS4','3365ad312447e6a8566a6f3657939ddf100101e24ac9cb7cc7f515d51ae07942','BOYA3OI2MVD5TW44URTUKA3JX4',1,1798189623577673);
INSERT INTO attempts VALUES('tm4uj43p2b7lj5oxamep','4KO3IMVETSHISQZB5RCGOBTICE','012d1863ccfcd4b4da485d369912cca5b3dc639abc3e0bc8f7f847887c107415','TT2TPYD6HK7NMLW3WQMLS3JEVF',1,1798189623594093);
INSERT INTO attempts VALUES('tm4uj43p2b7lj5oxamep','3VRXEQRZSOUQTG7ZWB4P5XUHEL','5e735fd456bb049e2dd46f39939e2b86b5ae5fa7a0a8a6ab54a588aefec4fede','RXQ46NYIY7NSPJVGD6DNBMC2CK',1,1798189623609205);
INSERT INTO attempts VALUES('tm4uj43p2b7lj5oxamep','7EOGIGRMIUPD7VYEXJQ4EB2G7Z','4249dad62138834eadcd922d621e0a8a19d7d9d0054d2177fdebae1868ae47d9','5GKLZDSWIRLXHZJRDD44DXBGTP',1,1798189623935082);
CREATE TABLE audit_checkpoints (
    team_id TEXT PRIMARY KEY,
    signed  TEXT NOT NULL
);
INSERT INTO audit_checkpoints VALUES('tm4uj43p2b7lj5oxamep',replace('paddock-ea25d0d2/tm4uj43p2b7lj5oxamep\n25\n0Bb6zppw9mBG63H+b0idjFP+rJMVKQNRKsmZsV4A8z4=\n\n— paddock-ea25d0d2 TpF1R1jIcyY+1LGlWY64sxPBgJp35Z5muMDGdLi6gH+t35d+bc1wmBGDJoLyoz9FsTXMtAC5I1HvlnCnDXVA1gxNvQs=\n','\n',char(10)));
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
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',1,1798189623531773,'team.create','','server','','','{"actor":"server","sequence":1,"target":"default","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.531773Z","type":"team.create","v":1}',X'9507A8BAB18FB127DE712380E99800D618ABCB67545F3CCB945B73DAC4C5F8F5',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',2,1798189623532518,'key.create','','server','','','{"actor":"server","details":{"ceilings":null,"name":"local","scopes":["read","exec","manage","admin","operator"]},"sequence":2,"target":"ky2bam7w3kv463whwh4v","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.532518Z","type":"key.create","v":1}',X'A4A2BD2D13142458A16227DE1BF39BA0F028F867AF360E6EA43697E70716E7DD7079178FC40BBCEAE46AAD89BBC3F4D80C3062B81A7D4BBA09CD922D6E481BE8',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',3,1798189623542938,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.001033,"method":"GET","route":"/v1/me","status":200},"outcome":"ok","sequence":3,"span_id":"a63dca4849033819","target":"GET /v1/me","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.542938Z","trace_id":"37f097fb75790eed2cdba6ac1f9117fe","type":"api.request","v":1}',X'B51534309ECE0E94B7511C5C32087BD1D3F6654232035D1F611517991C826ABC',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',4,1798189623545092,'team.update','','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"audit_content":true},"sequence":4,"span_id":"52911fecc086fe29","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.545092Z","trace_id":"4774901893247035c5338176b800526b","type":"team.update","v":1}',X'7B8974BD38FCDD82EF2B8381A9BAEDB5866828CE27732490C9B5F557677A9D7B5047F9F95A43C674E1348A6B2BA9D381B07396F9B802B7FE1FA97B32B5E671A3B5A3A071E6E696D284EB8C1F5E142D5711B298B2CCA8222B7D4C0F6CA267D65F',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',5,1798189623546585,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.002514,"method":"PATCH","route":"/v1/teams/{team}","status":200},"outcome":"ok","sequence":5,"span_id":"52911fecc086fe29","target":"PATCH /v1/teams/tm4uj43p2b7lj5oxamep","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.546585Z","trace_id":"4774901893247035c5338176b800526b","type":"api.request","v":1}',X'8903254CF3A5E3D02F0CF473849CFA4D6ACCB38002DA44AB8F5D89684B3B5B01',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',6,1798189623562281,'secret.set','','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"header":"X-Key","scope":["GET a.example/api/*"],"secret_id":"sc2d34b2tfgi2y4tysd2","version":1},"sequence":6,"span_id":"26d946099bff68c6","target":"KEY","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.562281Z","trace_id":"203563b4de407b571d0653b5fcdf5726","type":"secret.set","v":1}',X'F32AAFD475A30D6C796C63AB18EB655E8C65989D64112B43ACD1813B32D7B51B4479FF06B98C6DFC78A0E46A40F06D88C9430C860146D34056A9AA7E310B64AB',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',7,1798189623563524,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.003911,"method":"POST","route":"/v1/secrets","status":200},"outcome":"ok","sequence":7,"span_id":"26d946099bff68c6","target":"POST /v1/secrets","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.563524Z","trace_id":"203563b4de407b571d0653b5fcdf5726","type":"api.request","v":1}',X'86AB962FB580322836BF3CA9813B90604A892DAA0BFFD82CC5AD63120A479A75',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',8,1798189623579112,'key.create','','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"ceilings":[{"of":"ky3a32of4q3uy7uebppo","rules":["*.example"]}],"name":"bound","scopes":["read","exec","manage"]},"sequence":8,"span_id":"adb5a6bc569239e1","target":"ky3a32of4q3uy7uebppo","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.579112Z","trace_id":"7493dceb0e3867d5b0b7a8dc24b607c1","type":"key.create","v":1}',X'5CEFBF71F9562D20C4B882D94214FB09544C05F20D018BA8F5BD621E141CA212DC59DE3263642716E4C37699F170C8F8450168EE500A0FAE6808E9E78ED2D99AD271DA4B79C3487C8B0186A3E3500A356EC44F2D80FA9B8467ED5DFF58BDD0AF51B89209824CACADE6CA36534265E12B4FE765BA3DB239199D88C6F0891F0C16',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',9,1798189623580591,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.002962,"method":"POST","route":"/v1/keys","status":201},"outcome":"ok","sequence":9,"span_id":"adb5a6bc569239e1","target":"POST /v1/keys","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.580591Z","trace_id":"7493dceb0e3867d5b0b7a8dc24b607c1","type":"api.request","v":1}',X'316B29CBCCA631B7C85A52E5CB71FCD77A4E5F836FD55D58E6A41F94FF703947',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',10,1798189623593176,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.000138,"method":"GET","route":"/v1/me","status":200},"outcome":"ok","sequence":10,"span_id":"4d912aa5b65dc3a8","target":"GET /v1/me","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.593176Z","trace_id":"4d70a7b838cb67aa6c384073254d93e6","type":"api.request","v":1}',X'55B189D4858CAD9B0BC4280FDF6EA5229D5BCEE27193E36425BB56E1768A73B36F4AF2ABF9E271DB7DD72A744AA9B9DC1A0AF851E2FF08276369FE4F10D7F1D4',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',11,1798189623595196,'team.update','','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"ceiling":["*"]},"sequence":11,"span_id":"86585c356997f82e","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.595196Z","trace_id":"881c936c5fd5123281e45384e9240d18","type":"team.update","v":1}',X'24D7CD6931FA402387D5AD0316028B95608515CD36638E6BC2E8AF45262F847C',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',12,1798189623596371,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.002303,"method":"PATCH","route":"/v1/teams/{team}","status":200},"outcome":"ok","sequence":12,"span_id":"86585c356997f82e","target":"PATCH /v1/teams/tm4uj43p2b7lj5oxamep","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.596371Z","trace_id":"881c936c5fd5123281e45384e9240d18","type":"api.request","v":1}',X'0E1EF7A04BAC8CAE02006B1C1337F60F62E1D262BCA13A4EF2F6121D8AF1D49B3A7ED8897A972EE6F789AA67A6372BB6987A4C42F6CC87450C88EFCF3D531C58A1320BA1A314853F5E5185BC7569B8E2101B5F9DAE1EE259B16E35FD4D87262D',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',13,1798189623611570,'sandbox.create','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"budget":{"names":9},"expires_at":null,"image":"758176409b9e586c293ba3b34fc922ec0df5dbaf5cefb3ece41ce9e00708dc58","isolation":"gvisor","labels":null,"rules":["deny b.example/admin/*","allow b.example"],"secrets":["KEY=sc2d34b2tfgi2y4tysd2"],"shape":{"cpus":2,"disk":10737418240,"memory":1073741824,"processes":1024},"template":"base"},"sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":13,"span_id":"9f9808975b8d2f74","target":"kept","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.61157Z","trace_id":"613db08d4af029ebd4137b243a4df467","type":"sandbox.create","v":1}',X'0EF06DD695E588B54E604B381D3E2D8C9DA8D7F90A5F51B09B361941DE7FB803',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',14,1798189623901887,'sandbox.start','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.290597,"epoch":1,"runner":"rn65zw7avir4rysh3nbc"},"sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":14,"span_id":"9f9808975b8d2f74","target":"kept","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.901887Z","trace_id":"613db08d4af029ebd4137b243a4df467","type":"sandbox.start","v":1}',X'548C78E94A73DFE4F16BA68CD3DE1AF0F363ACA4E41946278BA0FEADBDF69A1E494494A9CA9B7876702FD043011B94FEA92AF9DD942C644A84F8858065012D68',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',15,1798189623904665,'api.request','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.295524,"method":"POST","route":"/v1/sandboxes","status":201},"outcome":"ok","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":15,"span_id":"9f9808975b8d2f74","target":"POST /v1/sandboxes","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.904665Z","trace_id":"613db08d4af029ebd4137b243a4df467","type":"api.request","v":1}',X'47D9F179B35DF765FF04F8E09BDFBB9E47C3AE0966274194C2067154F91C2C04',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',16,1798189623919478,'port.open','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"public":false},"sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":16,"span_id":"10672cfb68f8b0ef","target":"8000","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.919478Z","trace_id":"3ea8946e10cb6a7f51cd2caabad8a4c1","type":"port.open","v":1}',X'FB3D61997AC6BC2D3DEC816DBA95667F2B3591074A10AD96BABE49CFE2B8CD84807FA4C7F8DDE0D79309D7E092D30137FAFFD22046AED8ED4296D283AA9CA7565637F36D5C7DD2B4B29B10D7B93D31E0AC75A0813ECC49332781FC3DE3DCCB5D32EBC7BB89FF6531886E4FB35876E3C5FBACEA2729CCE7335E2E7511283107AB9C727463D7ECD17709C43213B65B898AF96634D96E6A6D0C3CD499F6742792D1',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',17,1798189623921095,'api.request','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.001947,"method":"POST","route":"/v1/sandboxes/{sandbox}/ports","status":200},"outcome":"ok","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":17,"span_id":"10672cfb68f8b0ef","target":"POST /v1/sandboxes/kept/ports","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.921095Z","trace_id":"3ea8946e10cb6a7f51cd2caabad8a4c1","type":"api.request","v":1}',X'F6327C05819E70AB7C4E9AD194C9EF654D1FBDD4B07B9372B3C62F1F70850F6D',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',18,1798189623936320,'command.start','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','','cm5bsxxqupiz7c5hoh37','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"argv":["sh","-c","curl -s http://c.example/; echo 語"],"command":"cm5bsxxqupiz7c5hoh37"},"parent_id":"e11e9f35b16c24be","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":18,"span_id":"0ad6f08632be6ae0","target":"sh -c curl -s http://c.example/; echo 語","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.93632Z","trace_id":"4cef0df41076841147138ece0ad25e64","type":"command.start","v":1}',X'074F544E5D9D5AA9F754988AB5FDAE4327982CCE4F852C6A382585E669BE7FF5E3E602757B3AA9E4885E3584168D22FC786A40DDAE3D69489BDF439C05113DD2',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',19,1798189623946002,'api.request','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.010953,"method":"POST","route":"/v1/sandboxes/{sandbox}/commands","status":200},"outcome":"ok","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":19,"span_id":"e11e9f35b16c24be","target":"POST /v1/sandboxes/kept/commands","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:03.946002Z","trace_id":"4cef0df41076841147138ece0ad25e64","type":"api.request","v":1}',X'3ACC7729819A06D4059112BC9824965B8734E45D3D5B0AF7AACBEECFAAE9C0E1',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',20,1798189624036599,'net.lookup','sb2uedmc6zr7lfcz7ipt','sandbox','denied','rn65zw7avir4rysh3nbc:0','{"actor":"sandbox","details":{"record":"A"},"outcome":"denied","rule":"default deny","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":20,"target":"c.example","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.036599Z","type":"net.lookup","v":1}',X'F441FB8B34733939BE31868E276BE6F076CED77478D0BF94D834A3EF1012E4FA2513EB01395BB3A2453AD08E9168A317FA1F746BF89782688D20D7DD5B791AF99AB2C6D0ED29AD4E966C0BBA74E55916963834F26F68F247763DFFBFF0ED3D42',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',21,1798189624041424,'net.refusal','sb2uedmc6zr7lfcz7ipt','sandbox','denied','rn65zw7avir4rysh3nbc:196','{"actor":"sandbox","details":{"reason":"no rule allows it","would_allow":"c.example"},"outcome":"denied","rule":"default deny","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":21,"target":"GET http://c.example/","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.041424Z","type":"net.refusal","v":1}',X'347F072F9AA8DB69BC2456D4CA65DC62DCCBB72EF6B557A71D6C983787806E9B',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',22,1798189624048740,'command.end','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','ok','cm5bsxxqupiz7c5hoh37:end','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","content_hash":"785b63de4ef247a41857b6355d90c8bd7fcab8c9595dd8b4de22ab62e8f19f2e","details":{"command":"cm5bsxxqupiz7c5hoh37","duration":0.107574,"exit_code":0,"stderr_bytes":0,"stdout_bytes":165},"outcome":"ok","parent_id":"e11e9f35b16c24be","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":22,"span_id":"0ad6f08632be6ae0","target":"sh -c curl -s http://c.example/; echo 語","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.04874Z","trace_id":"4cef0df41076841147138ece0ad25e64","type":"command.end","v":1}',X'56A5142AABBA4338980B0042CA083DC00C43DBB06BB9C8518CF32267152B81C9FA10C839FE1C870D6769C2E1A64A780DBC2DC0681FDD239500B1EF0EFA3C703D',X'01736B33356E7963656A65763633706C346577696E00E67F42B3E49845F8988B23D4C22771533601342837996648E5A61E50A56B80FF2EC4BB2C801590219B9344682B3BF3A834CB2475937881B91983C6D83B46813E4511074087377D516C07BFAA12AE1B7EBD792A21AC42C32ACB0619C63B2F00F7F0B6BD7BA8C69937FE44408B177104BDA36100F0EBAAB5E4CC0817571EE6876976A1B28DB67F862B4CB2DE1089C6763E3791CF22562689CF24A111CD064014A47F35BE79F67956D7E64BAC65DB08EA02B629A163C9E2D5B6DBC9B32A3CFF5D50E5223E8A45F584731C23080FC371687C4F51DA6CC9457BBE3888C65FE66029C6C172E277320C681070DF528C5CC1C9910219A0B28A1ABD856800649A1AD5149385C257F6ADBFECCBB4E044FE0F92D366664B35B3');
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',23,1798189624056245,'api.request','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","content_hash":"ed5be10b8c1096e9e7caebd068d93d407924330c8dd7d530490e8681aa676c70","details":{"duration":0.108996,"method":"GET","route":"/v1/sandboxes/{sandbox}/commands/{command}/events","status":200},"outcome":"ok","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":23,"span_id":"c4e9cdc8d653196b","target":"GET /v1/sandboxes/kept/commands/cm5bsxxqupiz7c5hoh37/events","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.056245Z","trace_id":"e8055edf4b495e4ace50eb3e52b54be9","type":"api.request","v":1}',X'DBA23EA345151A76C867956A492E4CBFFA08B7EC6B897934402499D82FD6EB5A',X'01736B33356E7963656A65763633706C346577696E0062BE640028C3B842F5EFCBC534A3DBC3F2609FBBEEB4FDE5C43DA1BEB1B2E460203E1FBE2F10744CE6067520E5C2DBAADCD49A5DCC866CDE3421306C9704AC256CA5922607F39725392330A9940014E99687EADE316D0B1DE1DF1E91D342EC61507DD3D42D5629A156327B3B8D0C30CC238B22271F42BA3993DBDC00583FE083A71DED5FBF46B151B7A85D4259F293907EB60ADCE270C63D9DDD0B225D122795E1B311497FC816AD9A96433F6FED4A6C0CCCC11A339D');
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',24,1798189624076352,'api.request','','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.002882,"method":"GET","route":"/v1/audit/export","status":200},"outcome":"ok","sequence":24,"span_id":"e41063b42abb60f2","target":"GET /v1/audit/export","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.076352Z","trace_id":"384ea0d6360dea68059f194a958bda7f","type":"api.request","v":1}',X'C8BFA88DB44BB81A080A770BFB5298D324273F80ADC8D087B59FB6E4BB6A3DBE725BF0768888332A2F833C6710E4345F4DE0FD0022F9D78A1F249B3009B2E4C32D06E63AD7C3F087AEAFC61F5CF949EB4C2152872D5D83CC68DC60094825E7EECE2B1D8D0D1CBC45546D187571707DBBB910400C6352CC3AB4E9678CF4A3751D',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',25,1798189624094310,'sandbox.fail','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','failed','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"deleted":false,"reason":"shut_down"},"outcome":"failed","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":25,"span_id":"3adc91c93117b60e","target":"kept","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.09431Z","trace_id":"0024e71bcac6923c82ec5ed3361edefa","type":"sandbox.fail","v":1}',X'D8C6C67C6DE590E904CC21F05E75E5649DFC62F9D431CDACCCCC702BFDB3F512',NULL);
INSERT INTO audit_events VALUES('tm4uj43p2b7lj5oxamep',26,1798189624116669,'api.request','sb2uedmc6zr7lfcz7ipt','ky2bam7w3kv463whwh4v','ok','','{"actor":"ky2bam7w3kv463whwh4v","address":"127.0.0.1","details":{"duration":0.023451,"method":"POST","route":"/v1/server/shutdown","status":200},"outcome":"ok","sandbox":"sb2uedmc6zr7lfcz7ipt","sequence":26,"span_id":"3adc91c93117b60e","target":"POST /v1/server/shutdown","team":"tm4uj43p2b7lj5oxamep","time":"2026-12-25T09:07:04.116669Z","trace_id":"0024e71bcac6923c82ec5ed3361edefa","type":"api.request","v":1}',X'9A2FE8723924416F638B1414A87E282F7445930FE0805B2F6CB9EFD15B7FB837176C13D671663B6D2D6FB5152F86A9332E5F175ACDA7C7823C93A209B1858964',NULL);
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-25 09:07:03');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-25 09:07:03');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-25 09:07:03');
INSERT INTO goose_db_version VALUES(4,3,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(5,4,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(6,5,1,'2027-01-02 05:40:00');
INSERT INTO goose_db_version VALUES(7,6,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(8,7,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(9,8,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(10,9,1,'2027-01-02 05:40:01');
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
INSERT INTO sandboxes VALUES('sb2uedmc6zr7lfcz7ipt','tm4uj43p2b7lj5oxamep','kept','failed','rn65zw7avir4rysh3nbc',1,4,1798189623611289,0,0,'{"labels":null,"env":null,"template":"base","image":"758176409b9e586c293ba3b34fc922ec0df5dbaf5cefb3ece41ce9e00708dc58","isolation":"gvisor","shape":{"cpus":2,"memory":1073741824,"disk":10737418240,"processes":1024},"enforcement":{"cpu":"cgroup_v1","memory":"cgroup_v1","processes":"cgroup_v1","disk":"file_system_size","output":"file_system_size"},"background":32,"failure":{"reason":"shut_down","message":"the server was shut down"},"ephemeral":false,"on_expire":"delete","network":{"rules":[{"deny":true,"rule":"b.example/admin/*"},{"rule":"b.example"}],"grants":[{"secret":"sc2d34b2tfgi2y4tysd2","variable":"KEY","placeholder":"paddock-placeholder-4tokpqymqjitztv77om5s3o7ms"}],"budget":{"names":9}},"ports":[{"number":8000,"nonce":"CPNVFQZCU2WHCVW2ZJK5XVORYQ"}],"git":{"url":""},"claimed":true}','sb2uedmc6zr7lfcz7ipt','','','','',2.0,1073741824,'','sb2uedmc6zr7lfcz7ipt kept base');
CREATE TABLE sealers (
    id      TEXT PRIMARY KEY,
    owner   TEXT NOT NULL,
    purpose TEXT NOT NULL,
    version BIGINT NOT NULL,
    sealed  BLOB NOT NULL,
    UNIQUE (owner, purpose, version)
);
INSERT INTO sealers VALUES('sk65vjg4hkaxr2hupozj','','proof',1,X'0100C6BFA7F0988F4C1CE2B24D451C6E66A089092F562D95EC9EEB561FC586E5245EB1F8E34E0A4B88E5DAA1AF74A2C9CA5892C0A28E24EBDAAEA7FD1F89FB62706379DF5A0B646AD975');
INSERT INTO sealers VALUES('sk7u6c6yc56kasaes464','','audit key',1,X'0100EB56223F553A4990ABDCBDCA3FCFD54434F54E67CA67D430F8C7A2AD60C0DF608A83D62413E1C111223AC8B0AF4674DC39E9775F63F27272C85827472B2C8638088B5EE78597DD65341B4FB83CFCFCC3C1C07780D1AEB0EF2A3776F8149FA94E9C93CBCE055FF240C1A5BC49FDA4623DD9E7A8AD4C531422878DDCBE7018C5A1B3A82E9707CC6B370A0CE10239AD8C924B20B452DEEFD3C527A6A80473DB1A077EBB28318899D746037614E3272280DE986C0EB9FA6D56E3C3E2AF68089B2AEA31');
INSERT INTO sealers VALUES('sk2xxrgzpnh7mifgjlty','','root certificate',1,X'0100EF38A3372447F5E6630ED85980FA80B0D53D594C8686F05F5BCA09C06C36CD2BEC7468647CCFC7BE7307BECE06F01FD93B14A7A3DD4E6F2E62EEDD639DA8E165277DC544F37E7D4EB488AB7345279A9834ECC4AACDFDF1FB967584676583FB82114C1E771CC1BA77EDB307077910C17E0005D7C9AD24DF45E1966666A87FD2253AAC65D678AEA6DE40E762CBFD60C41D53103E6277836C14C9C5BE8C27A63DDECC4A609B61115513F658E41DB01683D4EF0E90CEECDDFAEE6C8FCF6C8BB1599D73BFEFDD43FAB0811A2EBA228376478B737E9413A257169F9E562AD6D7461AA87FE572F572A9DE2368A01C57785A5E1B77F19877DA9AE737A8CC363C7D22044DE3558D73A8B7EBCCAF88180657E0642FC9ABA8981F560201AB060201486733BEAB5337B085EBDE4A811E079BC3D29C02FF09B9730E833340CB3776B9C1804F9B7BAF864ACA4AF57A26E47C3011292E6C34A6C8BBEA6F1917175D6B3DB831BBC9E61E7A73CF2D446FF0326A03546F56E88506AB724C34B3DE8EC93E9D297AABCD83AB2E9358EFD70D8191F354600A9CFA00F1B8280693E0C92C81CB64929C17AF355B4EDD97154F92471E644136D643837DD16A0EE9F1E8DF6EAA6B629B055C1495854C4A0437300DCA94C0A803E3A1FAC17F616C911481A5BA293375E64E3255E3F5F22EBA4BABFAA1A5B0AEC81C49950080B132D3AB82C687F3825D3D3609DB7BAA14FDEF59D6DD8C24334C2B9E97AEFBA96623260AD241921C6E40DA5C4E65950E62903ACC8E210534BFC9324D124DD445B3D53EF8B1B0660DBD27861CA337CE9807B748575E9BDB9DC02DF6A6DE90DC44FAD14F47FD673A030D36B9F906261BFFA88A1ED15DE2A56382591BD8389BC0A31A55C29813B03728DF4E82C834568FB005D54F0CCDABC15465238247FBA222B5ED188C341DE1497FD098DF597FEB5D701295EB59A08D9A35983F51A7263E0AF826C4F04A16D8B4C735E79D192AFEE37C2DEB104EE52CA7921E001DD4AEFD4545D415B95F4810F4B544341936A6D7D9850DF4DBD0A9801057EF32530F369A77AA45A0DFFF0D54E010915A137741882E54C09608DCD71BC0C741CA3777F76A243641EA919D3F0E3B16FB11C445781F33EAFB71FFBE9D5EB78710DDCBBFC102D48034D7F1A575FF51E879E5A32E9CB3E64E0EB919E4E0FABE92188AB68303D34BD65F3325B0BF20C5160CB449D06F7E670DBA73D42DD4D6AFB08A188A8286D3935C7C9FE83D7D05E3C7B09680FAFEAF');
INSERT INTO sealers VALUES('sk7t56mq2trimtwurfve','','request key',1,X'0100630495F87984BF2718E305AB865AFE1A354515199F8D4A0A182900CD8CE4F94B87162A3AFEF54247915AAA60EF206AC7FAD60070135F266FC87F9291984E270167B82DEF7A685D9F');
INSERT INTO sealers VALUES('sk3aoo23qlwcrnfff274','','token key',1,X'01002E3F48CCD41B159C7E3C9F44D7BD061F7B1CFBCE07BDDE20897DE2774F1A1B0D1191EFE507BDE165392D6DF3ADAB932A95CE2404F8F6D8D6595BF906A457C3E17F8653FA5E6BA9AC');
INSERT INTO sealers VALUES('sk62kgzumzonbesmwqsc','tm4uj43p2b7lj5oxamep','team',1,X'01001BA1C35D675BAA2C76D8B3CBE4B71F7208DC57D8C89F6F4F129F265AB9DAE98E3A6AB7084888A07DC00780C879C98BE72CFAFBB17DA3BF8A29E769FA1D8CCAD9A01D1DB2811C48CB');
INSERT INTO sealers VALUES('sk4cvhfm3mdpjckrq2ek','tm4uj43p2b7lj5oxamep','secrets',1,X'01736B36326B677A756D7A6F6E6265736D777173630001BB6D873A2221FBBDDB1F1B817634FDEAF5B82D9F565DBC149718D774B6BA29C9A8AC7BED4AB4214E22B798E426DF555CBB5A10DC8FDB0D0E4516FDFC5E69E6EEEF7E2A2D215208');
INSERT INTO sealers VALUES('sk35nycejev63pl4ewin','tm4uj43p2b7lj5oxamep','audit content',1,X'01736B36326B677A756D7A6F6E6265736D77717363009F5572D1C17D56E158E70BCCD0AB20BB03C310467E649AB63D58C1621E0424344387E215AEBCD944C2208D862F93DC89C2786E2FB36F4C23204D9BA472E44BF50906E214B00A19A7');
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
INSERT INTO secrets VALUES('sc2d34b2tfgi2y4tysd2','tm4uj43p2b7lj5oxamep','KEY','["GET a.example/api/*"]','X-Key',X'01736B34637668666D336D64706A636B727132656B002D364D390533B9271AA095D7FD1888E5FE7C9294606F9261D454BA51E492AA1396C7A3BF0C5AF8A5E4DBE18FE6F7E040FF2650C424',1,1798189623560851,1798189623560898,'{}');
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
, settings TEXT NOT NULL DEFAULT '{}', storage_metered_at BIGINT NOT NULL DEFAULT 0);
INSERT INTO teams VALUES('tm4uj43p2b7lj5oxamep','default',1798189623531772,'{"ceiling":["*"],"audit_content":true}',0);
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
CREATE TABLE snapshot_packs (
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    pack_id     TEXT NOT NULL REFERENCES packs (id),
    chunks      BLOB NOT NULL,
    PRIMARY KEY (snapshot_id, pack_id)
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
