//! Short summaries of all trees, for lists that are too long to load in full.

use std::path::PathBuf;

use jiff::Timestamp;

use crate::column::{Blob, Millis, Word};
use crate::{Id, JobStatus, Result, Store, TreeState};

/// The fields that decide a tree's place in a list.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outline {
    pub id: Id,
    pub tree: TreeState,
    pub held: bool,
    pub used_at: Timestamp,
    /// It was removed, and has a snapshot that can restore it.
    pub has_removal: bool,
    /// The status and the convoy of its job.
    pub job: Option<(JobStatus, Id)>,
    pub has_environment: bool,
    /// The state of its last check. Like the next two fields, it is read for live trees only.
    pub check: Option<String>,
    /// Its job ended without changing anything.
    pub is_unchanged: bool,
    /// All of it has been applied since its job last ended, or was last found to have landed.
    pub is_applied: bool,
}

impl Store {
    /// The `count` sources that trees were most recently created from, newest first.
    pub fn recent_sources(&self, count: u32) -> Result<Vec<PathBuf>> {
        let sql = "SELECT source FROM trees GROUP BY source ORDER BY max(rowid) DESC LIMIT ?";
        self.read(sql, [count], |row| Ok(row.get::<_, Blob>(0)?.0))
    }

    /// Every repository that has had a tree or spares, with each of its sources.
    pub fn known_sources(&self) -> Result<Vec<(PathBuf, PathBuf)>> {
        let sql = "SELECT repo, source FROM trees UNION SELECT repo, source FROM warm";
        self.read(sql, [], |row| Ok((row.get::<_, Blob>(0)?.0, row.get::<_, Blob>(1)?.0)))
    }

    /// The last `count` convoys that have saved launch settings, newest first.
    pub fn recent_convoys(&self, count: u32) -> Result<Vec<Id>> {
        let sql = "SELECT id FROM convoys WHERE launch IS NOT NULL ORDER BY rowid DESC LIMIT ?";
        self.read(sql, [count], |row| Ok(row.get::<_, Word<_>>(0)?.0))
    }

    pub fn first_of_convoy(&self, convoy: &Id) -> Result<Option<Id>> {
        let sql = "SELECT id FROM jobs WHERE convoy = ? LIMIT 1";
        Ok(self.read(sql, [convoy], |row| Ok(row.get::<_, Word<_>>(0)?.0))?.pop())
    }

    /// The trees that have each word of `search` in their id, name, source, agent, status, convoy
    /// or task; newest first.
    pub fn outlines(&self, search: &str) -> Result<Vec<Outline>> {
        let sql = "
            WITH all_trees AS (SELECT rowid, *, state NOT IN ('removed', 'closed') AS is_live FROM trees
                               WHERE NOT is_trial)
            SELECT t.id, state, held, used_at, removal IS NOT NULL, ifnull(host_status, status),
                   convoy, has_environment OR host IS NOT NULL,
                   iif(is_live, (SELECT run ->> '$.check.state' FROM checks WHERE tree = t.id)),
                   iif(is_live, report ->> '$.diffstat.files_changed' IS 0),
                   iif(is_live, EXISTS (SELECT 1 FROM landings WHERE tree = t.id
                                        AND ifnull(landed_at >= ended_at, true)
                                        AND landing ->> '$.is_partial' IS NOT 1)
                                OR EXISTS (SELECT 1 FROM landed WHERE tree = t.id
                                           AND finding ->> 'commit' NOT NULL)),
                   iif(?, concat_ws(' ', t.id, name, source, agent, ifnull(host_status, status), convoy, host,
                                    spec ->> '$.order.task.text', spec ->> '$.order.command'))
            FROM all_trees AS t LEFT JOIN jobs USING (id)
            ORDER BY t.rowid DESC";
        let search = search.to_lowercase();
        let words: Vec<_> = search.split_whitespace().collect();
        let outlines = self.read(sql, [!words.is_empty()], |row| {
            let text = row.get_ref(11)?.as_bytes_or_null()?.unwrap_or_default();
            let text = String::from_utf8_lossy(text).to_lowercase();
            if !words.iter().all(|word| text.contains(word)) {
                return Ok(None);
            }
            let status = row.get::<_, Option<Word<_>>>(5)?.map(|word| word.0);
            Ok(Some(Outline {
                id: row.get::<_, Word<_>>(0)?.0,
                tree: row.get::<_, Word<_>>(1)?.0,
                held: row.get(2)?,
                used_at: row.get::<_, Millis>(3)?.0,
                has_removal: row.get(4)?,
                job: status.zip(row.get::<_, Option<Word<_>>>(6)?.map(|word| word.0)),
                has_environment: row.get::<_, Option<_>>(7)?.unwrap_or_default(),
                check: row.get(8)?,
                is_unchanged: row.get::<_, Option<_>>(9)?.unwrap_or_default(),
                is_applied: row.get::<_, Option<_>>(10)?.unwrap_or_default(),
            }))
        })?;
        Ok(outlines.into_iter().flatten().collect())
    }
}
