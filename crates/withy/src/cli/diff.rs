use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{DiffRequest, Diffstat, Patches, Result};
use withy_trees::Part;

use super::Context;
use super::args::{Paths, Target};
use crate::term::{self, BOLD, DIM, PLAIN, Text, patch, summary};

/// Show everything that a tree has changed since its base
///
/// This covers its commits and its staged, unstaged and new files. Redirected to a pipe or a file, the
/// output is a patch for `git apply`, including binary files. For a direct job, the committed, staged
/// and unstaged changes are shown one after the other. A removed tree is read from its snapshot.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Show only what this turn of its job changed, counting from 1
    #[arg(long, value_name = "N", conflicts_with = "since")]
    turn: Option<u32>,
    /// Show what has changed since this snapshot
    #[arg(long, value_name = "SNAPSHOT")]
    since: Option<String>,
    #[command(flatten)]
    paths: Paths,
    /// Only list the files, with the size of each change
    #[arg(long)]
    stat: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    let request = DiffRequest::new(args.turn, args.since.as_deref(), args.paths.filter(context))?;
    let response = context.service.diff(&tree, request)?;
    response.notes.iter().for_each(term::warn);
    if context.json {
        let mut json =
            json!(response.report(if args.stat { Patches::None } else { Patches::All })?);
        json["id"] = json!(tree.id);
        term::print_json(&json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let diff = response.diff;
    let stat = Diffstat::new(diff.stat()?);
    let parts = || diff.parts.iter().filter(|part| !part.is_empty());
    if stat.files_changed == 0 && parts().next().is_none() {
        term::say(format_args!("{} has no changes to show", tree.name));
    } else if args.stat {
        let mut text = Text::default();
        if diff.parts.is_empty() {
            summary::diffstat(&mut text, &stat);
        }
        for Part { name, commits, diff, .. } in parts() {
            text.line(BOLD, format_args!("{name}:"));
            for (id, subject) in commits {
                text.put(DIM, format_args!("  {} ", id.short())).line(PLAIN, subject);
            }
            summary::diffstat(&mut text, &Diffstat::new(diff.stat()?));
        }
        text.print()?;
    } else if io::stdout().is_terminal() {
        let pager = context.service.pager(&tree)?;
        patch::show(&diff, pager, &context.service.caller().environment)?;
    } else {
        let mut sink = Sink(Ok(()));
        let written = diff.write_patch(true, &mut sink);
        sink.0.and(written)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Standard output. It keeps its last error, to tell a closed pipe from a failure of git.
struct Sink(Result<()>);

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 = term::print_bytes(bytes);
        self.0.clone().map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
