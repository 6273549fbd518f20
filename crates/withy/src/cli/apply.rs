use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{ApplyMode, Diffstat, Result};

use super::Context;
use super::shared::Target;
use crate::term::{self, PLAIN, Text, summary};

/// Bring a tree's changes into its source
///
/// They are merged with whatever the source has become, and arrive whole or not at all. Applying
/// again brings only what is new.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("commits"))]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Make one commit of them, with your hooks
    #[arg(long, group = "commits")]
    commit: bool,
    /// Merge the tree's history, with your hooks
    #[arg(long, group = "commits")]
    merge: bool,
    /// The commit's message [default: made from the task]
    #[arg(short, long, value_name = "TEXT", requires = "commits")]
    message: Option<String>,
    /// Take the last apply back, unless its files have changed since
    #[arg(long, conflicts_with_all = ["commits", "message"])]
    undo: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let tree = args.target.resolve(context)?;
    context.catch_interrupts()?;
    let (landing, notes) = if args.undo {
        (Some(service.undo_apply(&tree)?), Vec::new())
    } else {
        let applied = service.apply(
            &tree,
            match (args.commit, args.merge) {
                (true, _) => ApplyMode::Commit(args.message),
                (_, true) => ApplyMode::Merge(args.message),
                _ => ApplyMode::Uncommitted,
            },
        )?;
        (applied.landing, applied.notes)
    };
    let notes =
        [notes, landing.as_ref().map(|landing| landing.notes.clone()).unwrap_or_default()].concat();
    notes.iter().for_each(term::warn);
    let (commit, stat) =
        landing.map(|landing| (landing.commit, Diffstat::new(landing.files))).unzip();
    let commit = commit.flatten();
    if context.json {
        term::print_json(
            &json!({ "id": tree.id, "commit": commit, "diffstat": stat, "notes": notes }),
        )?;
        return Ok(ExitCode::SUCCESS);
    }

    let (name, source) = (&tree.name, tree.source.display());
    let mut text = Text::default();
    text.line(
        PLAIN,
        match (&stat, &commit) {
            (None, _) => format!("{name} has nothing new to apply."),
            _ if args.undo => format!("Took {name} back out of {source}."),
            (_, Some(commit)) => {
                format!("Applied {name} to {source} as the commit {}.", commit.short())
            }
            (_, None) => format!("Applied {name} to {source} as uncommitted changes."),
        },
    );
    stat.iter().for_each(|stat| summary::diffstat(&mut text, stat));
    text.print()?;
    if stat.is_some() && !args.undo {
        let handle = service.handle(&tree.id, name);
        term::say(format_args!("`withy apply {handle} --undo` takes it back"));
    }
    Ok(ExitCode::SUCCESS)
}
