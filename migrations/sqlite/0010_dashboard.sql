-- A job's counts over time and the fields that its items fill, as JSON of a few kilobytes at most.
CREATE TABLE trends (
    job INTEGER PRIMARY KEY REFERENCES jobs ON DELETE CASCADE,
    data TEXT NOT NULL
);

-- The spiders whose last check did not pass.
CREATE TABLE failing_checks (
    project TEXT NOT NULL,
    spider TEXT NOT NULL,
    checked_at BIGINT NOT NULL,
    -- The first results that did not pass, as JSON.
    results TEXT NOT NULL,
    PRIMARY KEY (project, spider)
);
