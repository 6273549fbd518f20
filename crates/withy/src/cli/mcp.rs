use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;

/// Serve the Model Context Protocol on standard input and output, so that an agent can run others
#[derive(Debug, clap::Args)]
pub(super) struct Args {}

pub(super) fn run(context: &Context, Args {}: Args) -> Result<ExitCode> {
    crate::mcp::serve(context.service.caller().clone()).map(|()| ExitCode::SUCCESS)
}
