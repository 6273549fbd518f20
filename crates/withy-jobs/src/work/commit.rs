//! Making a commit as the user would: with their hooks, identity and signature.
//!
//! Hooks run the job's code, such as its linters' config and its tests. So they run as a check does:
//! in a trial tree, inside the fence. The commit is made outside, where the signing key is.

use withy_git::{CommitHooks, Git, Oid};
use withy_store::TreeRecord;
use withy_trees::{Code, Error, MAX_HOOK_RUNS, NewCommit, Result};

use super::message::{Share, message_of_change};
use crate::check::hooks::{Verdict, run_hooks};
use crate::check::trial::TrialTree;
use crate::context::Context;

/// Returns whether the source of `tree` has a hook that can reject or change a commit.
pub(crate) fn has_commit_hooks(cx: &Context, tree: &TreeRecord) -> Result<bool> {
    Ok(!source_git(cx, tree).commit_hooks()?.present.is_empty())
}

/// Returns a function that commits work of `tree` as the user would. `message` is for what the
/// agent has not committed, and by default describes that. If
/// there are hooks, its first call creates a trial tree, which lasts as long as the function.
pub(crate) fn committer<'a>(
    cx: &'a Context,
    tree: &'a TreeRecord,
    message: Option<&'a str>,
) -> impl FnMut(NewCommit<'_>) -> Result<Oid> {
    let mut trial = None;
    move |NewCommit { parent, merged_into, files, message: own, original, .. }| {
        let git = source_git(cx, tree);
        if trial.is_none() && has_commit_hooks(cx, tree)? {
            // The setup script must see the work, which may add what the hooks need.
            trial = Some(TrialTree::create(cx, tree, &git.internal_commit(files, &[parent])?)?);
        }
        // Nothing tells whether the agent's commit has passed the hooks.
        if let (Some(original), None) = (original, &trial)
            && git.is_commit_as_user(original)?
        {
            return Ok(original.clone());
        }
        let default = || message_of_change(cx, tree, Share::Uncommitted, parent, files);
        let message = own.or(message).map_or_else(default, |given| Ok(given.into()))?;
        commit_on(cx, tree, trial.as_ref(), merged_into.as_slice(), parent, files, &message)
    }
}

/// Commits the git tree `files`, which holds work of `tree`, on top of `parent`. No branch moves.
///
/// The hooks run in `trial`, which is left at the new commit. If they undo the whole change, that is
/// `parent`.
pub(crate) fn commit_as_user(
    cx: &Context,
    tree: &TreeRecord,
    trial: Option<&TrialTree<'_>>,
    parent: &Oid,
    files: &Oid,
    message: &str,
) -> Result<Oid> {
    commit_on(cx, tree, trial, &[], parent, files, message)
}

/// Like [`commit_as_user`], with the parents `first` before the one that the hooks compare with.
#[tracing::instrument(name = "commit", level = "debug", skip_all, fields(tree = %tree.id))]
fn commit_on(
    cx: &Context,
    tree: &TreeRecord,
    trial: Option<&TrialTree<'_>>,
    first: &[&Oid],
    parent: &Oid,
    files: &Oid,
    message: &str,
) -> Result<Oid> {
    let git = source_git(cx, tree);
    let parents = [first, &[parent]].concat();
    let commit = |files: &Oid, message: &str| {
        let made = git.commit_tree_as_user(files, &parents, message);
        made.map_err(|cause| match cause {
            withy_git::Error::Failed { .. } => Error::from(cause).with_code(Code::Commit),
            _ => cause.into(),
        })
    };
    let Some(trial) = trial else { return commit(files, message) };
    let hooks = git.commit_hooks()?;
    let (passed, message) = pass_hooks(cx, tree, trial, &hooks, parent, files, message)?;
    cx.trees.record_hook_edits(tree, files, &passed)?;
    let is_undone = first.is_empty() && passed != *files && passed == git.tree_of(parent)?;
    let made = if is_undone { parent.clone() } else { commit(&passed, &message)? };
    trial.switch_to(&made)?;
    Ok(made)
}

/// Runs the hooks until they pass and leave no edits. Returns the files and the message by then.
fn pass_hooks(
    cx: &Context,
    tree: &TreeRecord,
    trial: &TrialTree<'_>,
    hooks: &CommitHooks,
    parent: &Oid,
    files: &Oid,
    message: &str,
) -> Result<(Oid, String)> {
    let mut files = files.clone();
    if hooks.present.is_empty() {
        return Ok((files, message.into()));
    }
    let git = source_git(cx, tree);
    let variables = git.commit_hook_variables();
    let variables = variables.map_err(|cause| Error::from(cause).with_code(Code::Commit))?;
    let mut runs = 0;
    loop {
        trial.switch_to(&git.internal_commit(&files, &[parent])?)?;
        cx.trees.uncommit(trial.lease(), parent)?;
        let verdict = run_hooks(cx, tree, trial, hooks, &variables, message)?;
        let left = cx.trees.hook_files(trial.lease(), parent)?;
        runs += 1;
        let is_last = runs == MAX_HOOK_RUNS;
        files = match verdict {
            Verdict::Passed(message) if is_last || left.edited == left.staged => {
                return Ok((left.staged, message));
            }
            Verdict::Passed(_) => left.edited,
            Verdict::Rejected(error) if is_last || left.working == files => return Err(error),
            // It may insist on other files too, such as generated ones.
            Verdict::Rejected(_) => left.working,
        };
    }
}

fn source_git(cx: &Context, tree: &TreeRecord) -> Git {
    cx.trees.git().in_dir(&tree.source).past_stand_in()
}
