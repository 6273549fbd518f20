use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::Result;
use withy_trees::Repair;

use super::Context;
use crate::term::{self, ACCENT, BAD, DIM, GOOD, PLAIN, Text, WARNING};

const MAX_LISTED: usize = 20;

/// Regain full access to a directory that a sandbox or a tool has locked
///
/// The original permissions are first saved in Withy's home. This keeps owners, deletes nothing,
/// follows no link, and never asks for elevated rights. Exits with 1 if it could not read or change
/// something.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// The directory; neither it nor any parent may be a link
    dir: PathBuf,
    /// Change the permissions; without this, only report
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let repair = context.service.repair_permissions(&args.dir, args.yes)?;
    if context.json {
        term::print_json(&repair)?;
    } else {
        describe(&repair, args.yes).print()?;
    }
    Ok(if repair.problems.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(repair: &Repair, has_changed: bool) -> Text {
    let mut text = Text::default();
    let closed = repair.closed.iter().map(|it| format!("{} ({})", it.path, it.original));
    let [skipped, problems] = [&repair.skipped, &repair.problems]
        .map(|list| list.iter().map(|it| format!("{}: {}", it.path, it.reason)).collect());
    let lists: [(_, _, Vec<_>); 3] = [
        (WARNING, if has_changed { "repaired" } else { "closed" }, closed.collect()),
        (DIM, "skipped", skipped),
        (BAD, "problem", problems),
    ];
    for (style, label, lines) in lists {
        for line in lines.iter().take(MAX_LISTED) {
            text.labelled(style, label, line);
        }
        if let Some(more @ 1..) = lines.len().checked_sub(MAX_LISTED) {
            text.labelled(style, label, format_args!("{more} more, which `--json` lists"));
        }
    }
    let count = repair.closed.len();
    let entries = repair.entries;
    let directory = &repair.directory;
    let verb = if has_changed { "Repaired" } else { "Would repair" };
    text.line(
        PLAIN,
        format_args!("{verb} {count} of {entries} files and directories in {directory}."),
    );
    match &repair.record {
        Some(record) => text.line(GOOD, format_args!("The original permissions are in {record}.")),
        None if count > 0 => {
            text.line(ACCENT, "Add `--yes` to do that, also in the directories that it opens.")
        }
        None => &mut text,
    };
    text
}
