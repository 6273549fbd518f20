//! The command line. Each command is one file, named after it: its arguments, and one function.
//!
//! `args`, `context`, `editor`, `exit`, `input`, `launch`, `follow` and `question` serve several commands.

mod adopt;
mod answer;
mod apply;
mod approvals;
mod approve;
mod args;
mod cd;
mod check;
mod checkpoint;
mod close;
mod compare;
mod complete;
mod config;
mod context;
mod deny;
mod diff;
mod discard;
mod doctor;
mod editor;
mod exec;
mod exit;
mod follow;
mod forget;
mod gc;
mod group;
mod help;
mod hold;
mod hook;
mod input;
mod land;
mod launch;
mod logs;
mod ls;
mod manual;
mod mcp;
mod new;
mod path;
mod pr;
mod prompt;
mod question;
mod repair_permissions;
mod restore;
mod resume;
mod retry;
mod rm;
mod run;
mod send;
mod shell;
mod show;
mod snapshot;
mod snapshots;
mod standalone;
mod stop;
mod sync;
mod template;
mod trust;
mod ui;
mod wait;
mod warm;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use serde_json::json;
use tracing::level_filters::LevelFilter;
use withy_jobs::{
    CHORES_COMMAND, Caller, Code, Daemon, Error, HOST_COMMAND, HOST_SYNC_COMMAND, KEEPER_COMMAND,
    LAND_COMMAND, RUNNER_COMMAND, Result, STANDBY_COMMAND, SUPERVISOR_COMMAND, Service,
};
use withy_store::Id;

use crate::caller::caller;
use crate::{term, trace};
use context::Context;
use exit::{exit_code, shell_exit_code};
#[cfg(test)]
pub(crate) use manual::{definition, with_descendants};

const MAX_HELP_WIDTH: usize = 100;

/// Runs coding agents side by side, each in its own git worktree, and never loses their work.
///
/// NAME is a tree's id, its name in this repository, or a name that is unique across repositories.
/// Inside a tree, it defaults to that tree.
#[derive(Debug, Parser)]
#[command(name = "withy", version, max_term_width = MAX_HELP_WIDTH)]
struct Cli {
    #[command(subcommand)]
    mode: Mode,
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 900)]
    json: bool,
}

#[derive(Debug, Subcommand)]
enum Mode {
    #[command(flatten)]
    Command(Command),
    #[command(flatten)]
    Standalone(standalone::Command),
    #[command(flatten)]
    Role(Role),
    /// Runs with no home and a minimal environment.
    #[command(name = SUPERVISOR_COMMAND, hide = true)]
    Supervisor {
        #[arg(long)]
        marked: bool,
        #[arg(long)]
        log: Option<PathBuf>,
        #[arg(long, default_value = "info")]
        log_level: LevelFilter,
        #[arg(last = true, required = true)]
        script: Vec<OsString>,
    },
}

#[derive(Debug, Subcommand)]
enum Command {
    Run(Box<run::Args>),
    Ls(ls::Args),
    Show(show::Args),
    Logs(logs::Args),
    Wait(wait::Args),
    Send(send::Args),
    Stop(stop::Args),
    Retry(retry::Args),
    Resume(resume::Args),
    Approvals(approvals::Args),
    Approve(approve::Args),
    Deny(deny::Args),
    Answer(answer::Args),
    Diff(diff::Args),
    Check(check::Args),
    Land(land::Args),
    Compare(compare::Args),
    Sync(sync::Args),
    Apply(apply::Args),
    Pr(pr::Args),
    New(new::Args),
    Adopt(adopt::Args),
    Trust(trust::Args),
    Warm(warm::Args),
    Path(path::Args),
    Cd(cd::Args),
    Exec(exec::Args),
    Checkpoint(checkpoint::Args),
    Rm(rm::Args),
    Discard(discard::Args),
    Restore(restore::Args),
    Snapshot(snapshot::Args),
    Snapshots(snapshots::Args),
    /// Protect trees from being collected or closed
    Hold(hold::Args),
    /// Allow held trees to be collected and closed again
    Release(hold::Args),
    Close(close::Args),
    Gc(gc::Args),
    Doctor(doctor::Args),
    Forget(forget::Args),
    RepairPermissions(repair_permissions::Args),
    Group(group::Args),
    Template(template::Args),
    Ui(ui::Args),
    Mcp(mcp::Args),
    Hook(hook::Args),
}

/// The hidden commands by which Withy starts its background processes.
#[derive(Debug, Subcommand)]
enum Role {
    #[command(name = CHORES_COMMAND, hide = true)]
    Chores,
    #[command(name = HOST_SYNC_COMMAND, hide = true)]
    HostSync { host: String },
    #[command(name = HOST_COMMAND, hide = true)]
    Host,
    #[command(name = KEEPER_COMMAND, hide = true)]
    Keeper,
    #[command(name = LAND_COMMAND, hide = true)]
    Land { id: Id },
    #[command(name = RUNNER_COMMAND, hide = true)]
    Runner { job: Id },
    #[command(name = STANDBY_COMMAND, hide = true)]
    Standby,
}

pub(crate) fn main() -> ExitCode {
    let (json, result) = match Cli::try_parse() {
        Ok(cli) => (cli.json, dispatch(cli)),
        Err(error) if error.use_stderr() && asks_for_json() => {
            let message = term::sanitize(&error.render().to_string());
            (true, Err(Error::usage(Code::Usage, message.trim_start_matches("error: ").trim_end())))
        }
        Err(error) => help::grouped(error).exit(),
    };
    match result {
        Ok(code) => code,
        Err(error) if error.code == Code::ClosedPipe => ExitCode::SUCCESS,
        Err(error) => {
            if json {
                let _ = term::print_json(&error_json(&error));
            }
            term::report_outcome(&error);
            exit_code(&error)
        }
    }
}

fn dispatch(Cli { mode, json }: Cli) -> Result<ExitCode> {
    if matches!(mode, Mode::Command(_) | Mode::Standalone(_)) {
        trace::to_stderr(trace::requested_level(&crate::caller::environment())?);
    }
    let (service, command) = match mode {
        Mode::Command(command) => {
            let caller = caller()?;
            if let Some(code) = withy_jobs::relay(&caller, std::env::args_os().skip(1))? {
                return Ok(shell_exit_code(code));
            }
            match command {
                // It must work even if a bad config or database keeps the service from opening.
                Command::Doctor(args) => return doctor::run(caller, args, json),
                command => (Service::open(caller)?, command),
            }
        }
        Mode::Standalone(command) => return standalone::run(command, json),
        Mode::Role(role) => {
            return run_in_background(caller()?, role).map(|()| ExitCode::SUCCESS);
        }
        Mode::Supervisor { marked, log, log_level, script } => {
            if let Some(log) = log {
                trace::to_file(log, "supervisor", log_level);
            }
            let shell = crate::caller::environment().shell();
            return Ok(shell_exit_code(withy_jobs::supervise(&script, marked, &shell)));
        }
    };
    let only_reads = matches!(&command, Command::Show(args) if args.recorded);
    // A cleanup that these only preview must not then happen in the background.
    let is_about_cleanup = matches!(command, Command::Gc(_) | Command::Close(_));
    if !only_reads {
        service.recover()?.iter().map(term::with_hint).for_each(term::warn);
        gc::announce_collected(&service);
    }
    let context = Context { service, json };
    let result = execute(&context, command);
    if !only_reads && !is_about_cleanup {
        context.service.start_due_chores();
    }
    result
}

fn run_in_background(caller: Caller, role: Role) -> Result<()> {
    let role = match role {
        Role::Keeper => withy_jobs::Role::Keeper,
        Role::Standby => withy_jobs::Role::Standby,
        Role::Runner { job } => withy_jobs::Role::Runner { job },
        Role::HostSync { host } => withy_jobs::Role::HostSync { host },
        Role::Host => withy_jobs::Role::Host,
        Role::Land { id } => withy_jobs::Role::Land { id },
        Role::Chores => withy_jobs::Role::Chores,
    };
    let level = trace::requested_level(&caller.environment)?;
    let daemon = Daemon::open(caller, role)?;
    let level = trace::to_file(daemon.log_file(), daemon.name(), level);
    daemon
        .run(|submitter| level.raise_for(submitter))
        .inspect_err(|error| tracing::error!("{error}"))
}

fn execute(context: &Context, command: Command) -> Result<ExitCode> {
    match command {
        Command::Run(args) => run::run(context, *args),
        Command::Ls(args) => ls::run(context, args),
        Command::Show(args) => show::run(context, args),
        Command::Logs(args) => logs::run(context, args),
        Command::Wait(args) => wait::run(context, args),
        Command::Stop(args) => stop::run(context, args),
        Command::Retry(args) => retry::run(context, args),
        Command::Resume(args) => resume::run(context, args),
        Command::Send(args) => send::run(context, args),
        Command::Approvals(args) => approvals::run(context, args),
        Command::Approve(args) => approve::run(context, args),
        Command::Deny(args) => deny::run(context, args),
        Command::Answer(args) => answer::run(context, args),
        Command::Ui(args) => ui::run(context, args),
        Command::Mcp(args) => mcp::run(context, args),
        Command::Diff(args) => diff::run(context, args),
        Command::Check(args) => check::run(context, args),
        Command::Apply(args) => apply::run(context, args),
        Command::Land(args) => land::run(context, args),
        Command::Compare(args) => compare::run(context, args),
        Command::Sync(args) => sync::run(context, args),
        Command::Pr(args) => pr::run(context, args),
        Command::New(args) => new::run(context, args),
        Command::Adopt(args) => adopt::run(context, args),
        Command::Hook(args) => hook::run(context, args),
        Command::Trust(args) => trust::run(context, args),
        Command::Warm(args) => warm::run(context, args),
        Command::Path(args) => path::run(context, args),
        Command::Cd(args) => cd::run(context, args),
        Command::Exec(args) => exec::run(context, args),
        Command::Checkpoint(args) => checkpoint::run(context, args),
        Command::Rm(args) => rm::run(context, args),
        Command::Discard(args) => discard::run(context, args),
        Command::Restore(args) => restore::run(context, args),
        Command::Snapshot(args) => snapshot::run(context, args),
        Command::Snapshots(args) => snapshots::run(context, args),
        Command::Hold(args) => hold::run(context, args, true),
        Command::Release(args) => hold::run(context, args, false),
        Command::Close(args) => close::run(context, args),
        Command::Gc(args) => gc::run(context, args),
        Command::Doctor(args) => doctor::run(context.service.caller().clone(), args, context.json),
        Command::Forget(args) => forget::run(context, args),
        Command::RepairPermissions(args) => repair_permissions::run(context, args),
        Command::Group(args) => group::run(context, args),
        Command::Template(args) => template::run(context, args),
    }
}

fn asks_for_json() -> bool {
    std::env::args_os().take_while(|arg| arg != "--").any(|arg| arg == "--json")
}

fn error_json(error: &Error) -> serde_json::Value {
    json!(crate::json::Refusal::from(error))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definition_is_consistent() {
        <super::Cli as clap::CommandFactory>::command().debug_assert();
    }
}
