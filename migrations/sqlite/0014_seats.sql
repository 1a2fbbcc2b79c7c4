-- A place for one more worker on a running job. It counts only in the job's current epoch.
CREATE TABLE seats (
    id BIGINT PRIMARY KEY,
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    epoch BIGINT NOT NULL,
    -- From 2: the job's own worker is the first.
    number BIGINT NOT NULL,
    -- A digest of the spider's file, as that worker has it.
    source TEXT NOT NULL,
    -- The node that has taken it, and that node's name.
    holder BIGINT,
    node TEXT
);

CREATE INDEX seats_by_job ON seats (job);

-- What a worker on another node and the job's first have sent each other, until it has been read.
CREATE TABLE letters (
    seat BIGINT NOT NULL REFERENCES seats ON DELETE CASCADE,
    -- 0 to the seat's worker, 1 from it.
    way BIGINT NOT NULL,
    number BIGINT NOT NULL,
    data BLOB NOT NULL,
    PRIMARY KEY (seat, way, number)
);
