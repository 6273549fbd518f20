use std::process::ExitCode;

use bytesize::ByteSize;
use withy_jobs::Result;
use withy_trees::Method;

use super::Context;
use crate::term::{self, count};

/// Create spare checkouts of this repository now, so that new trees are ready at once
///
/// From then on they are refilled in the background, until they go unused for a week. A large
/// repository gets spares automatically, after its first tree.
#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) fn run(context: &Context, Args {}: Args) -> Result<ExitCode> {
    context.catch_interrupts()?;
    let warmed = context.service.warm()?;
    if context.json {
        term::print_json(&warmed)?;
        return Ok(ExitCode::SUCCESS);
    }
    let how = match warmed.method {
        Method::Snapshot => "a snapshot of a template",
        Method::Clone => "a clone of a template",
        _ => "a checkout",
    };
    let spares = count(warmed.spares, "spare");
    let commit = warmed.commit.short();
    let size = ByteSize(warmed.bytes);
    term::print(format_args!("Ready: {spares} of {size}, at {commit}. Each refill is {how}."))?;
    Ok(ExitCode::SUCCESS)
}
