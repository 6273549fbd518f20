use std::process::ExitCode;

use serde_json::json;
use withy_jobs::Result;

use super::Context;
use crate::term;
use crate::web::Server;

/// Serve the dashboard and its API, on this machine only
///
/// The first line of output is the address. Anyone with its token can do everything that you can. Jobs
/// keep running when the server ends.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The port to listen on [default: a free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Do not open a browser
    #[arg(long)]
    no_open: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    context.service.require_user("serve the dashboard")?;
    context.catch_interrupts()?;
    let server = Server::bind(context.service.caller().clone(), args.port.unwrap_or(0))?;
    if context.json {
        term::print_json_line(&json!({ "url": server.address() }))?;
    } else {
        term::print(server.address())?;
    }
    term::say("the dashboard is up; Ctrl-C ends it, and leaves jobs running");
    if !args.no_open
        && let Err(error) = open::that_detached(server.one_time_address()?)
    {
        term::warn(format_args!("cannot open a browser: {error}; open the address yourself"));
    }
    server.serve().map(|()| ExitCode::SUCCESS)
}
