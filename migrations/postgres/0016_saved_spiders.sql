-- What the sample editor has saved, for the other nodes of a cluster to write into their projects.
CREATE TABLE saved_spiders (
    project TEXT COLLATE "C" NOT NULL,
    spider TEXT COLLATE "C" NOT NULL,
    -- From the project's root.
    file TEXT COLLATE "C" NOT NULL,
    -- The hash of the source, and those of all that it has replaced.
    version TEXT COLLATE "C" NOT NULL,
    earlier TEXT NOT NULL,
    source TEXT NOT NULL,
    learned TEXT NOT NULL,
    PRIMARY KEY (project, spider),
    UNIQUE (project, file)
);
