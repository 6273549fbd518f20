//! Staying with jobs in the foreground: their activity, their requests, and Ctrl-C.
//!
//! Printing has a thread of its own, because it can block for ever.

mod asker;
mod convoy;

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{slice, thread};

use serde_json::Value;
use withy_jobs::{ActivityReader, Code, Entry, Error, Hindrance, Result};
use withy_os::Cancel;
use withy_store::Id;

use super::Context;
use crate::term;
use crate::term::activity::Renderer;
use crate::term::summary::hindrance;
use asker::Asker;

/// After Ctrl-C, how long output that nobody reads may hold up the exit.
const READER_PATIENCE: Duration = Duration::from_secs(1);
const NARRATION_PAUSE: Duration = Duration::from_millis(50);
/// A job that is queued for less is only passing through.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);

impl Context {
    /// Shows the job `id` until it ends, and then its result.
    pub(super) fn follow(
        &self,
        id: &Id,
        activity: ActivityReader,
        announce: impl FnOnce() + Send + 'static,
        to_json: fn(&Entry) -> Value,
    ) -> Result<ExitCode> {
        let (service, ids) = (&self.service, slice::from_ref(id));
        let has_ended = Arc::new(AtomicBool::new(false));
        let (hindrances, to_tell) = mpsc::channel();
        let printer = thread::spawn({
            let has_ended = Arc::clone(&has_ended);
            move || {
                announce();
                narrate(activity, &to_tell, &has_ended).unwrap_or_else(term::warn);
            }
        });

        let mut asker = term::is_attended().then(Asker::default);
        let (mut told, passing) = (None, Cancel::default().within(NOTABLE_WAIT));
        let patience = self.stay_until(ids, || {
            if let Some(asker) = &mut asker
                && let Some(request) = Asker::next(service, ids)?
            {
                asker.put(service, &request, "it");
            }
            let why = service.attend(ids)?.pop().and_then(|(_, why)| why);
            if why != told && (why != Some(Hindrance::Turn) || passing.check().is_err()) {
                told = why;
                why.inspect(|&why| _ = hindrances.send(why));
            }
            Ok(service.has_ended(id)?.then_some(()))
        })?;
        has_ended.store(true, Ordering::Release);
        printer.thread().unpark();
        if !has_finished(&printer, &patience) {
            return Ok(ExitCode::FAILURE);
        }
        let answer_was_shown = io::stdout().is_terminal() && io::stderr().is_terminal();
        if answer_was_shown && !self.json {
            term::print("")?;
        }
        let entries = [service.entry(id)?];
        self.conclude(&entries, &to_json(&entries[0]), !answer_was_shown)
    }

    /// Repeats `look` until it is satisfied, or stops `jobs` at Ctrl-C. Gives the printer's deadline.
    fn stay_until(&self, jobs: &[Id], look: impl FnMut() -> Result<Option<()>>) -> Result<Cancel> {
        let (service, cancel) = (&self.service, &self.service.caller().cancel);
        match cancel.poll(look) {
            Err(error) if error.code == Code::Cancelled => {
                service.request_job_stops(jobs)?;
                cancel.reset();
                jobs.iter().filter_map(|id| service.finish_stop(id).err()).for_each(term::warn);
                Ok(Cancel::default().within(READER_PATIENCE))
            }
            waited => waited.map(|()| cancel.reset()).map(|()| Cancel::default()),
        }
    }
}

fn has_finished(printer: &thread::JoinHandle<()>, patience: &Cancel) -> bool {
    patience.poll(|| Ok::<_, Error>(printer.is_finished().then_some(()))).is_ok()
}

fn narrate(
    mut activity: ActivityReader,
    hindrances: &mpsc::Receiver<Hindrance>,
    has_ended: &AtomicBool,
) -> Result<()> {
    let mut renderer = Renderer::default();
    loop {
        let is_last_look = has_ended.load(Ordering::Acquire);
        while let Some(line) = activity.next_activity()? {
            renderer.render(&line.what).narrate();
        }
        hindrances
            .try_iter()
            .for_each(|why| term::say(format_args!("it waits {}", hindrance(why))));
        if is_last_look {
            return Ok(());
        }
        thread::park_timeout(NARRATION_PAUSE);
    }
}
