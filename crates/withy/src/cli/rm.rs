use std::process::ExitCode;

use serde_json::{Value, json};
use withy_jobs::{Code, Error, RemovalPreview, RemoveRequest, Result};
use withy_os::Cancel;
use withy_store::TreeRecord;

use super::{Context, close};
use crate::term::{self, BOLD, PLAIN, Text, WARNING, removal};

/// Remove trees, so that `withy restore` can bring them back exactly
///
/// Everything is saved first, including ignored files. Only caches are dropped, and they are listed.
/// The branch is kept. For a direct job, only its record is removed; your checkout is not changed.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,
    /// Remove every tree that `withy ls` lists, unless it is held
    #[arg(long, conflicts_with_all = ["names", "force", "drop_ignored"])]
    all: bool,
    /// Remove this repository's trees whose work has landed, and their branches, unless they are held
    #[arg(long, conflicts_with_all = ["names", "all", "force"])]
    landed: bool,
}

// The options that `rm` and `discard` share.
#[derive(Debug, clap::Args)]
pub(super) struct Options {
    /// Trees or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    pub(super) names: Vec<String>,
    /// Only report what would be saved, dropped and freed
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Delete the ignored files instead of saving them
    #[arg(long)]
    drop_ignored: bool,
    /// Remove the tree even if its snapshot fails, it is missing, or an interrupted operation on it cannot
    /// be recovered; on a terminal, this asks first. Also abandons a job whose host is unreachable
    #[arg(long)]
    force: bool,
}

pub(super) fn run(context: &Context, Args { options, all, landed }: Args) -> Result<ExitCode> {
    let service = &context.service;
    let (trees, request) = if landed {
        (service.landed_trees(None)?, RemoveRequest::landed())
    } else if all {
        (service.trees_not_held()?, RemoveRequest::default())
    } else {
        (service.resolve_all(&options.names)?, RemoveRequest::default())
    };
    if trees.is_empty() {
        term::say("there is nothing to remove");
    }
    options.catch_interrupts(context)?;
    context.for_each(&trees, |tree| options.remove(context, tree, request.clone()))
}

impl Options {
    /// With `--force`, Ctrl-C must be able to end a prompt. The next command then recovers the tree.
    pub(super) fn catch_interrupts(&self, context: &Context) -> Result<()> {
        if self.force { Ok(()) } else { context.catch_interrupts() }
    }

    /// Removes or discards one tree, or previews that. Prints the outcome, and returns it as JSON.
    pub(super) fn remove(
        &self,
        context: &Context,
        tree: &TreeRecord,
        request: RemoveRequest<'_>,
    ) -> Result<Value> {
        let confirm = |error: &Error| confirm_force(tree, error);
        let request = RemoveRequest {
            drop_ignored: self.drop_ignored,
            force: self.force.then_some(&confirm),
            ..request
        };
        if context.service.would_close(tree, &request) {
            term::say(format_args!(
                "closing {} instead, because `[close] enabled` is set",
                tree.name
            ));
        }
        if self.dry_run {
            preview(context, tree, &request)
        } else {
            remove(context, tree, &request)
        }
    }
}

fn preview(context: &Context, tree: &TreeRecord, request: &RemoveRequest<'_>) -> Result<Value> {
    let RemovalPreview { removal: preview, publication, refusal, .. } =
        context.service.preview_removal(tree, request)?;
    if context.service.would_close(tree, request) {
        return refusal.map_or_else(
            || close::print_preview(context, tree, &publication.unwrap_or_default()),
            Err,
        );
    }
    let mut text = Text::default();
    text.line(BOLD, format_args!("Removing {}:", tree.name));
    if tree.is_direct() {
        let source = tree.source.display();
        text.line(PLAIN, format_args!("Only its record would go; {source} stays as it is."));
    } else {
        removal::preview(&mut text, &preview, ["would save", "would drop", "would free"]);
    }
    if request.discard
        && let Some(branch) = &tree.branch
    {
        text.line(PLAIN, format_args!("The branch {branch} would be deleted."));
    }
    context.print_unless_json(&text)?;
    refusal.map_or_else(|| Ok(json!({ "id": tree.id, "name": tree.name, "removal": preview })), Err)
}

fn remove(context: &Context, tree: &TreeRecord, request: &RemoveRequest<'_>) -> Result<Value> {
    let removed = context.service.remove(tree, request)?;
    if removed.publication.is_some() {
        return close::print_closed(context, &removed);
    }
    let mut text = Text::default();
    text.line(BOLD, format_args!("Removed {}.", tree.name));
    if tree.is_direct() {
        let source = tree.source.display();
        text.line(PLAIN, format_args!("That is only its record; {source} stays as it is."));
    }
    if removed.removal.freed_bytes > 0 {
        removal::preview(&mut text, &removed.removal, ["saved", "dropped", "freed"]);
    }
    if let Some(branch) = &tree.branch {
        if removed.deleted_branch {
            text.line(PLAIN, format_args!("The branch {branch} is deleted."));
        } else if request.discard {
            let why = "it is in use, or no snapshot has it as it is";
            text.line(WARNING, format_args!("The branch {branch} was left alone: {why}."));
        }
    }
    match removed.snapshot_expiry {
        Some(until) => removal::restorable(&mut text, &context.service.handle(&tree.id), until),
        None => _ = text.line(WARNING, "There is no snapshot of it."),
    }
    context.print_unless_json(&text)?;
    Ok(json!(removed))
}

fn confirm_force(tree: &TreeRecord, error: &Error) -> bool {
    if matches!(error.code, Code::Missing | Code::Interrupted) {
        term::warn(format_args!("{}: {error}", tree.name));
        let question = format!("Remove {} all the same?", tree.name);
        return !term::is_interactive() || term::confirm(question, &Cancel::default());
    }
    term::warn(format_args!("the snapshot of {} failed: {error}", tree.name));
    if !term::is_interactive() {
        return true;
    }
    let loss = if error.code == Code::OverBudget {
        "the ignored files that do not fit"
    } else {
        "all that is not on its branch"
    };
    term::confirm(format_args!("Remove {} and lose {loss}?", tree.name), &Cancel::default())
}
