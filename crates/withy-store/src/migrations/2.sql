-- Convoys and their queue.

CREATE TABLE convoys (
    id      TEXT PRIMARY KEY,
    launch  TEXT,             -- JSON
    at_once INTEGER,          -- its limit
    turn    INTEGER NOT NULL  -- the lowest is served next
) STRICT;
INSERT INTO convoys SELECT convoy, NULL, NULL, min(rowid) FROM jobs GROUP BY convoy;

-- Groups and templates.

-- A group exists while it has a member.
CREATE TABLE members (
    name   TEXT NOT NULL, -- the group's
    repo   BLOB NOT NULL,
    source BLOB NOT NULL,
    PRIMARY KEY (name, repo)
) STRICT;

CREATE TABLE templates (
    name TEXT PRIMARY KEY,
    text TEXT NOT NULL
) STRICT;

-- Direct jobs.

-- Checks.

-- Pull requests.

-- End.
