use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{ForgetRequest, Result};

use super::Context;
use crate::term;

/// Delete the records and logs of removed trees
///
/// This touches none of your files or branches. It refuses a record that a tree or a snapshot still
/// needs.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Trees, jobs or convoys
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// Also delete a removed tree's snapshots, even if they hold the only copy of some work
    #[arg(long)]
    force: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    context.for_each(&service.resolve_all(&args.names)?, |tree| {
        service.forget(tree, ForgetRequest { force: args.force })?;
        term::say(format_args!("forgot {}", tree.name));
        Ok(json!({ "id": tree.id, "name": tree.name }))
    })
}
