use std::process::ExitCode;

use serde_json::{Value, json};
use withy_jobs::{Code, Error, Result};
use withy_os::Cancel;
use withy_store::TreeRecord;
use withy_trees::RemoveOptions;

use super::Context;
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

pub(super) fn run(context: &Context, Args { options, all }: Args) -> Result<ExitCode> {
    let service = &context.service;
    let trees = if all { service.unheld()? } else { service.resolve_all(&options.names)? };
    if trees.is_empty() {
        term::say("there is nothing to remove");
    }
    options.catch_interrupts(context)?;
    context.for_each(&trees, |tree| options.remove(context, tree, false))
}

impl Options {
    /// With `--force`, Ctrl-C must be able to end a prompt. The next command then recovers the tree.
    pub(super) fn catch_interrupts(&self, context: &Context) -> Result<()> {
        if self.force { Ok(()) } else { context.catch_interrupts() }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.dry_run
    }

    pub(super) fn remove(
        &self,
        context: &Context,
        tree: &TreeRecord,
        discard: bool,
    ) -> Result<Value> {
        let (service, name) = (&context.service, &tree.name);
        let confirm = |error: &Error| confirm_force(tree, error);
        let mut options = RemoveOptions::default();
        (options.drop_ignored, options.discard) = (self.drop_ignored, discard);
        options.force = self.force.then_some(&confirm);
        let mut text = Text::default();
        let stays = format!("{} stays as it is.", tree.source.display());

        if self.dry_run {
            let (preview, refusal) = service.preview_removal(tree, &options)?;
            text.line(BOLD, format_args!("Removing {name}:"));
            if tree.is_direct() {
                text.line(PLAIN, format_args!("Only its record would go; {stays}"));
            } else {
                removal::preview(&mut text, &preview, ["would save", "would drop", "would free"]);
            }
            if discard && let Some(branch) = &tree.branch {
                text.line(PLAIN, format_args!("The branch {branch} would be deleted."));
            }
            context.print_unless_json(&text)?;
            return refusal.map_or_else(
                || Ok(json!({ "id": tree.id, "name": name, "removal": preview })),
                Err,
            );
        }

        let removed = service.remove(tree, &options)?;
        text.line(BOLD, format_args!("Removed {name}."));
        if tree.is_direct() {
            text.line(PLAIN, format_args!("That is only its record; {stays}"));
        }
        if removed.preview.freed_bytes > 0 {
            removal::preview(&mut text, &removed.preview, ["saved", "dropped", "freed"]);
        }
        match (&tree.branch, removed.deleted_branch) {
            (Some(branch), true) => text.line(PLAIN, format_args!("The branch {branch} is deleted.")),
            (Some(branch), false) if discard => text.line(WARNING, format_args!("The branch {branch} was left alone: it is in use, or no snapshot has it as it is.")),
            _ => &mut text,
        };
        match &removed.snapshot {
            Some(snapshot) => removal::restorable(&mut text, service, tree, snapshot),
            None => _ = text.line(WARNING, "There is no snapshot of it."),
        }
        context.print_unless_json(&text)?;
        let mut result = json!(service.entry(&tree.id)?);
        result["removal"] = json!(removed.preview);
        Ok(result)
    }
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
