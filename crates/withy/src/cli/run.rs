use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use withy_agents::Rule;
use withy_jobs::{CheckCommand, Consent, LaunchRequest, Placement, Result, WorkRequest};
use withy_store::Name;

use super::args::{StartOptions, TurnOptions};
use super::input::{read_task_file, text_or_input};
use super::{Context, launch, prompt};

/// Run an agent, or a command, in a new tree
///
/// With several repositories, agents or attempts, each combination is a job, and together they are a
/// convoy. Jobs keep running if you close the terminal; Ctrl-C stops them. Their trees are kept,
/// whatever the outcome.
#[derive(Debug, clap::Args)]
#[command(
    override_usage = "withy run [OPTIONS] <TASK | --task-file FILE | --template NAME | --from CONVOY | -- COMMAND...>"
)]
#[command(group = clap::ArgGroup::new("work"))]
#[command(group = clap::ArgGroup::new("work-or-from").multiple(true).required(true).args(
    ["task", "task_file", "template", "command", "from"]
))]
pub(super) struct Args {
    /// The task for the agent; `-` reads it from standard input
    #[arg(group = "work")]
    task: Option<String>,
    /// Read the task from a file
    #[arg(long, value_name = "FILE", group = "work")]
    task_file: Option<PathBuf>,
    /// Take the task from this template
    #[arg(long, value_name = "NAME", group = "work")]
    template: Option<String>,
    /// Run this command, without a shell, instead of an agent
    #[arg(last = true, group = "work", conflicts_with_all = ["agent", "model", "attach", "reviewer"])]
    command: Vec<OsString>,
    /// Repeat this convoy from the current commits; other arguments override its settings
    #[arg(long, value_name = "CONVOY")]
    from: Option<String>,
    /// codex, claude, opencode, copilot, gemini, or one from the config; may be repeated [default: the first found]
    #[arg(long)]
    agent: Vec<String>,
    /// The model to use [default: the agent's own]
    #[arg(long)]
    model: Option<String>,
    /// A directory in a repository to work on; may be repeated [default: the current one]
    #[arg(long, value_name = "PATH")]
    repo: Vec<PathBuf>,
    /// Work on the repositories of this group; may be repeated
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
    /// Run over ssh on the machine configured as `[hosts.NAME]`; the result comes back here
    #[arg(long, value_name = "NAME", conflicts_with = "direct")]
    host: Option<String>,
    /// How many jobs each agent gets in each repository [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempts: Option<u32>,
    /// Run at most this many of the jobs at once
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// The job's name [default: derived from the task]
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    start: StartOptions,
    /// Work directly in your checkout, which is saved first; `withy apply --undo` undoes the work
    #[arg(long)]
    direct: bool,
    /// Let a direct job work on your uncommitted changes, without asking
    #[arg(short, long)]
    yes: bool,
    /// Let a direct job run although this path is too large to be saved; may be repeated
    #[arg(long, value_name = "PATH")]
    accept_loss: Vec<PathBuf>,
    #[command(flatten)]
    turn: TurnOptions,
    /// Allow this without asking: `shell`, `shell:PATTERN` or `SERVER.TOOL`; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Let the job write to your checkout and to other trees
    #[arg(long)]
    no_fence: bool,
    /// Stop a turn of the job after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Test the result with this shell command, after each successful turn [default: the repository's]
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Like `--check`, with the command of this `[checks.NAME]` in the config
    #[arg(long, value_name = "NAME", conflicts_with = "check")]
    check_preset: Option<String>,
    /// Do not run the repository's default check
    #[arg(long, conflicts_with_all = ["check", "check_preset", "check_timeout", "fix"])]
    no_check: bool,
    /// Fail a check that takes this long [default: the preset's, or 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    check_timeout: Option<Duration>,
    /// Send a failing check's output back to the agent, up to this many times
    #[arg(long, value_name = "N")]
    fix: Option<u32>,
    /// Leave the job's changes uncommitted in its tree
    #[arg(long)]
    no_checkpoint: bool,
    /// Print the job's name, or the convoy's id, and return at once
    #[arg(short = 'd', long)]
    background: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let background = args.background;
    let request = args.into_request()?;
    context.catch_interrupts()?;
    let plan = prompt::if_interactive(context, |prompt| context.service.plan(&request, prompt))?;
    launch::require_consent(&plan, &request.consent)?;
    launch::run(context, &[plan], background)
}

impl Args {
    fn into_request(self) -> Result<LaunchRequest> {
        let work = self.work()?;
        let mut placement = Placement { name: self.name, ..Placement::default() };
        self.start.apply_to(&mut placement);
        Ok(LaunchRequest {
            work,
            from: self.from,
            repos: self.repo,
            groups: self.group,
            host: self.host,
            agents: self.agent,
            model: self.model,
            attach: self.turn.attach,
            attempts: self.attempts,
            limit: self.limit,
            placement,
            access: self.turn.access,
            reviewer: self.turn.reviewer,
            allow: self.allow,
            timeout: self.timeout,
            check: self
                .check
                .map(CheckCommand::Line)
                .or(self.check_preset.map(CheckCommand::Preset)),
            no_check: self.no_check,
            check_timeout: self.check_timeout,
            fixes: self.fix,
            direct: self.direct,
            no_fence: self.no_fence,
            no_checkpoint: self.no_checkpoint,
            consent: Consent { uncommitted_changes: self.yes, loss: self.accept_loss },
        })
    }

    fn work(&self) -> Result<Option<WorkRequest>> {
        Ok(if let Some(text) = &self.task {
            Some(WorkRequest::Task(text_or_input(text.clone(), "the task")?))
        } else if let Some(path) = &self.task_file {
            Some(WorkRequest::Task(read_task_file(path)?))
        } else if self.command.is_empty() {
            self.template.clone().map(WorkRequest::Template)
        } else {
            Some(WorkRequest::Command(
                self.command.iter().map(|word| word.as_os_str().into()).collect(),
            ))
        })
    }
}
