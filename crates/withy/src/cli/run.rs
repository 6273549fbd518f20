use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use withy_agents::{Access, Agent, Rule, Work};
use withy_jobs::{ActivityReader, Error, MOST_TASK_BYTES, NewJob, Result, Submitted, read_text};
use withy_os::Cancel;
use withy_store::Name;
use withy_trees::Context as _;

use super::Context;
use super::shared::{Start, whereabouts};
use crate::term::activity::Renderer;
use crate::term::{self, count};

/// After Ctrl-C, how long output that nobody reads may hold up the exit.
const READER_PATIENCE: Duration = Duration::from_secs(1);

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
    #[arg(last = true, group = "work", conflicts_with_all = ["agent", "model"])]
    command: Vec<OsString>,
    /// [default: `[jobs] agent`, or the first one on PATH]
    #[arg(long, value_parser = one_of::<Agent>(Agent::ALL.iter().map(|agent| agent.name())))]
    agent: Option<Agent>,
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
    /// What the agent may do unasked
    #[arg(long, default_value = "write", value_parser = one_of::<Access>(["read", "write", "full"]))]
    access: Access,
    /// Let the agent do this unasked as well
    #[arg(long, value_name = "RULE", value_parser = one_of::<Rule>(["shell"]))]
    allow: Vec<Rule>,
    /// Stop the job after this long, such as 90s or 2h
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
        Some((program, rest)) => Work::Command { program: program.clone(), args: rest.into() },
        None => Work::Task {
            agent: args.agent.map_or_else(|| service.default_agent(), Ok)?,
            text: task(args.task, args.task_file)?,
            model: args.model,
        },
    };
    let mut job = NewJob::new(work, args.start.placement(args.name));
    job.placement.repo = args.repo;
    (job.access, job.allow) = (args.access, args.allow);
    (job.timeout, job.checkpoint) = (args.timeout, !args.no_checkpoint);

    context.catch_interrupts()?;
    let submitted =
        context.asking_for_trust(job.placement.repo.as_deref(), || service.submit(job.clone()))?;
    if !args.background || service.caller().cancel.check().is_err() {
        return follow(context, submitted);
    }
    announce(&submitted);
    match context.json {
        true => term::print_json(&[service.entry(&submitted.tree.id)?])?,
        false => term::print(service.handle(&submitted.tree.id, &submitted.tree.name))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn task(task: Option<String>, file: Option<PathBuf>) -> Result<String> {
    match (task, file) {
        (_, Some(path)) => File::open(&path)
            .at("read", &path)
            .and_then(|file| read_text(file, MOST_TASK_BYTES, &path.display().to_string()))
            .map_err(|error| match error.code {
                "io" => Error::usage("no-task", error.message),
                _ => error,
            }),
        (Some(task), _) if task != "-" => Ok(task),
        _ => read_text(io::stdin(), MOST_TASK_BYTES, "the task"),
    }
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

/// Shows the job until it ends. Printing has a thread of its own, because it can block for ever.
fn follow(context: &Context, submitted: Submitted) -> Result<ExitCode> {
    let service = &context.service;
    let (cancel, id) = (&service.caller().cancel, submitted.tree.id.clone());
    let has_ended = Arc::new(AtomicBool::new(false));
    let printer = thread::spawn({
        let (activity, has_ended) = (service.activity(&id)?, Arc::clone(&has_ended));
        move || {
            announce(&submitted);
            narrate(activity, &has_ended).unwrap_or_else(term::warn);
        }
    });

    let mut patience = Cancel::default();
    match cancel.poll(|| Ok::<_, Error>(service.has_ended(&id)?.then_some(()))) {
        Err(error) if error.code == "cancelled" => {
            service.request_stop(&id)?;
            cancel.reset();
            service.finish_stop(&id).unwrap_or_else(term::warn);
            patience = patience.within(READER_PATIENCE);
        }
        waited => waited.inspect(|()| cancel.reset())?,
    }
    has_ended.store(true, Ordering::Release);
    printer.thread().unpark();
    if patience.poll(|| Ok::<_, Error>(printer.is_finished().then_some(()))).is_err() {
        return Ok(ExitCode::FAILURE);
    }
    let answer_was_shown = io::stdout().is_terminal() && io::stderr().is_terminal();
    if answer_was_shown && !context.json {
        term::print("")?;
    }
    context.conclude(&[service.entry(&id)?], !answer_was_shown)
}

fn narrate(mut activity: ActivityReader, has_ended: &AtomicBool) -> Result<()> {
    let mut renderer = Renderer::default();
    loop {
        let is_last_look = has_ended.load(Ordering::Acquire);
        while let Some(line) = activity.next_activity()? {
            renderer.render(&line.what).narrate();
        }
        if is_last_look {
            return Ok(());
        }
        thread::park_timeout(Duration::from_millis(50));
    }
}

/// Parses one of `words` into the value that serde spells that way.
fn one_of<T>(words: impl IntoIterator<Item = &'static str>) -> impl TypedValueParser<Value = T>
where
    T: DeserializeOwned + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(words)
        .try_map(|word| T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(word)))
}
