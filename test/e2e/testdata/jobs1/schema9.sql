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
INSERT INTO api_keys VALUES('ky3wj2wbnpasl2qnjbp3','tm5slpkhvhf7g7tdrsln','local','5931dac92555be605e72e31e21b6eabf91ac65acb5a43ac6f832f91f0bf4af7d','pdk_6a454f','["read","exec","manage","admin","operator"]',1798372418533934,0,0,'null','');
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
INSERT INTO audit_checkpoints VALUES('tm5slpkhvhf7g7tdrsln',replace('paddock-3e8b2ab0/tm5slpkhvhf7g7tdrsln\n60\n7pWnZ1VCdyIVLwhOISR9RfUhqMUSwe1wl08CMgohDiA=\n\n— paddock-3e8b2ab0 HvxFEwEs4aZt/ai/bHmT54P2hVhOBj0vRaF1ucoDzDY2ol7hr3RRxsdbMaWGRtLe0ddDuAahCzIH1kB+tEjcdZAr1QY=\n','\n',char(10)));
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
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',1,1798372418532449,'team.create','','server','','','{"actor":"server","sequence":1,"target":"default","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.532449Z","type":"team.create","v":1}',X'49D4B69C930C5187AD66811806291DC3EDDA435CC69E175978533657B19CAFCB',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',2,1798372418533940,'key.create','','server','','','{"actor":"server","details":{"ceilings":null,"name":"local","scopes":["read","exec","manage","admin","operator"]},"sequence":2,"target":"ky3wj2wbnpasl2qnjbp3","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.53394Z","type":"key.create","v":1}',X'898BD15331F7A24C580DC0C193B832AAEC496B05EA8173FCD48DC287A6E2689A6934151BEC547EF90FDBD50A8F47FA94FF73B1865FDA83000E10A7C4AD8AFD92',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',3,1798372418542207,'sandbox.create','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"expires_at":null,"harness":"acp:python3 /home/user/agent.py","image":"9cb135ccd6d9d1ef37583fb03fb085f2a878143e25fc1ae9480ace2ee4d9ec38","isolation":"gvisor","labels":null,"model":"","rules":[],"secrets":[],"shape":{"cpus":2,"disk":10737418240,"memory":1073741824,"processes":1024},"template":"base"},"sandbox":"sb3hfpw4l55kfbkqoms4","sequence":3,"span_id":"8b18a15e8bf9f222","target":"w","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.542207Z","trace_id":"3e8340fefcbf70bfd23fe322ece8e483","type":"sandbox.create","v":1}',X'44E9E53D1134C5324A57E6073F6E83712FD5CA1C25BD64B0684E5D81430C1DC7',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',4,1798372418919223,'sandbox.start','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.37733,"epoch":1,"runner":"rn6luleimplb4fonos5i","wall":"gvisor"},"sandbox":"sb3hfpw4l55kfbkqoms4","sequence":4,"span_id":"8b18a15e8bf9f222","target":"w","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.919223Z","trace_id":"3e8340fefcbf70bfd23fe322ece8e483","type":"sandbox.start","v":1}',X'A340B3778116CC6CDD780688FD236ECA13CFA0A0B26B77C6B4FC14C533BA8CC7EA5443A7596E86A7ABFCE3A5F3C3C8E24696E53BFDA2E894A0AA404231028FE7FCE05BEC96FD4F7454C6FA002480E4887C4C8A1D2A59B34B55F8D384B4917364',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',5,1798372418923720,'api.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.384488,"method":"POST","route":"/v1/sandboxes","status":201},"outcome":"ok","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":5,"span_id":"8b18a15e8bf9f222","target":"POST /v1/sandboxes","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.92372Z","trace_id":"3e8340fefcbf70bfd23fe322ece8e483","type":"api.request","v":1}',X'EBEF646C8FFACA21C0D6F8A04E343F315FF1CAC1B2E6A05D2CF14EFF5395B46B',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',6,1798372418955496,'api.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','failed','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.00575,"method":"GET","route":"/v1/sandboxes/{sandbox}/files/stat","status":404},"outcome":"failed","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":6,"span_id":"4319f11faf8b8882","target":"GET /v1/sandboxes/w/files/stat","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.955496Z","trace_id":"3f4d7981e87d93aadb7aedcfc016bf68","type":"api.request","v":1}',X'093F90CFBBC727B97677B5312BDA944E30C219375B175F012C6439376436992592B74325C4F404E48A4715041A897396C9F744FB1F891BB9D9ACAA316E1A1E4F',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',7,1798372418958947,'file.write','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"folder":false},"sandbox":"sb3hfpw4l55kfbkqoms4","sequence":7,"span_id":"95eb83ac15851451","target":"/home/user/agent.py","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.958947Z","trace_id":"e5871cd9d8a6e7dedb3afde42fd645d1","type":"file.write","v":1}',X'15DF9A9E2CED41EAE908B9BC348FBABF3ABA2E3C436862A6FE9B7703E81331C2',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',8,1798372418969548,'file.transfer','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"bytes":5594,"direction":"in","duration":0.010292},"outcome":"ok","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":8,"span_id":"95eb83ac15851451","target":"/home/user/agent.py","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.969548Z","trace_id":"e5871cd9d8a6e7dedb3afde42fd645d1","type":"file.transfer","v":1}',X'939FCCFD3795B3083F68F3E69F5CC6081D3E14E90671A922CDA19EA2BC5058A5C73E1E0737F3164CCCF15870E9AC4F904B6DE0E1F0047531C1C6CB82D1FBC68191BB0C6F71BFFF1911A7B4610A2EEA9A60EA4F6A639D5DEC934DA25F9FE36D385D22FA416319544F27C731DCE1B37C38239DC6A02D016642A271E57AC8EBB473',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',9,1798372418972085,'api.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.014765,"method":"PUT","route":"/v1/sandboxes/{sandbox}/files","status":200},"outcome":"ok","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":9,"span_id":"95eb83ac15851451","target":"PUT /v1/sandboxes/w/files","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.972085Z","trace_id":"e5871cd9d8a6e7dedb3afde42fd645d1","type":"api.request","v":1}',X'4CCBE10027D8DE8FD721B9E993A24885B012BFDD1004F5BA4E2926F26CC1A814',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',10,1798372418997050,'turn.start','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"harness":"acp:python3 /home/user/agent.py","model":"","name":"first","permissions":"allow","provider":"","session":"main"},"parent_id":"b4d3fbdcfb83ea7c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":10,"span_id":"fcd1cb02d799b53a","target":"tn3q7w6rws5rpckuydj6","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:38.99705Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"turn.start","v":1}',X'AD9E60D9A9805459A779ABB31796C1570756E30B765B3B831BEE7460B48D5973996C87F073EF7949335B883D9066101D0B679A26BB7102161C28EE3ACBA75FBA',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',11,1798372419003507,'api.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.008479,"method":"POST","route":"/v1/sandboxes/{sandbox}/turns","status":201},"outcome":"ok","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":11,"span_id":"b4d3fbdcfb83ea7c","target":"POST /v1/sandboxes/w/turns","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.003507Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"api.request","v":1}',X'5CD7EE99075304830678A36DE0E189CDE422D1CAA79AAF80529B58259CA5F6B6',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',12,1798372419046102,'snapshot.create','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"added":137011,"duration":0.027061,"files":16,"memory":false,"name":"","parent":"","reason":"rolling","size":229032},"parent_id":"b4d3fbdcfb83ea7c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":12,"span_id":"fcd1cb02d799b53a","target":"sn2orvbtdscsgzlwram3","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.046102Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"snapshot.create","v":1}',X'EF65D74F681F5DDD366A8DD476582F03DE1069CF6B77CF694055D2FD601266E44C85CF9F0A3D00BEC379E110B008CDFAF06F28A9D1CDB047948CC9CD60E58323C97923212042CF0E9389B09A67F7F69AE585DCADA6E848B81B0CD2C7C2AE33E6',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',13,1798372419055597,'turn.harness','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','tn3q7w6rws5rpckuydj6:harness','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"command":"cm26uozwawr23jcgnsss","cwd":"/home/user","turn":"tn3q7w6rws5rpckuydj6"},"parent_id":"b4d3fbdcfb83ea7c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":13,"span_id":"fcd1cb02d799b53a","target":"python3 /home/user/agent.py","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.055597Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"turn.harness","v":1}',X'A6CE0762D6B40A137D9DF61B77EE31DB5F0D827F84978CE36EC8416308E7CF8F',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',14,1798372419446515,'turn.tool','sb3hfpw4l55kfbkqoms4','sandbox','ok','','{"actor":"sandbox","details":{"call":"2e6c4500c5ba4d5cb1f19cb19cfadde9","duration":0.000138,"kind":"edit","turn":"tn3q7w6rws5rpckuydj6"},"outcome":"ok","parent_id":"fcd1cb02d799b53a","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":14,"span_id":"4edfdd156b8f72f4","target":"f","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.446515Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"turn.tool","v":1}',X'F27B0C8250E0117DE0D3372DC04BCFEADC5936860F3F617431434C946C1A32277BD9F92AAC0FDBFB44B41335A048EE520F17A86DB6819E68FBA66805BF440218',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',15,1798372419446523,'turn.permission','sb3hfpw4l55kfbkqoms4','server','allowed','','{"actor":"server","details":{"answer":"allowed","call":"00ff19ef9b29461791865490b1f3b91b","kind":"execute","request":"1","turn":"tn3q7w6rws5rpckuydj6"},"outcome":"allowed","parent_id":"b4d3fbdcfb83ea7c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":15,"span_id":"fcd1cb02d799b53a","target":"echo 42","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.446523Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"turn.permission","v":1}',X'2E50FA306680CE66B20DD123220888D68FDA737851065F2802C060CAFE2F8A0B',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',16,1798372419503010,'turn.tool','sb3hfpw4l55kfbkqoms4','sandbox','ok','','{"actor":"sandbox","details":{"call":"00ff19ef9b29461791865490b1f3b91b","duration":0.056573,"kind":"execute","turn":"tn3q7w6rws5rpckuydj6"},"outcome":"ok","parent_id":"fcd1cb02d799b53a","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":16,"span_id":"baf244db0d3d2e87","target":"echo 42","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.50301Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"turn.tool","v":1}',X'5BA41453DD6D4E6D28AF32639C9E853AE45016398D82F8E5265D7040DC22E682164EF71AF9E65B7DB66F9849B021CE308135A2E9FB4F869E55CDC52BE7D1C51B3715EE38C94DE470DE6D3BEFF5D389A50DAB514F205906ACD0E356238C31776CC6F30BF51FFB9B339152BBF2828D9F6A98BAE4DBC13ECDFA57F518639364CC90F88E47C95E2E5B46496D27BCBD475C9763B1A53AAEC65D5A84ED20E6B85C59DF',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',17,1798372419540656,'snapshot.create','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"added":2316,"duration":0.024314,"files":25,"memory":false,"name":"","parent":"sn2orvbtdscsgzlwram3","reason":"turn","size":229299},"parent_id":"b4d3fbdcfb83ea7c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":17,"span_id":"fcd1cb02d799b53a","target":"sn7ea4qn5th4gskbu43j","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.540656Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"snapshot.create","v":1}',X'BC9ACFBC10E7C2EA74CE61FF5809DE7E93DD9F6562FF427FF30AE6D413CDC48D',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',18,1798372419551268,'turn.end','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"checkpoint":"","cost":0.00996888098,"duration":0.534559,"files":1,"harness":"acp:python3 /home/user/agent.py","input_tokens":0,"model":"","name":"first","number":1,"output_tokens":0,"permissions":"allow","provider":"","session":"main","state":"completed","stop_reason":"end_turn"},"outcome":"ok","parent_id":"b4d3fbdcfb83ea7c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":18,"span_id":"fcd1cb02d799b53a","target":"tn3q7w6rws5rpckuydj6","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.551268Z","trace_id":"b6408724c65824fb7e99eae35f3fb01f","type":"turn.end","v":1}',X'BF2C02E7148A0508786A32B71E850354B48F0A8D5A4110724E5D9E1C0EA55F03DC8AD7F35CAC7AD6C91F059A74A2CDFC78EAE2F9F0D349C96F8E160E5A9B3419',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',19,1798372419553417,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.547633,"method":"GET","route":"/v1/turns/{turn}/events","status":200},"outcome":"ok","sequence":19,"span_id":"927b8cec445307bf","target":"GET /v1/turns/tn3q7w6rws5rpckuydj6/events","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.553417Z","trace_id":"2f9a478ad655a410bfc877d01c16282e","type":"api.request","v":1}',X'430844A496EF58AA7B4BA3AF310BCCF8C9BBA3FCE2C887B740775A1595BB89DF',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',20,1798372419595083,'snapshot.create','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"added":0,"duration":0.01519,"files":25,"memory":false,"name":"","parent":"sn7ea4qn5th4gskbu43j","reason":"fork","size":229299},"sandbox":"sb3hfpw4l55kfbkqoms4","sequence":20,"span_id":"c3bc71bff4194c2c","target":"sn7iakg22einhqpbb44u","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.595083Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"snapshot.create","v":1}',X'C874515CE6BEAF0CD1E6A944104DBCD44648A60817077717F1686FCBAE6FBAD74AA400EDB471ACEF23D67A1E9B982747895065A67FD87C97318FAFA00794C1EA3062C5D5728DAB0FB36C087A7E680B21352F7FBB4183ECA964153BB8AED82625',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',21,1798372419597902,'gpu.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"command":"cat f","max_spend":0,"max_time":3600,"snapshot":"sn7iakg22einhqpbb44u"},"parent_id":"c3bc71bff4194c2c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":21,"span_id":"d47b30d4faaaf532","target":"gl7ro5r5fznquid3sscq","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.597902Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"gpu.request","v":1}',X'BF6A1A039653362BC0995C81E7A6249FE3EF1187C5C483ED4C3D418CAB50EF62',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',22,1798372419599814,'api.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.022789,"method":"POST","route":"/v1/sandboxes/{sandbox}/gpu-leases","status":201},"outcome":"ok","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":22,"span_id":"c3bc71bff4194c2c","target":"POST /v1/sandboxes/w/gpu-leases","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.599814Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"api.request","v":1}',X'B6FF95693DC6EFBFEB9A92AE0C6FFA0386A2FAE0EC9CAB5EA35A54A324E2339057359D4FDD5DE29873E5DCAE4DDBC907C908763079E0EB77F5D893B134AE048D',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',23,1798372419601566,'gpu.attach','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"device":"stand-in-0","sibling":"sb4wkxcmjmzb4dbbmlgb","waited":0.003251},"parent_id":"c3bc71bff4194c2c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":23,"span_id":"d47b30d4faaaf532","target":"gl7ro5r5fznquid3sscq","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.601566Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"gpu.attach","v":1}',X'C19C86B795AE213B888A12DE07B171D6039418813256FDB924D1E7BFEB793CE9',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',24,1798372419782847,'sandbox.create','sb4wkxcmjmzb4dbbmlgb','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"expires_at":null,"gpu":"stand-in-0","harness":"acp:python3 /home/user/agent.py","image":"9cb135ccd6d9d1ef37583fb03fb085f2a878143e25fc1ae9480ace2ee4d9ec38","isolation":"gvisor","labels":{"paddock.gpu-lease":"gl7ro5r5fznquid3sscq"},"model":"","parent":"sb3hfpw4l55kfbkqoms4","rules":[],"secrets":[],"shape":{"cpus":2,"disk":10737418240,"memory":1073741824,"processes":1024},"snapshot":"sn7iakg22einhqpbb44u","template":"base"},"parent_id":"c3bc71bff4194c2c","sandbox":"sb4wkxcmjmzb4dbbmlgb","sequence":24,"span_id":"d47b30d4faaaf532","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.782847Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"sandbox.create","v":1}',X'392BBBE3A754B6F5512C8A96AB39DB0F0A6BFBD9944E20A16FCFEF2A281AEB9B114B510C432198AA32A4A5B372D595DCBBFC6717726547A13DA2EA30AAE45995AA3ED243E28937E8281F9EFD112FCA184C38ABD877D93EDEFC7290DC2476825BC4E5C492B33F5346427C6BEB8D23C33B55BA6A5D1F8D3BE914833641BFEE4042',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',25,1798372419797541,'sandbox.start','sb4wkxcmjmzb4dbbmlgb','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.18912,"epoch":1,"runner":"rn5snwunkyc7a26c4epq","wall":"gvisor"},"parent_id":"c3bc71bff4194c2c","sandbox":"sb4wkxcmjmzb4dbbmlgb","sequence":25,"span_id":"d47b30d4faaaf532","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.797541Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"sandbox.start","v":1}',X'C11E7DD5DC6A445B5EF0E1A43A6483091706172C856B0A9FAC2F59B6484AF337',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',26,1798372419804810,'command.start','sb4wkxcmjmzb4dbbmlgb','ky3wj2wbnpasl2qnjbp3','','cm57ssiwhpmjycx4bsnv','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"argv":["cat","f"],"command":"cm57ssiwhpmjycx4bsnv"},"parent_id":"d47b30d4faaaf532","sandbox":"sb4wkxcmjmzb4dbbmlgb","sequence":26,"span_id":"0ba65a89702448e6","target":"cat f","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.80481Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"command.start","v":1}',X'E4C34DF9CB14FED15217BCE38E496E5B23D0576C1C50908EF76BA5116519EBB008FFFCB021AB1DB3963EA707F1B1258EA0AD975D39E8ED9CFB89CBC6FD27A908',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',27,1798372419888201,'command.end','sb4wkxcmjmzb4dbbmlgb','ky3wj2wbnpasl2qnjbp3','ok','cm57ssiwhpmjycx4bsnv:end','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"command":"cm57ssiwhpmjycx4bsnv","duration":0.058489,"exit_code":0,"stderr_bytes":0,"stdout_bytes":4},"outcome":"ok","parent_id":"d47b30d4faaaf532","sandbox":"sb4wkxcmjmzb4dbbmlgb","sequence":27,"span_id":"0ba65a89702448e6","target":"cat f","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.888201Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"command.end","v":1}',X'12167805A2D706444C9A393F3EC978A9512C625A48A542E53A7CB948AA181637',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',28,1798372419898531,'sandbox.delete','sb4wkxcmjmzb4dbbmlgb','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"reason":"requested"},"parent_id":"c3bc71bff4194c2c","sandbox":"sb4wkxcmjmzb4dbbmlgb","sequence":28,"span_id":"d47b30d4faaaf532","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.898531Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"sandbox.delete","v":1}',X'8C16529C8396B319B39A4FB3DD3441D4B4B622C3AFBCBA13EEB23A51D1CAA31B7390661387ECE0628ABAA867B0FF446CC24F2E59E81F3CA729D64D59C54D47285CE2861316DD2DADED7167BB7BD57E8E1AD84034CA5234F7F7DFC89F921D0B46',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',29,1798372419919014,'gpu.release','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"cost":0.01211892,"device":"stand-in-0","exit_code":0,"gpu_seconds":0.100991,"state":"completed"},"outcome":"ok","parent_id":"c3bc71bff4194c2c","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":29,"span_id":"d47b30d4faaaf532","target":"gl7ro5r5fznquid3sscq","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.919014Z","trace_id":"35f360402920f2a84a35ae6e42104113","type":"gpu.release","v":1}',X'7AEE805DDF316070DEA2ED71E77276BAE83DC624FE266A1CCD4BD38D3BB0F5EB',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',30,1798372419922270,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.319404,"method":"GET","route":"/v1/gpu-leases/{lease}/events","status":200},"outcome":"ok","sequence":30,"span_id":"e964d95214d6745a","target":"GET /v1/gpu-leases/gl7ro5r5fznquid3sscq/events","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.92227Z","trace_id":"14f6bce6dd1f0d91c5e2d89de6100ca1","type":"api.request","v":1}',X'4354EF23EE543969E009B11F10BA184BC7CACFAF6F6C0FC0B1EB9459A25E9399E878ADF0A663AEF689951D573AA6D972164931BF9D5746DBDCBFC8B756AA2E16',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',31,1798372419951015,'batch.start','','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"budget":0,"max_tokens":0,"name":"old","repeat":1,"tasks":2},"parent_id":"2ff2b96e14d4109b","sequence":31,"span_id":"ef703851444131a8","target":"bt4tyenzbc7yzxf4f26c","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.951015Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"batch.start","v":1}',X'BF9A64C5F210E0FB8E6AB7EBAE4EBBFA96A21845B44947DDC7CAC9AE72E09B1A',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',32,1798372419953897,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.005132,"method":"POST","route":"/v1/batches","status":201},"outcome":"ok","sequence":32,"span_id":"2ff2b96e14d4109b","target":"POST /v1/batches","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.953897Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"api.request","v":1}',X'54EA8FB6B686AC63A5C6C554F987328788956972363862CFE73D6652BED3D0DEFDB573DE07B5A17680A47ACEC4F10C315CE866FBA89EF66938E39D9CA130F5E11962F82EA9D7BD91BCCB8AB45AB7FBD5A801A45929A527BD021EDB5555A7EBC67BA0D6BAD8060EA42903446FD5972F164FF7E31EC89115D2C6C969081DE87EED40F4CC98C68538D24701A9EA3F1D3261AA98919DE022ECCA424AFD916A18AC63755A4F472E171D77A43D0D66E6B6A8548B44F5353C745F71218ED2404B0FA784',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',33,1798372419958777,'sandbox.create','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"expires_at":null,"image":"9cb135ccd6d9d1ef37583fb03fb085f2a878143e25fc1ae9480ace2ee4d9ec38","isolation":"gvisor","labels":{"paddock.batch":"bt4tyenzbc7yzxf4f26c","paddock.task":"a"},"rules":[],"secrets":[],"shape":{"cpus":2,"disk":10737418240,"memory":1073741824,"processes":1024},"template":"base"},"sandbox":"sb4r6smjhe4i65uhdjzx","sequence":33,"span_id":"560ea36978d5fbc6","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.958777Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"sandbox.create","v":1}',X'A73833EEE879F7935593A755788404C7DF53BD40EF665A048A490D577B22F216',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',34,1798372419961075,'sandbox.create','sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"expires_at":null,"image":"9cb135ccd6d9d1ef37583fb03fb085f2a878143e25fc1ae9480ace2ee4d9ec38","isolation":"gvisor","labels":{"paddock.batch":"bt4tyenzbc7yzxf4f26c","paddock.task":"b"},"rules":[],"secrets":[],"shape":{"cpus":2,"disk":10737418240,"memory":1073741824,"processes":1024},"template":"base"},"sandbox":"sb4wti7ixnkam5pfv6id","sequence":34,"span_id":"29d3475f3f413b7c","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.961075Z","trace_id":"5887e6d5d709f7cae875b615dbed2612","type":"sandbox.create","v":1}',X'23FD93B65FE290E3A43BD8D8569C66B58AD34BAA2021E421F108395F621DFA834AC6A226F53F7992E99BFC3B0AAD8F264162CA51ADF90529C878831AA8510DD7',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',35,1798372419985330,'sandbox.start','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"duration":0.029948,"epoch":1,"runner":"rn5scvf2khbdko6k6wiy","wall":"gvisor"},"sandbox":"sb4r6smjhe4i65uhdjzx","sequence":35,"span_id":"560ea36978d5fbc6","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.98533Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"sandbox.start","v":1}',X'73E8FF70FFB56A4DA595B8A31401AECE2529C5ECDA05F6AE99C0519C0393DEE3',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',36,1798372419988165,'sandbox.start','sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"duration":0.027301,"epoch":1,"runner":"rn2lg2ifpkkuny3xm7ez","wall":"gvisor"},"sandbox":"sb4wti7ixnkam5pfv6id","sequence":36,"span_id":"29d3475f3f413b7c","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.988165Z","trace_id":"5887e6d5d709f7cae875b615dbed2612","type":"sandbox.start","v":1}',X'76BBC8BD9154D55F3E2B2214E2B7DA7B42F751BBD80DF942BED0E693D526ECF5E5FFF87BCD7F8FD6E337CC998FCCBCB05209EAFA79B8C63C52BCE3E434CCEF91994738AC2DBC352947B0FFB859744E119452220D60E96E9A0C0F398B9F20CC76',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',37,1798372419991705,'command.start','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','cm47vnqtfmyvyveeplsb','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"command":"cm47vnqtfmyvyveeplsb","variables":"PADDOCK_REPEAT PADDOCK_TASK"},"parent_id":"560ea36978d5fbc6","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":37,"span_id":"df1eb610532a03f7","target":"true","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.991705Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"command.start","v":1}',X'9D13E231FB3B842CF50FF36A71777A25AB60E872FD418085EE106741BD2FB1AB',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',38,1798372419993401,'command.start','sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','','cm6idxgmxday7ldrixu6','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"command":"cm6idxgmxday7ldrixu6","variables":"PADDOCK_REPEAT PADDOCK_TASK"},"parent_id":"29d3475f3f413b7c","sandbox":"sb4wti7ixnkam5pfv6id","sequence":38,"span_id":"c789a20da5e817cc","target":"false","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:39.993401Z","trace_id":"5887e6d5d709f7cae875b615dbed2612","type":"command.start","v":1}',X'1DDF6B53170CADBC50E119A933EE38040E8F18A2F8BDE9ACDC8FD158883A5B7712CFCE45957F1BD6218BD3951156E9D64A3B716D917A7D46147C1B9DFCC38A85',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',39,1798372420061097,'command.end','sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','failed','cm6idxgmxday7ldrixu6:end','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"command":"cm6idxgmxday7ldrixu6","duration":0.059722,"exit_code":1,"out_of_memory":false,"stderr_bytes":0,"stdout_bytes":0,"timed_out":false},"outcome":"failed","parent_id":"29d3475f3f413b7c","sandbox":"sb4wti7ixnkam5pfv6id","sequence":39,"span_id":"c789a20da5e817cc","target":"false","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.061097Z","trace_id":"5887e6d5d709f7cae875b615dbed2612","type":"command.end","v":1}',X'751A1A559BCB6CC9C4CC8CF8EF07D517EE77B09A39696670700CEC6CFFCE5A23',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',40,1798372420066265,'batch.result','sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"repeat":1,"score":0,"status":"failed","task":"b"},"parent_id":"2ff2b96e14d4109b","sandbox":"sb4wti7ixnkam5pfv6id","sequence":40,"span_id":"ef703851444131a8","target":"bt4tyenzbc7yzxf4f26c","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.066265Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"batch.result","v":1}',X'308F1C8D9990DEE8A3B474F4F2FBF06E29AAC8BECF7DF2A056BAF3DCA8E97C83F5934E633A2C0BCBC166760C835FD073634F6A43C6AB89627BF8F6D96C84E052217272A678F41352CBBC847C18048D41F2E161F4747E01C0EB58B0FCDF12AD769EE3589D315EFAD1E95E0E88882C3B0A6317DDF073680AC01B8806FDF6A6379C',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',41,1798372420069527,'sandbox.delete','sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"reason":"requested"},"parent_id":"2ff2b96e14d4109b","sandbox":"sb4wti7ixnkam5pfv6id","sequence":41,"span_id":"ef703851444131a8","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.069527Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"sandbox.delete","v":1}',X'076E6804B2BF5A37DA271E4847C61B3829A959DEB0948C16AD54073ACEC9EE1B',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',42,1798372420151052,'command.end','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','ok','cm47vnqtfmyvyveeplsb:end','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"command":"cm47vnqtfmyvyveeplsb","duration":0.150476,"exit_code":0,"stderr_bytes":0,"stdout_bytes":0},"outcome":"ok","parent_id":"560ea36978d5fbc6","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":42,"span_id":"df1eb610532a03f7","target":"true","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.151052Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"command.end","v":1}',X'F389E5FA5800CC86F1C000D3DDD5468E5C65874C183224005A8B62D95542F6AEAB026CB89EFF3C7AA95B4AFF6D50F0B596B7435ECE27DBF0C3ABE254EE786516',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',43,1798372420158286,'file.write','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"folder":false},"sandbox":"sb4r6smjhe4i65uhdjzx","sequence":43,"span_id":"560ea36978d5fbc6","target":"/tmp/paddock-check/transcript.jsonl","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.158286Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"file.write","v":1}',X'D5B0A4727E5953160CFC1DA939B0140F07CB7C425E52EB6055A88377CC5190CB',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',44,1798372420177531,'file.transfer','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"bytes":144,"direction":"in","duration":0.01832},"outcome":"ok","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":44,"span_id":"560ea36978d5fbc6","target":"/tmp/paddock-check/transcript.jsonl","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.177531Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"file.transfer","v":1}',X'6ED89129134D83AF71569610E59770D6E041D6D3526A6B86DB2DA63C74ACBB35443F4EBE1E4101654CEB45217A67796FADBA39164B5D60B26F0DA51D54943C2F1D3EA18EDF1ABF89E24F014A5526F80E6DC33B7906F8A728ED68F684207EB7CE',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',45,1798372420181788,'command.start','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','cm6jj4tdvjrxfu7wybhd','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"command":"cm6jj4tdvjrxfu7wybhd","variables":"PADDOCK_EXIT_CODE PADDOCK_REPEAT PADDOCK_TASK PADDOCK_TRANSCRIPT"},"parent_id":"560ea36978d5fbc6","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":45,"span_id":"098c412250b5ea78","target":"echo score: 0.5","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.181788Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"command.start","v":1}',X'730E3ADBF3A97E0692D1D37D43F6633E752340F088A0D4F9E5D4045C1E691A1F',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',46,1798372420262448,'command.end','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','ok','cm6jj4tdvjrxfu7wybhd:end','{"actor":"ky3wj2wbnpasl2qnjbp3","details":{"command":"cm6jj4tdvjrxfu7wybhd","duration":0.071107,"exit_code":0,"stderr_bytes":0,"stdout_bytes":11},"outcome":"ok","parent_id":"560ea36978d5fbc6","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":46,"span_id":"098c412250b5ea78","target":"echo score: 0.5","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.262448Z","trace_id":"5572475fe19a94f12bafd80410fdcb16","type":"command.end","v":1}',X'A22A95B51D271C6DF0B3BA6BEE1D9ECA3184B0DB207C340D14327DB61122EC3EF887C6388D19E2B2DCD850000B422EF00E58FB45B39890D4ED85576B1B6C982C',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',47,1798372420272914,'batch.result','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"repeat":1,"score":0.5,"status":"passed","task":"a"},"parent_id":"2ff2b96e14d4109b","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":47,"span_id":"ef703851444131a8","target":"bt4tyenzbc7yzxf4f26c","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.272914Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"batch.result","v":1}',X'9E2D1A72231649F1D4D137211BD056BA2BBDB50BDA9B6A06C4E99F9375ED0B92',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',48,1798372420277942,'sandbox.delete','sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"reason":"requested"},"parent_id":"2ff2b96e14d4109b","sandbox":"sb4r6smjhe4i65uhdjzx","sequence":48,"span_id":"ef703851444131a8","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.277942Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"sandbox.delete","v":1}',X'51933357A67B9A046D497044F92CF8692E0F19BC6FC4977BB8EA62A6B0EF368C05D106ED96D012B56D59EDE993B8FAC30BABF9137383026CEAA8CA62D65C9C799EBA6A1F237E7956E481CC0626499A9DB0E24D81852EE6187FAC31A32FF4312D4520AA335D0012BD37FB3E7199F6F7CC82EAE60937F9C7526B703A79B7B6D8DEACE39BB3779B575AE9303D1920BC5B581FA9528BF2B96AD2C0BD460253FDE471',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',49,1798372420304311,'batch.end','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"cost":0.007292555380000001,"counts":{"failed":1,"passed":1},"name":"old","score":0.25,"state":"completed"},"outcome":"ok","parent_id":"2ff2b96e14d4109b","sequence":49,"span_id":"ef703851444131a8","target":"bt4tyenzbc7yzxf4f26c","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.304311Z","trace_id":"0fa058809cf5900c1f54d3e713856fdb","type":"batch.end","v":1}',X'9762EF1035E8B6A6FE2F3E5CFDFE08D3C4FE4F4D3C1F868B17FFD0777C19BC68',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',50,1798372420305746,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.349316,"method":"GET","route":"/v1/batches/{batch}/events","status":200},"outcome":"ok","sequence":50,"span_id":"24f245b3f680c62e","target":"GET /v1/batches/bt4tyenzbc7yzxf4f26c/events","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.305746Z","trace_id":"a62e84203f591b53dd8b6d4caea3ebc8","type":"api.request","v":1}',X'1432CC3266ED9563D1D92B2E3CE3A7B64CDD109798608B4E1E27F9511174F6D08628BA434DFA110D7962A00911BD2A2ACE3E7E97A8AE462E8D0D26D4353851FA',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',51,1798372420337132,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.000793,"method":"GET","route":"/v1/quotas/{owner}","status":200},"outcome":"ok","sequence":51,"span_id":"7cc90255495d839b","target":"GET /v1/quotas/default","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.337132Z","trace_id":"cc36a14eac900abdee28004b154043f6","type":"api.request","v":1}',X'3D5C06857B5E99EFB534B92B004DA1D608ADE202D44ED0E81ECC6F5A5F241280',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',52,1798372420340665,'quota.set','','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"quota":{"period":"total","sandboxes":7,"spend":100}},"sequence":52,"span_id":"1578f49c8f692205","target":"tm5slpkhvhf7g7tdrsln","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.340665Z","trace_id":"e41dfb14b7e221596e5b6dfdfd314bd2","type":"quota.set","v":1}',X'A179534AD731594FD8272A791EDCADD81A1885087DB3BED61C0A3D33478BBA06606453DE7A8120499A9F2EDECEC38A545480E310D3199F5B61ED609794F61633FA93EB4B7D4D0A0BDB34EEBA54735FF0514D41220B84B8F66B6E028EC046A9CA',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',53,1798372420342540,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.003291,"method":"PUT","route":"/v1/quotas/{owner}","status":200},"outcome":"ok","sequence":53,"span_id":"1578f49c8f692205","target":"PUT /v1/quotas/default","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.34254Z","trace_id":"e41dfb14b7e221596e5b6dfdfd314bd2","type":"api.request","v":1}',X'A2F7E8217672A2D8C122450B30754D0F7484D4D74EF7D9B9543174697CD6A740',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',54,1798372420371691,'sandbox.delete','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"reason":"requested"},"sandbox":"sb3hfpw4l55kfbkqoms4","sequence":54,"span_id":"170a33731a437cec","target":"w","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.371691Z","trace_id":"273e8f5efcf7e72c542cd2ec4f0036c1","type":"sandbox.delete","v":1}',X'793B8A6D3DF9D908CDF8EEAB91FB3C51BDFF1ABF7AC0B36F023A251195174F9B0F511FE5DD294F4A12FF4253A7AAE1A78F0281EA1EDCB250D7D12DEE246CC7B2',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',55,1798372420405682,'api.request','sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.036521,"method":"DELETE","route":"/v1/sandboxes/{sandbox}","status":204},"outcome":"ok","sandbox":"sb3hfpw4l55kfbkqoms4","sequence":55,"span_id":"170a33731a437cec","target":"DELETE /v1/sandboxes/w","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.405682Z","trace_id":"273e8f5efcf7e72c542cd2ec4f0036c1","type":"api.request","v":1}',X'06CDA23319B4D062C73424288F96E0BCFD4BA74BDB175C6A3953305A6AC35032',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',56,1798372420451182,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.010711,"method":"POST","route":"/v1/storage/collect","status":200},"outcome":"ok","sequence":56,"span_id":"ec055d7ae45af99e","target":"POST /v1/storage/collect","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.451182Z","trace_id":"ae841307a921a08e5b5c46c4b21f88bf","type":"api.request","v":1}',X'A6592C60A93144FA7D1E6634EE879E37AF04E4AFD859BE1679102F7A96EA806D35C4FAB4E1A9D7227E9A3728A715AD9675DE3A9F32AB028D1125C7F21F90E2F026D7883C9495194069C72EC27DCB04F560973DB471C1DCB4CE2FE970FE255290536ED0818FD4FFA2C142E95986D62689504F599FAAFE2F2651BEE0139AB03F77',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',57,1798372420487882,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.000629,"method":"GET","route":"/v1/me","status":200},"outcome":"ok","sequence":57,"span_id":"d3ee087fb35a3904","target":"GET /v1/me","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.487882Z","trace_id":"c125585e6af21b500838bd74e3a1be37","type":"api.request","v":1}',X'D565660C59491F383B747BACC35B2A7803F96535AFC6250A3A8CA13B7310B6FC',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',58,1798372420494204,'team.update','','ky3wj2wbnpasl2qnjbp3','','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"legal_hold":true},"sequence":58,"span_id":"ac2a71091e7aa98e","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.494204Z","trace_id":"c261b5e8c4420342bec3011789ca8004","type":"team.update","v":1}',X'ACD60845B63FAF3726BDD459B34B359534EB5A573AA8FBCD9F9BE77CB9744C05247BF15955BFCBFC5DA703E9A5FD6C071DF75EBDC930F39A2B8C23AEC89997DD',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',59,1798372420496479,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.00423,"method":"PATCH","route":"/v1/teams/{team}","status":200},"outcome":"ok","sequence":59,"span_id":"ac2a71091e7aa98e","target":"PATCH /v1/teams/tm5slpkhvhf7g7tdrsln","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.496479Z","trace_id":"c261b5e8c4420342bec3011789ca8004","type":"api.request","v":1}',X'63D323412DD9FD35AB0CB9E1273B673D64C0AE4406DB2AA7FB412208E46882E0',NULL);
INSERT INTO audit_events VALUES('tm5slpkhvhf7g7tdrsln',60,1798372420535168,'api.request','','ky3wj2wbnpasl2qnjbp3','ok','','{"actor":"ky3wj2wbnpasl2qnjbp3","address":"127.0.0.1","details":{"duration":0.000239,"method":"POST","route":"/v1/server/shutdown","status":200},"outcome":"ok","sequence":60,"span_id":"c0912f97bd958882","target":"POST /v1/server/shutdown","team":"tm5slpkhvhf7g7tdrsln","time":"2026-12-27T11:53:40.535168Z","trace_id":"26b9b256740f72184e95bf826723e77d","type":"api.request","v":1}',X'799242030F5AF39ED1B01F8D643D8C117AA6646FAAAA62FD9EE30E52189DC547B9674D73AB643A55FD2118E9E6D778CF4D832199555F7B2C4445505F2FB682BC8141D7E1D9C4A60ADAA1796829C9C119BFFC7E57BEAA9904FD96F5528D414F15',NULL);
CREATE TABLE builds (
    id         TEXT PRIMARY KEY,
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    created_at BIGINT NOT NULL,
    ended_at   BIGINT NOT NULL,
    details    TEXT NOT NULL,
    log        BLOB
);
CREATE TABLE goose_db_version (
		id INTEGER PRIMARY KEY AUTOINCREMENT,
		version_id INTEGER NOT NULL,
		is_applied INTEGER NOT NULL,
		tstamp TIMESTAMP DEFAULT (datetime('now'))
	);
INSERT INTO goose_db_version VALUES(1,0,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(2,1,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(3,2,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(4,3,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(5,4,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(6,5,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(7,6,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(8,7,1,'2026-12-27 11:53:38');
INSERT INTO goose_db_version VALUES(9,8,1,'2027-01-02 05:40:01');
INSERT INTO goose_db_version VALUES(10,9,1,'2027-01-02 05:40:01');
CREATE TABLE holds (
    holder      TEXT NOT NULL,
    snapshot_id TEXT NOT NULL REFERENCES snapshots (id) ON DELETE CASCADE,
    until       BIGINT NOT NULL,
    PRIMARY KEY (holder, snapshot_id)
);
CREATE TABLE job_entries (
    job_id TEXT NOT NULL REFERENCES jobs (id) ON DELETE CASCADE,
    last   BIGINT NOT NULL,
    sealed BLOB NOT NULL,
    PRIMARY KEY (job_id, last)
);
INSERT INTO job_entries VALUES('tn3q7w6rws5rpckuydj6',1,X'01736B36677261367A67666F6D61717A3272367636001E2A470CAD68C07B17EEB0CAE951E904E06D43A2874084CAFFC16B9E29D3B8FB23874A115A7FEA77EB2B0E52DF46F25F6C5CD7BD89FC87CEC643813B7941B1E768F15E115C0357E0CB6C657FDB1F85D616D20C19B7BA69C97538D70AEF8C669C11B284FC11DDC4F4AAA4948F544A0123F2E681BCB47244A8FA02D4EF066C12FEE89B471F4E78DBF1919C069C82595E5017D0763FE9342E07BCD1F16B9B4F5E9C4620');
INSERT INTO job_entries VALUES('tn3q7w6rws5rpckuydj6',0,X'01736B36677261367A67666F6D61717A327236763600A6DB53FA21294E229F2A3044F4551AF79CCC3A2A8512B81CFFF5E2263FC778D02BDF42AAF48397318A063E89BA27329F9F4538AF7B80BF247E6EFEAB91E000B2A21E2FD21ED950F08FDCA9001EFCD0EBA648FEBE7D52E94CA060273622D161D8798DFEFB16705EA87C561D6CC70F5C057E9BABD22C910C9049952BC2E002528503B356DD599EF25C910AD44962C432E50D62E780ADB19EB26E');
INSERT INTO job_entries VALUES('tn3q7w6rws5rpckuydj6',5,X'01736B36677261367A67666F6D61717A327236763600C415DD95265B3EA995B447E81B3B0A49E21E0B3FF467E06BC49CBD072D69A5DAD9678E53F5238373B14C0712085260ADDBC5F0A5CB13106570D1821BBF29AF8CFB0A7702DADF337A3CA7C31BF9C55DAD67E08C951EDBB17CB8C1F6A65C547D2DCCD9CE8058E2FDAF37FF38B2538B67F587C19366670DB6A4CEEF9112CDC4CB5CC2C17805D9123243494C1DF8A140F586C92E5CA76B3738BE4CFDE21E6E2076254A5D92F1715AE7FC49D0020D77AB63E184A660197427EB1DCB0262FD894CFF764DDA9BA4FF87F1885FFDC76A2B5CE510456D7458CAA5C7949F1660AA64EEA47BD5DD152F1FFBB6BD0FE57785FBE0ECFA949D5A47938D4770E3579C35AA55875FA88F8AA138AB10B988A331349136CE3A41B9EB121F17632971AB500ACCE241B6C00789B6E1F7C1A4BC1080AE588FF9606785C1B4806EB2F32F6CCD7EAD157B6DE1219754E1A142850FA8732DCFA98E63D3D7DCACBA5459D3B07A881EB0D2D2A3BDE7F624397AE3C5F7D33F01A21826A15308AB809A64C279BDC85492EFD792F5C28D0AF5BE4DD6340BF179A74B5BA1D9026FB0981CCB1AE301DB30761B2CB5386F146B2EC8390F74FA5FD33573C34F43A50A8A7F9DEA6540C7E7D397830AA533AD692D1DB21802E45A0492EFD1267DAA68F1132689C53778D9897EDEA3481DF63870948243C49361C70B3DAE9EA8A2BF8CBBB257C1248D5DF0AF58ACB2AB7D5F212F17EC63A53EC46EAC0BF4D47FBF1CEBD25DB6C9B9CB5DBC6A8C0E1F643615B9DA9E4060641433B1F7EED3749E18B25E7E1DE029CBC57E296DA39BEA940FA185E7ED33407F0CEA213855036119854617955AD132B11D4692ECD0B1DD11652410B0D0174A5D0C1611D5C61318FD56687C12307C18215972246446D6DDE860EBE06BE57BB9C63BBDCA7B5CFEDD6243BB653B81E555B6910A04480EEA8E6F31B09AF70A940D8F8CB9A6DFCC60806B157E2B8530D1F9F3D6064A9E79CD6A72BC427E6062741AEF186AD54A578ADBD5171DF7110988AD31CC5D04C443105EC404A7A404F2105468C2ED6C126C9CBD20BA43231D21C8AEC00A5D3D746F401F73AFFD5111FF4C053B2C781920F25AC1DC540DC2EF7EA99767508645AF968CACDB55998293E210CB71D0A19013ABA0BDA3EB79D5FACF7129DC57C4B26CBA4CE00CC05BD8A9F5CD3B694B31663E3992A81E760438CA2DA3E4D68A0F09EE19478ACB9DAACAC07F4F73AFC66B1B341950CC54645F3F605BDBA0D83BDB7ABF4E33C210239649E849CC75');
INSERT INTO job_entries VALUES('tn3q7w6rws5rpckuydj6',7,X'01736B36677261367A67666F6D61717A327236763600633863BA54F5B026ACCFBA5E4C2BD39D010CB0AD9E304A913932C6FB9404736FD38ABD4576E4C66E181A325F760FE1FDC0D60C330431752C4F04B72DC40A7E315A33E77C922B2981D3F9C64CEBAAA92C278FA04D3CB5A9396A82AEC4374F866328F07FDC2CD72135FB5CFDAB63D9B3535EDD51D9D9AE5E18806B705F233E795D4DA05DAE96FA9DA75556752D6EFEF536A1BADF111C52631AAA400C241BA86CEE0679C192E1DAB40919CC254BF5B808B1EE9FFFE9FFFACCA179B4553AEE9C4E02B944A5FB5018E67230E5CC9249A4D4D6A25A1FF3A19EBEE8C2B9DD2E59FCBEE52EFB70AFCE42D292B14F43304AEB44FE9635A3600839F973E8C0F90835C2E858887D5AEBA40791E818DACB4990D37C2149EB4EFD944E2922C3781815181DE75FFC661A5D4CDAC82C07A87AC3EBF700664DE70D8647B9841FFD405A7ACBF6CC5DBAB4BCB2F27C');
INSERT INTO job_entries VALUES('tn3q7w6rws5rpckuydj6',9,X'01736B36677261367A67666F6D61717A3272367636001E43A966868ABA556BAE4A77A699BFD35C44E71DD46F60C91ECEA367ABADD3572966887E5673E9571396EEADF6DA77C3F3D71FBD2A4CF1D5AFC2DC19C06C8F8C4FBD033B353F00D6F60C363F2CCF91E2E9A6826658002380FBB3A92269CF8CDCF7F440A1AA57EE5273160E364E2C12EEAB464DA6A33D4330CC5602AE982F5B506B9F318F92723B62CD8F159047F8860888C1E1B8AA997842E51AA835F2E6673BD829860D7D80D3F4368FDCF728B457F71551AB3AE5B6589CD1F882D081FDA09442E23D50704161E930731B953A0544C15654280F53B45106539BAE3867BED0F1F7BDCBDDA3B14FB9310676E35764E230DBC789D6876B53D5536F4E408343');
INSERT INTO job_entries VALUES('gl7ro5r5fznquid3sscq',0,X'01736B36677261367A67666F6D61717A3272367636005E06FFDB375F56085782BB9C8D0C0799F0BDA68D2C5681F89C2FD4D53C4F1F50C4EC68D9182EE1F4DA9C8F75AC36364E6BB7A3FC43B805C600A07CCA82CDACFB490A8D7DBB628DE4253FA9961F4B0EE0E627');
INSERT INTO job_entries VALUES('gl7ro5r5fznquid3sscq',1,X'01736B36677261367A67666F6D61717A3272367636009E52DB8FA76F3CA49BDCBF43D9E5504D455714A409C720F051B6C6BD24CEEBE1601E2A06C4B12E2549F982C880799D607E411C0DE1A4614CB376739E105A3393DAC0ABE82573576518339EFD52B065476E6DE0B7CD9AD0457C6BAC59B1E30755921B7896D450427FA7F155E78AE3E47EC91453C53DFCE0');
INSERT INTO job_entries VALUES('bt4tyenzbc7yzxf4f26c',0,X'01736B36677261367A67666F6D61717A327236763600F68EFAAE720ADD75EBD081E38E1007144BB0C44E84F026E233BD3F16745586D21F60BD483D3A5B5EB205EB1395456BE2A792E951CB59D11BCD56138F0B1B661F42771E0516103219D7636FF166C19552955FE5945FCEE65496D5800D23A78D10DD3FA3ECD9BC702823222238EF075F298F434C99831CE814A2328935AB1AAA84F97F64AD7590E7853D72B82EDE40F59BC4DEAC9E2087DF0FF5479C86D41D62D9D6F40AA4D3240D67AED646337BAA6428E7E4323FC5B5805D9A9336D19488CD7BB842326E13A35FF9EEC56C10F9853CD5DDB7E367EF108A61419E71003C23179D21');
INSERT INTO job_entries VALUES('bt4tyenzbc7yzxf4f26c',1,X'01736B36677261367A67666F6D61717A3272367636003B624B7ADB7ECBE950FD1A4E8989695F8ADDE8354A84D370450F973E73F407B72927A0CBFE96666ADB09866C26124534ADCE255EEE27F5035195DD6E8D08C39D271CB2755A627383AC1F2B7D83D9885C70EC6819BEA595CB7F4E1AB708C48E4201C64B8961316B0A3AA6DE155095B039DA334A9CD38ED6B1462078E775A158A22B14942891DE9017D218CB4BE11498294A599FCE212DD93A5E007497DCB4C5091C9BBC407BF51991DB2FE3153B3F4649282A5863305966A18ABB54431A65B8397B5C4E9A93870873C46ECCB5A7266DCAFD97E6C9D93E7AED93F6B250B23B5D556FB0697F144A473CA94D3F931C969B5E91E637B50CF766D9C90EF4B55E90B93201AF28FC74359A65');
INSERT INTO job_entries VALUES('bt4tyenzbc7yzxf4f26c',2,X'01736B36677261367A67666F6D61717A32723676360093AE9303C290C697652AB465903DBE0CECEEE284008FE65B5D497C2720BDD3A3DF60BECCCEB9F8FC282E63C70BFBDEF81A9EEEB2D348481EDE566260B51D628009272DC2B9B381E078FCAA936F4C1AE2B7018FAE6C36F18C2927BEAB3B28E378B866622F535C46F9A0DDAED1CF387DC0D574A45A4369150D10B272986C704CD0734A3F4D9676579D942EE2E068A84324279E1A960F2BCFB30CB7E5FFE2245698AE4B1E271F5E951B7367A57B3D9A53EAB7B5C122DB5C638081DC734836812BFAF566E1B3349EFE63B9F18A7C797A6ED95586458E067346C82FDA1CE4846127B939E0D3BF5EE016EA7B3BA1A699392374209F5153729AD0D4B2B00938CD06A0C3C2E97E764F23EFF37DFB52172EB411136910482239C05D432EB75221B77D58B7C3B5C4C91A67BB926E42C84430D30513');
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
INSERT INTO jobs VALUES('tn3q7w6rws5rpckuydj6','tm5slpkhvhf7g7tdrsln','turn','ky3wj2wbnpasl2qnjbp3','sb3hfpw4l55kfbkqoms4','sb3hfpw4l55kfbkqoms4','main',1,'first','',9,7,1798372418999571,1798372419551259,X'01736B36677261367A67666F6D61717A327236763600A7F806B5ECB318C4964398A1FDCD7FA0A0C88EB3C53A7C1FCC441B5A3F9B45125796ECDD73FCCBCB8AE6044AB0C7B3FCF0EAC4722CACA720DF071CCB1242069D57EC7EFAEE6F7A6639008DA00CA5C4A9658A2F9F1BCF69D602DB6ECF6E88E2E1B357107A3979BF7F1A814ED953FC0921FE64D4533117A9ACD4216BB81D66951895564079E77520BD8FA7FA5A0C775168A680C2B793A40B23B804743744FD21E97B67C1074C49A097DF71D6E4BD62B933110B26AA98ED501A47C8660F902CB97380391AE52F2A164ACC9F6C18447ED48947DB8D065568BB61634EFDB2196ED82AA14A377E8074DD1107D95E7192FCC48249AC927A50CD6410097C82583E2CDA0A0070F6908CB76D25C70F1277DA9971FE0F14063DB135BB70F135544DFB57EF01B4D243330416778EBF5475C4B64086D5F3DBFA9703E937B05A0D257DE58AE8E60205D840AA99664E9CA3ED1991EBE12755E2F9FAB5582728DDDFB708E07DA3C856F57114D55B1DEC3CF6E968CDAE0CC86E8830CDE736F1CFB192D5E7A6F620331BBC1F152BEE6155BD93B84873C432D50FC9DEB5A694C13EF40EC24F8032F310A98E2CDA035CB5F382D5C0DE4F7B1585E0BDC4081CF8FD4814D33A55ECA6F6D928E36847D3E6DAD0196AD416CA3BA393D021F6712C00E8EA1ED54B54933681BA1BB1E00988DF3CEBD2A9A983FC4B9D094B8D9DFE682B658BB6886A56B3567512122A85A1FE39C0070299796B2DE99DC45BD8F901AB4A667C55C53DEF344AF3456EC093FE9F621A5BFD39D58CD642B5DEF0414B00F3031699370108D0B3869D9557A8FC01DB8942C47C2D8822C2B9CC592F9B5B861AFFA1CFD6F5FD86BF1703C9EE525C4D1DF0BA45E7B588C01C6A437270192655D9B9967DF51D97C8D605E9F80A6400AD740C6C7722DEB628A67D151CBE90BD2EB7B49E86742DB47EA918307C32B503EBB9B5C2A1FA62A955678E1E68924E7AAD5EA248735F713B7F7E0422209B46BA006DFC01091492490BF3F331F693EC04A43649AD237B59F84467961676310E2B4DEB2A141242641F278D90B0106B03DD89B716228BFF94E1B677711375E366C70B4F386BE9A59D4EC9F5EFADF7B2B5B282B14A81A00EDC0BA51D773CE1365472AA2CF3CDE9958B4DEB5D7D8DBD27CF105177E357A89EFF01D73EC2D8C410011D40792FEFCE5A9199BFA8E05A383A2CEAC6ECAE63BAEB9B31C6765943DC484EA6BFD147F07C5826D02BD8576ECBCC4A3026A6E29A31EF5E604A5DEE8B89A661E61C91507ADCB7215CD4CBC2C463F8DD7F49013CD1333E69C0432D3FF119C1DA8A5D9C419DF350BDDF68C3FEE54FE12F30509E6A9F387A5E4E04AE7CEC2D1AD64CFADBAC8EDF1CC940D5FA9A26CAFFE859C91DCE0565A996ECEA9E6B0D41EB562D081F578C1AAE2382B951F71A0A82A983F80FC7F5E3E40D203459B32FE22797E5A9084E7ED98E8919A9E8822B1A5C2587B119BA79FAF7DFD699606B');
INSERT INTO jobs VALUES('gl7ro5r5fznquid3sscq','tm5slpkhvhf7g7tdrsln','gpu','ky3wj2wbnpasl2qnjbp3','sb3hfpw4l55kfbkqoms4','sb3hfpw4l55kfbkqoms4','',0,'','',1,5,1798372419598314,1798372419919011,X'01736B36677261367A67666F6D61717A3272367636000C35481745375E26F5CD3018EA70A92208F9845424D209995ABE0BF7F0A0CE791C91BBC2024EEBCBD1C2B29BB1ACA821F9E0C5C20E3F3A8E55EEA81375B778FA68E0315DB79E869F2DD6AFAC611742B7D91E17377391991CBB128768CFBC30DDCA2DE0EFE253B2F69EA45FE3C5A4ACA53C8F8A098E35AEC9AA0CCEE56899FC298393F037810C320B7489D513D056AD01EFB1DF7D7E026FFEDF7FB229B824C6F57E3D28094A83C16AD64345C70A355C6CCBD0B822C273B30CE0AA96408882D5633C6BCBB0FCE3F03A8839A57F777D1CECE102515F4D6F541320CF5D94B288D70B4FECAEBD63B5CB150E346CBE5D023DF9171406E5FB3AE9BDF6922428DCE88FB8DEEDF382A1C3E79516E476E0351D0CE9782A4FBAD03EC67F5B779F324198D3AE33B822A56954E243E2D7D8DBDEDF84D8CF41575D00C46C44BEB688CE778DEF7C3D1D0F387781A47490AD2B8DFB36F141C09935DB77DA83B277E2A0DB5CA2FE72555642F131CB77AB94D4C8D30AED49D129502378E94711C219A3D00686D83EA40BDD77DB532658B1C416895339C0C3125350E24943F9AF89029B5D1D07B06CBF1F9E602D8DB92C785C74F69FEBC040A761E05B552CF836DAE36E219053046A01E1B0B230DFD490D26341064E783CBF5DCADC3D5935C2CD9DE1B6AFC52BE7B61329B586A9613F02D1A810ED59DB4320A3BC7DA33155E8D640FA3C5F9BDAAAD4847D4B3C4032EE860BEFF471070D4AED54FB360A766B159D697A13A90E7E8BD718FB94D3BFF1EA95229216BC93AA145D3E5E7575F486EB7F2B180DA9C7399E38C5F44381B729E11D85F99E325A313224A2214DEAE9C79AD91814CA07CC33886CF83C3A4FA881F8EB5A5A90422AA716A8A2BF1798F2556F5E57A9');
INSERT INTO jobs VALUES('bt4tyenzbc7yzxf4f26c','tm5slpkhvhf7g7tdrsln','batch','ky3wj2wbnpasl2qnjbp3','','','',0,'old','',2,12,1798372419951397,1798372420304307,X'01736B36677261367A67666F6D61717A327236763600EAF6EC5981DC1E1AEDB27D551F1B8E23DF574F76DA2401B3BB330251332BD2DCFE88039CFAC39ED0B4FD75267F400A03837B387F3FB4B7CA5912F75E1334EBD72EFABEF686564FC81571E6F8E7EEA5A81A888820E9F5CF1F84296838D64D4654C3295D44EE4B8C19CA493F614F5EF643F4A47EBBA8158F1F23696704AB2A924C1E774CA178CF5FF43D74B1AB4E0DC125D2BEEDC8BBDD5D3A1415F0175175C82AACC60B32CDF322FAFEEA499D2FB0385CF8F275A4BC09891AB36D9455F84E47896A09E5FE0C98889AE0BD26A9456769D0A9BBAC7AF807F7EDE0BE9917E58B1B72D58E48A8179CA57D1BD2B7168762F7E41A35941114D80C66584A6A2E9C1BB9E398C4354B441786CF53E03EF799C59285D54BA4822A0F2B676CE50A966444608DF3B5DB31B22E2012B9604B9FAD367E74238D9B04341C26CA496E801225837DCEF4EEE57ED12E7ACBC9EF4CC23D9492C5F4E45B36EB1F0917C4C2D175BC4C0C05387ED0631C8BCA358094D63A6BD98C681DDD70F282517C607E34FB92BAD0CAF2E3E20491CD211C5D0867D5B60ED4465C79366E4AA946B67726E1236D56EB3C2C06D6F7AE7EE0FFDAEAE397C81788560BD06B2D3564B2DD46A2E98B3E35D1B1870C5971C2D4D0C62EC1705ED745286F4E879707AE4AD76B93F148B9B0B0C1C2ABD1599B475F0D177B92984CABC6A68A46D43350AA07E7BF1498D152DE085470F8159D999EF1FFB08D0EFABCB93D0FAEC78A4FF2B6BD2CD0D99A9B41637A7AD84D370EEFA093D1');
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
CREATE TABLE mounts (
    volume_id  TEXT NOT NULL REFERENCES volumes (id),
    sandbox_id TEXT NOT NULL,
    writable   BOOLEAN NOT NULL,
    PRIMARY KEY (sandbox_id, volume_id)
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
CREATE TABLE passes (
    sandbox_id TEXT NOT NULL REFERENCES sandboxes (id) ON DELETE CASCADE,
    key_id     TEXT NOT NULL,
    PRIMARY KEY (sandbox_id, key_id)
);
CREATE TABLE quotas (
    owner   TEXT PRIMARY KEY,
    team_id TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    quota   TEXT NOT NULL
);
INSERT INTO quotas VALUES('tm5slpkhvhf7g7tdrsln','tm5slpkhvhf7g7tdrsln','{"sandboxes":7,"spend":100,"period":"total"}');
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
CREATE TABLE sealers (
    id      TEXT PRIMARY KEY,
    owner   TEXT NOT NULL,
    purpose TEXT NOT NULL,
    version BIGINT NOT NULL,
    sealed  BLOB NOT NULL,
    UNIQUE (owner, purpose, version)
);
INSERT INTO sealers VALUES('sk4ua5rd6tccna6rd6hz','','proof',1,X'0100284DA3F3ACF344A42421601F99E73C8B52954E825E02DE6F16E98AD33B326C3C93A4E28C24EE08A71F3304A46C5A9261FE54F8EA8F9B9693C79D082BC22AC386137CE9ACBA893194');
INSERT INTO sealers VALUES('sk73barxhqx5dii23yfk','','audit key',1,X'01007DF62842B16B90539E87A7867DF6BF79800AF7C6DABDD8EA2E889B2BA4DD3205F7EB16EF08794A66D196D6B997B7605A69E8CA17CB2E26E5E62DC9D2A7A848ACBD36CDB5D6402663A0BB7B4EA6BC3A0F6EA278C384F09FF52A6793138D5E08EA04AC7D05F0655656A83C0062E9934874CD8EF41C5CAE5C37249DA89900F0EE940699AA426D40C73BF706C107AD354F0C67EBA596D9CF12B85EEE146F8EC06212650704FC7485505CAEE564A9129E25AA4821E4136579DA066BBEE7EABCD66F44D6');
INSERT INTO sealers VALUES('sk4bcttajcmzibjx6j74','','root certificate',1,X'010032AF130DE4BCDE08D311FF2E73CF146FC74D96722B32AAE3A404E52AAFEDA6798871F932449F460B1BBE7B4ECDBD2653F183C358A66E42755581A6E5BF018BD69B2FB8FB40E7DF838EEAA7129419406ACE18D700BA57D403E8E62A1065D02AE3EA08F16D2C67FD4CF62C78FA5A37A0A47C17772690D8150A52B65FDCE85DFD778F90F67CDE6C5F3A3EC4C1985C8C4F4C30274730D43147F6DFEC133188715BBE330D101D08404030163A3FDA59B735E8C668254D38441860BEAF04E94ABE3907A0DC409651D9A05075CA3DEE9E7809B99ED5C56FB9A3BB596EFDB006E6C053BD5B5EE196A02BCE10EEBEB7C0833BC6E224A8037777157D64ACB6B16EDA8A7419037270E36C8E6223DB33171B71DF3D7F3918F3FD0A0EFEE016B67CE8227B244501C7040587894FDB6237558175F031BE0A78928A259AF6E6A0EF198C1144BF95E1ABA9D85C4EAEB6E2E660D6015D0CE5226144BF08EEDAEC62AEADC591D5ACD1E6B11F180E9B824B944CAE5D26CF2875BA7565889916C010E810086BBA582162DE81381B3A7AFCA23D9037ECD185C29FCDF30C11BE76A5E55B0057D17E8134326BCF425F7C769D6CB0F62D238153405D8CAF5B030F69C86B740853CE158324ABF2C03756DCA0D81A50299E6891A3F2D5268E73F9BDE4AD3AC10B8DCA00998326D39BC51B5CF31831F213563DD132822573165DA1A5AD13A53295058687E74508ABB79006644DFF1741A4F5C4BE690459D7F0411D4B339B6C7867637E4520EBDDB5BEAE741F991F637467FF462F0759AC680A6F5B7114EBB1A69F50704BA9521527F4229321F5ED479670F7EF199CAAE7ECFA06D11979573648E1CA345EB30DF4E0D4A263F76D195D7633F44ABC771D05EE49834DB2E1A7B76E6A90292D1C8B051AC7FF063455E625428762105C14961CC1CDE515576CCEEE6584E370974FA92F044E34B47EBFD56BD64E7CC38BCF31D24B5AB35478F32891EF3E0C854FC16D6478C20FC55E66B4BAB870B791863FF7657BDC1AC1AD247A28454CC54A46D55A486BF9C0E0D6C7D504C78AE85C34D9040606BA4EB1CF5E184CCC24FDE948C2EF574F4FB4B8C95FB9462A4F5E767E49BBCFAD5C147037E074A8338DB49A41F8FA6238A3D361E3169158BAF5C8B8ED38E264977D590D764E1F386080B3EDCFE373514DC3551A6C9BAD1662794CD31478DE2A482B610A682BE4496141B479061C4CA95C7ACF19AC5B475307E8B18A0CDC3B2867214866D3BA96A8223ED4598E397FEE');
INSERT INTO sealers VALUES('sk3k3gen2gduq5uafdmf','','request key',1,X'01005FF58793B8EA1F70A8866FC98B208B11F95AEC30186172FE0DD5D497B2191A59D0EF752DA5B0409B85AA7B2B6B899B4A734C1BAFC8CE3118716862267A2EE67790D639144BAAB603');
INSERT INTO sealers VALUES('sk6ku6u66f4nnsbqgieb','','token key',1,X'0100A0EFE23BE7E903DD4B3E5947CAFE46C889585C4F39FE5E2F45DE3B43FC9954AE7F62354BA1444F8A40595C1290AB7EFD5AF198F2EA7A9EF693F086EE3C413E700FD32E4CD0A1BA27');
INSERT INTO sealers VALUES('sk2yuavzpuzxzqaql7zp','','pass key',1,X'010048C5738D07BBBB21C93E68B19F5576C1C9CC8FF2D3D251ED4C5AB8D9E03C10F21EE5B8899830EAA042C05685EEEF6AFAD13292B17BF5E2B98E439BE68FE3FD35FA69CFC95E4697FD');
INSERT INTO sealers VALUES('sk72m5n6bl7t3l6iqigc','tm5slpkhvhf7g7tdrsln','team',1,X'01001845DBEFB36F0B733740664251F838448610292DD8B1F3E094D302EC71F76A5BE5E7E2FFD21D5B8746735EF2798C98EF7A763826C8E5008AF436049E9B9274DC735DEC556653D5FD');
INSERT INTO sealers VALUES('sk6gra6zgfomaqz2r6v6','tm5slpkhvhf7g7tdrsln','jobs',1,X'01736B37326D356E36626C3774336C366971696763003F4B8C8D080F8F754CB26799742EC123341719E449D8C8CA65A3008CAEEDA12E6B8E2CC38A621AB510B9E7C514E77E6B4326D6D4676AB1C9EC423A4D9F18950C1496ECF18B7912CC');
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
CREATE TABLE spend (
    owner TEXT NOT NULL,
    day   BIGINT NOT NULL,
    cost  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (owner, day)
);
INSERT INTO spend VALUES('tm5slpkhvhf7g7tdrsln',1798329600000000,0.048651540000000007002);
INSERT INTO spend VALUES('ky3wj2wbnpasl2qnjbp3',1798329600000000,0.048651540000000007002);
CREATE TABLE teams (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL
, settings TEXT NOT NULL DEFAULT '{}', storage_metered_at BIGINT NOT NULL DEFAULT 0);
INSERT INTO teams VALUES('tm5slpkhvhf7g7tdrsln','default',1798372418532447,'{"legal_hold":true}',0);
CREATE TABLE template_tags (
    team_id TEXT NOT NULL,
    name    TEXT NOT NULL,
    tag     TEXT NOT NULL,
    digest  TEXT NOT NULL,
    PRIMARY KEY (team_id, name, tag),
    FOREIGN KEY (team_id, name, digest) REFERENCES templates ON DELETE CASCADE
);
CREATE TABLE templates (
    team_id    TEXT NOT NULL REFERENCES teams (id) ON DELETE CASCADE,
    name       TEXT NOT NULL,
    digest     TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    manifest   TEXT NOT NULL,
    PRIMARY KEY (team_id, name, digest)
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
INSERT INTO usage VALUES('tm5slpkhvhf7g7tdrsln',1798369200000000,'sb4wkxcmjmzb4dbbmlgb','ky3wj2wbnpasl2qnjbp3','',0.10099099999999999743,0.20198199999999999487,0.10099099999999999743,0.10099099999999999743,0.0,0,0,0,0,0.012118920000000000039);
INSERT INTO usage VALUES('tm5slpkhvhf7g7tdrsln',1798369200000000,'sb4wti7ixnkam5pfv6id','ky3wj2wbnpasl2qnjbp3','',0.08142800000000000038,0.16285600000000000076,0.08142800000000000038,0.0,0.0,0,0,0,0,0.0016285600000000000336);
INSERT INTO usage VALUES('tm5slpkhvhf7g7tdrsln',1798369200000000,'sb4r6smjhe4i65uhdjzx','ky3wj2wbnpasl2qnjbp3','',0.29264899999999999247,0.58529799999999998494,0.29264899999999999247,0.0,0.0,0,0,0,0,0.0058529799999999998147);
INSERT INTO usage VALUES('tm5slpkhvhf7g7tdrsln',1798369200000000,'sb3hfpw4l55kfbkqoms4','ky3wj2wbnpasl2qnjbp3','',1.4525540000000001228,2.9051080000000002456,1.4525540000000001228,0.0,0.0,0,0,0,0,0.029051080000000003428);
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
