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
    context.service.trees().require_present(&tree)?;
    if context.json {
        term::print_json(&serde_json::json!({ "path": tree.path.to_string_lossy() }))?;
    } else {
        term::print_path(&tree.path)?;
    }
    Ok(ExitCode::SUCCESS)
}
