//! Running a job's check after its turn, and asking its agent to fix a failure.

use withy_os::LogFailure;
use withy_store::{Id, JobStatus};
use withy_trees::Lease;

use super::kind::TurnRules;
use super::logs::Logs;
use super::save::measure;
use crate::check::run::{CheckOrigin, CheckOutcome, run_check};
use crate::context::Context;
use crate::model::{Check, CheckState, Message, Report, Spec};
use crate::state::check::recorded_check;

/// Runs the check of `spec`, if it has one. Returns the message that asks for a fix, if one is
/// due.
pub(super) fn check_turn(
    cx: &Context,
    lease: &Lease,
    spec: &Spec,
    fixes: u32,
    logs: &mut Logs,
    report: &mut Report,
) -> Option<Message> {
    let plan = spec.check.clone()?;
    logs.say(format!("checking: {}", plan.command));
    let CheckOutcome { check, failure_output } =
        run_check(cx, lease, plan, CheckOrigin::Runner { fixes }, None, |_, _| ())
            .inspect_err(|error| report.notes.push(format!("the check has no result: {error}")))
            .ok()?;
    let because = check.cause.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
    logs.say(format!("check {}{because}", check.state.as_str()));
    // The check may have changed the files that were already measured.
    if !TurnRules::of(spec).checks_before_saving
        && let Some(diffstat) =
            measure(cx.trees.record(lease.id()).and_then(|tree| cx.trees.quick_stat(&tree)))
    {
        report.diffstat = Some(diffstat);
    }
    if fixes >= spec.fixes {
        return None;
    }
    let text = request_to_fix(&check, &failure_output?);
    Some(Message { text, fix: Some(fixes + 1), ..Message::default() })
}

/// The last line of a turn's log. Success alone would hide a check that has not passed.
pub(super) fn final_line(cx: &Context, id: &Id, spec: &Spec, status: JobStatus) -> String {
    if status != JobStatus::Succeeded || spec.check.is_none() {
        return status.as_str().into();
    }
    match recorded_check(cx.store(), id)
        .or_warn("cannot read the job's check")
        .flatten()
        .map(|check| check.state)
    {
        Some(CheckState::Passed) => "succeeded".into(),
        Some(CheckState::Failed) => "succeeded, but its check has failed".into(),
        _ => "succeeded, but its check has not passed".into(),
    }
}

fn request_to_fix(Check { command, cause, .. }: &Check, output: &str) -> String {
    let cause = cause.as_deref().unwrap_or_default();
    let output = output.replace('\0', "");
    format!(
        "Your work was checked with this command, and {cause}:\n\n    {command}\n\n\
         Fix the cause, without weakening the check or its tests. It runs again when your turn \
         ends. This is the end of its output:\n\n<output>\n{}\n</output>",
        output.trim_end()
    )
}
