use std::process::ExitCode;

use withy_jobs::{Result, SnapshotRequest};

use super::Context;
use super::args::Target;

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
    let request = SnapshotRequest { drop_ignored: args.drop_ignored };
    let snapshot = context.service.snapshot(&tree, request)?;
    let mut text = Text::default();
    removal::dropped(&mut text, "without", &snapshot.dropped);
    text.eprint();
    if context.json {
        term::print_json(&snapshot)?;
    } else {
        term::print(&snapshot.id)?;
    }
    Ok(ExitCode::SUCCESS)
}
