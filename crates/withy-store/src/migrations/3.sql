-- Other machines.

ALTER TABLE jobs ADD COLUMN host TEXT;         -- where it runs, if not here
ALTER TABLE jobs ADD COLUMN host_status TEXT;  -- that host's last word, or 'unknown'
ALTER TABLE jobs ADD COLUMN host_trouble TEXT; -- why it is unknown
ALTER TABLE jobs ADD COLUMN progress TEXT;     -- JSON: how much has been sent and received
CREATE INDEX errands ON jobs (host) WHERE ended_at IS NULL AND host IS NOT NULL;

-- What other machines have asked of this one, so that nothing is done twice.
CREATE TABLE requests (
    job   TEXT NOT NULL REFERENCES jobs ON DELETE CASCADE,
    token TEXT NOT NULL,
    PRIMARY KEY (job, token)
) STRICT, WITHOUT ROWID;
