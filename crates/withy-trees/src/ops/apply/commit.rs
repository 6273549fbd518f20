//! The commit of an apply, which runs the user's hooks.

use std::time::Duration;

use withy_git::{CommitHook, Git};
use withy_os::Cancel;
use withy_store::TreeRecord;

use super::pre_commit::PreCommit;
use crate::base::{Code, Error, Home, Result, Scratch};
use crate::inspect::record_hook_edits;
use crate::ops::landing::{CommitPlan, LockedCheckout, Plan};

/// How long interrupted hooks get to clean up, which some do by writing files.
const HOOK_TIMEOUT: Duration = Duration::from_secs(2);

/// Makes the commit. As in `git commit --only`, the hooks see an index with only what is being
/// committed.
#[tracing::instrument(name = "commit", level = "debug", skip_all, fields(landing = %plan.id))]
pub(super) fn make(
    home: &Home,
    record: &TreeRecord,
    locked: &LockedCheckout,
    plan: &Plan,
    commit: &CommitPlan,
    message: &str,
) -> Result<()> {
    let scratch = home.scratch()?;
    let git = locked.checkout().with_index_copy(&scratch.join("index"))?;
    git.reset_index(&commit.tree)?;
    // Git treats a missing index as empty, so keep this one while any hook's process is alive.
    let git = git.holding(&scratch.lock_for_children()?);
    let made = run_hooks_and_commit(home, record, locked, &git, plan, commit, message);
    drop(git);
    made.map_err(|error| {
        let is_interrupted = locked.git.cancel().check().is_err();
        let error = error.with_code(Code::Commit);
        if is_interrupted && !await_hooks(&scratch) {
            error.note("A process that a hook has started is still running.")
        } else {
            error
        }
    })
}

/// Makes the commit from the index of `git`.
fn run_hooks_and_commit(
    home: &Home,
    record: &TreeRecord,
    locked: &LockedCheckout,
    git: &Git,
    plan: &Plan,
    commit: &CommitPlan,
    message: &str,
) -> Result<()> {
    let head = plan.head_commit()?;
    let merged = commit.merges.as_ref();
    let action = action(plan);
    let open = git.begin_commit(locked.git_data.git_dir(), head, merged, &action)?;
    // The last commit of a merge's side has just passed with its files.
    let has_passed = merged.map(|tip| git.tree_of(tip)).transpose()?.as_ref() == Some(&commit.tree);
    let files = if !has_passed && git.commit_hooks()?.present.contains(&CommitHook::PreCommit) {
        PreCommit { home, locked, git, plan }.pass(&commit.tree, || open.run_pre_commit())?
    } else {
        git.write_tree()?
    };
    if merged.is_none() && files == git.tree_of(head)? {
        return Err(Error::failed(Code::Commit, "the hooks have left nothing to commit"));
    }
    record_hook_edits(&locked.git, record, &commit.tree, &files)?;
    Ok(open.finish(&files, message)?)
}

/// Returns the reflog message for the commit of `plan`.
pub(super) fn action(plan: &Plan) -> String {
    format!("withy apply {}", plan.id)
}

/// Waits for the hooks' processes, and returns whether they all ended in time.
fn await_hooks(scratch: &Scratch) -> bool {
    let has_ended = || Ok::<_, Error>((!scratch.is_used_by_children()).then_some(()));
    Cancel::default().within(HOOK_TIMEOUT).poll(has_ended).is_ok()
}
