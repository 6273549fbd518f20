use std::process::ExitCode;

use withy_jobs::{Placement, Result};
use withy_store::Name;
use withy_trees::Created;

use super::Context;
use super::shared::{Start, whereabouts};
use crate::term;

/// Make a tree to work in by hand, and print its path
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// [default: a generated one]
    name: Option<Name>,
    #[command(flatten)]
    start: Start,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    context.catch_interrupts()?;
    let mut placement = Placement::default();
    placement.name = args.name;
    args.start.adjust(&mut placement);
    let Created { tree, notes, .. } = context
        .asking_for_trust(None, || context.service.create(&placement, |step| term::say(step)))?;
    term::say(format_args!("made {} {}", tree.name, whereabouts(&tree)));
    term::tell(&notes);
    match context.json {
        true => term::print_json(&context.service.entry(&tree.id)?)?,
        false => term::print_path(&tree.path)?,
    }
    Ok(ExitCode::SUCCESS)
}
