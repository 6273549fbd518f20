//! The part of a fence that concerns checkouts: which one is open, and which are closed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use withy_git::Git;
use withy_os::{Fence, LogFailure, raw};
use withy_store::TreeRecord;

use super::{backup, private};
use crate::base::{Context, Result};
use crate::tree::{GitData, admin_root, trees_dir_of, worktrees};

/// Adds the tree `record` to `fence`, and closes Withy's home and every other checkout and git
/// directory that Withy knows. Returns those.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn fence(
    cx: &Context,
    fence: &mut Fence,
    record: &TreeRecord,
    may_write: bool,
) -> Result<BTreeSet<PathBuf>> {
    // It is closed as a whole, for the trees to come, unless it is one that the fence opens.
    cx.settings.root.iter().for_each(|root| close_unless_listed(fence, root));
    fence.set(&record.path, may_write);
    let mut others = other_checkouts(cx, record)?;
    for path in &others {
        // The paths have no links in them, and most are read-only already.
        if fence.is_writable(path) {
            fence.set(path, false);
        }
    }
    if record.is_direct() {
        fence_git_data(cx, fence, record, may_write)?;
        others.insert(admin_root(&record.repo));
    }
    moved_hooks(&cx.git, record).inspect(|directory| close_unless_listed(fence, directory));
    private::writable_dirs(cx, record).iter().for_each(|dir| fence.set(dir, true));
    fence.keep_ssh_working(&cx.home.data(&record.id).join("ssh"));
    Ok(others)
}

fn close_unless_listed(fence: &mut Fence, dir: &Path) {
    if !fence.opens(dir) {
        fence.set(dir, false);
    }
}

/// Withy's home, and the checkouts and git directories that are not part of the tree `record`.
fn other_checkouts(cx: &Context, record: &TreeRecord) -> Result<BTreeSet<PathBuf>> {
    let home = cx.home.path();
    // Its submodules, and the repositories that its job has made.
    let own = if record.is_direct() { &record.repo.join("modules") } else { &record.path };
    let mut paths = BTreeSet::from([home.to_owned()]);
    let mut repos = BTreeSet::new();
    for (repo, source) in cx.store.known_sources()? {
        if !repo.starts_with(own) {
            paths.insert(source);
            repos.insert(repo);
        }
    }
    for repo in repos {
        paths.extend(linked_worktrees(&repo).filter(|path| !path.starts_with(own)));
        paths.extend(repo.parent().filter(|_| repo.ends_with(".git")).map(PathBuf::from));
        paths.insert(repo);
    }
    let outside = cx.store.live_trees_outside(home)?;
    paths.extend(worktrees(&outside).map(|tree| trees_dir_of(tree).unwrap_or(&tree.path).into()));
    paths.remove(&record.path);
    if record.is_direct() {
        paths.remove(&record.repo);
    }
    Ok(paths)
}

/// The worktrees that are registered in `repo`. Asking git would cost a process for each.
fn linked_worktrees(repo: &Path) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(repo.join("worktrees")).into_iter().flatten().flatten().filter_map(|admin| {
        let link = withy_os::file::read(admin.path().join("gitdir")).ok()?;
        let link = raw::path(link.trim_end_with(|it| it == '\n' || it == '\r'));
        let dir = link.parent()?;
        if dir.is_absolute() {
            Some(dir.into())
        } else {
            withy_os::real_path(&admin.path().join(dir)).ok()
        }
    })
}

/// Opens a direct job's repository, apart from the hooks, what belongs to other checkouts, and the
/// files that it shares with its backup.
fn fence_git_data(
    cx: &Context,
    fence: &mut Fence,
    record: &TreeRecord,
    may_write: bool,
) -> Result<()> {
    let repo = GitData::of_source(record);
    fence.set(repo.common_dir(), may_write);
    fence.set(&admin_root(repo.common_dir()), false);
    if repo.git_dir() != repo.common_dir() {
        fence.set(&repo.common_dir().join("modules"), false);
        fence.set(repo.git_dir(), may_write);
    }
    let link = record.source.join(".git");
    if link.is_file() {
        fence.set(&link, false);
    }
    backup::linked_files(&cx.home, record)?.iter().for_each(|file| fence.set(file, false));
    fence_hooks(fence, &repo.hooks(), may_write.then(|| cx.home.data(&record.id).join("hooks")));
    Ok(())
}

/// Closes the user's `hooks`. Installs fail unless they can write some, so those go to a `copy`.
fn fence_hooks(fence: &mut Fence, hooks: &Path, copy: Option<PathBuf>) {
    // Only an existing directory can be made read-only.
    if let Err(error) = fs::create_dir(hooks)
        && error.kind() != std::io::ErrorKind::AlreadyExists
    {
        tracing::warn!("cannot create the hooks directory, so it is not fenced: {error}");
    }
    if copy.is_some() && fence.opens(hooks) {
        return;
    }
    fence.set(hooks, false);
    // A link may lead to working files, whose edits must not vanish.
    if let Some(copy) = copy
        && !hooks.is_symlink()
    {
        fence.give_copy_of(hooks, &copy);
    }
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
