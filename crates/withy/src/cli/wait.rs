use std::process::ExitCode;
use std::time::Duration;

use withy_jobs::{Result, WaitRequest};

use super::Context;

/// Wait for jobs to end, and print their results
///
/// Exits with 0 only if all of them succeeded, and their checks passed.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Jobs or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Stop waiting after this long; the jobs keep running
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let trees = context.service.resolve_all(&args.names)?;
    context.warn_if_stranded()?;
    let request = WaitRequest { timeout: args.timeout, until_asked: false };
    let entries = context.service.wait(&trees, request, || Ok(()))?;
    context.conclude(&entries, &entries, true)
}
