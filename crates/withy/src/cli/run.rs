use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;
use withy_agents::Rule;
use withy_jobs::{Error, MOST_TASK_BYTES, NewJob, NewWork, Result, Submitted, read_text};
use withy_store::Name;
use withy_trees::Context as _;

use super::Context;
use super::shared::{Start, TurnOptions, text_or_input, whereabouts};
use crate::term::{self, count};

/// Run an agent, or a command, in a new tree
///
/// The job goes on if you close the terminal; Ctrl-C stops it. Its tree is kept, whatever the
/// outcome.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("work").required(true))]
pub(super) struct Args {
    /// What the agent is to do; `-` reads it from standard input
    #[arg(group = "work")]
    task: Option<String>,
    /// Read the task from a file
    #[arg(long, value_name = "FILE", group = "work")]
    task_file: Option<PathBuf>,
    /// Run this command, without a shell, instead of an agent
    #[arg(last = true, group = "work", conflicts_with_all = ["agent", "model", "attach", "reviewer"])]
    command: Vec<OsString>,
    /// codex, claude, opencode, copilot, gemini, or one from the config [default: the first found]
    #[arg(long)]
    agent: Option<String>,
    /// [default: the agent's own]
    #[arg(long)]
    model: Option<String>,
    /// A folder in the repository to work on [default: the current one]
    #[arg(long, value_name = "PATH")]
    repo: Option<PathBuf>,
    /// [default: made from the task]
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    start: Start,
    #[command(flatten)]
    turn: TurnOptions,
    /// Let the agent do this unasked: `shell`, `shell:PATTERN` or `SERVER.TOOL`; may be repeated
    #[arg(long, value_name = "RULE")]
    allow: Vec<Rule>,
    /// Let the job write to your checkout and to other trees
    #[arg(long)]
    no_fence: bool,
    /// Stop a turn of the job after this long, such as 90s or 2h
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Leave the job's changes uncommitted in its tree
    #[arg(long)]
    no_checkpoint: bool,
    /// Print the job's name and return at once
    #[arg(short = 'd', long)]
    background: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let work = match args.command.split_first() {
        Some((program, rest)) => NewWork::Command { program: program.clone(), args: rest.into() },
        None => NewWork::Task {
            agent: args.agent,
            text: task(args.task, args.task_file)?,
            model: args.model,
            attach: args.turn.attach,
        },
    };
    let mut job = NewJob::new(work, args.start.placement(args.name));
    job.placement.repo = args.repo;
    (job.access, job.reviewer) = (args.turn.access, args.turn.reviewer);
    (job.allow, job.fence) = (args.allow, !args.no_fence);
    (job.timeout, job.checkpoint) = (args.timeout, !args.no_checkpoint);

    context.catch_interrupts()?;
    let submitted =
        context.asking_for_trust(job.placement.repo.as_deref(), || service.submit(job.clone()))?;
    if !args.background || service.caller().cancel.check().is_err() {
        let (id, activity) = (submitted.tree.id.clone(), service.activity(&submitted.tree.id)?);
        return context.follow(&id, activity, move || announce(&submitted), |entry| json!([entry]));
    }
    announce(&submitted);
    match context.json {
        true => term::print_json(&[service.entry(&submitted.tree.id)?])?,
        false => term::print(service.handle(&submitted.tree.id, &submitted.tree.name))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn task(task: Option<String>, file: Option<PathBuf>) -> Result<String> {
    let Some(path) = file else { return text_or_input(task.unwrap_or_default(), "the task") };
    let file = File::open(&path).at("read", &path);
    file.and_then(|file| read_text(file, MOST_TASK_BYTES, &path.display().to_string())).map_err(
        |error| match error.code {
            "io" => Error::usage("no-task", error.message),
            _ => error,
        },
    )
}

fn announce(Submitted { tree, left_behind, notes, .. }: &Submitted) {
    term::say(format_args!("{} starts {}", tree.name, whereabouts(tree)));
    match left_behind {
        Some(0) => {}
        Some(paths) => term::say(format_args!(
            "your uncommitted changes ({}) stay out of it; `--carry` takes them along",
            count(*paths, "file")
        )),
        None => term::say("any uncommitted changes of yours stay out of it"),
    }
    notes.iter().for_each(term::say);
}
