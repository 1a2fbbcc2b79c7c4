-- One row for each start of a daemon, and for each return of one that was given up.
CREATE TABLE nodes (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,
    name TEXT NOT NULL,
    -- Stands for its data folder, which only one daemon can have at a time.
    home TEXT NOT NULL,
    version TEXT NOT NULL,
    slots BIGINT NOT NULL,
    -- Their names, as a JSON list.
    projects TEXT NOT NULL,
    draining BIGINT NOT NULL,
    -- 1 once it has been given up, and 2 if it stopped by itself. It never goes back to 0.
    gone BIGINT NOT NULL DEFAULT 0,
    -- How long it may be silent.
    timeout_ms BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    -- Since when it has reached the database without a break.
    steady_since BIGINT NOT NULL
);

-- The spiders in a node's folders, with what other nodes need to accept jobs for them, as JSON.
CREATE TABLE offers (
    node INTEGER NOT NULL REFERENCES nodes ON DELETE CASCADE,
    project TEXT NOT NULL,
    spider TEXT NOT NULL,
    info TEXT NOT NULL,
    PRIMARY KEY (node, project, spider)
);

CREATE INDEX offers_by_spider ON offers (spider, project);

-- The node that took the work last, whose row may be gone.
ALTER TABLE jobs ADD COLUMN holder BIGINT;
ALTER TABLE checks ADD COLUMN holder BIGINT;
ALTER TABLE deliveries ADD COLUMN holder BIGINT;

-- That of the last entry, so that one which is sent again is stored once.
ALTER TABLE jobs ADD COLUMN stamp BIGINT NOT NULL DEFAULT 0;
