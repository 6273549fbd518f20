//! How a tree's check affects an apply or a pull request.

use withy_store::TreeRecord;
use withy_trees::{Code, Error, Flag, Result, Verb, hint};

use crate::context::Context;
use crate::model::{Check, CheckState};

/// Refuses a tree whose last check failed. Only a passing check lifts that; changing a file does
/// not.
pub(crate) fn require_no_failure(
    cx: &Context,
    tree: &TreeRecord,
    check: Option<&Check>,
) -> Result<()> {
    let Some(check) = check.filter(|check| check.has_failed()) else { return Ok(()) };
    let handle = cx.handle(&tree.id);
    let (message, step) = if check.state == CheckState::Failed {
        ("its check has failed:", hint!["see why with ", Verb::Logs.on(handle).with(Flag::Check)])
    } else {
        ("its check had failed, and has not passed since:", hint!["run ", Verb::Check.on(handle)])
    };
    Err(Error::refused(Code::CheckFailed, message).listing(check.command.lines()).hint(hint![
        step,
        ", or take the work as it is with ",
        Flag::Anyway
    ]))
}

/// Returns the warning for work that left its tree although its check had not passed.
pub(crate) fn warning(tree: &TreeRecord, check: Option<&Check>) -> Option<String> {
    let state = check.map(|check| check.state).filter(|&state| state != CheckState::Passed)?;
    Some(format!("the check of {} in {} is `{}`", tree.name, tree.source.display(), state.as_str()))
}
