use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::json;
use withy_agents::Event;
use withy_jobs::{Check, CheckCommand, CheckState, Chunk, Error, Happening, LogReader, Result};
use withy_store::TreeRecord;

use super::{Context, error_json, exit_code};
use crate::term::activity::Renderer;
use crate::term::{self, BOLD, DIM, PLAIN, Text, count};

const NARRATION_PAUSE: Duration = Duration::from_millis(50);
/// After Ctrl-C, how long output that nobody reads may hold up the exit.
const READER_PATIENCE: Duration = Duration::from_secs(1);

/// Run a check in trees, and record what it says about their content
///
/// Without a command or a preset, it repeats the job's own check, or else the tree's last one.
/// Exits with 0 only if all of them pass.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Trees, or convoys [default: the tree that you are in]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Run the command of this `[checks.NAME]` in the config
    #[arg(long, value_name = "NAME", conflicts_with = "command")]
    preset: Option<String>,
    /// Fail a check that takes this long [default: the preset's, or 30m]
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// Run without a shell
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let (service, cancel) = (&context.service, &context.service.caller().cancel);
    let trees = service.resolve_all(&args.names)?;
    let words = (!args.command.is_empty()).then_some(CheckCommand::Words(args.command));
    let command = args.preset.map(CheckCommand::Preset).or(words);
    let is_alone = trees.len() == 1;
    context.catch_interrupts()?;

    let (mut results, mut passed, mut first_error) = (Vec::new(), 0, None);
    for tree in &trees {
        let checked = context.asking_for_trust(Some(&tree.source), || {
            check(context, tree, command.as_ref(), args.timeout, is_alone)
        });
        let is_interrupted = cancel.check().is_err();
        if is_interrupted {
            cancel.reset();
        }
        match checked {
            Ok(check) => {
                passed += usize::from(check.state == CheckState::Passed);
                context.print_unless_json(&describe(tree, &check, is_alone))?;
                if context.json {
                    results.push(json!(service.entry(&tree.id)?));
                }
            }
            Err(error) if is_alone => return Err(error),
            Err(error) => {
                let error = error.during(heading(tree));
                term::report(&error);
                first_error.get_or_insert(exit_code(&error));
                results.push(error_json(&error));
            }
        }
        if is_interrupted {
            break;
        }
    }
    if !is_alone {
        term::say(format_args!("{passed} of {} passed", count(trees.len(), "tree")));
    }
    match if context.json { term::print_json(&results) } else { Ok(()) } {
        Err(error) if error.code != term::CLOSED_PIPE => Err(error),
        _ if passed == trees.len() => Ok(ExitCode::SUCCESS),
        _ => Ok(first_error.unwrap_or(ExitCode::FAILURE)),
    }
}

/// Checks one tree. Printing has a thread of its own, because it can block for ever.
fn check(
    context: &Context,
    tree: &TreeRecord,
    command: Option<&CheckCommand>,
    timeout: Option<Duration>,
    with_output: bool,
) -> Result<Check> {
    let ((is_running, has_ended), mut printer) = (mpsc::channel(), None);
    let checked = context.service.check(tree, command, timeout, |check, output| {
        let line = format!("checking {}: {}", tree.name, check.command);
        printer = Some(thread::spawn(move || {
            term::say(line);
            if with_output {
                narrate(output, &has_ended).unwrap_or_else(term::warn);
            }
        }));
    });
    drop(is_running);
    let is_done = || Ok::<_, Error>(printer.iter().all(|it| it.is_finished()).then_some(()));
    if context.service.caller().cancel.poll(is_done).is_err() {
        let _ = withy_os::Cancel::default().within(READER_PATIENCE).poll(is_done);
    }
    checked
}

/// Shows `output` as it grows, until the sender of `has_ended` is dropped.
fn narrate(mut output: LogReader, has_ended: &mpsc::Receiver<()>) -> Result<()> {
    let mut renderer = Renderer::default();
    loop {
        let is_last_look =
            has_ended.recv_timeout(NARRATION_PAUSE) != Err(RecvTimeoutError::Timeout);
        while let Some(chunk) = output.next_chunk()? {
            let what = match chunk {
                Chunk::Bytes(bytes) => {
                    Happening::Agent(Event::Output { text: String::from_utf8_lossy(&bytes).into() })
                }
                Chunk::Gap => Happening::Withy("output is left out here, to bound the log".into()),
            };
            renderer.render(&what).narrate();
        }
        if is_last_look {
            renderer.end_line().narrate();
            return Ok(());
        }
    }
}

fn describe(tree: &TreeRecord, check: &Check, is_alone: bool) -> Text {
    let mut text = Text::default();
    text.put(BOLD, &tree.name);
    if !is_alone {
        text.put(DIM, format_args!(" in {}", tree.source.display()));
    }
    term::check::result(text.put(PLAIN, ": "), check, !is_alone);
    text
}

fn heading(tree: &TreeRecord) -> String {
    format!("{} in {}", tree.name, tree.source.display())
}
