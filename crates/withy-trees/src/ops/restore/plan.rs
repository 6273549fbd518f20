//! Deciding what a restore does, and refusing one that would overwrite something.

use std::cell::OnceCell;

use withy_git::Git;
use withy_store::{Id, Name, TreeRecord};

use super::intent::{Fork, RefMove, RestoreIntent};
use crate::base::locks::lock_worktrees;
use crate::base::{Code, Context, Error, Flag, Lease, Result, Verb, files, hint, journal};
use crate::ops::create::{self, NewTree};
use crate::snapshot::{
    self, Manifest, ObjectStore, Snapshot, missing_snapshot_error, removal_snapshot,
};
use crate::tree::{InRepo, Naming, Source, live_tree_with_same_name, own_branch};

/// Returns the snapshot `id` of a tree, or by default the one that was taken at its removal.
pub(crate) fn snapshot_to_restore(
    cx: &Context,
    record: &TreeRecord,
    id: Option<&Id>,
) -> Result<Snapshot> {
    let list = hint![Verb::Snapshots.on(record.handle()), " lists its snapshots"];
    match id {
        Some(id) => snapshot::find(&cx.home, &record.id, id)?.ok_or_else(|| {
            let message = format!("{} has no snapshot {id}", record.name);
            Error::usage(Code::UnknownSnapshot, message).hint(list)
        }),
        None if record.state.is_gone() => missing_snapshot_error(cx, record)?
            .map_or_else(|| removal_snapshot(&cx.home, record), Err),
        None => Err(Error::refused(Code::NotRemoved, "it has not been removed").hint(hint![
            "to rewind it, add ",
            Flag::Snapshot.value("ID"),
            ", or to copy it, ",
            Flag::As.value("NEW"),
            "; ",
            list
        ])),
    }
}

/// Like [`snapshot_to_restore`], for a fork or an export. For a live tree, the default is its last
/// snapshot.
pub(crate) fn snapshot_to_copy(
    cx: &Context,
    record: &TreeRecord,
    id: Option<&Id>,
) -> Result<Snapshot> {
    if id.is_some() || record.state.is_gone() {
        return snapshot_to_restore(cx, record, id);
    }
    snapshot::list(&cx.home, &record.id)?.pop().ok_or_else(|| {
        Error::usage(Code::NoSnapshot, format!("{} has no snapshot", record.name))
            .hint(hint!["take one with ", Verb::Snapshot.on(record.handle())])
    })
}

/// Plans the branch moves that return a tree to the state of `manifest`.
pub(super) fn plan_ref_moves(
    cx: &Context,
    record: &TreeRecord,
    snapshot: &Id,
    manifest: &Manifest,
    object_store: &ObjectStore,
) -> Result<Vec<RefMove>> {
    let mut fork = Verb::Restore.on(&record.id);
    if record.removal.as_ref() != Some(snapshot) {
        fork = fork.with(Flag::Snapshot).value(snapshot);
    }
    let hint = hint!["run ", fork.with(Flag::As).value("NEW"), " to get it under another name"];
    let refuse = |code, message: String| Err(Error::refused(code, message).hint(hint.clone()));
    require_repository(record)?;
    if let Some(other) = live_tree_with_same_name(&cx.store, record)? {
        return refuse(Code::NameTaken, format!("the tree {} has its name now", other.id));
    }
    if record.state.is_gone() && files::exists(&record.path)? {
        return refuse(Code::Occupied, format!("something else is at {}", record.path.display()));
    }

    // Git cannot list the worktrees while one of them is half created.
    let git = lock_worktrees(&cx.home, &cx.git, &record.repo)?.in_repo_of(record);
    let own = own_branch(record);
    let at_removal = removal_snapshot(&cx.home, record)
        .and_then(|snapshot| snapshot::read_manifest(&snapshot, object_store))
        .ok();
    let mut moves = Vec::new();
    for branch in &manifest.branches {
        let name = &branch.name;
        let now = git.tip(&branch.name)?;
        let is_head = manifest.head.branch.as_ref() == Some(name);
        // The tree's own branch may be moved back, as long as a snapshot has its current tip.
        let is_saved = own.as_ref() == Some(name)
            && (!record.state.is_gone()
                || at_removal.as_ref().and_then(|last| last.branch(name)).map(|last| &last.tip)
                    == now.as_ref());
        let elsewhere = git.worktrees_on(name)?.into_iter().find(|dir| *dir != record.path);
        let short = name.to_string().replacen("refs/heads/", "", 1);
        if now.is_none()
            && let Some(other) = conflicting_branch(&git, &short)?
        {
            return refuse(
                Code::BranchInUse,
                format!("the branch {short} cannot exist beside {other}"),
            );
        }
        let is_free = now.is_none() || now.as_ref() == Some(&branch.tip) || is_saved;
        match elsewhere {
            Some(dir) if is_head => {
                return refuse(
                    Code::BranchInUse,
                    format!("the branch {short} is checked out in {}", dir.display()),
                );
            }
            None if is_free => {
                moves.push(RefMove { name: name.clone(), from: now, to: branch.tip.clone() })
            }
            _ if is_head => {
                return refuse(
                    Code::BranchMoved,
                    format!("the branch {short} has moved since the snapshot"),
                );
            }
            _ => {}
        }
    }
    Ok(moves)
}

/// Reserves the name of a fork, and writes its restore to the journal.
pub(super) fn plan_fork(
    cx: &Context,
    lease: &Lease,
    original: &TreeRecord,
    name: Name,
    restore: RestoreIntent,
    manifest: &Manifest,
) -> Result<RestoreIntent> {
    require_repository(original)?;
    let original_branch = own_branch(original);
    // During a rebase HEAD is detached, and the branch is where the rebase began.
    let own_tip =
        original_branch.as_ref().and_then(|name| manifest.branch(name)).map(|branch| &branch.tip);
    let tip = if manifest.head.branch.is_some() { manifest.head.commit.as_ref() } else { own_tip };
    let source = Source::at_root(original.repository());
    let mut new = NewTree::new(source, original.base.clone(), Naming::Exactly(name));
    new.target = original.target.clone();
    new.carried = original.carried;
    new.no_setup = original.no_setup;
    new.on_branch = manifest.head.branch.is_some() || tip.is_some();

    let planned = OnceCell::new();
    create::reserve(cx, lease.id(), &new, |record| {
        let moves = own_branch(record).zip(tip).map(|(name, to)| RefMove {
            name,
            from: None,
            to: to.clone(),
        });
        let fork =
            Some(Fork { original: original.id.clone(), original_branch: original_branch.clone() });
        let restore = planned.get_or_init(|| RestoreIntent {
            fork,
            moves: Vec::from_iter(moves),
            ..restore.clone()
        });
        Ok(journal::write(&cx.store, &record.id, restore)?)
    })?;
    Ok(planned.into_inner().unwrap_or(restore))
}

/// Finds a branch whose name conflicts with `branch`, as `a` does with `a/b`.
fn conflicting_branch(git: &Git, branch: &str) -> Result<Option<String>> {
    let top = branch.split('/').next().unwrap_or(branch);
    let is_below = |inner: &str, outer: &str| {
        inner.strip_prefix(outer).is_some_and(|rest| rest.starts_with('/'))
    };
    let others = git.refs(&format!("refs/heads/{top}"))?.into_iter();
    Ok(others
        .map(|(name, _)| name.replacen("refs/heads/", "", 1))
        .find(|other| is_below(other, branch) || is_below(branch, other)))
}

fn require_repository(record: &TreeRecord) -> Result<()> {
    if record.repo.is_dir() {
        return Ok(());
    }
    Err(Error::refused(
        Code::SourceMissing,
        format!("its repository {} is gone", record.repo.display()),
    )
    .hint(hint![
        "run this in a clone of it; if it was moved, run ",
        Verb::Doctor.with(Flag::Yes).in_terminal(),
        " in its new place; otherwise, ",
        Verb::Restore.on(record.handle()).with(Flag::To).value("DIR"),
        " exports everything that Withy has"
    ]))
}

/// Adds the likely cause and a hint to an error about missing git objects.
pub(super) fn explain_missing(error: Error, git: &Git, tree: &Id) -> Error {
    let is_incomplete_clone = || git.uncancellable().is_incomplete_clone().unwrap_or(false);
    match error.code {
        Code::MissingObjects | Code::Git if is_incomplete_clone() => {
            let note =
                "The repository is a shallow or partial clone, which leaves objects on its remote.";
            error.note(note).hint(
                "reach the remote, run `git fetch --unshallow` or `git fetch --refetch`, \
                 and restore again",
            )
        }
        Code::MissingObjects => error.hint(hint![
            "fetch them from a clone that has them, or export the rest with ",
            Verb::Restore.on(tree).with(Flag::To).value("DIR")
        ]),
        _ => error,
    }
}
