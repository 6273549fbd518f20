//! Prefix searches for names and ids, fast enough for shell completion.

use rusqlite::params;

use crate::{Result, Store};

/// Which trees a completion offers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TreeFilter {
    All,
    Live,
    Held,
    Jobs,
    UnfinishedJobs,
}

/// A completion candidate and its description.
type Candidate = (String, String);

impl TreeFilter {
    fn condition(self) -> &'static str {
        match self {
            Self::All => "true",
            Self::Live => "state NOT IN ('removed', 'closed')",
            Self::Held => "held",
            Self::Jobs => "for_job",
            Self::UnfinishedJobs => "id IN (SELECT id FROM jobs WHERE ended_at IS NULL)",
        }
    }
}

impl Store {
    /// The names of the `max` newest trees that start with `start`, each with its status.
    ///
    /// The alphabetically first and last matches are always included: a shell inserts the common
    /// prefix of its candidates, which must not rule out a match that was left out.
    pub fn complete_names(
        &self,
        start: &str,
        among: TreeFilter,
        max: u32,
    ) -> Result<Vec<Candidate>> {
        let fits = format!("name >= ?1 AND name < ?2 AND {}", among.condition());
        let end = |order| {
            format!(
                "SELECT * FROM (SELECT rowid FROM trees WHERE {fits} ORDER BY name {order}
                                LIMIT (SELECT count(*) = ?3 FROM newest))"
            )
        };
        // Scanning the table backwards stops early, whereas the index would sort every match.
        let sql = format!(
            "WITH newest AS MATERIALIZED
                 (SELECT rowid FROM trees NOT INDEXED WHERE {fits} ORDER BY rowid DESC LIMIT ?3)
             SELECT name, iif(state = 'ready' OR state = 'pending', ifnull(status, state), state),
                    max(trees.rowid) AS age
             FROM trees NOT INDEXED LEFT JOIN jobs USING (id)
             WHERE trees.rowid IN (SELECT * FROM newest UNION {} UNION {})
             GROUP BY name ORDER BY age DESC",
            end("ASC"),
            end("DESC")
        );
        self.candidates(&sql, start, max)
    }

    /// The ids of trees that start with `start`, each with its name.
    pub fn complete_ids(&self, start: &str, among: TreeFilter, max: u32) -> Result<Vec<Candidate>> {
        let condition = among.condition();
        let sql = format!(
            "SELECT id, name FROM trees WHERE id >= ?1 AND id < ?2 AND {condition}
             ORDER BY rowid DESC LIMIT ?3"
        );
        self.candidates(&sql, start, max)
    }

    /// The ids of convoys that start with `start`, each with the name of one of its jobs.
    pub fn complete_convoys(&self, start: &str, max: u32) -> Result<Vec<Candidate>> {
        let sql = "SELECT id, 'the convoy of ' || (SELECT name FROM jobs JOIN trees USING (id)
                                                   WHERE convoy = newest.id LIMIT 1)
                   FROM (SELECT id FROM convoys WHERE id >= ?1 AND id < ?2
                         ORDER BY rowid DESC LIMIT ?3) AS newest";
        self.candidates(sql, start, max)
    }

    fn candidates(&self, sql: &str, start: &str, max: u32) -> Result<Vec<Candidate>> {
        let end = format!("{start}{}", char::MAX);
        self.read(sql, params![start, end, max], |row| {
            Ok((row.get(0)?, row.get::<_, Option<_>>(1)?.unwrap_or_default()))
        })
    }
}
