CREATE TABLE schedules (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    -- Null while it is paused, and after its last firing.
    next_at BIGINT,
    -- Firings that its overlap rule passed over.
    skipped BIGINT NOT NULL DEFAULT 0,
    skipped_at BIGINT,
    created_at BIGINT NOT NULL,
    -- Its definition as JSON: for callers, and with its secrets.
    shown TEXT NOT NULL,
    private TEXT NOT NULL
);

CREATE INDEX schedules_due ON schedules (next_at) WHERE next_at IS NOT NULL;

-- The id of the schedule that made it, which it may outlive.
ALTER TABLE jobs ADD COLUMN schedule TEXT;
ALTER TABLE jobs ADD COLUMN webhook TEXT;
-- Where its items go once it has finished, as a JSON list.
ALTER TABLE jobs ADD COLUMN feeds TEXT;

CREATE INDEX jobs_by_schedule ON jobs (schedule, seq) WHERE schedule IS NOT NULL;
CREATE INDEX jobs_open_by_schedule ON jobs (schedule, finished_at)
    WHERE schedule IS NOT NULL AND finished_at IS NULL;

-- The runs of scheduled checks.
CREATE TABLE checks (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    schedule TEXT NOT NULL,
    project TEXT,
    spider TEXT,
    state TEXT NOT NULL,
    -- 1 if it waits for its schedule's other checks.
    alone BIGINT NOT NULL,
    timeout_ms BIGINT NOT NULL,
    webhook TEXT,
    run_at BIGINT NOT NULL,
    started_at BIGINT,
    finished_at BIGINT,
    report TEXT
);

CREATE INDEX checks_by_schedule ON checks (schedule, seq);
CREATE INDEX checks_open_by_schedule ON checks (schedule, finished_at) WHERE finished_at IS NULL;
CREATE INDEX checks_by_state ON checks (state, seq);
CREATE INDEX checks_by_end ON checks (finished_at) WHERE finished_at IS NOT NULL;

-- Feeds and webhooks, written by the transaction that ends their job or check.
CREATE TABLE deliveries (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER REFERENCES jobs ON DELETE CASCADE,
    check_run INTEGER REFERENCES checks ON DELETE CASCADE,
    -- The id of that job or check.
    subject TEXT NOT NULL,
    kind TEXT NOT NULL,
    -- A webhook's may hold credentials.
    target TEXT NOT NULL,
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    created_at BIGINT NOT NULL,
    due_at BIGINT,
    delivered_at BIGINT,
    -- A webhook's id, the same for every attempt, and its body until that is delivered.
    message TEXT,
    body TEXT
);

CREATE INDEX deliveries_by_job ON deliveries (job, number) WHERE job IS NOT NULL;
CREATE INDEX deliveries_by_check ON deliveries (check_run, number) WHERE check_run IS NOT NULL;
CREATE INDEX deliveries_pending ON deliveries (number) WHERE state = 'pending';
CREATE INDEX deliveries_owed ON deliveries (target)
    WHERE kind = 'feed' AND state IN ('pending', 'failed');
