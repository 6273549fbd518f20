-- Each turn of a job. It outlasts the job, so that the sums of a day stay true.
CREATE TABLE turns (
    job        TEXT REFERENCES jobs ON DELETE SET NULL,
    number     INTEGER NOT NULL,
    agent      TEXT NOT NULL,
    session    TEXT,
    status     TEXT NOT NULL,
    started_at INTEGER NOT NULL,
    seconds    REAL NOT NULL,
    usage      TEXT, -- JSON
    UNIQUE (job, number)
) STRICT;
CREATE INDEX turns_by_time ON turns (started_at);

-- Earlier formats kept the figures of only the last run, in its report.
INSERT INTO turns
SELECT id, 1, agent, session, iif(ended_at IS NULL, 'failed', status), started_at,
       max(ifnull(ended_at, started_at) - started_at, 0) / 1000.0,
       CASE WHEN json_valid(report) THEN nullif(report -> '$.usage', 'null') END
FROM jobs WHERE started_at IS NOT NULL AND report IS NOT NULL;
UPDATE turns SET usage = json_set(usage, '$.partial', json('true')) WHERE agent = 'opencode';

-- When one of its jobs last found that a sandbox starts inside the fence.
ALTER TABLE convoys ADD COLUMN nested_at INTEGER;

ALTER TABLE approvals ADD COLUMN questions TEXT NOT NULL DEFAULT '[]'; -- JSON
ALTER TABLE approvals ADD COLUMN answers TEXT NOT NULL DEFAULT '[]';   -- JSON

-- The snapshot that was restored or has expired. Earlier formats had it only in the text.
ALTER TABLE events ADD COLUMN snapshot TEXT;
UPDATE events SET snapshot = substr(text, -8)
WHERE kind IN ('restored', 'expired') AND text GLOB '*the snapshot ????????';

-- A usage limit may cover only one model.
CREATE TABLE model_pauses (
    agent TEXT NOT NULL,
    model TEXT NOT NULL, -- as jobs name it; '' for the agent's default, and '*' for all
    until INTEGER NOT NULL,
    PRIMARY KEY (agent, model)
) STRICT;
INSERT INTO model_pauses SELECT agent, '*', until FROM pauses;
DROP TABLE pauses;
ALTER TABLE model_pauses RENAME TO pauses;

-- Landing.

ALTER TABLE trees ADD COLUMN target TEXT; -- the branch that its work is meant for

-- The older trees, until git has told their targets. Oldest first: one may build on another.
CREATE TABLE untargeted (
    tree       TEXT PRIMARY KEY,
    named_base TEXT,            -- its job's --base
    based_at   INTEGER NOT NULL -- when it was created, or last synced
) STRICT;
INSERT INTO untargeted
SELECT id,
       (SELECT CASE WHEN json_valid(launch) THEN launch ->> '$.placement.base' END
        FROM jobs JOIN convoys ON convoys.id = convoy WHERE jobs.id = trees.id),
       ifnull((SELECT max(at) FROM events WHERE tree = trees.id AND kind = 'synced'), created_at)
FROM trees ORDER BY rowid;

ALTER TABLE trees ADD COLUMN is_trial INTEGER NOT NULL DEFAULT 0;
CREATE INDEX trial_trees ON trees (id) WHERE is_trial;

-- Each tree's part in the last run of `land` that named it.
CREATE TABLE land_results (
    tree     TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    land     TEXT NOT NULL,
    result   TEXT NOT NULL, -- JSON
    stopping INTEGER NOT NULL DEFAULT 0,
    ended_at INTEGER
) STRICT;
CREATE INDEX land_results_by_land ON land_results (land);

-- What each run has landed. A row outlasts its tree, so that an undo never skips a run.
CREATE TABLE land_moves (
    land     TEXT NOT NULL,
    member   TEXT NOT NULL, -- the tree
    repo     BLOB NOT NULL,
    branch   TEXT NOT NULL,
    by_job   BLOB,          -- the tree of the job that has run it
    moved_at INTEGER NOT NULL
) STRICT;

-- The runs whose background process is starting.
CREATE TABLE land_plans (
    land TEXT PRIMARY KEY,
    plan TEXT NOT NULL -- JSON
) STRICT;

-- The git trees that have passed a check.
CREATE TABLE passes (
    repo      BLOB NOT NULL,
    files     TEXT NOT NULL,
    command   TEXT NOT NULL, -- JSON
    passed_at INTEGER NOT NULL,
    PRIMARY KEY (repo, files, command)
) STRICT;

-- Whether a tree's work is on its target, as it was last found.
CREATE TABLE landed (
    tree    TEXT PRIMARY KEY REFERENCES trees ON DELETE CASCADE,
    finding TEXT NOT NULL -- JSON
) STRICT, WITHOUT ROWID;
CREATE TRIGGER landed_landings_insert AFTER INSERT ON landings
BEGIN DELETE FROM landed WHERE tree = new.tree; END;
CREATE TRIGGER landed_landings_delete AFTER DELETE ON landings
BEGIN DELETE FROM landed WHERE tree = old.tree; END;

-- Recovery.

-- The second copy of the records: for each tree, and under '' for what belongs to none.
CREATE TABLE copies (
    owner  TEXT PRIMARY KEY,
    stamp  INTEGER NOT NULL DEFAULT 0, -- that of its file
    is_due INTEGER NOT NULL DEFAULT 1
) STRICT, WITHOUT ROWID;
CREATE INDEX due_copies ON copies (owner) WHERE is_due;
INSERT INTO copies (owner) SELECT id FROM trees UNION SELECT '';

-- Each commit message that a job has had. The last counts, and a rewind goes back to an earlier one.
CREATE TABLE commit_messages (
    job  TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    at   INTEGER NOT NULL,
    text TEXT
) STRICT;
CREATE INDEX commit_messages_by_job ON commit_messages (job);

CREATE TABLE last_copy (
    stamp       INTEGER NOT NULL,
    is_complete INTEGER NOT NULL -- every tree in the home has been found on record
) STRICT;
INSERT INTO last_copy VALUES (0, 0);

CREATE TRIGGER trees_insert AFTER INSERT ON trees BEGIN
    INSERT INTO copies (owner) VALUES (new.id) ON CONFLICT DO UPDATE SET is_due = 1;
END;
-- Merely using a tree, or handing a job to the keeper, is not worth a write.
CREATE TRIGGER trees_update AFTER UPDATE ON trees
WHEN new.used_at = old.used_at
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.id; END;
CREATE TRIGGER jobs_update AFTER UPDATE ON jobs
WHEN new.has_environment = old.has_environment OR new.status != old.status
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.id; END;
CREATE TRIGGER trees_delete AFTER DELETE ON trees
BEGIN UPDATE copies SET is_due = 1 WHERE owner = old.id; END;
CREATE TRIGGER jobs_insert AFTER INSERT ON jobs
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.id; END;
CREATE TRIGGER commit_messages_insert AFTER INSERT ON commit_messages
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.job; END;
CREATE TRIGGER messages_insert AFTER INSERT ON messages
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.job; END;
CREATE TRIGGER messages_delete AFTER DELETE ON messages
BEGIN UPDATE copies SET is_due = 1 WHERE owner = old.job; END;
CREATE TRIGGER journal_insert AFTER INSERT ON journal
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.tree; END;
CREATE TRIGGER journal_delete AFTER DELETE ON journal
BEGIN UPDATE copies SET is_due = 1 WHERE owner = old.tree; END;
CREATE TRIGGER events_insert AFTER INSERT ON events
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.tree; END;
CREATE TRIGGER checks_insert AFTER INSERT ON checks
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.tree; END;
CREATE TRIGGER checks_update AFTER UPDATE ON checks
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.tree; END;
CREATE TRIGGER proposals_insert AFTER INSERT ON proposals
BEGIN UPDATE copies SET is_due = 1 WHERE owner = new.tree; END;
CREATE TRIGGER trash_delete AFTER DELETE ON trash
BEGIN UPDATE copies SET is_due = 1 WHERE owner = old.tree; END;
CREATE TRIGGER trust_insert AFTER INSERT ON trust
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER trust_update AFTER UPDATE ON trust
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER trust_delete AFTER DELETE ON trust
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER members_insert AFTER INSERT ON members
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER members_update AFTER UPDATE ON members
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER members_delete AFTER DELETE ON members
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER templates_insert AFTER INSERT ON templates
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER templates_delete AFTER DELETE ON templates
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER remembered_insert AFTER INSERT ON remembered
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER remembered_update AFTER UPDATE ON remembered
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;
CREATE TRIGGER remembered_delete AFTER DELETE ON remembered
BEGIN UPDATE copies SET is_due = 1 WHERE owner = ''; END;

CREATE TABLE failures (
    subject TEXT PRIMARY KEY,
    message TEXT NOT NULL,
    at      INTEGER NOT NULL
) STRICT;

CREATE INDEX quarantined_trees ON trees (id) WHERE state = 'quarantined';
CREATE INDEX lost_jobs ON jobs (id) WHERE status = 'lost';

-- The feed: recent changes to the records, in the order of their commits.
CREATE TABLE feed (
    seq    INTEGER PRIMARY KEY,
    nonce  INTEGER NOT NULL DEFAULT (random()), -- differs at the same seq in another database
    tree   TEXT,                                -- NULL for a change to the whole home
    kind   TEXT NOT NULL,
    detail TEXT                                 -- the status, or the approval's id
) STRICT;
INSERT INTO feed (kind) VALUES ('start');

-- In batches, so that most commits write only the feed's last page.
CREATE TRIGGER feed_trim AFTER INSERT ON feed WHEN new.seq % 1024 = 0
BEGIN DELETE FROM feed WHERE seq <= new.seq - 16384; END;

CREATE TRIGGER feed_jobs_insert AFTER INSERT ON jobs BEGIN
    INSERT INTO feed (tree, kind, detail) VALUES (new.id, 'status', ifnull(new.host_status, new.status));
END;
CREATE TRIGGER feed_jobs_status AFTER UPDATE OF status, host_status ON jobs
WHEN ifnull(new.host_status, new.status) != ifnull(old.host_status, old.status) BEGIN
    INSERT INTO feed (tree, kind, detail) VALUES (new.id, 'status', ifnull(new.host_status, new.status));
END;
-- The host sync's progress changes with each piece of a log, and concerns no reader.
CREATE TRIGGER feed_jobs_update AFTER UPDATE ON jobs
WHEN ifnull(new.host_status, new.status) = ifnull(old.host_status, old.status) AND new.progress IS old.progress
BEGIN INSERT INTO feed (tree, kind) VALUES (new.id, 'job'); END;
CREATE TRIGGER feed_turns_insert AFTER INSERT ON turns
BEGIN INSERT INTO feed (tree, kind) VALUES (new.job, 'turn'); END;
CREATE TRIGGER feed_turns_update AFTER UPDATE ON turns WHEN new.job IS NOT NULL
BEGIN INSERT INTO feed (tree, kind) VALUES (new.job, 'turn'); END;
CREATE TRIGGER feed_approvals_insert AFTER INSERT ON approvals
BEGIN INSERT INTO feed (tree, kind, detail) VALUES (new.job, 'approval', new.id); END;
CREATE TRIGGER feed_approvals_update AFTER UPDATE ON approvals
BEGIN INSERT INTO feed (tree, kind, detail) VALUES (new.job, 'approval', new.id); END;
CREATE TRIGGER feed_messages_insert AFTER INSERT ON messages
BEGIN INSERT INTO feed (tree, kind) VALUES (new.job, 'message'); END;
CREATE TRIGGER feed_messages_delete AFTER DELETE ON messages
BEGIN INSERT INTO feed (tree, kind) VALUES (old.job, 'message'); END;

CREATE TRIGGER feed_trees_insert AFTER INSERT ON trees
BEGIN INSERT INTO feed (tree, kind) VALUES (new.id, 'tree'); END;
CREATE TRIGGER feed_trees_update AFTER UPDATE ON trees
BEGIN INSERT INTO feed (tree, kind) VALUES (new.id, 'tree'); END;
CREATE TRIGGER feed_trees_delete AFTER DELETE ON trees
BEGIN INSERT INTO feed (tree, kind) VALUES (old.id, 'forgotten'); END;
CREATE TRIGGER feed_landings_insert AFTER INSERT ON landings
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'tree'); END;
CREATE TRIGGER feed_landings_delete AFTER DELETE ON landings
BEGIN INSERT INTO feed (tree, kind) VALUES (old.tree, 'tree'); END;
CREATE TRIGGER feed_landed_insert AFTER INSERT ON landed WHEN new.finding ->> 'commit' NOT NULL
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'tree'); END;
CREATE TRIGGER feed_landed_update AFTER UPDATE ON landed
WHEN new.finding ->> 'commit' IS NOT old.finding ->> 'commit'
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'tree'); END;
CREATE TRIGGER feed_landed_delete AFTER DELETE ON landed WHEN old.finding ->> 'commit' NOT NULL
BEGIN INSERT INTO feed (tree, kind) VALUES (old.tree, 'tree'); END;
CREATE TRIGGER feed_land_results_insert AFTER INSERT ON land_results
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'tree'); END;
CREATE TRIGGER feed_land_results_update AFTER UPDATE ON land_results
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'tree'); END;
CREATE TRIGGER feed_checks_insert AFTER INSERT ON checks
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'check'); END;
CREATE TRIGGER feed_checks_update AFTER UPDATE ON checks
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'check'); END;
CREATE TRIGGER feed_events_insert AFTER INSERT ON events
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'history'); END;
CREATE TRIGGER feed_proposals_insert AFTER INSERT ON proposals
BEGIN INSERT INTO feed (tree, kind) VALUES (new.tree, 'history'); END;
CREATE TRIGGER feed_journal_delete AFTER DELETE ON journal
BEGIN INSERT INTO feed (tree, kind) VALUES (old.tree, 'history'); END;
CREATE TRIGGER feed_trash_delete AFTER DELETE ON trash
BEGIN INSERT INTO feed (tree, kind) VALUES (old.tree, 'history'); END;

CREATE TRIGGER feed_pauses_insert AFTER INSERT ON pauses
BEGIN INSERT INTO feed (kind) VALUES ('pause'); END;
CREATE TRIGGER feed_pauses_delete AFTER DELETE ON pauses
BEGIN INSERT INTO feed (kind) VALUES ('pause'); END;
CREATE TRIGGER feed_members_insert AFTER INSERT ON members
BEGIN INSERT INTO feed (kind) VALUES ('settings'); END;
CREATE TRIGGER feed_members_delete AFTER DELETE ON members
BEGIN INSERT INTO feed (kind) VALUES ('settings'); END;
CREATE TRIGGER feed_templates_insert AFTER INSERT ON templates
BEGIN INSERT INTO feed (kind) VALUES ('settings'); END;
CREATE TRIGGER feed_templates_delete AFTER DELETE ON templates
BEGIN INSERT INTO feed (kind) VALUES ('settings'); END;
CREATE TRIGGER feed_trust_insert AFTER INSERT ON trust
BEGIN INSERT INTO feed (kind) VALUES ('settings'); END;
CREATE TRIGGER feed_trust_delete AFTER DELETE ON trust
BEGIN INSERT INTO feed (kind) VALUES ('settings'); END;
