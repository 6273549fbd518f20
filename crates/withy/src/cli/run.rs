use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use withy_agents::Rule;
use withy_jobs::{CheckCommand, Code, Error, Launch, Result, Work};
use withy_os::raw::Bytes;
use withy_store::Name;

use super::Context;
use super::args::{StartOptions, TurnOptions};
use super::input::{read_task_file, text_or_input};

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
    /// Test the result with this shell command, after each successful turn
    #[arg(long, value_name = "CMD")]
    check: Option<String>,
    /// Like `--check`, with the command of this `[checks.NAME]` in the config
    #[arg(long, value_name = "NAME", conflicts_with = "check")]
    check_preset: Option<String>,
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
    let (background, yes, loss) = (args.background, args.yes, args.accept_loss.clone());
    let launch = args.launch(context)?;
    context.catch_interrupts()?;
    let plan = context.with_consent(context.plan(launch)?, yes, &loss)?;
    context.launch(&[plan], background)
}

impl Args {
    /// The settings of the earlier convoy, or the defaults, with the arguments in their place.
    fn launch(self, context: &Context) -> Result<Launch> {
        let service = &context.service;
        let mut launch = match (self.work(context)?, &self.from) {
            (work, Some(from)) => {
                let mut launch = service.settings_to_reuse(from)?;
                launch.work = work.unwrap_or(launch.work);
                launch
            }
            (work, None) => Launch::new(work.unwrap_or(Work::Task(String::new()))),
        };
        let is_for_an_agent = !(self.agent.is_empty() && self.turn.attach.is_empty())
            || self.model.is_some()
            || self.turn.reviewer.is_some();
        if is_for_an_agent && matches!(launch.work, Work::Command { .. }) {
            let message = "that convoy ran a command, which has no agent, model or attachment";
            return Err(Error::usage(Code::Usage, message).hint("give a task as well"));
        }
        // Agents do not know each other's models.
        if self.agent.iter().any(|agent| !launch.agents.contains(agent)) {
            launch.model = None;
        }
        let mut repos = self.repo;
        for group in &self.group {
            repos.extend(service.group(group)?);
        }
        replace(&mut launch.repos, bytes(repos));
        replace(&mut launch.agents, self.agent);
        replace(&mut launch.attach, bytes(self.turn.attach));
        replace(&mut launch.allow, self.allow);
        self.start.apply_to(&mut launch.placement);
        launch.placement.name = self.name;
        launch.attempts = self.attempts.unwrap_or(launch.attempts);
        launch.limit = self.limit.or(launch.limit);
        launch.host = self.host.or(launch.host);
        launch.model = self.model.or(launch.model);
        launch.access = self.turn.access.or(launch.access);
        launch.reviewer = self.turn.reviewer.or(launch.reviewer);
        launch.timeout = self.timeout.or(launch.timeout);
        let check =
            self.check.map(CheckCommand::Line).or(self.check_preset.map(CheckCommand::Preset));
        launch.check = check.or(launch.check);
        launch.check_timeout = self.check_timeout.or(launch.check_timeout);
        launch.fixes = self.fix.unwrap_or(launch.fixes);
        launch.direct |= self.direct;
        launch.fence &= !self.no_fence;
        launch.checkpoint &= !self.no_checkpoint;
        Ok(launch)
    }

    fn work(&self, context: &Context) -> Result<Option<Work>> {
        let words: Vec<Bytes> = self.command.iter().map(|word| word.as_os_str().into()).collect();
        if let [program, args @ ..] = &words[..] {
            return Ok(Some(Work::Command { program: program.clone(), args: args.into() }));
        }
        let task = match (&self.task, &self.task_file, &self.template) {
            (Some(text), ..) => text_or_input(text.clone(), "the task")?,
            (_, Some(path), _) => read_task_file(path)?,
            (.., Some(template)) => context.service.template(template)?,
            _ => return Ok(None),
        };
        Ok(Some(Work::Task(task)))
    }
}

fn replace<T>(setting: &mut Vec<T>, given: Vec<T>) {
    if !given.is_empty() {
        *setting = given;
    }
}

fn bytes(paths: Vec<PathBuf>) -> Vec<Bytes> {
    paths.iter().map(|path| path.as_path().into()).collect()
}
