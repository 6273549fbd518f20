use std::process::ExitCode;

use withy_jobs::{Answer, Result};

use super::Context;
use super::approvals::print_settled;

/// Refuse an agent what it asks for; its turn goes on
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The request's id, from `withy approvals`
    id: String,
    /// What to tell the agent
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    print_settled(context, &context.service.answer(&args.id, &Answer::Deny(args.reason))?)
}
