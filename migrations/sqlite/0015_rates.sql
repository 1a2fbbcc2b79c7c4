-- The stated limits of a cluster. A service on SQLite keeps its own in a file.
CREATE TABLE rates (
    subject TEXT PRIMARY KEY,
    -- A row is written only if it still has the version that was read.
    version BIGINT NOT NULL,
    replaces BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    ledger BLOB NOT NULL
);

-- The sites that have sent Retry-After.
CREATE TABLE rests (
    site TEXT PRIMARY KEY,
    until BIGINT NOT NULL
);
