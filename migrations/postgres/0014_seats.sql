-- SQLite's migration of this number says what the columns mean.

CREATE TABLE seats (
    id BIGINT PRIMARY KEY,
    job BIGINT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    epoch BIGINT NOT NULL,
    number BIGINT NOT NULL,
    source TEXT NOT NULL,
    holder BIGINT,
    node TEXT
);

CREATE INDEX seats_by_job ON seats (job);

CREATE TABLE letters (
    seat BIGINT NOT NULL REFERENCES seats ON DELETE CASCADE,
    way BIGINT NOT NULL,
    number BIGINT NOT NULL,
    data BYTEA NOT NULL,
    PRIMARY KEY (seat, way, number)
);
