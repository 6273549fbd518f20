use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::Duration;

use withy_agents::Stream;
use withy_jobs::{Activity, Chunk, LogReader, Result, Service};
use withy_os::Cancel;
use withy_store::Id;

use super::Context;
use super::args::Target;
use crate::term::activity::Renderer;
use crate::term::{self, sanitize};

const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Show what a job did
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Keep printing until the job has ended
    #[arg(short, long)]
    follow: bool,
    /// Print the agent's standard output and error, unchanged unless they go to a terminal
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    /// Print the output of the tree's last check instead; with `-f`, until the check has ended
    #[arg(long, conflicts_with_all = ["json", "raw"])]
    check: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let tree = args.target.resolve(context)?;
    let id = tree.id.clone();
    if args.check {
        let mut output = service.check_output(&tree)?;
        let is_done = || Ok(!args.follow || !service.is_being_checked(&id)?);
        repeat(service, &id, is_done, || copy(&mut output, io::stdout()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let is_done = || Ok(!args.follow || service.has_ended(&id)?);
    if args.raw {
        let (mut stdout, mut stderr) =
            (service.raw_log(&id, Stream::Stdout)?, service.raw_log(&id, Stream::Stderr)?);
        repeat(service, &id, is_done, || {
            copy(&mut stdout, io::stdout())?;
            copy(&mut stderr, io::stderr())
        })?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut activity = service.activity(&id)?;
    let mut renderer = Renderer::default();
    let mut print = |line: Activity| {
        if context.json {
            term::print_json_line(&line)
        } else {
            renderer.render(&line.what).print()
        }
    };
    repeat(service, &id, is_done, || {
        while let Some(line) = activity.next_activity()? {
            print(line)?;
        }
        Ok(())
    })?;
    service.cause(&id)?.into_iter().try_for_each(print)?;
    Ok(ExitCode::SUCCESS)
}

/// Follows the tree `id`: calls `catch_up` repeatedly, and once more after `is_done` returns true.
fn repeat(
    service: &Service,
    id: &Id,
    is_done: impl Fn() -> Result<bool>,
    mut catch_up: impl FnMut() -> Result<()>,
) -> Result<()> {
    service.follow().only([id]).with_max_pause(POLL_INTERVAL).wait(&Cancel::default(), |update| {
        let is_last_poll = !update.is_quiet() && is_done()?;
        catch_up()?;
        Ok(is_last_poll.then_some(()))
    })
}

fn copy(log: &mut LogReader, mut sink: impl Write + IsTerminal) -> Result<()> {
    while let Some(chunk) = log.next_chunk()? {
        match chunk {
            Chunk::Bytes(bytes) if sink.is_terminal() => {
                term::written(
                    sink.write_all(sanitize(&String::from_utf8_lossy(&bytes)).as_bytes()),
                )?;
            }
            Chunk::Bytes(bytes) => term::written(sink.write_all(&bytes))?,
            Chunk::Gap => term::say(term::LOG_GAP),
        }
    }
    term::written(sink.flush())
}
