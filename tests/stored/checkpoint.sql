BEGIN TRANSACTION;
CREATE TABLE _sqlx_migrations (
    version BIGINT PRIMARY KEY,
    description TEXT NOT NULL,
    installed_on TIMESTAMP NOT NULL DEFAULT CURRENT_TIMESTAMP,
    success BOOLEAN NOT NULL,
    checksum BLOB NOT NULL,
    execution_time BIGINT NOT NULL
);
INSERT INTO "_sqlx_migrations" VALUES(1,'jobs','2027-01-02 14:40:20',1,X'C5C00AA88F3C80FFFA8E48B25FDC4D1759C42176E2540AEAA5969105BBF3E06914B5F8249EE80429FF66CA0E9E57C210',2678473);
CREATE TABLE inputs (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    -- These three are shown to callers, and hold no secret.
    args TEXT NOT NULL,
    settings TEXT NOT NULL,
    start_urls TEXT NOT NULL,
    -- The same with its secrets, for the run.
    private TEXT NOT NULL
);
INSERT INTO "inputs" VALUES(1,'{}','{}','null','{"args":{},"settings":{},"start_urls":null}');
CREATE TABLE jobs (
    -- The order of arrival, and the key that other tables use.
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    project TEXT NOT NULL,
    spider TEXT NOT NULL,
    priority BIGINT NOT NULL,
    -- The caller's setting, which overrides the spider's.
    max_jobs BIGINT,
    state TEXT NOT NULL,
    finish_reason TEXT,
    error TEXT,
    node TEXT,
    -- Raised by every claim. A write that carries an older one is refused.
    epoch BIGINT NOT NULL DEFAULT 0,
    attempts BIGINT NOT NULL DEFAULT 0,
    -- Attempts begun since `progress` last grew.
    stalls BIGINT NOT NULL DEFAULT 0,
    progress BIGINT NOT NULL DEFAULT 0,
    -- 1 after a clean stop: the next claim goes on with the same attempt.
    suspended BIGINT NOT NULL DEFAULT 0,
    -- 'paused' or 'cancelled' once a caller has asked that of the running job, so that a crash
    -- cannot undo it.
    asked TEXT,
    commits BIGINT NOT NULL DEFAULT 0,
    item_lines BIGINT NOT NULL DEFAULT 0,
    log_lines BIGINT NOT NULL DEFAULT 0,
    stats TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    started_at BIGINT,
    finished_at BIGINT
);
INSERT INTO "jobs" VALUES(1,'crawl','','old',0,NULL,'running',NULL,NULL,'',1,1,0,4,0,NULL,3,2,0,'{"pages":2,"items":2,"errors":0,"queued":2,"requests":2,"failed_requests":0,"dropped":0,"retries":0,"redirects":0,"cached":0,"duplicates":1,"offsite":0,"robots_denied":0,"ignored":0,"too_deep":0,"invalid_links":0,"bytes":5,"elapsed":0.297275,"statuses":{"200":2},"error_kinds":{},"filled":{},"custom":{}}',1798900820399,1798900820401,NULL);
CREATE TABLE ledgers (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    -- From 0, with no gaps.
    number BIGINT NOT NULL,
    -- Of `data` once expanded.
    size BIGINT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, number)
);
INSERT INTO "ledgers" VALUES(1,0,700,X'28B52FFD60BC01050B00941281A54E616D6564B4687474703A2F2F73686F702E696E76616C69642F81A6517565756564950192CFC99AEDAE03890849CFDE3AF017BB98F3CBAC00C42296A744656661756C740000C0C081A846696E6973686564000292CF384CD650C3315DC7CF48A36A8A9C73F01C02C47C96B56181A64D6574686F64A4626F6F6B0201DC0011A347455490C400C290C2C2C0C0C0C0C2C2C290C09181A65069636B6C65C41F80059514004E7D948C0474616773948F94284B01907386942E0392CF75908FE295E8BFC2CF2DF58B56E06BFD32016201020492CF92D12A767C8CB943CFDADF7EDBB7E89A7300C4B16300A4504F53549192AC636F6E74656E742D74797065C4216170706C69636174696F6E2F782D7777772D666F726D2D75726C656E636F646564C403713D78030102150049C4161FA2000C97555C11808581430065000703F91CA00C1C02C00B0EC332851D1F1E81F916A035386C174533C247D4710A0A');
CREATE TABLE runs (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    feed TEXT NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, feed, until)
);
INSERT INTO "runs" VALUES(1,'items',0,2,X'28B52FFD20242101007B22676F74223A22686F6D65227D0A7B22676F74223A2261207B317D20686F6D65227D0A');
CREATE TABLE snapshots (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    data BLOB NOT NULL
);
INSERT INTO "snapshots" VALUES(1,X'28B52FFD20EACD0500020C29288039E99E411300B0270AED2D436C6DDB824849DB41A249926B4C33B38C56381ABA2D3A1164A551A0128A8EF2612780123D563ABD50A2072010B13C0C54DE020F6178314FEF2DF04D76E4A9F10AF02DFB69ADC8E21B63681196B53B17CE1472C8A7879FAC5568CD0977F855F570F3D4C85EEA914E7006DE690A7ABAC101E3A6AD923B1A1453083373C7C0772A6B9B77F8469792AC2A2076FA0E9F8F5AC784E16EA202110600811BB8F310589CD42061CC4722090A0A');
CREATE TABLE strikes (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    epoch BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (job, epoch)
);
CREATE INDEX jobs_queue ON jobs (state, priority DESC, seq) WHERE state = 'pending';
CREATE INDEX jobs_queue_by_spider ON jobs (state, project, spider, priority DESC, seq)
    WHERE state = 'pending';
CREATE INDEX jobs_by_end ON jobs (finished_at) WHERE finished_at IS NOT NULL;
CREATE INDEX jobs_by_state ON jobs (state, seq);
CREATE INDEX jobs_by_project ON jobs (project, seq);
CREATE INDEX jobs_by_spider ON jobs (spider, seq);
CREATE INDEX jobs_by_project_state ON jobs (project, state, seq);
CREATE INDEX jobs_by_spider_state ON jobs (spider, state, seq);
CREATE INDEX jobs_by_project_spider ON jobs (project, spider, seq);
CREATE INDEX jobs_by_project_spider_state ON jobs (project, spider, state, seq);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',1);
COMMIT;
