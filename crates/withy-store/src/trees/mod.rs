//! The records of trees.

pub(crate) mod checks;
pub(crate) mod completion;
pub(crate) mod events;
mod journal;
mod landed;
mod landings;
pub(crate) mod lands;
mod merges;
pub(crate) mod outline;
mod proposals;
mod repairs;
mod resolved;
mod trash;
pub(crate) mod untargeted;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rusqlite::{Params, Row, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use withy_git::Oid;
use withy_os::FileId;
use withy_os::raw::{Bytes, slashed};

use crate::column::{Blob, Json, Millis, Word};
use crate::{Id, Name, Result, Store};

/// A name of eight characters could also be the id of a tree or of a convoy.
const HAS_UNIQUE_NAME: &str = "NOT (
    EXISTS (SELECT 1 FROM trees other WHERE other.name = trees.name AND other.rowid != trees.rowid)
    OR length(name) = 8 AND (
        EXISTS (SELECT 1 FROM trees other WHERE other.id = trees.name)
        OR EXISTS (SELECT 1 FROM jobs WHERE convoy = trees.name))
) AS has_unique_name";

/// The stored record of a tree.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeRecord {
    pub id: Id,
    pub name: Name,
    /// The repository's common git directory.
    pub repo: PathBuf,
    /// The checkout, or bare repository, that it was created from.
    pub source: PathBuf,
    pub path: PathBuf,
    /// The short name of its own branch.
    pub branch: Option<String>,
    pub base: Oid,
    /// The short name of the branch that its work is meant for.
    pub target: Option<String>,
    pub state: TreeState,
    pub proof: Option<Proof>,
    /// The snapshot that restores it, while it is removed or closed.
    pub removal: Option<Id>,
    /// It belongs to a job, rather than being a manual tree.
    pub for_job: bool,
    /// The user has excluded it from automatic cleanup.
    pub held: bool,
    /// Its base is a commit that Withy made of the source's uncommitted changes.
    pub carried: bool,
    /// It was created without its repository's setup script, and is restored without it too.
    pub no_setup: bool,
    /// It holds a commit for its hooks and checks, and is deleted once nobody has its lease.
    pub is_trial: bool,
    /// The first of the ten ports that it leases while it is live.
    pub port: Option<u16>,
    pub created_at: Timestamp,
    pub used_at: Timestamp,
    /// When this was read, no other tree or convoy in the home had its name as a name or an id.
    has_unique_name: bool,
}

/// The state of a tree.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TreeState {
    /// Its name is reserved, and it is still being created.
    Pending,
    Ready,
    /// Creating it failed; the partial result is still there.
    Incomplete,
    /// Processes of its job may still be alive.
    Quarantined,
    Removed,
    Closed,
    /// The directory at its path is not provably the tree. This is observed, and never stored.
    Missing,
    /// Its job works in the source itself. This is shown in place of the stored state.
    Direct,
}

impl TreeState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Ready => "ready",
            Self::Incomplete => "incomplete",
            Self::Quarantined => "quarantined",
            Self::Removed => "removed",
            Self::Closed => "closed",
            Self::Missing => "missing",
            Self::Direct => "direct",
        }
    }

    /// Whether the tree has been removed from disk.
    pub fn is_gone(self) -> bool {
        matches!(self, Self::Removed | Self::Closed)
    }
}

/// The values that must match the disk before Withy treats a directory as its own tree.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// The name of the worktree's admin directory, in the repository's `worktrees`.
    pub admin: Bytes,
    /// Also kept in the admin directory.
    pub token: String,
    #[serde(rename = "folder")]
    pub dir_id: FileId,
}

impl TreeRecord {
    /// The record of a tree that has not been created yet.
    pub fn pending(
        id: Id,
        name: Name,
        repo: &withy_git::Repository,
        path: PathBuf,
        base: Oid,
    ) -> Self {
        let now = Timestamp::now();
        Self {
            id,
            name,
            repo: repo.common_dir.clone(),
            source: repo.root().into(),
            path,
            branch: None,
            base,
            target: None,
            state: TreeState::Pending,
            proof: None,
            removal: None,
            for_job: false,
            held: false,
            carried: false,
            no_setup: false,
            is_trial: false,
            port: None,
            created_at: now,
            used_at: now,
            has_unique_name: false,
        }
    }

    /// The word for this tree in a suggested command: its name if that is unambiguous from any
    /// directory, and otherwise its id. Stored text uses the id, because names can be reused.
    pub fn handle(&self) -> &str {
        if self.has_unique_name { self.name.as_str() } else { self.id.as_str() }
    }

    /// Whether it has a base. It has none if its repository had no usable commit.
    pub fn has_base(&self) -> bool {
        self.base != Oid::placeholder()
    }

    /// The repository, as seen from its source.
    pub fn repository(&self) -> withy_git::Repository {
        let work_tree = Some(self.source.clone()).filter(|source| *source != self.repo);
        withy_git::Repository { common_dir: self.repo.clone(), work_tree }
    }

    /// Whether it is the record of a direct job, which works in the source itself. Such a record
    /// never has a proof, so nothing moves or deletes its directory.
    pub fn is_direct(&self) -> bool {
        self.path == self.source && self.proof.is_none()
    }

    /// The state that front ends show, without checking the disk.
    pub fn shown_state(&self) -> TreeState {
        match self.state {
            TreeState::Pending | TreeState::Ready | TreeState::Incomplete if self.is_direct() => {
                TreeState::Direct
            }
            state => state,
        }
    }

    pub(crate) fn from_row(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self {
            id: row.get::<_, Word<_>>("id")?.0,
            name: row.get::<_, Word<_>>("name")?.0,
            repo: row.get::<_, Blob>("repo")?.0,
            source: row.get::<_, Blob>("source")?.0,
            path: row.get::<_, Blob>("path")?.0,
            branch: row.get("branch")?,
            base: row.get::<_, Word<_>>("base")?.0,
            target: row.get("target")?,
            state: row.get::<_, Word<_>>("state")?.0,
            proof: row.get::<_, Option<Json<_>>>("proof")?.map(|json| json.0),
            removal: row.get::<_, Option<Word<_>>>("removal")?.map(|word| word.0),
            for_job: row.get("for_job")?,
            held: row.get("held")?,
            carried: row.get("carried")?,
            no_setup: row.get("no_setup")?,
            is_trial: row.get("is_trial")?,
            port: row.get("port")?,
            created_at: row.get::<_, Millis>("created_at")?.0,
            used_at: row.get::<_, Millis>("used_at")?.0,
            has_unique_name: row.get("has_unique_name")?,
        })
    }
}

impl Store {
    /// Adds a record, unless its repository has a live tree of that name.
    pub fn add_tree(&self, tree: &TreeRecord) -> Result<bool> {
        self.write(
            "INSERT INTO trees VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
             ON CONFLICT DO NOTHING",
            params![
                tree.id,
                tree.name,
                slashed(&tree.repo),
                slashed(&tree.source),
                slashed(&tree.path),
                tree.branch,
                tree.base.as_str(),
                tree.state.as_str(),
                tree.proof.as_ref().map(Json),
                tree.removal,
                tree.for_job,
                tree.held,
                tree.carried,
                tree.no_setup,
                tree.port,
                Millis(tree.created_at),
                Millis(tree.used_at),
                tree.target,
                tree.is_trial,
            ],
        )
    }

    pub fn tree(&self, id: &Id) -> Result<Option<TreeRecord>> {
        Ok(self.trees_where("id = ?", [id])?.pop())
    }

    /// Every tree but the trial trees, oldest first.
    pub fn trees(&self) -> Result<Vec<TreeRecord>> {
        self.trees_where("NOT is_trial", [])
    }

    /// Those of [`Self::trees`] that have not been removed or closed.
    pub fn live_trees(&self) -> Result<Vec<TreeRecord>> {
        self.trees_where("state NOT IN ('removed', 'closed') AND NOT is_trial", [])
    }

    /// The live trees of the repository `repo`.
    pub fn live_trees_of(&self, repo: &Path) -> Result<Vec<TreeRecord>> {
        self.trees_where("repo = ? AND state NOT IN ('removed', 'closed')", [slashed(repo)])
    }

    /// The live trees whose repositories are below `dir`.
    pub fn live_trees_of_repos_in(&self, dir: &Path) -> Result<Vec<TreeRecord>> {
        // `0` is the byte after `/`.
        let bounds = [b"/", b"0"].map(|end| [&slashed(dir)[..], end].concat());
        self.trees_where("repo > ? AND repo < ? AND state NOT IN ('removed', 'closed')", bounds)
    }

    /// The live trees whose paths are not below `dir`.
    pub fn live_trees_outside(&self, dir: &Path) -> Result<Vec<TreeRecord>> {
        let condition = "substr(path, 1, length(?1)) != ?1 AND state NOT IN ('removed', 'closed')";
        self.trees_where(condition, [slashed(&dir.join(""))])
    }

    pub fn trial_trees(&self) -> Result<Vec<TreeRecord>> {
        self.trees_where("is_trial", [])
    }

    pub fn trees_named(&self, name: &str) -> Result<Vec<TreeRecord>> {
        self.trees_where("name = ?", [name])
    }

    /// Whether `repo` has a live tree of that name, or with `even_gone`, any tree.
    pub fn has_tree(&self, repo: &Path, name: &Name, even_gone: bool) -> Result<bool> {
        let condition = "repo = ? AND name = ? AND (? OR state NOT IN ('removed', 'closed'))";
        Ok(!self.trees_where(condition, params![slashed(repo), name, even_gone])?.is_empty())
    }

    pub fn trees_at(&self, path: &Path) -> Result<Vec<TreeRecord>> {
        self.trees_where("path = ?", [slashed(path)])
    }

    pub fn trees_of_convoy(&self, convoy: &str) -> Result<Vec<TreeRecord>> {
        self.trees_where("id IN (SELECT id FROM jobs WHERE convoy = ?)", [convoy])
    }

    fn trees_where(&self, condition: &str, params: impl Params) -> Result<Vec<TreeRecord>> {
        let sql =
            format!("SELECT *, {HAS_UNIQUE_NAME} FROM trees WHERE {condition} ORDER BY rowid");
        self.read(&sql, params, TreeRecord::from_row)
    }

    pub fn set_tree_state(&self, id: &Id, state: TreeState) -> Result<()> {
        self.write("UPDATE trees SET state = ? WHERE id = ?", params![state.as_str(), id]).map(drop)
    }

    pub fn set_proof(&self, id: &Id, proof: Option<&Proof>) -> Result<()> {
        self.write("UPDATE trees SET proof = ? WHERE id = ?", params![proof.map(Json), id])
            .map(drop)
    }

    pub fn set_removal(&self, id: &Id, snapshot: Option<&Id>) -> Result<()> {
        self.write("UPDATE trees SET removal = ? WHERE id = ?", params![snapshot, id]).map(drop)
    }

    pub fn set_held(&self, id: &Id, held: bool) -> Result<()> {
        self.write("UPDATE trees SET held = ? WHERE id = ?", params![held, id]).map(drop)
    }

    pub fn set_target(&self, id: &Id, branch: &str) -> Result<()> {
        self.write("UPDATE trees SET target = ? WHERE id = ?", params![branch, id]).map(drop)
    }

    /// Changes the target of a tree to `new`, unless it is no longer `old`.
    pub fn rename_target(&self, id: &Id, old: &str, new: &str) -> Result<()> {
        let sql = "UPDATE trees SET target = ? WHERE id = ? AND target = ?";
        self.write(sql, params![new, id, old]).map(drop)
    }

    pub fn set_port(&self, id: &Id, port: u16) -> Result<()> {
        self.write("UPDATE trees SET port = ? WHERE id = ?", params![port, id]).map(drop)
    }

    /// The first port of every tree but `id`, each with whether a live tree has it.
    pub fn ports_of_others(&self, id: &Id) -> Result<HashMap<u16, bool>> {
        let sql = "SELECT port, max(state NOT IN ('removed', 'closed')) FROM trees
                   WHERE port IS NOT NULL AND id != ? GROUP BY port";
        Ok(self.read(sql, [id], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    /// Stores the `repo`, `source` and `path` of `tree`.
    pub fn set_paths(&self, tree: &TreeRecord) -> Result<()> {
        let places =
            params![slashed(&tree.repo), slashed(&tree.source), slashed(&tree.path), tree.id];
        self.write("UPDATE trees SET repo = ?, source = ?, path = ? WHERE id = ?", places).map(drop)
    }

    /// Deletes the record of a tree, with those of its job, its landings and its events.
    pub fn forget_tree(&self, id: &Id) -> Result<()> {
        self.write("DELETE FROM trees WHERE id = ?", [id]).map(drop)
    }

    /// Records that the tree is in use now.
    pub fn touch_tree(&self, id: &Id) -> Result<()> {
        self.write("UPDATE trees SET used_at = ? WHERE id = ?", params![Millis::now(), id])
            .map(drop)
    }
}
