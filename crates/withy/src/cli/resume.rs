use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;
use crate::term::{self, count};

/// Resume queued jobs after a reboot, or before a usage limit has reset
///
/// Withy never stores a job's environment. If it is lost, the job gets this command's environment.
/// For a job on another machine, this reconnects at once and fetches any result that is waiting there.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Jobs or convoys [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let resumed = context.service.resume(&args.names)?;
    match (context.json, resumed.len()) {
        (true, _) => term::print_json(&resumed)?,
        (_, 0) => term::print("No job is waiting to be resumed.")?,
        (_, jobs) => term::print(format_args!("Resumed {}.", count(jobs, "job")))?,
    }
    Ok(ExitCode::SUCCESS)
}
