use std::process::ExitCode;

use bytesize::ByteSize;
use withy_jobs::{Code, Result, SnapshotEntry, SnapshotList};

use super::Context;

use crate::term::summary::local_time;
use crate::term::table::{Cell, table};
use crate::term::{self, BOLD, DIM, PLAIN, Text};

const HEADINGS: &[&str] = &["SNAPSHOT", "TREE", "TAKEN", "FOR", "HEAD", "FILES", "SIZE", "EXPIRES"];

/// List snapshots, oldest first
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The tree's name or id [default: the current tree, or else all]
    name: Option<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let tree = match context.service.resolve(args.name.as_deref()) {
        Err(error) if error.code == Code::NoName => None,
        tree => Some(tree?),
    };
    let SnapshotList { snapshots, errors, .. } = context.service.snapshots(tree.as_ref())?;
    errors.iter().for_each(term::report);
    if context.json {
        term::print_json(&snapshots)?;
    } else if snapshots.is_empty() {
        term::say("there are no snapshots; take one with `withy snapshot NAME`");
    } else {
        let mut text = Text::default();
        table(&mut text, HEADINGS, snapshots.iter().map(row).collect());
        text.print()?;
    }
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn row(snapshot: &SnapshotEntry) -> Vec<Cell> {
    vec![
        (BOLD, snapshot.id.to_string()),
        (PLAIN, snapshot.name.to_string()),
        (PLAIN, local_time(snapshot.created_at)),
        (PLAIN, snapshot.reason.as_str().into()),
        (DIM, snapshot.head.as_ref().map_or("", |head| head.short()).into()),
        (PLAIN, snapshot.files.to_string()),
        (PLAIN, ByteSize(snapshot.bytes).to_string()),
        (DIM, expiry(snapshot)),
    ]
}

fn expiry(snapshot: &SnapshotEntry) -> String {
    let from = local_time(snapshot.expires_at);
    if snapshot.is_held {
        "held".into()
    } else if snapshot.reason.is_automatic() {
        format!("{from}, or kept while it is the only copy")
    } else {
        from
    }
}
