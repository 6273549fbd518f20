use std::process::ExitCode;

use withy_jobs::{Answer, Result};

use super::Context;
use super::approvals::print_answered;

/// Deny an agent's request; its turn continues
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The request's id, from `withy approvals`
    id: String,
    /// The reason to give the agent
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    print_answered(context, &context.service.answer(&args.id, &Answer::Deny(args.reason))?)
}
