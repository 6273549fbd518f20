use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;
use super::args::Target;
use crate::term;

/// Print a tree's path
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    let path = context.service.path_of(&tree)?;
    if context.json {
        term::print_json(&serde_json::json!({ "path": path.to_string_lossy() }))?;
    } else {
        term::print_path(path)?;
    }
    Ok(ExitCode::SUCCESS)
}
