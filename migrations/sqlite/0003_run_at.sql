-- The time that the caller asked for.
ALTER TABLE jobs ADD COLUMN run_at BIGINT;
-- Set while the job waits for a time, which keeps it out of the queue's indexes.
ALTER TABLE jobs ADD COLUMN not_before BIGINT;

CREATE INDEX jobs_held ON jobs (not_before) WHERE not_before IS NOT NULL;

DROP INDEX jobs_queue;
DROP INDEX jobs_queue_by_spider;
CREATE INDEX jobs_queue ON jobs (state, priority DESC, seq)
    WHERE state = 'pending' AND not_before IS NULL;
CREATE INDEX jobs_queue_by_spider ON jobs (state, project, spider, priority DESC, seq)
    WHERE state = 'pending' AND not_before IS NULL;
