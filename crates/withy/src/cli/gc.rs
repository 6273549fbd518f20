use std::io::{self, IsTerminal};
use std::process::ExitCode;

use bytesize::ByteSize;
use withy_jobs::{GcRequest, Result, Service};
use withy_store::TreeState;
use withy_trees::{Collected, Collection};

use super::Context;
use crate::json;
use crate::term::{self, DIM, PLAIN, Text, WARNING, count};

const MAX_ANNOUNCED: usize = 10;

/// Remove idle job trees, restorably, and delete expired snapshots
///
/// This also runs automatically, at most once an hour. It never removes a manual or held tree, and
/// never deletes the only copy of work from a tree that it removed.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Remove and delete; without this, only report
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    context.catch_interrupts()?;
    let collection = context.service.gc(&GcRequest { remove: args.yes, ..GcRequest::default() })?;
    collection.errors.iter().for_each(term::report);
    if context.json {
        term::print_json(&json::Collection::new(&collection, args.yes))?;
    } else {
        describe(context, &collection, args.yes).print()?;
    }
    let is_any_due =
        !collection.expired.is_empty() || collection.trees.iter().any(|due| due.outcome.is_ok());
    if is_any_due && !args.yes {
        term::say("nothing was changed; add `--yes` to collect");
    }
    Ok(if collection.errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Lists the trees that were removed in the background, if standard error is a terminal.
pub(super) fn announce_collected(service: &Service) {
    if !io::stderr().is_terminal() {
        return;
    }
    let trees = service.take_collected();
    for tree in trees.iter().take(MAX_ANNOUNCED) {
        let name = &tree.name;
        let how = tree.state.as_str();
        let handle = tree.handle();
        term::say(format_args!(
            "{name} was {how} by automatic cleanup; `withy restore {handle}` brings it back"
        ));
    }
    if trees.len() > MAX_ANNOUNCED {
        let more = trees.len() - MAX_ANNOUNCED;
        term::say(format_args!("and {more} more, which `withy ls --all` lists"));
    }
}

fn describe(context: &Context, collection: &Collection, is_done: bool) -> Text {
    let mut text = Text::default();
    for Collected { tree, has_landed, outcome, .. } in &collection.trees {
        let name = &tree.name;
        let why = if *has_landed { "landed" } else { "idle" };
        let handle = context.service.handle(&tree.id);
        match outcome {
            Ok(_) if tree.state == TreeState::Incomplete => {
                let verb = if is_done { "Removed" } else { "Would remove" };
                text.line(PLAIN, format_args!("{verb} {name}, whose tree was never made."))
            }
            Ok(bytes) if is_done => text.line(
                PLAIN,
                format_args!(
                    "Removed {name} ({why}, {}); `withy restore {handle}` brings it back.",
                    ByteSize(*bytes)
                ),
            ),
            Ok(bytes) => {
                text.line(PLAIN, format_args!("Would remove {name} ({why}, {}).", ByteSize(*bytes)))
            }
            Err(error) => text.labelled(WARNING, &format!("Keeping {name}"), error),
        };
    }
    if !collection.expired.is_empty() {
        let verb = if is_done { "Deleted" } else { "Would delete" };
        text.line(
            PLAIN,
            format_args!("{verb} {}.", count(collection.expired.len(), "expired snapshot")),
        );
    }
    for kept in &collection.kept {
        let name = &kept.tree.name;
        let size = ByteSize(kept.bytes);
        text.labelled(
            WARNING,
            &format!("Keeping the snapshot {} of {name} ({size})", kept.snapshot.id),
            format_args!("it has the only copy of {}", kept.work),
        );
        text.line(DIM, format_args!("  {}.", kept.how_to_give_up()));
    }
    if collection.swept_bytes > 0 {
        text.line(
            PLAIN,
            format_args!("Freed {} in the snapshot store.", ByteSize(collection.swept_bytes)),
        );
    } else if collection.trees.is_empty() && collection.expired.is_empty() {
        text.line(PLAIN, "Nothing is due.");
    }
    text
}
