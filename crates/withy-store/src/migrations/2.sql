-- Convoys and their queue.

CREATE TABLE convoys (
    id      TEXT PRIMARY KEY,
    launch  TEXT,             -- JSON
    at_once INTEGER,          -- its limit
    turn    INTEGER NOT NULL  -- the lowest is served next
) STRICT;
INSERT INTO convoys SELECT convoy, NULL, NULL, min(rowid) FROM jobs GROUP BY convoy;

-- Groups and templates.

-- Direct jobs.

-- Checks.

CREATE TABLE checks (
    tree     TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    run      TEXT NOT NULL, -- JSON
    ended    INTEGER NOT NULL DEFAULT 0,
    stopping INTEGER NOT NULL DEFAULT 0,
    mark     TEXT           -- JSON
) STRICT;

-- Pull requests.

CREATE TABLE proposals (
    tree     TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    proposal TEXT NOT NULL -- JSON
) STRICT;

-- The merges of `sync` that have stopped at conflicts.
CREATE TABLE merges (
    tree  TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    merge TEXT NOT NULL -- JSON
) STRICT;

-- End.
