use std::process::ExitCode;

use bytesize::ByteSize;
use jiff::Timestamp;
use withy_jobs::{Entry, LandOutcome, ListRequest, Result};
use withy_store::TreeState;
use withy_trees::Changes;

use super::Context;
use crate::term::summary::{elapsed, status_style};
use crate::term::table::{Cell, table};
use crate::term::{self, BOLD, DIM, GOOD, PLAIN, Text, WARNING};

const HEADINGS: &[&str] = &[
    "NAME", "ID", "AGENT", "HOST", "JOB", "CHANGES", "CHECK", "TARGET", "TREE", "SIZE", "USED",
    "REPO",
];

/// List trees and their jobs
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Include removed and closed trees
    #[arg(short, long)]
    all: bool,
    /// Measure each tree's disk use
    #[arg(short, long)]
    size: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let request = ListRequest { all: args.all, with_size: args.size, ..ListRequest::default() };
    let entries = context.service.list(&request)?;
    if context.json {
        term::print_json(&entries)?;
    } else if entries.is_empty() {
        term::say("there are no trees; make one with `withy run TASK` or `withy new`");
    } else {
        let mut text = Text::default();
        table(&mut text, HEADINGS, entries.iter().map(row).collect());
        text.print()?;
    }
    if entries.iter().any(|entry| entry.tree == TreeState::Missing) {
        term::warn("some trees are missing; `withy doctor` says why, and what brings them back");
    }
    context.warn_if_stranded()?;
    Ok(ExitCode::SUCCESS)
}

fn row(entry: &Entry) -> Vec<Cell> {
    let job = entry.job.as_ref();
    vec![
        (BOLD, entry.name.to_string()),
        (DIM, entry.id.to_string()),
        (PLAIN, job.map_or("", |job| &job.agent).into()),
        (PLAIN, job.and_then(|job| job.host.clone()).unwrap_or_default()),
        job.map_or((PLAIN, String::new()), |job| {
            (status_style(job.status), job.status.as_str().into())
        }),
        match (&entry.landed_as, entry.land.as_ref().map(|land| land.outcome)) {
            (Some(commit), _) => (GOOD, format!("landed as {}", commit.short())),
            (_, Some(LandOutcome::Queued)) => (PLAIN, "landing".into()),
            (_, Some(LandOutcome::LeftOut)) => (WARNING, "left out".into()),
            _ => changes(entry),
        },
        term::check::cell(entry.check.as_ref()),
        (DIM, entry.target.clone().unwrap_or_default()),
        (
            if entry.tree == TreeState::Ready { DIM } else { WARNING },
            format!("{}{}", entry.tree.as_str(), if entry.held { ", held" } else { "" }),
        ),
        (PLAIN, entry.disk_bytes.map(|bytes| ByteSize(bytes).to_string()).unwrap_or_default()),
        (DIM, format!("{} ago", elapsed(entry.used_at, Timestamp::now()))),
        (DIM, entry.repo.display().to_string()),
    ]
}

fn changes(entry: &Entry) -> Cell {
    match &entry.diffstat {
        Some(stat) if stat.files_changed == 0 => (DIM, Changes::Unchanged.as_str().into()),
        Some(stat) => (PLAIN, term::summary::size(stat)),
        None if entry.changes == Changes::Changed => (PLAIN, entry.changes.as_str().into()),
        None => (DIM, entry.changes.as_str().into()),
    }
}
