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

ALTER TABLE approvals ADD COLUMN questions TEXT NOT NULL DEFAULT '[]'; -- JSON
ALTER TABLE approvals ADD COLUMN answers TEXT NOT NULL DEFAULT '[]';   -- JSON
