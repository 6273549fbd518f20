use std::process::ExitCode;

use withy_jobs::{Code, Result};
use withy_trees::Ignored;

use super::Context;
use super::args::Target;
use crate::json;
use crate::term::{self, Text, removal};

/// Save a tree's current state, and print the snapshot's id
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Do not save the ignored files
    #[arg(long)]
    drop_ignored: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    context.catch_interrupts()?;
    let ignored = if args.drop_ignored { Ignored::Drop } else { Ignored::Save };
    let snapshot = context.service.snapshot(&tree, ignored).map_err(|error| {
        let error = error.during("no snapshot was taken");
        if error.code == Code::OverBudget {
            error.hint("add `--drop-ignored` to leave these files out")
        } else {
            error
        }
    })?;
    let mut text = Text::default();
    removal::dropped(&mut text, "without", &snapshot.dropped);
    text.narrate();
    if context.json {
        term::print_json(&json::Snapshot::new(&context.service, &tree, &snapshot))?;
    } else {
        term::print(&snapshot.id)?;
    }
    Ok(ExitCode::SUCCESS)
}
