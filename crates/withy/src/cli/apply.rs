use std::process::ExitCode;

use withy_jobs::{ApplyMode, ApplyRequest, ApplyResponse, Pick, Result, UndoRequest};
use withy_store::TreeRecord;

use super::Context;
use super::args::{Attempts, Paths};
use super::editor::with_message;
use crate::term::{self, PLAIN, Text, summary};

/// Apply the changes of trees, or of a convoy, to their source checkouts
///
/// The changes are merged with the source's current state, and are applied completely or not at all.
/// Applying again brings only what is new. A failure in one repository does not stop the others.
#[derive(Debug, clap::Args)]
#[command(group = clap::ArgGroup::new("commits"))]
pub(super) struct Args {
    #[command(flatten)]
    attempts: Attempts,
    /// Commit the changes as one commit, running your hooks
    #[arg(long, group = "commits")]
    commit: bool,
    /// Merge the agent's own commits, running your hooks
    #[arg(long, group = "commits")]
    merge: bool,
    /// The commit message [default: the agent's, or a description of the change]
    #[arg(short, long, value_name = "TEXT", requires = "commits")]
    message: Option<String>,
    /// Edit each commit message first
    #[arg(short, long, requires = "commits")]
    edit: bool,
    #[command(flatten)]
    paths: Paths,
    /// Apply a tree even if its check has failed
    #[arg(long)]
    anyway: bool,
    /// Undo the last apply, unless its files have changed since
    #[arg(long, conflicts_with_all = ["commits", "message", "edit", "best", "anyway", "paths"])]
    undo: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let mut selection =
        args.attempts.choose(context, if args.undo { Pick::Applied } else { Pick::Sole })?;
    context.catch_interrupts()?;
    if args.undo {
        // Applies are undone in reverse, so that the same command line undoes them.
        selection.chosen.reverse();
    }
    let (true, [only]) = (selection.is_single, &selection.chosen[..]) else {
        return context.for_each_chosen(selection, |tree| apply(context, &args, tree, false));
    };
    let result = apply(context, &args, &only.tree.clone()?, true)?;
    if context.json {
        term::print_json(&result)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn apply(
    context: &Context,
    args: &Args,
    tree: &TreeRecord,
    is_single: bool,
) -> Result<ApplyResponse> {
    let service = &context.service;
    let applied = if args.undo {
        service.undo(tree, &UndoRequest::default())?
    } else {
        let paths = args.paths.filter(context);
        let draft = match &args.message {
            None if args.edit => Some(service.commit_message_for(tree, &paths)?),
            given => given.clone(),
        };
        with_message(context, tree, draft, args.edit, |message| {
            let mode = if args.commit {
                ApplyMode::Commit(message)
            } else if args.merge {
                ApplyMode::Merge(message)
            } else {
                ApplyMode::Uncommitted
            };
            let request = ApplyRequest {
                mode,
                paths,
                anyway: args.anyway,
                warn_if_partial: !is_single,
                ..ApplyRequest::default()
            };
            service.apply(tree, &request)
        })?
    };
    applied.notes.iter().for_each(term::warn);
    let stat = &applied.diffstat;

    let name = &tree.name;
    let source = tree.source.display();
    let mut text = Text::default();
    text.line(
        PLAIN,
        match (stat, &applied.commit) {
            (None, _) if is_single => format!("{name} has nothing new to apply."),
            (None, _) => format!("{name} has nothing new to apply to {source}."),
            _ if args.undo => format!("Took {name} back out of {source}."),
            (_, Some(commit)) => {
                format!("Applied {name} to {source} as the commit {}.", commit.short())
            }
            (_, None) => format!("Applied {name} to {source} as uncommitted changes."),
        },
    );
    stat.iter().for_each(|stat| summary::diffstat(&mut text, stat));
    context.print_unless_json(&text)?;
    if stat.is_some() && !args.undo && is_single && !context.json {
        let handle = service.handle(&tree.id);
        term::say(format_args!("`withy apply {handle} --undo` takes it back"));
    }
    Ok(applied)
}
