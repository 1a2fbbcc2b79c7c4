-- The deployed versions of projects.
CREATE TABLE eggs (
    -- The order of deployment.
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    project TEXT NOT NULL,
    version TEXT NOT NULL,
    -- When it was deleted or overwritten. It stays until the jobs queued before that have ended.
    retired_at BIGINT,
    data BLOB NOT NULL
);

CREATE UNIQUE INDEX eggs_by_version ON eggs (project, version) WHERE retired_at IS NULL;

-- The egg that the job began on, once another has taken its place.
ALTER TABLE jobs ADD COLUMN egg BIGINT;

CREATE INDEX jobs_by_project_end ON jobs (project, finished_at) WHERE finished_at IS NOT NULL;

-- The length of the feed in bytes, up to the end of this run. Where it is null, it is so for all
-- later runs too, and is worked out when someone asks.
ALTER TABLE runs ADD COLUMN until_byte BIGINT;

CREATE INDEX runs_by_byte ON runs (job, feed, until_byte, until);
