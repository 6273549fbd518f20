use std::process::ExitCode;

use withy_jobs::{Result, StopOutcome, StopRequest, Stopped};

use super::Context;
use crate::term;

/// Stop jobs, convoys or checks, and end every process that they started
///
/// Their trees are kept. This also ends the processes left behind in a quarantined tree.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Jobs or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Stop every job and check
    #[arg(long, conflicts_with = "names")]
    all: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let trees = if args.all { service.stoppable()? } else { service.resolve_all(&args.names)? };
    let results = service.stop(&trees, &StopRequest::default())?;
    if trees.is_empty() {
        term::say("no job is running");
    }
    context.report_each(&trees, results, |tree, Stopped { entry, outcome, .. }| {
        let name = &tree.name;
        term::say(match outcome {
            StopOutcome::NotRunning => {
                format!("{name} has ended, and none of its processes is left")
            }
            StopOutcome::NoTree => format!("stopped {name}"),
            StopOutcome::TreeKept => format!("stopped {name}; its tree is kept"),
            StopOutcome::TreeToBeClosed => {
                format!("stopped {name}; its tree will be closed if it is clean and not held")
            }
        });
        entry
    })
}
