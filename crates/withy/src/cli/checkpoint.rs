use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;
use super::args::Target;
use crate::term;

/// Commit a tree's changes on its own branch
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    let saved = context.service.checkpoint(&tree)?;
    saved.notes.iter().for_each(term::warn);
    match &saved.commit {
        _ if context.json => term::print_json(&saved)?,
        Some(commit) => term::print(format_args!("Saved {} as {}.", tree.name, commit.short()))?,
        None => term::print(format_args!("{} has nothing to commit.", tree.name))?,
    }
    Ok(ExitCode::SUCCESS)
}
