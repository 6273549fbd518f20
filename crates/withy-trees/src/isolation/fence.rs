//! The paths that a job in one tree must not write to.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use bstr::ByteSlice;
use withy_git::Git;
use withy_os::{Fence, LogFailure};
use withy_store::TreeRecord;

use crate::base::{Context, Result};
use crate::tree::{GitData, trees_dir_of, worktrees};

/// Builds the fence for the job of `record`. It protects the source's files and hooks, those of
/// the ancestor jobs' trees in `above`, the home and all other trees. The rest of the git
/// directory stays writable, or the job could not commit.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn fence(
    cx: &Context,
    record: &TreeRecord,
    above: &[TreeRecord],
    may_write: bool,
) -> Result<Fence> {
    let home = cx.home.path();
    let siblings = cx.store.live_trees_of(&record.repo)?;
    let related = || siblings.iter().chain(above);
    let sources = related().map(|tree| tree.source.as_path());
    let mains =
        related().filter(|tree| tree.repo.ends_with(".git")).filter_map(|tree| tree.repo.parent());
    let outside = cx.store.live_trees_outside(home)?;
    // Do not close the configured root itself, which may hold unrelated files.
    let directories = worktrees(&outside).map(|other| trees_dir_of(other).unwrap_or(&other.path));
    let closed: BTreeSet<_> = sources.chain(mains).chain(directories).collect();

    let mut fence = Fence::default();
    for directory in
        closed.into_iter().filter(|directory| !directory.starts_with(home)).chain([home])
    {
        fence.set(directory, false);
    }
    let repo = GitData::of_repository(&record.repo);
    fence.set(repo.common_dir(), true);
    // Only an existing directory can be made read-only.
    if let Err(error) = fs::create_dir(repo.hooks())
        && error.kind() != std::io::ErrorKind::AlreadyExists
    {
        tracing::warn!("cannot create the hooks directory, so it is not fenced: {error}");
    }
    fence.set(&repo.hooks(), false);
    moved_hooks(&cx.git, record).inspect(|directory| fence.set(directory, false));
    fence.set(&record.path, may_write);
    fence.keep_ssh_working(&cx.home.data(&record.id).join("ssh"));
    Ok(fence)
}

/// Returns the directory in `core.hooksPath`, unless it is among the source's working files.
fn moved_hooks(git: &Git, record: &TreeRecord) -> Option<PathBuf> {
    // Few repositories set it, so this check saves most jobs a git call.
    withy_os::file::read(GitData::of_repository(&record.repo).config())
        .ok()?
        .to_ascii_lowercase()
        .find("hookspath")?;
    let directory =
        git.in_dir(&record.source).hooks_dir().or_warn("cannot find the hooks directory")?;
    let is_apart = directory.starts_with(&record.repo) || !directory.starts_with(&record.source);
    (is_apart && directory.is_dir() && !record.repo.starts_with(&directory)).then_some(directory)
}
