use std::ffi::OsString;
use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;
use super::args::Target;
use super::exit::shell_exit_code;

/// Run a command in a tree, and exit with its status
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// The command, which runs without a shell
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

pub(super) fn run(context: &Context, mut args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    let program = args.command.remove(0);
    let exit = context.service.exec(&tree, &program, &args.command)?;
    Ok(shell_exit_code(exit.shell_code()))
}
