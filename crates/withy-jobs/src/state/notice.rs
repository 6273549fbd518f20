//! Running the user's notify command when a job needs attention or has ended.

use std::process::Stdio;

use serde::{Deserialize, Serialize};
use withy_os::Child;
use withy_store::{Id, JobStatus};
use withy_trees::{IoContext, Result};

use super::check::recorded_check;
use crate::context::Context;
use crate::model::{Caller, CheckState, Report};

/// An environment variable may not be much longer.
const MAX_TEXT_BYTES: usize = 4 << 10;

/// The environment variables that the command gets, in order.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Notice(Vec<(String, String)>);

/// The subject under which a failure of `command` is recorded. Changing the command clears it.
pub(crate) fn notify_failure_subject(command: &[String]) -> String {
    format!("notify {command:?}")
}

/// Like [`notify`], for the end of a job. Includes the result of its check.
pub(super) fn notify_of_end(
    cx: &Context,
    job: &Id,
    status: JobStatus,
    report: &Report,
) -> Result<()> {
    if cx.config.notify.command.is_empty() {
        return Ok(());
    }
    let was_checked = status == JobStatus::Succeeded && cx.require_job(job)?.spec.check.is_some();
    let check = if was_checked { recorded_check(cx.store(), job)? } else { None };
    let cause = check.as_ref().and_then(|check| {
        Some(format!("check {}: {}", check.state.as_str(), check.cause.as_ref()?))
    });
    let text = report.error.as_ref().map(|error| error.message.clone()).or(cause);
    let state = check.map(|check| check.state);
    notify(cx, job, status.as_str(), &text.unwrap_or_default(), None, state)
}

/// Queues a notice for the keeper that `event` happened to `job`, if there is a notify command.
pub(crate) fn notify(
    cx: &Context,
    job: &Id,
    event: &str,
    text: &str,
    approval: Option<&Id>,
    check: Option<CheckState>,
) -> Result<()> {
    if cx.config.notify.command.is_empty() {
        return Ok(());
    }
    let name = cx.trees.record(job)?.name;
    let text = text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace('\0', "");
    let approval = approval.map_or("", Id::as_str);
    let check = check.map_or("", CheckState::as_str);
    let environment = [
        ("EVENT", event),
        ("JOB", job.as_str()),
        ("NAME", name.as_str()),
        ("TEXT", &text),
        ("APPROVAL", approval),
        ("CHECK", check),
    ];
    let notice =
        Notice(environment.map(|(name, value)| (format!("WITHY_{name}"), value.into())).into());
    Ok(cx.store().add_notice(&notice)?)
}

/// Starts the notify command for `notice`. Its output goes to the keeper's log.
#[tracing::instrument(level = "debug", skip_all)]
pub(crate) fn start_notifier(
    caller: &Caller,
    notice: Notice,
    program: &str,
    args: &[String],
) -> Result<Child> {
    let mut command = caller.environment.command(program);
    command.args(args).envs(notice.0).stdin(Stdio::null());
    withy_os::umask()
        .and_then(|umask| withy_os::detach(command, umask))
        .cannot(format_args!("run the notify command {program}"))
}
