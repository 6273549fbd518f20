//! Making sure that nobody is working in a tree.

use std::path::Path;

use withy_os::{FileLock, Sharing};
use withy_store::{Store, TreeRecord};

use super::occupants::wait_for_processes_to_exit;
use super::request::RemoveOptions;
use super::trash::Trash;
use crate::base::locks::visit_lock;
use crate::base::{Action, Code, Context, Error, IoContext, Result, Verb};
use crate::tree::{Owned, worktrees};

/// A tree that no other process is using, and that `exec` cannot enter while this exists.
pub(crate) struct UnusedTree {
    pub(crate) owned: Owned,
    pub(crate) trash: Trash,
    _no_visitors: FileLock,
}

/// Proves that a tree is Withy's, and that nobody is working in it.
pub(crate) fn ensure_unused(cx: &Context, record: TreeRecord) -> Result<UnusedTree> {
    ensure_unused_with(cx, record, &RemoveOptions::default())
}

#[tracing::instrument(name = "ensure_unused", level = "debug", skip_all, fields(tree = %record.id))]
pub(super) fn ensure_unused_with(
    cx: &Context,
    record: TreeRecord,
    options: &RemoveOptions<'_>,
) -> Result<UnusedTree> {
    let owned = Owned::removable(record)?;
    require_no_dependants(&cx.store, &owned.record.path, owned.git_data.git_dir())?;
    let no_visitors = cx.home.try_lock(&visit_lock(&owned.record.id), Sharing::Exclusive)?;
    let exempt = withy_os::self_and_ancestors().cannot("read the process table")?;
    let occupants = if options.even_if_in_use {
        Vec::new()
    } else {
        wait_for_processes_to_exit(&owned.record.path, &exempt)?
    };
    let in_use = |message: String| {
        Error::refused(Code::InUse, message).hint("end them, or leave the directory, and try again")
    };
    if !occupants.is_empty() {
        return Err(in_use("other processes are working in it".into()).listing(occupants));
    }
    let Some(no_visitors) = no_visitors else {
        return Err(in_use(format!("{} is running in it", Action::from(Verb::Exec))));
    };
    Ok(UnusedTree { trash: Trash::new(&owned, exempt)?, owned, _no_visitors: no_visitors })
}

/// Refuses to remove a tree that holds the commits of other trees: those created from a repository
/// inside it, or from a submodule, whose git data is in its `admin` directory.
fn require_no_dependants(store: &Store, path: &Path, admin: &Path) -> Result<()> {
    let mut trees = store.live_trees_of_repos_in(path)?;
    trees.extend(store.live_trees_of_repos_in(admin)?);
    let trees: Vec<_> = worktrees(&trees).collect();
    if trees.is_empty() {
        return Ok(());
    }
    Err(Error::refused(Code::Nested, "it holds the repository of other trees")
        .listing(trees.iter().map(|tree| format!("{} ({})", tree.name, tree.id)))
        .hint("land and remove those first"))
}
