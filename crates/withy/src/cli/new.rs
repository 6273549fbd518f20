use std::ffi::OsString;
use std::process::ExitCode;

use withy_jobs::{Code, CreateRequest, Error, Result};
use withy_store::Name;
use withy_trees::Created;

use super::Context;
use super::args::StartOptions;
use super::exit::shell_exit_code;
use crate::term;
use crate::term::summary::describe_start;

/// Create a tree to work in by hand, and print its path
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The tree's name [default: generated]
    name: Option<Name>,
    #[command(flatten)]
    start: StartOptions,
    /// Run this agent or program in the tree instead, and exit with its status
    #[arg(long, value_name = "PROGRAM")]
    exec: Option<OsString>,
    /// The program's arguments
    #[arg(last = true, value_name = "ARG")]
    args: Vec<OsString>,
}

impl Args {
    /// Returns the tree's name. Without `--exec`, a word after `--` can only be that name.
    fn name(&self) -> Result<Option<Name>> {
        match (&self.exec, &self.name, &self.args[..]) {
            (Some(_), ..) | (.., []) => Ok(self.name.clone()),
            (None, None, [word]) => word.to_string_lossy().parse().map(Some).map_err(|why| {
                Error::usage(Code::Usage, format!("invalid value {word:?} for NAME: {why}"))
            }),
            _ => Err(Error::usage(Code::Usage, "there is no program for the arguments after `--`")
                .hint("name one with `--exec PROGRAM`")),
        }
    }
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let name = args.name()?;
    if context.json && args.exec.is_some() {
        return Err(Error::usage(Code::Usage, "`--exec` leaves the output to its program")
            .hint("leave `--json` out"));
    }
    let program = args.exec.map(|word| context.service.program_to_open(&word)).transpose()?;
    context.catch_interrupts()?;
    let mut request = CreateRequest::default();
    request.placement.name = name;
    args.start.apply_to(&mut request.placement);
    let Created { tree, notes, .. } = context
        .with_trust_prompt(None, || context.service.create(&request, |step| term::say(step)))?;
    term::say(format_args!("made {} {}", tree.name, describe_start(&tree)));
    term::tell(&notes);
    if let Some(program) = program {
        let exit = context.service.exec(&tree, &program, &args.args);
        let handle = context.service.handle(&tree.id);
        term::say(format_args!(
            "{} stays; `withy diff {handle}` shows its work, and `withy rm {handle}` removes it",
            tree.name
        ));
        return Ok(shell_exit_code(exit?.shell_code()));
    }
    if context.json {
        term::print_json(&context.service.entry(&tree.id)?)?;
    } else {
        term::print_path(&tree.path)?;
    }
    Ok(ExitCode::SUCCESS)
}
