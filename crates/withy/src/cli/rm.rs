use std::process::ExitCode;

use serde_json::{Value, json};
use withy_jobs::{Code, Error, Result};
use withy_os::Cancel;
use withy_store::TreeRecord;
use withy_trees::Removal;

use super::Context;
use crate::term::{self, BOLD, NOTABLE, PLAIN, Text, removal};

/// Remove trees, so that `withy restore` can bring them back exactly
///
/// Everything is saved first, ignored files too. Only caches are dropped, and they are listed. The
/// branch stays. A direct job is only taken off the list, and your checkout stays as it is.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    options: Options,
    /// Take every tree that `withy ls` lists, unless it is held
    #[arg(long, conflicts_with_all = ["names", "force", "drop_ignored"])]
    all: bool,
}

// What `discard` takes too.
#[derive(Debug, clap::Args)]
pub(super) struct Options {
    /// Trees or convoys [default: the tree that you are in]
    #[arg(value_name = "NAME")]
    pub(super) names: Vec<String>,
    /// Only say what would be saved, dropped and freed
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// Give up the ignored files instead of saving them
    #[arg(long)]
    drop_ignored: bool,
    /// Remove the tree even if its snapshot fails, it is missing, or interrupted work on it cannot be
    /// settled; on a terminal, this asks first. Also gives up a job whose host cannot be reached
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
    /// Ctrl-C must be able to end a question, and the next command then puts the tree back.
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
        let mut options = Removal::default();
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
            if let Some(branch) = tree.branch.as_ref().filter(|_| discard) {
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
            (Some(branch), false) if discard => text.line(NOTABLE, format_args!("The branch {branch} was left alone: it is in use, or no snapshot has it as it is.")),
            _ => &mut text,
        };
        match &removed.snapshot {
            Some(snapshot) => removal::restorable(&mut text, service, tree, snapshot),
            None => _ = text.line(NOTABLE, "There is no snapshot of it."),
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
        return !term::is_attended() || term::confirm(question, &Cancel::default());
    }
    term::warn(format_args!("the snapshot of {} failed: {error}", tree.name));
    if !term::is_attended() {
        return true;
    }
    let loss = if error.code == Code::OverBudget {
        "the ignored files that do not fit"
    } else {
        "all that is not on its branch"
    };
    term::confirm(format_args!("Remove {} and lose {loss}?", tree.name), &Cancel::default())
}
