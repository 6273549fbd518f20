-- Convoys and their queue.

CREATE TABLE convoys (
    id        TEXT PRIMARY KEY,
    launch    TEXT,             -- JSON
    at_once   INTEGER,          -- its limit
    fenced_at INTEGER,          -- when one of its jobs last found the fence to work
    turn      INTEGER NOT NULL  -- the lowest is served next
) STRICT;
INSERT INTO convoys (id, turn) SELECT convoy, min(rowid) FROM jobs GROUP BY convoy;
CREATE INDEX convoys_by_turn ON convoys (turn);
CREATE TRIGGER last_of_convoy AFTER DELETE ON jobs BEGIN
    DELETE FROM convoys
    WHERE id = old.convoy AND NOT EXISTS (SELECT 1 FROM jobs WHERE convoy = old.convoy);
END;

ALTER TABLE jobs ADD COLUMN agent TEXT NOT NULL DEFAULT '';
ALTER TABLE jobs ADD COLUMN is_direct INTEGER NOT NULL DEFAULT 0;
-- The last keeper was given what the job starts with. The values are never stored.
ALTER TABLE jobs ADD COLUMN has_environment INTEGER NOT NULL DEFAULT 0;
UPDATE jobs SET agent = ifnull(spec ->> '$.order.task.profile.name', 'command');
CREATE INDEX jobs_under_way ON jobs (id) WHERE ended_at IS NULL AND (status != 'queued' OR stopping);

DROP INDEX trees_by_name;
CREATE INDEX trees_by_name ON trees (name, repo);

-- The agents whose usage limit has been reached.
CREATE TABLE pauses (
    agent TEXT PRIMARY KEY,
    until INTEGER NOT NULL
) STRICT;

ALTER TABLE landings ADD COLUMN landed_at INTEGER;

-- The source's HEAD when a tree was reserved, which is usually its base.
CREATE TABLE resolved (
    tree       TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    git_commit TEXT NOT NULL,
    git_tree   TEXT NOT NULL
) STRICT, WITHOUT ROWID;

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
