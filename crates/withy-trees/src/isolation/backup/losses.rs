//! What a repository has lost that may have been meant, and reversing that.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_git::{Git, RefList, RefTarget, StashEntry};
use withy_os::raw::Bytes;
use withy_os::{Kind, LogFailure};
use withy_store::{Id, Store, TreeRecord};

use super::listing::below;
use super::record::{Saved, own_directory};
use super::refs::{self, STASH};
use super::repository::Repository;
use super::{checkouts, objects};
use crate::base::{IoContext, Result, files};
use crate::tree::{GitData, TOKEN_FILE};

/// The files and directories of a git directory that the user writes.
const SETTINGS: &[&str] = &["config", "config.worktree", "git-crypt", "hooks", "info"];

/// Something that only the backup still has.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Loss {
    /// A ref that was deleted, or has left commits behind.
    Ref {
        name: Bytes,
        before: RefTarget,
        after: Option<RefTarget>,
    },
    Stash(StashEntry),
    /// One of the [`SETTINGS`] that was edited or deleted.
    File(Bytes),
    /// The registration of a worktree whose files are gone too.
    Registration(Bytes),
    /// Entries of reflogs in a reftable, which git has no command to add.
    Reflogs,
}

/// Whether losses are reversed or repeated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Undo,
    Redo,
}

/// The branches that Withy itself may have created or deleted during a turn.
#[derive(Default)]
pub(super) struct TreeBranches {
    live: BTreeSet<Bytes>,
    removed: BTreeSet<Bytes>,
}

impl TreeBranches {
    /// `earlier` are the trees that were live when the backup was made.
    pub(super) fn find(store: &Store, tree: &TreeRecord, earlier: &[Id]) -> Result<Self> {
        let branch = |tree: TreeRecord| {
            tree.branch.map(|name| Bytes::from(format!("refs/heads/{name}").into_bytes()))
        };
        let live = store.live_trees_of(&tree.repo)?;
        let mut branches = Self::default();
        for id in earlier.iter().filter(|id| live.iter().all(|tree| tree.id != **id)) {
            branches.removed.extend(store.tree(id)?.and_then(branch));
        }
        branches.live.extend(live.into_iter().filter_map(branch));
        Ok(branches)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ref { name, before, after: None } => {
                write!(f, "{} was deleted, at {}", describe(name), short(before))
            }
            Self::Ref { name, before, after: Some(after) } => {
                write!(f, "{} moved from {} to {}", describe(name), short(before), short(after))
            }
            Self::Stash(entry) => write!(f, "the stash entry {} is gone", entry.commit.short()),
            Self::File(path) => write!(f, "the file {path} was edited or deleted"),
            Self::Registration(path) => write!(f, "the registration {path} was removed"),
            Self::Reflogs => f.write_str("reflogs have lost entries"),
        }
    }
}

fn describe(name: &Bytes) -> String {
    let branch = name.strip_prefix(b"refs/heads/").map(Bytes::from);
    branch.map_or_else(|| name.to_string(), |branch| format!("the branch {branch}"))
}

fn short(target: &RefTarget) -> String {
    match target {
        RefTarget::Object(object) => object.short().into(),
        RefTarget::Ref(name) => name.to_string(),
    }
}

/// Compares a repaired repository with its backup. Returns the losses, and lines about the other
/// changes that no diff shows.
pub(super) fn find(
    tree: &TreeRecord,
    repository: &Repository,
    saved: &Saved,
    tree_branches: &TreeBranches,
) -> Result<(Vec<Loss>, Vec<String>)> {
    let git = &repository.git;
    let before = RefList::from_iter(saved.refs.iter().cloned());
    let now = repository.refs()?;
    let mut losses = Vec::new();
    let mut others = Vec::new();
    if before != now {
        let checked_out = git.checked_out_branches()?;
        for name in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
            let is_branch = name.starts_with(b"refs/heads/");
            match (before.get(name), now.get(name)) {
                (was, is) if was == is => {}
                _ if name.starts_with(b"refs/withy/") || &name[..] == STASH => {}
                (Some(_), None) if tree_branches.removed.contains(name) => {}
                // A fetch moves these, and they are the remote's to keep.
                (Some(_), Some(_)) if name.starts_with(b"refs/remotes/") => {}
                (Some(was), is) => {
                    let loss =
                        Loss::Ref { name: name.clone(), before: was.clone(), after: is.cloned() };
                    if !(is_branch && is_fast_forward(git, was, is)) {
                        losses.push(loss);
                    } else if !checked_out.contains(name) {
                        others.push(loss.to_string());
                    }
                }
                (None, _) if is_branch && !tree_branches.live.contains(name) => {
                    others.push(format!("{} is new", describe(name)));
                }
                (None, _) => {}
            }
        }
    }
    if !saved.stash.is_empty() || now.contains_key(STASH) {
        let stash = git.stash_entries()?;
        let is_in =
            |entry: &StashEntry, all: &[StashEntry]| all.iter().any(|it| it.commit == entry.commit);
        losses.extend(saved.stash.iter().filter(|it| !is_in(it, &stash)).cloned().map(Loss::Stash));
        let added = stash.iter().filter(|entry| !is_in(entry, &saved.stash));
        others
            .extend(added.map(|entry| format!("the stash entry {} is new", entry.commit.short())));
    }
    if !saved.logged.is_empty() {
        let logged = git.reflog_commits()?;
        losses.extend(saved.logged.iter().any(|it| !logged.contains(it)).then_some(Loss::Reflogs));
    }
    for path in checkouts::registrations(repository) {
        let is_a_tree = repository.saved.contains_key(&path.join(TOKEN_FILE.as_bytes()));
        if !is_a_tree && repository.has_lost(&path.join(b"HEAD"))? {
            losses.push(Loss::Registration(path.clone()));
        }
    }
    losses.extend(changed_settings(tree, repository)?.into_iter().map(Loss::File));
    Ok((losses, others))
}

fn is_fast_forward(git: &Git, from: &RefTarget, to: Option<&RefTarget>) -> bool {
    let ends = from.object().zip(to.and_then(RefTarget::object));
    ends.is_some_and(|(from, to)| git.is_ancestor(from, to).unwrap_or(false))
}

/// Returns the settings that differ from the backup, and saves their new content for a redo.
fn changed_settings(tree: &TreeRecord, repository: &Repository) -> Result<Vec<Bytes>> {
    let source = GitData::of_source(tree);
    let own = source.git_dir().strip_prefix(&repository.path).map(Bytes::from).unwrap_or_default();
    let mut changed = Vec::new();
    for git_dir in BTreeSet::from([Bytes::default(), own]) {
        for top in SETTINGS.iter().map(|name| git_dir.join(name.as_bytes())) {
            let entries = repository.saved.get_key_value(&top).into_iter();
            for (path, stat) in entries.chain(below(&repository.saved, &top)) {
                // `git gc` writes this list for dumb servers.
                if stat.kind == Kind::Dir || &path[..] == b"info/refs" {
                    continue;
                }
                if repository.differs(path, repository.stat(path)?.as_ref())? {
                    let after = after_path(repository, path);
                    let content = repository.read(path)?;
                    content
                        .map_or_else(|| files::remove(&after), |it| files::replace(&after, &it))?;
                    changed.push(path.clone());
                }
            }
        }
    }
    Ok(changed)
}

/// Returns where the backup has the file `path` as the job left it.
fn after_path(repository: &Repository, path: &Bytes) -> PathBuf {
    own_directory(&repository.backup_path).join("after").join(path.as_path())
}

/// Reverses or repeats the losses of `saved`, apart from that of the branch `except`. Returns those
/// that were due, each with whether it is done; it is not if someone has changed the thing since.
pub(super) fn reverse<'a>(
    repository: &Repository,
    saved: &'a Saved,
    direction: Direction,
    except: Option<&Bytes>,
) -> Result<Vec<(&'a Loss, bool)>> {
    let git = &repository.git;
    let is_undo = direction == Direction::Undo;
    let wanted = saved.losses.iter().filter_map(|loss| match loss {
        Loss::Ref { before, .. } => before.object().cloned(),
        Loss::Stash(entry) => Some(entry.commit.clone()),
        _ => None,
    });
    let now = repository.refs()?;
    let tips = Vec::from_iter(now.values().filter_map(RefTarget::object).cloned());
    if is_undo && !git.is_connected(&Vec::from_iter(wanted), &tips)? {
        objects::put_back(repository)?;
    }
    let checked_out = git.checked_out_branches()?;
    let mut outcomes = Vec::new();
    for loss in &saved.losses {
        let is_done = match loss {
            Loss::Ref { name, .. } if Some(name) == except => continue,
            Loss::Ref { name, before, after } => {
                let [from, to] = if is_undo {
                    [after.as_ref(), Some(before)]
                } else {
                    [Some(before), after.as_ref()]
                };
                if now.get(name) == to {
                    continue;
                }
                // Moving the branch of a checkout would leave its files behind.
                let is_free = from.is_none() || !checked_out.contains(name);
                let change =
                    || git.change_ref(name, from, to, "withy apply").or_warn("cannot move a ref");
                now.get(name) == from && is_free && change().is_some()
            }
            Loss::File(path) => reverse_file(repository, path, direction)?,
            _ if !is_undo => continue,
            Loss::Stash(entry) => git
                .add_to_stash(std::slice::from_ref(entry))
                .or_warn("cannot add to the stash")
                .is_some(),
            Loss::Registration(path) => {
                let is_free = repository.has_lost(&path.join(b"HEAD"))?;
                is_free
                    .then(|| checkouts::put_back_registration(repository, path))
                    .transpose()?
                    .is_some()
            }
            Loss::Reflogs => false,
        };
        outcomes.push((loss, is_done));
    }
    if is_undo {
        refs::put_back_reflogs(repository)?;
    }
    Ok(outcomes)
}

fn reverse_file(repository: &Repository, path: &Bytes, direction: Direction) -> Result<bool> {
    let after_path = after_path(repository, path);
    let after = files::if_present(withy_os::file::read(&after_path)).at("read", &after_path)?;
    let is_before = !repository.differs(path, repository.stat(path)?.as_ref())?;
    let is_after = repository.read(path)? == after;
    match (direction, after) {
        (Direction::Undo, _) if is_after => repository.put_back(path)?,
        (Direction::Redo, Some(content)) if is_before => repository.write(path, &content)?,
        (Direction::Redo, None) if is_before => repository.remove(path)?,
        _ => {}
    }
    Ok(is_before || is_after)
}
