//! Staying with a job in the foreground: its activity, its requests, and Ctrl-C.

use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use serde_json::Value;
use withy_jobs::{ActivityReader, Answer, Entry, Error, Result, Service};
use withy_os::Cancel;
use withy_store::{Approval, Id};

use super::Context;
use crate::term::activity::Renderer;
use crate::term::{self, BOLD, NOTABLE, Text};

/// After Ctrl-C, how long output that nobody reads may hold up the exit.
const READER_PATIENCE: Duration = Duration::from_secs(1);
const NARRATION_PAUSE: Duration = Duration::from_millis(50);

/// Puts a job's requests to the person at the terminal, one at a time.
#[derive(Default)]
struct Asker {
    /// What is typed. Nothing is read before there is a question.
    lines: Option<mpsc::Receiver<String>>,
    asked: Option<Id>,
}

impl Context {
    /// Shows the job `id` until it ends, and then its result. Printing has a thread of its own,
    /// because it can block for ever.
    pub(super) fn follow(
        &self,
        id: &Id,
        activity: ActivityReader,
        announce: impl FnOnce() + Send + 'static,
        to_json: fn(&Entry) -> Value,
    ) -> Result<ExitCode> {
        let (service, cancel) = (&self.service, &self.service.caller().cancel);
        let has_ended = Arc::new(AtomicBool::new(false));
        let printer = thread::spawn({
            let has_ended = Arc::clone(&has_ended);
            move || {
                announce();
                narrate(activity, &has_ended).unwrap_or_else(term::warn);
            }
        });

        let (mut patience, mut asker) =
            (Cancel::default(), term::is_attended().then(Asker::default));
        let look = || {
            asker.iter_mut().try_for_each(|asker| asker.look(service, id))?;
            Ok::<_, Error>(service.has_ended(id)?.then_some(()))
        };
        match cancel.poll(look) {
            Err(error) if error.code == "cancelled" => {
                service.request_stop(id)?;
                cancel.reset();
                service.finish_stop(id).unwrap_or_else(term::warn);
                patience = patience.within(READER_PATIENCE);
            }
            waited => waited.inspect(|()| cancel.reset())?,
        }
        has_ended.store(true, Ordering::Release);
        printer.thread().unpark();
        if patience.poll(|| Ok::<_, Error>(printer.is_finished().then_some(()))).is_err() {
            return Ok(ExitCode::FAILURE);
        }
        let answer_was_shown = io::stdout().is_terminal() && io::stderr().is_terminal();
        if answer_was_shown && !self.json {
            term::print("")?;
        }
        let entries = [service.entry(id)?];
        self.conclude(&entries, &to_json(&entries[0]), !answer_was_shown)
    }
}

impl Asker {
    fn look(&mut self, service: &Service, job: &Id) -> Result<()> {
        let mut open = service.approvals(false)?.into_iter().map(|entry| entry.approval);
        let Some(approval) = open.find(|approval| approval.job == *job) else { return Ok(()) };
        let lines = self.lines.get_or_insert_with(typed_lines);
        if self.asked.as_ref() != Some(&approval.id) {
            // The activity that leads up to it comes first, and what was typed before is no answer.
            thread::sleep(2 * NARRATION_PAUSE);
            lines.try_iter().for_each(drop);
            ask(&approval);
            self.asked = Some(approval.id);
        } else if let Ok(line) = lines.try_recv() {
            match parse(&line) {
                Some(answer) => {
                    service.answer(approval.id.as_str(), &answer).map_or_else(term::warn, drop)
                }
                None => term::say("that is none of the answers"),
            }
            self.asked = None;
        }
        Ok(())
    }
}

fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lines().map_while(io::Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

fn ask(approval: &Approval) {
    let repeats =
        if approval.repeatable { ", [j] for this job, [a] always in this repository" } else { "" };
    Text::default()
        .labelled(NOTABLE, "it asks to", term::spelled_out(&approval.action))
        .put(BOLD, format_args!("Allow? [y] once{repeats}, [n] no, or `n REASON`: "))
        .narrate();
}

fn parse(line: &str) -> Option<Answer> {
    let (word, reason) = line
        .trim()
        .split_once(' ')
        .map_or((line.trim(), None), |(word, rest)| (word, Some(rest.trim())));
    match (word.trim_end_matches(',').to_lowercase().as_str(), reason) {
        ("y" | "yes", None) => Some(Answer::Once),
        ("j", None) => Some(Answer::ForJob),
        ("a", None) => Some(Answer::Always),
        ("n" | "no", reason) => Some(Answer::Deny(reason.map(String::from))),
        _ => None,
    }
}

fn narrate(mut activity: ActivityReader, has_ended: &AtomicBool) -> Result<()> {
    let mut renderer = Renderer::default();
    loop {
        let is_last_look = has_ended.load(Ordering::Acquire);
        while let Some(line) = activity.next_activity()? {
            renderer.render(&line.what).narrate();
        }
        if is_last_look {
            return Ok(());
        }
        thread::park_timeout(NARRATION_PAUSE);
    }
}
