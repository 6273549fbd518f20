use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Result, SendRequest};

use super::args::TurnOptions;
use super::input::text_or_input;
use super::{Context, prompt};
use crate::term;

/// Continue a job's conversation, in the same tree
///
/// A running job receives the message at once if its agent supports that, otherwise after its turn. A
/// removed or closed tree is restored first.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The job's name or id
    name: String,
    /// The message for the agent; `-` reads it from standard input
    message: String,
    #[command(flatten)]
    turn: TurnOptions,
    /// Let a direct job run although this path is too large to be saved; may be repeated
    #[arg(long, value_name = "PATH")]
    accept_loss: Vec<PathBuf>,
    /// Return at once
    #[arg(short = 'd', long)]
    background: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let tree = service.resolve(Some(&args.name))?;
    let request = SendRequest {
        text: text_or_input(args.message, "the message")?,
        comments: Vec::new(),
        attach: args.turn.attach,
        access: args.turn.access,
        reviewer: args.turn.reviewer,
        accept_loss: args.accept_loss,
    };
    let mut activity = service.activity(&tree.id)?;
    while activity.next_activity()?.is_some() {}

    context.catch_interrupts()?;
    prompt::if_interactive(context, |prompt| {
        service.send(&tree, request, prompt, |step| term::say(step))
    })?;
    if !args.background || service.cancel().check().is_err() {
        return super::follow::follow(context, &tree.id, activity, || (), |entry| json!(entry));
    }
    if context.json {
        term::print_json(&service.entry(&tree.id)?)?;
    } else {
        term::print(service.handle(&tree.id))?;
    }
    Ok(ExitCode::SUCCESS)
}
