//! A cache of the git tree of each base commit, which saves calls to git.

use rusqlite::params;
use withy_git::Resolved;

use crate::column::Word;
use crate::{Id, Result, Store};

impl Store {
    /// Caches a commit that may become the base of `tree`.
    pub fn cache_resolved_base(&self, tree: &Id, resolved: &Resolved) -> Result<()> {
        let row = params![tree, resolved.commit.as_str(), resolved.tree.as_str()];
        self.write("REPLACE INTO resolved VALUES (?, ?, ?)", row).map(drop)
    }

    /// The base of `tree` with its git tree, if that is the cached commit.
    pub fn resolved_base(&self, tree: &Id) -> Result<Option<Resolved>> {
        let sql =
            "SELECT base, git_tree FROM resolved JOIN trees ON id = tree AND base = git_commit
                   WHERE tree = ?";
        let rows = self.read(sql, [tree], |row| {
            Ok(Resolved { commit: row.get::<_, Word<_>>(0)?.0, tree: row.get::<_, Word<_>>(1)?.0 })
        });
        Ok(rows?.pop())
    }
}
