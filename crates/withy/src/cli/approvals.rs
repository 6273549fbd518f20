use std::process::ExitCode;

use jiff::Timestamp;
use withy_jobs::{ApprovalEntry, Result};

use super::{Context, question};
use crate::term::summary::elapsed;
use crate::term::{self, BOLD, DIM, PLAIN, Text, WARNING, count};

/// List the approval requests and questions that wait for an answer
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Include those that have been answered or withdrawn
    #[arg(short, long)]
    all: bool,
    /// Instead, forget the remembered answers for this repository and its jobs
    #[arg(long, conflicts_with = "all")]
    forget: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    if args.forget {
        let actions = context.service.forget_answers()?;
        if context.json {
            term::print_json(&actions)?;
        } else {
            term::print(format_args!("Forgot {}.", count(actions.len(), "answer")))?;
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
        approval.verdict.map_or((WARNING, "waiting"), |verdict| (PLAIN, verdict.as_str()));
    text.put(BOLD, &approval.id).put(PLAIN, format_args!("  {name}  ")).put(style, state);
    text.line(DIM, format_args!(", asked {} ago", elapsed(approval.asked_at, Timestamp::now())));
    if approval.questions.is_empty() {
        text.quote("  │ ", PLAIN, &term::escape_controls(&approval.action));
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

/// Prints a request that has just been answered.
pub(super) fn print_answered(context: &Context, entry: &ApprovalEntry) -> Result<ExitCode> {
    let mut text = Text::default();
    describe(&mut text, entry);
    if context.json { term::print_json(entry) } else { text.print() }.map(|()| ExitCode::SUCCESS)
}
