//! The commit of an apply, which runs the user's hooks.

use std::time::Duration;

use withy_os::Cancel;

use crate::base::{Code, Error, Home, Result, Scratch};
use crate::ops::landing::{CommitPlan, LockedCheckout, Plan};

/// How long interrupted hooks get to clean up, which some do by writing files.
const HOOK_TIMEOUT: Duration = Duration::from_secs(2);

/// Makes the commit. As in `git commit --only`, the hooks see an index with only what is being
/// committed.
#[tracing::instrument(name = "commit", level = "debug", skip_all, fields(landing = %plan.id))]
pub(super) fn make(
    home: &Home,
    target: &LockedCheckout,
    plan: &Plan,
    commit: &CommitPlan,
    message: &str,
) -> Result<()> {
    let scratch = home.scratch()?;
    let git = target.checkout().with_index_copy(&scratch.join("index"))?;
    git.reset_index(&commit.tree)?;
    // Git treats a missing index as empty, so keep this one while any hook's process is alive.
    let git = git.holding(&scratch.lock_for_children()?);
    let made = match &commit.merges {
        Some(tip) => git.merge_with_hooks(target.git_data.git_dir(), tip, message, &action(plan)),
        None => git.commit_with_hooks(message, &action(plan)),
    };
    drop(git);
    made.map_err(|cause| {
        let is_interrupted = matches!(cause, withy_git::Error::Interrupted { .. });
        let error = Error::from(cause).with_code(Code::Commit);
        if is_interrupted && !await_hooks(&scratch) {
            error.note("A process that a hook has started is still running.")
        } else {
            error
        }
    })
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
