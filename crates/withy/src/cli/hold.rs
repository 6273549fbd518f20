use std::process::ExitCode;

use withy_jobs::Result;

use super::Context;
use crate::term;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Trees or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
}

pub(super) fn run(context: &Context, args: Args, held: bool) -> Result<ExitCode> {
    let service = &context.service;
    context.for_each(&service.resolve_all(&args.names)?, |tree| {
        service.hold(tree, held)?;
        let state = if held { "held: `gc` and `close` leave it alone" } else { "no longer held" };
        term::say(format_args!("{} is {state}", tree.name));
        service.entry(&tree.id)
    })
}
