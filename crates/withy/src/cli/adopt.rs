use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::Result;
use withy_store::Name;

use super::Context;
use super::shared::whereabouts;
use crate::term;

/// Take over a worktree that git or another tool has made
///
/// It stays where and as it is, and becomes a manual tree: `withy rm` can then remove it so that it
/// comes back exactly. A main checkout, and a worktree on the main branch, are refused.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The worktree's top folder
    path: PathBuf,
    /// What to call it [default: as its folder]
    #[arg(long)]
    name: Option<Name>,
    /// Count its work from where it has forked from this [default: the source's HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    context.catch_interrupts()?;
    let tree = context.service.adopt(&args.path, args.name.as_ref(), args.base.as_deref())?;
    match context.json {
        true => term::print_json(&context.service.entry(&tree.id)?)?,
        false => term::print(format_args!(
            "Adopted {}, {}. Its source is {}.",
            tree.name,
            whereabouts(&tree),
            tree.source.display()
        ))?,
    }
    Ok(ExitCode::SUCCESS)
}
