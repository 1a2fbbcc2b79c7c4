-- Times are milliseconds since 1970, UTC.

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

CREATE INDEX jobs_queue ON jobs (state, priority DESC, seq) WHERE state = 'pending';
CREATE INDEX jobs_queue_by_spider ON jobs (state, project, spider, priority DESC, seq)
    WHERE state = 'pending';
CREATE INDEX jobs_by_end ON jobs (finished_at) WHERE finished_at IS NOT NULL;

-- One for each set of filters, so that a page of jobs reads no row that it does not show.
CREATE INDEX jobs_by_state ON jobs (state, seq);
CREATE INDEX jobs_by_project ON jobs (project, seq);
CREATE INDEX jobs_by_spider ON jobs (spider, seq);
CREATE INDEX jobs_by_project_state ON jobs (project, state, seq);
CREATE INDEX jobs_by_spider_state ON jobs (spider, state, seq);
CREATE INDEX jobs_by_project_spider ON jobs (project, spider, seq);
CREATE INDEX jobs_by_project_spider_state ON jobs (project, spider, state, seq);

-- What the caller asked for, as JSON. It can be large, and a job's row is rewritten by every batch.
CREATE TABLE inputs (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    -- These three are shown to callers, and hold no secret.
    args TEXT NOT NULL,
    settings TEXT NOT NULL,
    start_urls TEXT NOT NULL,
    -- The same with its secrets, for the run.
    private TEXT NOT NULL
);

-- Items and log lines: zstd of the lines numbered from `since` up to, but not including, `until`.
CREATE TABLE runs (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    feed TEXT NOT NULL,
    since BIGINT NOT NULL,
    until BIGINT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, feed, until)
);

-- The journal, as zstd of blobs that only the engine reads.
CREATE TABLE ledgers (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    -- From 0, with no gaps.
    number BIGINT NOT NULL,
    -- Of `data` once expanded.
    size BIGINT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (job, number)
);

CREATE TABLE snapshots (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    data BLOB NOT NULL
);

-- The requests that a worker was reading when it died, as JSON.
CREATE TABLE strikes (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    epoch BIGINT NOT NULL,
    data TEXT NOT NULL,
    PRIMARY KEY (job, epoch)
);
