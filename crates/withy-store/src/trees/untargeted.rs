//! The trees that are older than targets, and have yet to get theirs.

use jiff::Timestamp;
use rusqlite::params;

use crate::column::{Millis, Word};
use crate::{Id, Result, Store};

/// What the records say about the base of a tree that has yet to get its target.
#[derive(Debug)]
pub struct Untargeted {
    pub tree: Id,
    /// The `--base` of its job.
    pub named_base: Option<String>,
    /// When it got its current base.
    pub based_at: Timestamp,
}

impl Store {
    pub fn untargeted(&self) -> Result<Vec<Untargeted>> {
        let sql = "SELECT tree, named_base, based_at FROM untargeted ORDER BY rowid";
        self.read(sql, [], |row| {
            Ok(Untargeted {
                tree: row.get::<_, Word<_>>(0)?.0,
                named_base: row.get(1)?,
                based_at: row.get::<_, Millis>(2)?.0,
            })
        })
    }

    /// Gives an older tree its target, unless it has got one meanwhile.
    pub fn fill_target(&self, tree: &Id, branch: Option<&str>) -> Result<()> {
        self.batch(|| {
            let sql = "UPDATE trees SET target = ? WHERE id = ? AND target IS NULL";
            self.write(sql, params![branch, tree])?;
            self.write("DELETE FROM untargeted WHERE tree = ?", [tree]).map(drop)
        })
    }
}
