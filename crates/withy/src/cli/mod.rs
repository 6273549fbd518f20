//! The command line. Each command is one file: its arguments, and one function.

mod apply;
mod checkpoint;
mod diff;
mod exec;
mod logs;
mod ls;
mod new;
mod path;
mod run;
mod shared;
mod show;
mod stop;
mod wait;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::json;
use withy_jobs::{Error, ErrorKind, KEEPER_COMMAND, RUNNER_COMMAND, Result, Service};
use withy_store::Id;

use crate::term;

/// Runs coding agents side by side, each in its own git worktree, and never loses their work.
///
/// NAME is a tree's id, its name in this repository, or a name that is unique anywhere. Inside a
/// tree, it defaults to that tree.
#[derive(Debug, Parser)]
#[command(name = "withy", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(run::Args),
    Ls(ls::Args),
    Show(show::Args),
    Logs(logs::Args),
    Wait(wait::Args),
    Stop(stop::Args),
    Diff(diff::Args),
    Apply(apply::Args),
    New(new::Args),
    Path(path::Args),
    Exec(exec::Args),
    Checkpoint(checkpoint::Args),
    #[command(name = KEEPER_COMMAND, hide = true)]
    Keeper,
    #[command(name = RUNNER_COMMAND, hide = true)]
    Runner {
        job: Id,
    },
}

/// What every command gets.
#[derive(Debug)]
struct Context {
    service: Service,
    json: bool,
}

pub(crate) fn main() -> ExitCode {
    let (json, result) = match Cli::try_parse() {
        Ok(cli) => (cli.json, dispatch(cli)),
        Err(error) if error.use_stderr() && asks_for_json() => {
            let message = term::printable(&error.render().to_string());
            (true, Err(Error::usage("usage", message.trim_start_matches("error: ").trim_end())))
        }
        Err(error) => error.exit(),
    };
    match result {
        Ok(code) => code,
        Err(error) if error.code == term::CLOSED_PIPE => ExitCode::SUCCESS,
        Err(error) => {
            if json {
                let _ = term::print_json(&error_json(&error));
            }
            term::report(&error);
            exit_code(&error)
        }
    }
}

fn dispatch(Cli { command, json }: Cli) -> Result<ExitCode> {
    let context = Context { service: Service::open(crate::caller::caller()?)?, json };
    if command.settles_first() {
        context.service.settle()?.iter().for_each(term::warn);
    }
    match command {
        Command::Run(args) => run::run(&context, args),
        Command::Ls(args) => ls::run(&context, args),
        Command::Show(args) => show::run(&context, args),
        Command::Logs(args) => logs::run(&context, args),
        Command::Wait(args) => wait::run(&context, args),
        Command::Stop(args) => stop::run(&context, args),
        Command::Diff(args) => diff::run(&context, args),
        Command::Apply(args) => apply::run(&context, args),
        Command::New(args) => new::run(&context, args),
        Command::Path(args) => path::run(&context, args),
        Command::Exec(args) => exec::run(&context, args),
        Command::Checkpoint(args) => checkpoint::run(&context, args),
        Command::Keeper => context.service.keep(|line| term::say(line)).map(|()| ExitCode::SUCCESS),
        Command::Runner { job } => context.service.run_job(&job).map(|()| ExitCode::SUCCESS),
    }
}

impl Command {
    fn settles_first(&self) -> bool {
        !matches!(self, Self::Keeper | Self::Runner { .. })
    }
}

fn asks_for_json() -> bool {
    std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

fn error_json(error: &Error) -> serde_json::Value {
    json!({ "error": { "code": error.code, "message": error.message, "hint": error.hint } })
}

fn exit_code(error: &Error) -> ExitCode {
    ExitCode::from(match error.kind {
        ErrorKind::Failed => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Refused => 3,
    })
}
