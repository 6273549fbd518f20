use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::Result;
use withy_trees::Repair;

use super::Context;
use crate::term::{self, BAD, DIM, GOOD, NOTABLE, OWN, PLAIN, Text};

const MOST_LISTED: usize = 20;

/// Give yourself full control of a folder that a sandbox or a tool has closed
///
/// It saves the original permissions in the home first. It keeps owners, deletes nothing, follows
/// no link, and never asks for more rights than you have. Exits with 1 if it could not read or
/// change something.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Neither it nor a folder above it may be a link
    folder: PathBuf,
    /// Change the permissions; without this, only report
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let repair = context.service.repair_permissions(&args.folder, args.yes)?;
    match context.json {
        true => term::print_json(&repair)?,
        false => describe(&repair, args.yes).print()?,
    }
    Ok(if repair.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(repair: &Repair, has_changed: bool) -> Text {
    let mut text = Text::default();
    let closed = repair.closed.iter().map(|it| format!("{} ({})", it.path, it.original));
    let [skipped, problems] = [&repair.skipped, &repair.problems]
        .map(|list| list.iter().map(|it| format!("{}: {}", it.path, it.reason)).collect());
    let lists: [(_, _, Vec<_>); 3] = [
        (NOTABLE, if has_changed { "repaired" } else { "closed" }, closed.collect()),
        (DIM, "skipped", skipped),
        (BAD, "problem", problems),
    ];
    for (style, label, lines) in lists {
        for line in lines.iter().take(MOST_LISTED) {
            text.labelled(style, label, line);
        }
        if let Some(more @ 1..) = lines.len().checked_sub(MOST_LISTED) {
            text.labelled(style, label, format_args!("{more} more, which `--json` lists"));
        }
    }
    let (count, entries, folder) = (repair.closed.len(), repair.entries, &repair.folder);
    let verb = if has_changed { "Repaired" } else { "Would repair" };
    text.line(PLAIN, format_args!("{verb} {count} of {entries} files and folders in {folder}."));
    match &repair.record {
        Some(record) => text.line(GOOD, format_args!("The original permissions are in {record}.")),
        None if count > 0 => {
            text.line(OWN, "Add `--yes` to do that, also in the folders that it opens.")
        }
        None => &mut text,
    };
    text
}
