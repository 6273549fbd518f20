use std::fmt::Display;
use std::process::ExitCode;

use withy_jobs::{Entry, Recorded, Result, Turn};
use withy_store::Event;

use super::Context;
use super::args::Target;
use crate::term::summary::{self, duration, local_time, usage_text};
use crate::term::{self, DIM, PLAIN, Text, WARNING};

/// Show a tree and its job, or summarize a convoy
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Print only what is stored, without checking or changing anything
    #[arg(long)]
    pub(super) recorded: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let name = if args.recorded { None } else { args.target.name.as_deref() };
    if let Some(id) = name.map(|name| service.convoy_id(name)).transpose()?.flatten() {
        let convoy = service.convoy(&id)?;
        let mut text = Text::default();
        field(&mut text, "task", &convoy.task);
        if context.json {
            term::print_json(&convoy)?;
        } else {
            text.line(PLAIN, "").append(&term::convoy::summary(&convoy)).print()?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let tree = args.target.resolve(context)?;
    match (args.recorded, context.json) {
        (true, true) => term::print_json(&service.recorded(tree)?)?,
        (true, false) => describe_recorded(&service.recorded(tree)?).print()?,
        (false, true) => term::print_json(&service.entry(&tree.id)?)?,
        (false, false) => {
            let entry = service.entry(&tree.id)?;
            let mut text = Text::default();
            describe(&mut text, &entry, &service.events(&tree.id)?);
            if entry.job.is_some() {
                summary::result(text.line(PLAIN, ""), &entry, &service.handle(&tree.id), true);
            } else {
                summary::blockers(&mut text, &entry);
                if let Some(stat) = entry.diffstat.as_ref().filter(|stat| stat.files_changed > 0) {
                    summary::diffstat(text.line(PLAIN, ""), stat);
                }
                if let Some(check) = &entry.check {
                    term::check::result(text.line(PLAIN, ""), check, true);
                }
            }
            if let Some(land) = &entry.land {
                term::land::result(text.line(PLAIN, ""), land);
            }
            text.print()?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn describe_recorded(Recorded { entry, runner_alive, events, .. }: &Recorded) -> Text {
    let mut text = Text::default();
    describe(text.line(WARNING, "As recorded, and unchecked:"), entry, events);
    if let Some(check) = &entry.check {
        field(&mut text, "check", format_args!("{}: {}", check.state.as_str(), check.command));
    }
    if let Some(job) = &entry.job {
        field(&mut text, "status", job.status.as_str());
        for (label, time) in [("started", job.started_at), ("ended", job.ended_at)] {
            field(&mut text, label, time.map_or("not yet".into(), local_time));
        }
        field(&mut text, "runner", if *runner_alive { "alive" } else { "not running" });
    }
    text
}

fn describe(text: &mut Text, entry: &Entry, events: &[Event]) {
    field(text, "name", &entry.name);
    field(text, "id", &entry.id);
    field(text, "repo", entry.repo.display());
    field(text, "path", entry.path.display());
    if entry.path != entry.repo {
        field(text, "branch", entry.branch.as_deref().unwrap_or("none (detached)"));
    }
    field(text, "base", entry.base.as_ref().map_or("none", |base| base.as_str()));
    field(text, "target", entry.target.as_deref().unwrap_or("none (it follows the source's HEAD)"));
    if let Some(port) = entry.port {
        field(text, "ports", format_args!("{port} to {}", port + 9));
    }
    let held = if entry.held { ", held" } else { "" };
    let until = entry.restorable_until.map(|until| {
        if until > jiff::Timestamp::now() {
            format!(", restorable until {}", local_time(until))
        } else {
            ", restorable; `withy gc` says for how long".into()
        }
    });
    field(text, "tree", format_args!("{}{held}{}", entry.tree.as_str(), until.unwrap_or_default()));
    field(text, "changes", entry.changes_of_work().as_str());
    entry.landed_as.iter().for_each(|commit| field(text, "landed", format_args!("as {commit}")));
    entry.kept.iter().for_each(|kept| field(text, "kept", &kept.description));
    field(text, "created", local_time(entry.created_at));
    field(text, "used", local_time(entry.used_at));
    for Event { at, kind, text: what, .. } in events {
        field(text, "event", format_args!("{} {}: {what}", local_time(*at), kind.as_str()));
    }
    if let Some(job) = &entry.job {
        field(text, "agent", &job.agent);
        if let (Some(host), Some(remote)) = (&job.host, &job.remote) {
            let place = remote.path.as_ref().map(|path| format!(", in {path}")).unwrap_or_default();
            field(text, "host", format_args!("{host}, as {}{place}", remote.id));
        }
        field(text, "convoy", &job.convoy);
        field(text, "task", &job.task);
        job.commit_message.iter().for_each(|message| field(text, "message", message));
        if let Some(command) = job
            .open_command
            .as_ref()
            .and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok())
        {
            field(text, "open", format_args!("withy exec {} -- {command}", entry.id));
        }
        // The result already has the figures of a single turn.
        if job.turns.len() > 1 {
            field(
                text,
                "turns",
                job.turns.iter().map(describe_turn).collect::<Vec<_>>().join("\n"),
            );
        }
    }
}

fn describe_turn(turn: &Turn) -> String {
    let start = local_time(turn.started_at);
    let time = duration(turn.seconds);
    let used = turn.usage.filter(|usage| !usage.is_empty());
    let used = used.map(|usage| format!(", {}", usage_text(usage))).unwrap_or_default();
    format!("{}. {start} {} ({time}{used})", turn.number, turn.status.as_str())
}

fn field(text: &mut Text, label: &str, value: impl Display) {
    let value = term::sanitize(&value.to_string()).trim_end().replace('\n', &format!("\n{:9}", ""));
    text.put(DIM, format_args!("{label:9}")).line(PLAIN, value);
}
