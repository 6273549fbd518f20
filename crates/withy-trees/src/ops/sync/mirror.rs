//! Making a tree match its mirror on another machine. This is a sync whose outcome is given.

use serde::{Deserialize, Serialize};
use withy_git::{Git, Merge, Oid};
use withy_store::TreeRecord;

use super::merge::{perform_sync, prepare_sync};
use super::plan::tree_contents;
use crate::base::{Code, Context, Error, Lease, Result};
use crate::inspect::{self, Diff, Objects};
use crate::isolation::private;
use crate::ops::landing::LockedCheckout;
use crate::ops::open_merge;
use crate::snapshot::Reason;
use crate::snapshot::backup::bundle_file;
use crate::tree::{InRepo, Kept, Owned};

/// The part of a tree that git can transfer: its commits, and its files except the ignored ones.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TreeRevision {
    pub base: Oid,
    pub head: Oid,
    files: Oid,
}

impl TreeRevision {
    pub(crate) fn files(&self) -> &Oid {
        &self.files
    }
}

/// Captures a tree's revision as `diff` shows it, even while its job runs. Also returns notes on
/// the work that it lacks.
pub(crate) fn revision(cx: &Context, record: &TreeRecord) -> Result<(TreeRevision, Vec<String>)> {
    Owned::usable(record.clone())?.read(|owned| {
        let diff = inspect::capture(&cx.home, owned, &cx.git, Objects::Repository)?;
        let base = record.base.clone();
        let head = diff.head.unwrap_or(record.base.clone());
        owned.checkout(&cx.git).git.copy_from_stand_in(&[head.clone(), diff.result.clone()])?;
        let (admin, mut notes) = (owned.admin(), diff.notes);
        notes.extend(Kept::read(&admin)?.note(&admin));
        Ok((TreeRevision { base, head, files: diff.result }, notes))
    })
}

/// Refuses a tree that [`mirror`] could not change.
pub(crate) fn require_mirrorable(cx: &Context, lease: &Lease) -> Result<()> {
    let owned = Owned::idle(cx.record(lease.id())?)?;
    tree_contents(&cx.home, &owned, &LockedCheckout::tree(&owned, &cx.git_for(lease))?).map(drop)
}

/// Returns one commit that leads to all of `revision`. Its id is the same on every machine.
pub(crate) fn commit_of(git: &Git, record: &TreeRecord, revision: &TreeRevision) -> Result<Oid> {
    let TreeRevision { base, head, files } = revision;
    let parents = [head].into_iter().chain((base != head).then_some(base));
    Ok(git.in_repo_of(record).commit_holding(files, parents)?)
}

/// Saves the last revision that a tree and its mirror have exchanged. It contains uncommitted
/// work, so it goes into a file in the home and gets no ref.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %record.id))]
pub(crate) fn save_revision(
    cx: &Context,
    record: &TreeRecord,
    revision: &TreeRevision,
) -> Result<Oid> {
    let commit = commit_of(&cx.git, record, revision)?;
    let git = cx.git.in_repo_of(record);
    let path = bundle_file::mirror_path(&cx.home, &record.id);
    // Restore the previous one, which is about to be merged with it.
    bundle_file::read(&git, &path)?;
    let known = git.present(std::slice::from_ref(&record.base))?;
    bundle_file::write(&git, &path, std::slice::from_ref(&commit), &known)?;
    Ok(commit)
}

/// Returns what a mirror has changed since its base.
pub(crate) fn diff_of(git: &Git, record: &TreeRecord, mirror: &TreeRevision) -> Diff {
    Diff::between(&git.in_repo_of(record), &mirror.base, &mirror.files)
}

/// Updates a tree to the commits and files of `mirror`, keeping its edits `since` the last
/// exchange if they merge cleanly. Returns notes for the user.
#[tracing::instrument(level = "debug", skip_all, fields(tree = %lease.id()))]
pub(crate) fn mirror(
    cx: &Context,
    lease: &Lease,
    mirror: &TreeRevision,
    since: Option<&TreeRevision>,
) -> Result<Vec<String>> {
    if open_merge::refresh_merge(cx, lease)?.is_some() {
        return Err(Error::refused(Code::TreeBusy, "its tree has a merge open"));
    }
    let owned = Owned::idle(cx.record(lease.id())?)?;
    let record = &owned.record;
    let (locked, local, _) = prepare_sync(cx, lease, &owned)?;
    bundle_file::read(&locked.git, &bundle_file::mirror_path(&cx.home, &record.id))?;
    let (last_head, last_files) = match since {
        Some(since) => (&since.head, since.files.clone()),
        None => (&record.base, locked.git.tree_of(&record.base)?),
    };
    let (files, is_overwritten) =
        match locked.git.merge_trees(&last_files, &local.working, &mirror.files) {
            Ok(Merge::Clean(files)) => (files, false),
            // Git may have pruned the last exchange while the tree was removed.
            Ok(Merge::Conflicts(_)) | Err(withy_git::Error::Failed { .. }) => {
                (mirror.files.clone(), true)
            }
            Err(error) => return Err(error.into()),
        };
    let head = local.head.commit.as_ref();
    if head == Some(&mirror.head) && files == local.working && mirror.base == record.base {
        return Ok(Vec::new());
    }
    let lost = match (is_overwritten, head.is_some_and(|it| it != last_head && *it != mirror.head))
    {
        (true, _) => Some("edits that were made in the tree meanwhile conflict with these"),
        (_, true) => Some("commits that were made in the tree meanwhile are off its branch"),
        _ => None,
    };
    let draft = local.plan_for(record, &locked, &mirror.base, &mirror.head, files)?;
    let reason = if is_overwritten { Reason::Overwrite } else { Reason::Sync };
    let mut synced = perform_sync(cx, lease, &owned, &locked, &local, draft, reason)?;
    private::show_branch_to_parent(cx, record);
    let note = |(lost, snapshot)| format!("{lost}; the snapshot {snapshot} has them");
    synced.notes.extend(lost.zip(synced.snapshot).map(note));
    Ok(synced.notes)
}
