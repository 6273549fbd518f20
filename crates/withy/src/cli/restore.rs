use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::{RestoreRequest, Result};
use withy_store::{Id, Name};
use withy_trees::{Exported, format_paths};

use super::Context;
use super::args::Target;
use crate::json;
use crate::term::{self, Text, removal};

/// Bring back a removed tree, rewind a live one, or fork one; print its path
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Use this snapshot; a live tree is rewound to it, after a snapshot of its current state
    #[arg(long, value_name = "ID")]
    snapshot: Option<Id>,
    /// Create a new tree with this name, and leave the original unchanged
    #[arg(long = "as", value_name = "NEW")]
    new_name: Option<Name>,
    /// Write the files to this new or empty directory instead of a tree; this needs no repository
    #[arg(long, value_name = "DIR", conflicts_with = "new_name")]
    to: Option<PathBuf>,
    /// Do not run the repository's .withy/setup.sh to rebuild dropped caches
    #[arg(long)]
    no_setup: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let original = args.target.resolve(context)?;
    context.catch_interrupts()?;
    if let Some(to) = &args.to {
        return export(context, service.export(&original, args.snapshot.as_ref(), to)?);
    }
    let request = RestoreRequest {
        snapshot: args.snapshot,
        fork_as: args.new_name,
        no_setup: args.no_setup,
        ..RestoreRequest::default()
    };
    let restore = || service.restore(&original, &request, |step| term::say(step));
    let restored = context.with_trust_prompt(Some(&original.source), restore)?;
    let tree = &restored.tree;
    match &restored.snapshot {
        Some(snapshot) => {
            term::say(format_args!("restored {} from the snapshot {snapshot}", tree.name))
        }
        None if tree.is_direct() => {
            term::say(format_args!("{} is on the list again; no file was changed", tree.name))
        }
        None => term::say(format_args!(
            "{} had changed after its snapshot, and is back from the trash",
            tree.name
        )),
    }
    if let Some(undo) = &restored.undo {
        term::say(undo);
        if service.caller().cwd.as_ref().is_some_and(|cwd| cwd.starts_with(&tree.path)) {
            term::say("your shell is still in the old directory; run `cd \"$PWD\"`");
        }
    }
    let mut text = Text::default();
    removal::dropped(&mut text, "without", &restored.lacking);
    text.eprint();
    term::tell(&restored.notes);
    if context.json {
        term::print_json(&service.entry(&tree.id)?)?;
    } else {
        term::print_path(&tree.path)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn export(context: &Context, exported: Exported) -> Result<ExitCode> {
    term::say(format_args!("wrote the snapshot {}", exported.snapshot.id));
    let mut text = Text::default();
    removal::dropped(&mut text, "without", &exported.snapshot.dropped);
    text.eprint();
    if !exported.missing.is_empty() {
        term::warn(format_args!(
            "it lacks {} that the tree never changed, which a clone of its repository has: {}",
            term::count(exported.missing.len(), "file"),
            format_paths(&exported.missing)
        ));
    }
    if context.json {
        term::print_json(&json::Exported::from(exported))?;
    } else {
        term::print_path(&exported.path)?;
    }
    Ok(ExitCode::SUCCESS)
}
