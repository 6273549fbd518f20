use std::process::ExitCode;
use std::time::Duration;

use withy_jobs::{LandOutcome, LandResult, Result, WaitRequest};

use super::Context;
use super::follow::Waiting;
use crate::term::{self, Text};

/// Wait for jobs to end, and print their results
///
/// Exits with 0 only if all of them succeeded, and their checks passed. For a tree that is queued to
/// land, it waits for that, and has its result. Meanwhile it says what the jobs are blocked on, and on
/// a terminal it asks you their requests.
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
    let mut waiting = Waiting::new(&context.service, &trees);
    let entries = context.service.wait(&trees, request, |update| waiting.update(update))?;
    let lands = Vec::from_iter(entries.iter().filter_map(|entry| entry.land.as_ref()));
    if lands.is_empty() {
        return context.conclude(&entries, &entries, true);
    }
    // What has been in a land is judged by that.
    let others = Vec::from_iter(entries.iter().filter(|entry| entry.land.is_none()).cloned());
    let code = context.conclude(&others, &entries, true)?;
    let mut text = Text::default();
    lands.iter().for_each(|land| term::land::result(&mut text, land));
    context.print_unless_json(&text)?;
    let has_landed =
        |land: &&LandResult| matches!(land.outcome, LandOutcome::Landed | LandOutcome::UpToDate);
    Ok(if lands.iter().all(has_landed) { code } else { ExitCode::FAILURE })
}
