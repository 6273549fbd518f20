//! Sending a rejected job back to its agent, with the conflict or the failure.

use std::collections::HashSet;

use withy_store::TreeRecord;
use withy_trees::{Code, Error, Result, Verb, hint};

use super::blame;
use super::rejection::Rejection;
use super::run::Run;
use crate::context::Context;
use crate::model::{LandCheck, Queue};
use crate::state::follower::Follower;
use crate::state::transitions::has_ended;
use crate::work::send::{NewMessage, send};
use crate::work::sync::{SyncOutcome, SyncRequest, has_agent, sync};

/// Returns whether the agent of `tree` could do something about `rejection`.
pub(super) fn is_fixable(cx: &Context, tree: &TreeRecord, rejection: &Rejection) -> Result<bool> {
    let is_in_the_work = match rejection {
        Rejection::Conflict(_) => true,
        Rejection::Check(failed) => failed.early_commit.is_none(),
        Rejection::Error(Error { code: Code::Commit | Code::Setup, .. }) => true,
        Rejection::Error(Error { code: Code::TreeBusy, .. }) => {
            cx.trees.open_conflicts(&tree.id)?.is_some()
        }
        Rejection::BuildsOn(_) | Rejection::Error(_) => false,
    };
    Ok(is_in_the_work && has_agent(cx, tree)?)
}

/// Brings `tree` up to date with its target, and starts a turn of its agent if one is needed.
pub(super) fn start(
    cx: &Context,
    run: &Run<'_>,
    queue: &Queue,
    tree: &TreeRecord,
    rejection: &Rejection,
) -> Result<()> {
    let target = &queue.target;
    let advice = match rejection {
        Rejection::Check(failed) => {
            let failure = &failed.failure;
            require_cause_in_work(cx, queue, tree, &failure.check)?;
            Some(format!(
                "Together with the latest commits of {target}, which your tree now has, your work was \
                 checked with this command, and {}:\n\n    {}\n\nFix the cause, without weakening \
                 the check or its tests, and without undoing those commits. This is the end of its \
                 output:\n\n<output>\n{}\n</output>",
                failure.cause,
                failure.check.plan.command,
                failure.output.trim_end()
            ))
        }
        Rejection::Error(error) if error.code != Code::TreeBusy => Some(format!(
            "Your work could not land on {target}, whose latest commits your tree now has. Fix the \
             cause, without weakening or bypassing what has refused it:\n\n<output>\n{error}\n</output>"
        )),
        _ => None,
    };
    let advice = advice.map(|text| text.replace('\0', ""));
    let request = SyncRequest { advice: advice.clone(), ..SyncRequest::default() };
    let what = match (sync(cx, tree, &request)?.outcome, advice) {
        (SyncOutcome::HandedOver, _) => "conflict",
        (_, Some(text)) => {
            send(cx, tree, NewMessage { text, ..NewMessage::default() }, |_| ())?;
            "failure"
        }
        (_, None) => return Ok(()),
    };
    let logs = Verb::Logs.on(tree.handle());
    run.say(hint![format!("the agent of {} has the {what}; see ", tree.name), logs]);
    Ok(())
}

/// Refuses to spend a turn on a mistyped check or a broken target. A job's own check is another
/// matter: to make that pass is its task.
fn require_cause_in_work(
    cx: &Context,
    queue: &Queue,
    tree: &TreeRecord,
    check: &LandCheck,
) -> Result<()> {
    let own = cx.job(&tree.id)?.and_then(|job| job.spec.check);
    if own.is_some_and(|own| own.command == check.plan.command)
        || !blame::fails_on_target(cx, queue, tree, check)?
    {
        return Ok(());
    }
    Err(Error::refused(Code::CheckFailed, "the cause is not in its work"))
}

/// Waits for the turns of `trees`, and tells the user when one needs an answer.
pub(super) fn wait(cx: &Context, run: &Run<'_>, trees: &[&TreeRecord]) -> Result<()> {
    let mut told = HashSet::new();
    Follower::new(cx).only(trees.iter().map(|tree| &tree.id)).wait_for(&cx.caller.cancel, || {
        for open in cx.store().approvals(false)? {
            if let Some(tree) = trees.iter().find(|tree| tree.id == open.job)
                && told.insert(open.id)
            {
                run.say(hint![format!("{} needs an answer; see ", tree.name), Verb::Approvals]);
            }
        }
        for tree in trees {
            if !has_ended(cx, &tree.id)? {
                return Ok(None);
            }
        }
        Ok(Some(()))
    })
}
