//! What git can tell about a tree's work, for its commit message.

use std::collections::HashSet;

use withy_git::{Git, Oid, TreeChange};
use withy_os::raw::Bytes;
use withy_store::TreeRecord;

use super::checkpoint;
use super::landing::Plan;
use crate::base::{Context, Result};
use crate::inspect::Diff;
use crate::tree::{Base, CARRY_MESSAGE, InRepo};

/// Each commit costs a call, and the messages of more would not make one that anybody reads.
const MAX_COMMITS: usize = 50;

const MAX_SUBJECTS: usize = 12;

/// The work that a commit message is to describe.
#[derive(Debug)]
#[non_exhaustive]
pub struct WorkSummary {
    /// What the tree's target lacks, or all of the work if it lacks nothing.
    pub changes: Vec<TreeChange>,
    /// Whether some of the work is left out on request.
    pub is_part: bool,
    /// The messages of the tree's own commits, oldest first. Empty unless they cover each change.
    pub messages: Vec<String>,
}

/// Returns the last subjects of the history that a tree starts from, without Withy's own.
pub(crate) fn recent_subjects(git: &Git, record: &TreeRecord) -> Result<Vec<String>> {
    if !record.has_base() {
        return Ok(Vec::new());
    }
    let subjects = git.in_repo_of(record).recent_subjects(&record.base, 3 * MAX_SUBJECTS)?;
    Ok(subjects.into_iter().filter(|it| !is_automatic(it)).take(MAX_SUBJECTS).collect())
}

/// Returns the subjects of the commits that a tree's work has landed as, and that its target has.
pub(crate) fn landed_subjects(cx: &Context, record: &TreeRecord) -> Result<Vec<String>> {
    let git = cx.git.in_repo_of(record);
    let mut subjects = Vec::new();
    for plan in cx.store.landings::<Plan>(&record.id)? {
        let target = record.target.as_ref().map(|branch| format!("refs/heads/{branch}"));
        if let (Some(commit), Some(target)) = (plan.made_commit(), target)
            && let Some(tip) = git.tip(target.as_bytes())?
            && git.is_ancestor(commit, &tip).unwrap_or(false)
        {
            subjects.push(git.summary(commit)?.subject);
        }
    }
    Ok(subjects)
}

/// Summarizes `work`, the diff of the tree `record`, or the part of it at or below `only`.
pub(crate) fn summarize(
    git: &Git,
    record: &TreeRecord,
    work: &Diff,
    only: &[Bytes],
) -> Result<WorkSummary> {
    let mut changes = work.changes()?;
    let all = changes.len();
    if !only.is_empty() {
        changes.retain(|it| only.iter().any(|dir| it.path.as_path().starts_with(dir.as_path())));
    }
    let is_part = changes.len() < all;
    let target = record.target.as_ref().map(|branch| format!("refs/heads/{branch}"));
    let git = git.in_repo_of(record);
    if let Some(tip) = target.map(|name| git.tip(name.as_bytes())).transpose()?.flatten()
        && tip != record.base
    {
        let paths: HashSet<_> = changes.iter().map(|change| &change.path).collect();
        let mut lacking = work.git().changes(&tip, &work.result)?;
        lacking.retain(|change| paths.contains(&change.path));
        if !lacking.is_empty() {
            changes = lacking;
        }
    }
    let messages = match &work.head {
        Some(head) if !is_part => covering_messages(work.git(), &record.base, head, &changes)?,
        _ => Vec::new(),
    };
    Ok(WorkSummary { changes, is_part, messages })
}

fn covering_messages(
    git: &Git,
    base: &Oid,
    head: &Oid,
    changes: &[TreeChange],
) -> Result<Vec<String>> {
    let mut commits = git.messages(&Base::read(git, base)?.start, head)?;
    commits.retain(|commit| !is_automatic(&commit.message));
    if commits.len() > MAX_COMMITS {
        return Ok(Vec::new());
    }
    let paths: HashSet<_> = changes.iter().map(|change| &change.path).collect();
    let mut covered = HashSet::new();
    let mut messages = Vec::new();
    for commit in commits {
        let mut touched = git.changes(&commit.parent, &commit.commit)?;
        touched.retain(|change| paths.contains(&change.path));
        let is_fixup =
            ["fixup! ", "squash! ", "amend! "].iter().any(|it| commit.message.starts_with(it));
        if !touched.is_empty() && !is_fixup {
            messages.push(commit.message);
        }
        covered.extend(touched.into_iter().map(|change| change.path));
    }
    Ok(if covered.len() == paths.len() { messages } else { Vec::new() })
}

/// Whether `message` is empty, or is one that Withy gives to commits of its own.
fn is_automatic(message: &str) -> bool {
    ["", checkpoint::MESSAGE, CARRY_MESSAGE].contains(&message)
}
