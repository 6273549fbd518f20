use std::process::ExitCode;

use bytesize::ByteSize;
use withy_jobs::{Code, Result};
use withy_store::TreeRecord;
use withy_trees::{Snapshot, Trees};

use super::Context;
use crate::json;
use crate::term::summary::local_time;
use crate::term::table::table;
use crate::term::{self, BOLD, DIM, PLAIN, Text};

const HEADINGS: &[&str] = &["SNAPSHOT", "TREE", "TAKEN", "FOR", "HEAD", "FILES", "SIZE", "EXPIRES"];

/// List snapshots, oldest first
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The tree's name or id [default: the current tree, or else all]
    name: Option<String>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let trees = context.service.trees();
    let records = match context.service.resolve(args.name.as_deref()) {
        Err(error) if error.code == Code::NoName => trees.store().trees()?,
        record => vec![record?],
    };
    let (mut timeline, mut code) = (Vec::new(), ExitCode::SUCCESS);
    for record in &records {
        let (snapshots, errors) = trees.readable_snapshots(&record.id)?;
        timeline.extend(snapshots.into_iter().map(|snapshot| (record, snapshot)));
        for error in errors {
            term::report(&error);
            code = ExitCode::FAILURE;
        }
    }
    timeline.sort_by_key(|(_, snapshot)| snapshot.created_at);

    if context.json {
        term::print_json(
            &timeline
                .iter()
                .map(|(tree, snapshot)| json::Snapshot::new(&context.service, tree, snapshot))
                .collect::<Vec<_>>(),
        )?;
    } else if timeline.is_empty() {
        term::say("there are no snapshots; take one with `withy snapshot NAME`");
    } else {
        let row = |(tree, snapshot): &(&TreeRecord, Snapshot)| {
            vec![
                (BOLD, snapshot.id.to_string()),
                (PLAIN, tree.name.to_string()),
                (PLAIN, local_time(snapshot.created_at)),
                (PLAIN, snapshot.reason.as_str().into()),
                (DIM, snapshot.head.as_ref().map_or("", |head| head.short()).into()),
                (PLAIN, snapshot.files.to_string()),
                (PLAIN, ByteSize(snapshot.bytes).to_string()),
                (DIM, expiry(trees, tree, snapshot)),
            ]
        };
        let mut text = Text::default();
        table(&mut text, HEADINGS, timeline.iter().map(row).collect());
        text.print()?;
    }
    Ok(code)
}

fn expiry(trees: &Trees, tree: &TreeRecord, snapshot: &Snapshot) -> String {
    let from = local_time(trees.expiry(snapshot));
    if tree.held && !tree.state.is_gone() {
        "held".into()
    } else if snapshot.reason.is_automatic() {
        format!("{from}, or kept while it is the only copy")
    } else {
        from
    }
}
