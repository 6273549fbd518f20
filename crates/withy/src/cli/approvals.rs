use std::process::ExitCode;

use jiff::Timestamp;
use withy_jobs::{ApprovalEntry, Result};

use super::{Context, question};
use crate::term::summary::span;
use crate::term::{self, BOLD, DIM, NOTABLE, PLAIN, Text, count};

/// List the requests and questions of agents that wait for an answer
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Include those that are settled
    #[arg(short, long)]
    all: bool,
    /// Instead, drop the answers that are remembered for this repository and its jobs
    #[arg(long, conflicts_with = "all")]
    forget: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    if args.forget {
        let actions = context.service.forget_answers()?;
        match context.json {
            true => term::print_json(&actions)?,
            false => term::print(format_args!("Forgot {}.", count(actions.len(), "answer")))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let entries = context.service.approvals(args.all)?;
    if context.json {
        term::print_json(&entries)?;
    } else if entries.is_empty() {
        term::say("no request is waiting");
    } else {
        let mut text = Text::default();
        entries.iter().for_each(|entry| describe(&mut text, entry));
        text.print()?;
        let open = || entries.iter().map(|entry| &entry.approval).filter(|it| it.verdict.is_none());
        if open().any(|approval| approval.questions.is_empty()) {
            term::say("answer with `withy approve ID` or `withy deny ID --reason TEXT`");
        }
        if open().any(|approval| !approval.questions.is_empty()) {
            term::say("answer questions with `withy answer ID TEXT...`, one text for each");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(text: &mut Text, ApprovalEntry { approval, name, .. }: &ApprovalEntry) {
    let (style, state) =
        approval.verdict.map_or((NOTABLE, "waiting"), |verdict| (PLAIN, verdict.as_str()));
    text.put(BOLD, &approval.id).put(PLAIN, format_args!("  {name}  ")).put(style, state);
    text.line(DIM, format_args!(", asked {} ago", span(approval.asked_at, Timestamp::now())));
    if approval.questions.is_empty() {
        text.quote("  │ ", PLAIN, &term::spelled_out(&approval.action));
    }
    for (index, question) in approval.questions.iter().enumerate() {
        text.quote("  │ ", PLAIN, &question::describe(question));
        if let Some(answer) = approval.answers.get(index) {
            text.quote("  ", PLAIN, &format!("answer: {answer}"));
        }
    }
    for (label, remark) in
        [("its own reviewer refused", &approval.rationale), ("reason", &approval.reason)]
    {
        if let Some(remark) = remark {
            text.quote("  ", DIM, &format!("{label}: {remark}"));
        }
    }
}

/// Prints what an answer has settled.
pub(super) fn print_settled(context: &Context, entry: &ApprovalEntry) -> Result<ExitCode> {
    let mut text = Text::default();
    describe(&mut text, entry);
    if context.json { term::print_json(entry) } else { text.print() }.map(|()| ExitCode::SUCCESS)
}
