use std::process::ExitCode;

use withy_jobs::{Answer, Result};

use super::Context;
use super::approvals::print_settled;

/// Let an agent do what it asks for
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The request's id, from `withy approvals`
    id: String,
    /// Also whenever this job asks for exactly the same
    #[arg(long)]
    job: bool,
    /// Also whenever any job of this repository does
    #[arg(long, conflicts_with = "job")]
    always: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let answer = match (args.job, args.always) {
        (true, _) => Answer::ForJob,
        (_, true) => Answer::Always,
        _ => Answer::Once,
    };
    print_settled(context, &context.service.answer(&args.id, &answer)?)
}
