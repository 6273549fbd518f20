use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Code, Error, Result};
use withy_trees::Checkpoint;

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
    let (commit, left_out) = match context.service.checkpoint(&tree)? {
        Checkpoint::Saved { commit, left_out } => (Some(commit), left_out),
        Checkpoint::NothingToSave { left_out } => (None, left_out),
        Checkpoint::Skipped(reason) => {
            return Err(Error::refused(
                Code::NoCheckpoint,
                format!("{} got no checkpoint: {reason}", tree.name),
            ));
        }
    };
    left_out.iter().for_each(term::warn);
    match (context.json, &commit) {
        (true, _) => {
            term::print_json(&json!({ "id": tree.id, "commit": commit, "notes": left_out }))?
        }
        (false, Some(commit)) => {
            term::print(format_args!("Saved {} as {}.", tree.name, commit.short()))?
        }
        (false, None) => term::print(format_args!("{} has nothing to commit.", tree.name))?,
    }
    Ok(ExitCode::SUCCESS)
}
