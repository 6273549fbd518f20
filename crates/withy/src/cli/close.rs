use std::process::ExitCode;

use serde_json::{Value, json};
use withy_jobs::{PushedRef, RemoveResponse, Result};
use withy_store::TreeRecord;

use super::Context;
use crate::term::{self, BOLD, PLAIN, Text, removal};

/// Push a clean tree's whole history to origin, then remove the tree
///
/// The commits go to wip/NAME. Any that only a reflog holds go to wip/NAME-history-COMMIT. This
/// needs `[close] enabled` in the config.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Jobs or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Close every job that has been idle for `[close] idle`
    #[arg(long, conflicts_with = "names")]
    idle: bool,
    /// Close the trees; without this, only report
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    service.require_close()?;
    let trees =
        if args.idle { service.idle_for_close()? } else { service.resolve_all(&args.names)? };
    context.catch_interrupts()?;
    let mut any_closable = false;
    let code = context.for_each(&trees, |tree| {
        if args.yes {
            return print_closed(context, &service.close(tree)?);
        }
        let publication = service.preview_close(tree)?;
        any_closable = true;
        print_preview(context, tree, &publication)
    })?;
    if trees.is_empty() {
        term::say("no job is idle");
    } else if any_closable {
        term::say("nothing was changed; add `--yes` to close");
    }
    Ok(code)
}

/// Prints what closing a tree has pushed and dropped, and returns it as JSON.
pub(super) fn print_closed(context: &Context, closed: &RemoveResponse) -> Result<Value> {
    let mut text = Text::default();
    text.line(BOLD, format_args!("Closed {}.", closed.entry.name));
    removal::publication(&mut text, "pushed", closed.publication.as_deref().unwrap_or_default());
    removal::dropped(&mut text, "dropped", &closed.removal.dropped);
    if let Some(until) = closed.snapshot_expiry {
        removal::restorable(&mut text, &context.service.handle(&closed.entry.id), until);
    }
    context.print_unless_json(&text)?;
    Ok(json!(closed))
}

/// Prints what closing a tree would push, and returns it as JSON.
pub(super) fn print_preview(
    context: &Context,
    tree: &TreeRecord,
    publication: &[PushedRef],
) -> Result<Value> {
    let mut text = Text::default();
    text.line(PLAIN, format_args!("{} can be closed:", tree.name));
    removal::publication(&mut text, "would push", publication);
    context.print_unless_json(&text)?;
    let mut result = json!(context.service.entry(&tree.id)?);
    result["publication"] = json!(publication);
    Ok(result)
}
