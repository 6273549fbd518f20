//! Prompts the user at the terminal for agents' requests, one at a time.

use std::sync::mpsc;
use std::{io, mem, thread};

use withy_jobs::{Answer, Result, Service, Update};
use withy_store::{Approval, Id, Question};

use super::OUTPUT_POLL_INTERVAL;
use crate::cli::question;
use crate::term::{self, BOLD, Text, WARNING};

#[derive(Default)]
pub(super) struct Prompter {
    /// The lines typed. Standard input is not read before the first prompt.
    lines: Option<mpsc::Receiver<String>>,
    /// The oldest open request, as of the last change.
    oldest: Option<Approval>,
    /// The request whose prompt is showing.
    asked: Option<Id>,
    /// The request last prompted for, and the answers to its questions so far.
    replies: (Option<Id>, Vec<String>),
}

impl Prompter {
    /// Returns the oldest open request of any of `jobs`.
    pub(super) fn next(
        &mut self,
        service: &Service,
        jobs: &[Id],
        update: &Update,
    ) -> Result<Option<Approval>> {
        if !update.is_quiet() {
            let mut open = service.approvals(false)?.into_iter().map(|entry| entry.approval);
            self.oldest = open.find(|approval| jobs.contains(&approval.job));
        }
        Ok(self.oldest.clone())
    }

    /// Prompts for the request of `who`, or submits the answer if one has been typed since.
    pub(super) fn put(&mut self, service: &Service, approval: &Approval, who: &str) {
        let (request, replies) = &mut self.replies;
        if request.as_ref() != Some(&approval.id) {
            (*request, *replies) = (Some(approval.id.clone()), Vec::new());
        }
        let question = approval.questions.get(replies.len());
        let lines = self.lines.get_or_insert_with(typed_lines);
        if self.asked.as_ref() != Some(&approval.id) {
            // Let the preceding activity print first, and discard input typed before the prompt.
            thread::sleep(2 * OUTPUT_POLL_INTERVAL);
            lines.try_iter().for_each(drop);
            match question {
                Some(question) => ask_question(question, who),
                None => ask(approval, who),
            }
            self.asked = Some(approval.id.clone());
        } else if let Ok(line) = lines.try_recv() {
            let answer = match (question, line.trim()) {
                (None, _) => parse(&line),
                (Some(_), "") => None,
                (Some(_), "-") => Some(Answer::Deny(None)),
                (Some(question), typed) => {
                    replies.push(question::resolve(question, typed));
                    let is_whole = replies.len() == approval.questions.len();
                    is_whole.then(|| Answer::Reply(mem::take(replies)))
                }
            };
            if let Some(answer) = answer {
                service.answer(approval.id.as_str(), &answer).map_or_else(term::warn, drop);
            } else if question.is_none() {
                term::say("that is not one of the answers");
            }
            self.asked = None;
        }
    }
}

fn typed_lines() -> mpsc::Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    thread::spawn(move || {
        io::stdin().lines().map_while(io::Result::ok).try_for_each(|line| sender.send(line))
    });
    receiver
}

fn ask(approval: &Approval, who: &str) {
    let repeats =
        if approval.repeatable { ", [j] for this job, [a] always in this repository" } else { "" };
    Text::default()
        .labelled(WARNING, &format!("{who} asks to"), term::escape_controls(&approval.action))
        .put(BOLD, format_args!("Allow? [y] once{repeats}, [n] no, or `n REASON`: "))
        .eprint();
}

fn ask_question(question: &Question, who: &str) {
    let numbers = match (question::is_numbered(question), question.multiple) {
        (true, true) => "numbers or ",
        (true, false) => "a number or ",
        (false, _) => "",
    };
    Text::default()
        .labelled(WARNING, &format!("{who} asks"), question::describe(question))
        .put(
            BOLD,
            format_args!("Answer with {numbers}your own words, or `-` to leave it to the agent: "),
        )
        .eprint();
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
