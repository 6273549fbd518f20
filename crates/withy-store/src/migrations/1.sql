-- Paths are blobs, because they need not be UTF-8. Times are milliseconds since 1970.

CREATE TABLE trees (
    id         TEXT PRIMARY KEY,
    name       TEXT NOT NULL,
    repo       BLOB NOT NULL, -- the common git directory
    source     BLOB NOT NULL,
    path       BLOB NOT NULL,
    branch     TEXT,
    base       TEXT NOT NULL,
    state      TEXT NOT NULL,
    proof      TEXT,          -- JSON
    removal    TEXT,          -- the snapshot that brings a removed tree back
    for_job    INTEGER NOT NULL,
    held       INTEGER NOT NULL,
    carried    INTEGER NOT NULL,
    no_setup   INTEGER NOT NULL,
    port       INTEGER,       -- the first of its ten
    created_at INTEGER NOT NULL,
    used_at    INTEGER NOT NULL
) STRICT;
CREATE INDEX trees_by_name ON trees (name);
CREATE INDEX trees_by_path ON trees (path);
CREATE UNIQUE INDEX live_names ON trees (repo, name) WHERE state NOT IN ('removed', 'closed');

CREATE TABLE jobs (
    id         TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    convoy     TEXT NOT NULL,
    parent     TEXT,          -- the job that started it
    spec       TEXT NOT NULL, -- JSON
    status     TEXT NOT NULL,
    stopping   INTEGER NOT NULL DEFAULT 0,
    mark       TEXT,          -- JSON
    session    TEXT,
    report     TEXT,          -- JSON
    started_at INTEGER,
    ended_at   INTEGER
) STRICT;
CREATE INDEX jobs_by_convoy ON jobs (convoy);
CREATE INDEX unfinished_jobs ON jobs (id) WHERE ended_at IS NULL;

-- Messages that their job has not been given yet.
CREATE TABLE messages (
    job     TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    message TEXT NOT NULL -- JSON
) STRICT;

-- What agents have asked to do.
CREATE TABLE approvals (
    id            TEXT PRIMARY KEY,
    job           TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    action        TEXT NOT NULL,
    rationale     TEXT,
    is_repeatable INTEGER NOT NULL,
    asked_at      INTEGER NOT NULL,
    verdict       TEXT,
    reason        TEXT,
    settled_at    INTEGER
) STRICT;
CREATE INDEX approvals_by_job ON approvals (job);
CREATE INDEX open_approvals ON approvals (job) WHERE verdict IS NULL;

-- Actions that were allowed for one job, or without one, for all of a repository.
CREATE TABLE remembered (
    repo   BLOB NOT NULL,
    action TEXT NOT NULL,
    job    TEXT REFERENCES jobs ON DELETE CASCADE,
    access INTEGER NOT NULL -- the least that a job needs for this to count
) STRICT;
CREATE INDEX remembered_by_repo ON remembered (repo);

-- What the user's notify command has yet to be told.
CREATE TABLE notices (
    notice TEXT NOT NULL -- JSON
) STRICT;

-- A tree's lease admits one operation at a time.
CREATE TABLE journal (
    tree   TEXT PRIMARY KEY REFERENCES trees,
    intent TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE landings (
    id      TEXT PRIMARY KEY,
    tree    TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    landing TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX landings_by_tree ON landings (tree);

-- Removed trees whose bytes are still on the disk.
CREATE TABLE trash (
    id   TEXT PRIMARY KEY,
    tree TEXT NOT NULL REFERENCES trees,
    item TEXT NOT NULL -- JSON
) STRICT;

-- What was decided about a tree, and why.
CREATE TABLE events (
    tree TEXT NOT NULL REFERENCES trees ON DELETE CASCADE,
    at   INTEGER NOT NULL,
    kind TEXT NOT NULL,
    text TEXT NOT NULL
) STRICT;
CREATE INDEX events_by_tree ON events (tree);

-- The scripts that the user lets each repository run.
CREATE TABLE trust (
    repo   BLOB NOT NULL,
    digest TEXT NOT NULL,
    script BLOB NOT NULL,
    PRIMARY KEY (repo, digest)
) STRICT;

-- Advice that is given once for each repository.
CREATE TABLE advice (
    repo  BLOB NOT NULL,
    topic TEXT NOT NULL,
    PRIMARY KEY (repo, topic)
) STRICT;

-- The repositories for which spares are kept.
CREATE TABLE warm (
    repo    BLOB PRIMARY KEY,
    source  BLOB NOT NULL,
    umask   INTEGER NOT NULL,
    is_due  INTEGER NOT NULL, -- its spares may be used up, or behind
    used_at INTEGER NOT NULL
) STRICT;

-- When each periodic chore last began.
CREATE TABLE chores (
    name     TEXT PRIMARY KEY,
    began_at INTEGER NOT NULL
) STRICT;
INSERT INTO chores VALUES ('gc', unixepoch() * 1000), ('close', 0);
