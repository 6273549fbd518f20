use std::process::ExitCode;

use withy_jobs::{Answer, Result};

use super::Context;
use super::approvals::print_answered;

/// Allow an agent's request
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The request's id, from `withy approvals`
    id: String,
    /// Also allow identical requests from this job
    #[arg(long)]
    job: bool,
    /// Also allow identical requests from any job in this repository
    #[arg(long, conflicts_with = "job")]
    always: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let answer = match (args.job, args.always) {
        (true, _) => Answer::ForJob,
        (_, true) => Answer::Always,
        _ => Answer::Once,
    };
    print_answered(context, &context.service.answer(&args.id, &answer)?)
}
