use std::process::ExitCode;

use withy_jobs::Result;
use withy_store::{JobStatus, TreeState};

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
    // All are asked before any is waited for.
    let ids: Vec<_> = trees.iter().map(|tree| tree.id.clone()).collect();
    let mut asked = service.request_stops(&ids)?.into_iter();
    if trees.is_empty() {
        term::say("no job is running");
    }
    context.for_each(&trees, |tree| {
        let was_running = asked.next().unwrap_or(Ok(false))?;
        service.finish_stop(&tree.id)?;
        let entry = service.entry(&tree.id)?;
        let is_cancelled = entry.job.as_ref().is_some_and(|job| job.status == JobStatus::Cancelled);
        match was_running {
            true if tree.state == TreeState::Pending => {
                term::say(format_args!("stopped {}", tree.name))
            }
            true if is_cancelled && service.require_close().is_ok() => term::say(format_args!(
                "stopped {}; its tree will be closed if it is clean and not held",
                tree.name
            )),
            true => term::say(format_args!("stopped {}; its tree is kept", tree.name)),
            false => term::say(format_args!(
                "{} has ended, and none of its processes is left",
                tree.name
            )),
        }
        Ok(entry)
    })
}
