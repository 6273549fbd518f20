use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::json;
use withy_agents::Event;
use withy_jobs::{
    ActivityKind, Check, CheckCommand, CheckRequest, CheckState, Chosen, Chunk, Code, Error, Flag,
    LogReader, Pick, Result, Verb, hint,
};
use withy_os::Cancel;
use withy_store::TreeRecord;

use super::args::Attempts;
use super::exit::exit_code;
use super::{Context, error_json};
use crate::term::activity::Renderer;
use crate::term::{self, BOLD, DIM, PLAIN, Text, count};

const OUTPUT_POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long a blocked output stream may delay the exit after Ctrl-C.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

/// Run a test command in trees and record the result
///
/// Without a command or a preset, this repeats the job's own check, or else the tree's last one.
/// If a convoy has several attempts in a repository, name one as well, or use `--all`.
/// Exits with 0 only if every check passes.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    attempts: Attempts,
    /// For a convoy, check every attempt
    #[arg(long, conflicts_with = "best")]
    all: bool,
    /// Run the command of this `[checks.NAME]` in the config
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    preset: Option<String>,
    /// Fail a check that takes this long [default: the preset's, or 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Run at most this many at once [default: `[jobs] limit`]
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroUsize>,
    /// The command, which runs without a shell
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let pick = if args.all { Pick::AllBut(Vec::new()) } else { Pick::Sole };
    let chosen = args.attempts.choose(context, pick)?.chosen;
    if chosen.is_empty() {
        return Err(Error::failed(Code::NoAttempt, "no attempt is left to check")
            .hint(hint![Verb::Ls.with(Flag::All), " lists them"]));
    }
    let words: Vec<_> = args.command.iter().map(|word| word.as_os_str().into()).collect();
    let words = (!words.is_empty()).then_some(CheckCommand::Words(words));
    let request = CheckRequest {
        command: args.preset.map(CheckCommand::Preset).or(words),
        timeout: args.timeout,
        limit: args.limit,
    };

    context.catch_interrupts()?;
    let outcomes = match &chosen[..] {
        [Chosen { tree, .. }] => {
            let tree = tree.as_ref().map_err(Error::clone)?;
            let check =
                context.with_trust_prompt(Some(&tree.source), || one(context, tree, &request))?;
            let mut text = Text::default();
            term::check::result(text.put(BOLD, &tree.name).put(PLAIN, ": "), &check, false);
            context.print_unless_json(&text)?;
            vec![Ok(check)]
        }
        _ => many(context, &chosen, &request),
    };
    service.cancel().reset();
    if context.json {
        let result = |(one, outcome): (&Chosen, &Result<Check>)| {
            let tree = outcome.clone().and(one.tree.clone());
            let entry = tree.and_then(|tree| service.entry(&tree.id));
            let mut result = entry.map_or_else(|error| error_json(&error), |entry| json!(entry));
            result["id"] = json!(one.tree.as_ref().ok().map(|tree| &tree.id));
            result["repo"] = json!(one.repo.display().to_string());
            result
        };
        let results: Vec<_> = chosen.iter().zip(&outcomes).map(result).collect();
        match term::print_json(&results) {
            Err(error) if error.code != Code::ClosedPipe => return Err(error),
            _ => {}
        }
    }
    Ok(match outcomes.iter().find_map(|outcome| outcome.as_ref().err()) {
        _ if !outcomes.iter().flatten().all(has_passed) => ExitCode::FAILURE,
        error => error.map_or(ExitCode::SUCCESS, exit_code),
    })
}

/// Checks several trees concurrently, and reports each result with its repository.
fn many(context: &Context, chosen: &[Chosen], request: &CheckRequest) -> Vec<Result<Check>> {
    let mut trees = Vec::new();
    for Chosen { repo, tree, .. } in chosen {
        match tree.clone() {
            Ok(tree) => trees.push(tree),
            Err(error) => term::report(&error.during(repo.display())),
        }
    }
    if !trees.is_empty() {
        term::say(format_args!("checking {}", count(trees.len(), "tree")));
    }
    let outcomes = context.service.check_all(&trees, request, |tree, outcome| {
        let name = &tree.name;
        let source = tree.source.display();
        match outcome {
            Ok(check) => {
                let mut text = Text::default();
                term::check::result(
                    text.put(BOLD, name).put(DIM, format_args!(" in {source}: ")),
                    check,
                    true,
                );
                context.print_unless_json(&text).unwrap_or_else(term::warn);
            }
            Err(error) if error.code == Code::Cancelled => {}
            Err(error) => {
                term::report(&error.clone().during(format_args!("{name} in {source}")));
            }
        }
    });
    let passed = outcomes.iter().flatten().filter(|check| has_passed(check)).count();
    term::say(format_args!("{passed} of {} passed", count(chosen.len(), "tree")));
    let mut outcomes = outcomes.into_iter();
    chosen
        .iter()
        .filter_map(|one| {
            one.tree.clone().map_or_else(|error| Some(Err(error)), |_| outcomes.next())
        })
        .collect()
}

/// Checks one tree and streams its output. Printing has its own thread, because it can block forever.
fn one(context: &Context, tree: &TreeRecord, request: &CheckRequest) -> Result<Check> {
    let (is_running, has_ended) = mpsc::channel();
    let mut printer = None;
    let checked = context.service.check(tree, request, |check, output| {
        let line = format!("checking {}: {}", tree.name, check.command);
        printer = Some(thread::spawn(move || {
            term::say(line);
            stream_output(output, &has_ended).unwrap_or_else(term::warn);
        }));
    });
    drop(is_running);
    let is_done = || Ok::<_, Error>(printer.iter().all(|it| it.is_finished()).then_some(()));
    if context.service.cancel().poll(is_done).is_err() {
        let _ = Cancel::default().within(OUTPUT_TIMEOUT).poll(is_done);
    }
    checked
}

/// Prints `output` as it grows, until the sender of `has_ended` is dropped.
fn stream_output(mut output: LogReader, has_ended: &mpsc::Receiver<()>) -> Result<()> {
    let mut renderer = Renderer::default();
    loop {
        let is_last_poll =
            has_ended.recv_timeout(OUTPUT_POLL_INTERVAL) != Err(RecvTimeoutError::Timeout);
        while let Some(chunk) = output.next_chunk()? {
            let what = match chunk {
                Chunk::Bytes(bytes) => ActivityKind::Agent(Event::Output {
                    text: String::from_utf8_lossy(&bytes).into(),
                }),
                Chunk::Gap => ActivityKind::Withy(term::LOG_GAP.into()),
            };
            renderer.render(&what).eprint();
        }
        if is_last_poll {
            renderer.end_line().eprint();
            return Ok(());
        }
    }
}

fn has_passed(check: &Check) -> bool {
    check.state == CheckState::Passed
}
