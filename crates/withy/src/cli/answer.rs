use std::process::ExitCode;

use withy_jobs::{Answer, Result};

use super::approvals::print_answered;
use super::{Context, question};

/// Answer an agent's question
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The request's id, from `withy approvals`
    id: String,
    /// One answer per question: free text, or an option's number (`1,3` for several)
    #[arg(required = true)]
    text: Vec<String>,
}

pub(super) fn run(context: &Context, Args { id, mut text }: Args) -> Result<ExitCode> {
    let questions = context.service.approval(&id)?.approval.questions;
    for (typed, question) in text.iter_mut().zip(&questions) {
        *typed = question::resolve(question, typed);
    }
    print_answered(context, &context.service.answer(&id, &Answer::Reply(text))?)
}
