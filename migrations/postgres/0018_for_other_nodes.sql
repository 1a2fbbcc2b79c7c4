-- What each spider takes, as JSON, for a node on which the egg does not load.
ALTER TABLE eggs ADD COLUMN spiders TEXT NOT NULL DEFAULT '[]';

-- In a cluster, 1 from an attempt's end until its worker has exited, and so can print no more.
ALTER TABLE jobs ADD COLUMN exiting BIGINT NOT NULL DEFAULT 0;
