//! Names and ids by their first letters, for a shell that waits for the answer.

use rusqlite::params;

use crate::{Result, Store};

/// The trees that make sense in one place of a command.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Among {
    All,
    Live,
    Held,
    Jobs,
    UnfinishedJobs,
}

/// A word that can be typed, and a few that say what it stands for.
type Described = (String, String);

impl Among {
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
    /// The names of the `most` newest trees that start with `start`, each with how it stands.
    ///
    /// The first and the last in the alphabet are always among them: a shell types all that its
    /// candidates have in common, which must not rule out one that it was not shown.
    pub fn names_from(&self, start: &str, among: Among, most: u32) -> Result<Vec<Described>> {
        let fits = format!("name >= ?1 AND name < ?2 AND {}", among.condition());
        let end = |order| {
            format!(
                "SELECT * FROM (SELECT rowid FROM trees WHERE {fits} ORDER BY name {order}
                                LIMIT (SELECT count(*) = ?3 FROM newest))"
            )
        };
        // Going back through the table ends early, whereas the index would have all that fit sorted.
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
        self.described(&sql, start, most)
    }

    /// The ids of trees that start with `start`, each with its name.
    pub fn ids_from(&self, start: &str, among: Among, most: u32) -> Result<Vec<Described>> {
        let condition = among.condition();
        let sql = format!(
            "SELECT id, name FROM trees WHERE id >= ?1 AND id < ?2 AND {condition}
             ORDER BY rowid DESC LIMIT ?3"
        );
        self.described(&sql, start, most)
    }

    /// The ids of convoys that start with `start`, each with the name of one of its jobs.
    pub fn convoys_from(&self, start: &str, most: u32) -> Result<Vec<Described>> {
        let sql = "SELECT id, 'the convoy of ' || (SELECT name FROM jobs JOIN trees USING (id)
                                                   WHERE convoy = newest.id LIMIT 1)
                   FROM (SELECT id FROM convoys WHERE id >= ?1 AND id < ?2
                         ORDER BY rowid DESC LIMIT ?3) AS newest";
        self.described(sql, start, most)
    }

    fn described(&self, sql: &str, start: &str, most: u32) -> Result<Vec<Described>> {
        let end = format!("{start}{}", char::MAX);
        self.read(sql, params![start, end, most], |row| {
            Ok((row.get(0)?, row.get::<_, Option<_>>(1)?.unwrap_or_default()))
        })
    }
}
