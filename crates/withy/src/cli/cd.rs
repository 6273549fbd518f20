use std::process::ExitCode;

use withy_jobs::{Code, Error, Result};

use super::Context;
use super::args::Target;
use crate::term;

/// Change to a tree's directory; this needs `withy shell-init`
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Change to the checkout that the tree was created from
    #[arg(short, long)]
    source: bool,
    /// Set by the shell function, which changes to the printed path.
    #[arg(long, hide = true)]
    for_shell: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    if !args.for_shell {
        return Err(Error::usage(Code::NoShell, "only your shell can change its directory").hint(
            "set it up as `withy help shell-init` says, or use `cd \"$(withy path NAME)\"`",
        ));
    }
    let tree = args.target.resolve(context)?;
    let service = &context.service;
    term::print_path(if args.source { service.source_of(&tree) } else { service.path_of(&tree) }?)?;
    Ok(ExitCode::SUCCESS)
}
