use std::ffi::OsString;
use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;
use super::shared::{Target, like_a_shell};

/// Run a command in a tree, and exit as it does
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Run without a shell
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) fn run(context: &Context, mut args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    let program = args.command.remove(0);
    let exit = context.service.exec(&tree, &program, &args.command)?;
    Ok(like_a_shell(exit.shell_code()))
}
