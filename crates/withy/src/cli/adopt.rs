use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::Result;
use withy_store::Name;

use super::Context;
use crate::term;
use crate::term::summary::describe_start;

/// Take over a worktree that git or another tool created
///
/// The worktree is not moved or changed. It becomes a manual tree, so `withy rm` can remove it and
/// `withy restore` can bring it back exactly. A main checkout, or a worktree on the main branch, is
/// refused.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The worktree's root directory
    path: PathBuf,
    /// The tree's name [default: the directory's name]
    #[arg(long)]
    name: Option<Name>,
    /// Count its changes from where it forked from this ref [default: the source's HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    context.catch_interrupts()?;
    let tree = context.service.adopt(&args.path, args.name.as_ref(), args.base.as_deref())?;
    if context.json {
        term::print_json(&context.service.entry(&tree.id)?)?;
    } else {
        term::print(format_args!(
            "Adopted {}, {}. Its source is {}.",
            tree.name,
            describe_start(&tree),
            tree.source.display()
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
