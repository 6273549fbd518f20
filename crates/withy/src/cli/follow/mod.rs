//! Follows jobs in the foreground: prints their activity, prompts for requests, handles Ctrl-C.
//!
//! Printing has its own thread, because it can block forever.

mod convoy;
mod prompter;
mod waiting;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{slice, thread};

use serde_json::Value;
use withy_jobs::{ActivityReader, Code, Entry, Error, Result, Update, WaitReason};
use withy_os::Cancel;
use withy_store::Id;

use super::Context;
use crate::term;
use crate::term::activity::Renderer;
use crate::term::summary::wait_reason;
pub(super) use convoy::follow_all;
use prompter::Prompter;
pub(super) use waiting::Waiting;

/// How long a blocked output stream may delay the exit after Ctrl-C.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);
const OUTPUT_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// A shorter wait in the queue is not reported.
const MIN_REPORTED_WAIT: Duration = Duration::from_secs(2);

/// Shows the job `id` until it ends, and then its result.
pub(super) fn follow(
    context: &Context,
    id: &Id,
    activity: ActivityReader,
    announce: impl FnOnce() + Send + 'static,
    to_json: fn(&Entry) -> Value,
) -> Result<ExitCode> {
    let service = &context.service;
    let ids = slice::from_ref(id);

    let (wait_reasons, reasons_to_print) = mpsc::channel();
    let printer = thread::spawn(move || {
        announce();
        stream_activity(activity, &reasons_to_print).unwrap_or_else(term::warn);
    });

    let mut prompter = term::is_interactive().then(Prompter::default);
    let mut reported = None;
    let grace_period = Cancel::default().within(MIN_REPORTED_WAIT);
    let mut why = None;
    let deadline = follow_or_stop(context, ids, |update| {
        if let Some(prompter) = &mut prompter
            && let Some(request) = prompter.next(service, ids, update)?
        {
            prompter.put(service, &request, "it");
        }
        if !update.is_quiet() {
            why = service.poll_submitted(ids)?.pop().and_then(|(_, why)| why);
        }
        if why != reported && (why != Some(WaitReason::Turn) || grace_period.check().is_err()) {
            reported = why;
            why.inspect(|&why| _ = wait_reasons.send(why));
        }
        Ok((!update.is_quiet() && service.has_ended(id)?).then_some(()))
    })?;
    drop(wait_reasons);
    if !has_finished(&printer, &deadline) {
        return Ok(ExitCode::FAILURE);
    }
    let answer_was_shown = io::stdout().is_terminal() && io::stderr().is_terminal();
    if answer_was_shown && !context.json {
        term::print("")?;
    }
    let entries = [service.entry(id)?];
    context.conclude(&entries, &to_json(&entries[0]), !answer_was_shown)
}

/// Follows `jobs` until `handle` is done, or stops them on Ctrl-C. Returns the deadline for the
/// printing thread.
fn follow_or_stop(
    context: &Context,
    jobs: &[Id],
    handle: impl FnMut(&Update) -> Result<Option<()>>,
) -> Result<Cancel> {
    let service = &context.service;
    let cancel = &context.service.caller().cancel;
    match service.follow().only(jobs).wait(cancel, handle) {
        Err(error) if error.code == Code::Cancelled => {
            service.interrupt(jobs)?.iter().for_each(term::warn);
            Ok(Cancel::default().within(OUTPUT_TIMEOUT))
        }
        waited => waited.map(|()| cancel.reset()).map(|()| Cancel::default()),
    }
}

fn has_finished(printer: &thread::JoinHandle<()>, deadline: &Cancel) -> bool {
    deadline.poll(|| Ok::<_, Error>(printer.is_finished().then_some(()))).is_ok()
}

/// Prints `activity` as it grows, until the sender of `wait_reasons` is dropped.
fn stream_activity(
    mut activity: ActivityReader,
    wait_reasons: &mpsc::Receiver<WaitReason>,
) -> Result<()> {
    let mut renderer = Renderer::default();
    loop {
        let received = wait_reasons.recv_timeout(OUTPUT_POLL_INTERVAL);
        while let Some(line) = activity.next_activity()? {
            renderer.render(&line.what).eprint();
        }
        match received {
            Ok(why) => term::say(format_args!("it waits {}", wait_reason(why))),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
        }
    }
}
