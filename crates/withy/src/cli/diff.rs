use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Diffstat, Result};

use super::Context;
use super::shared::Target;
use crate::term::{self, Text, patch, summary};

/// Show all that a tree has changed since its base
///
/// That is its commits, and its staged, unstaged and new files. Into a pipe or a file, the output is
/// a patch for `git apply`, binary files included.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
    /// Only list the files, with the size of each change
    #[arg(long)]
    stat: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let tree = args.target.resolve(context)?;
    let trees = context.service.trees();
    let diff = trees.diff(&tree)?;
    diff.notes.iter().for_each(term::warn);
    let stat = Diffstat::new(diff.stat()?);
    if context.json {
        let mut patch = Vec::new();
        if !args.stat {
            diff.write_patch(true, &mut patch)?;
        }
        let patch = (!args.stat).then(|| String::from_utf8_lossy(&patch));
        term::print_json(
            &json!({ "id": tree.id, "diffstat": stat, "patch": patch, "notes": diff.notes }),
        )?;
    } else if stat.files_changed == 0 {
        term::say(format_args!("{} has no changes to show", tree.name));
    } else if args.stat {
        let mut text = Text::default();
        summary::diffstat(&mut text, &stat);
        text.print()?;
    } else if io::stdout().is_terminal() {
        let pager = trees.git().in_git_dir(&tree.repo).pager()?;
        patch::show(&diff, pager, &context.service.caller().environment)?;
    } else {
        let mut sink = Sink(Ok(()));
        let written = diff.write_patch(true, &mut sink);
        sink.0.and(written)?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Standard output, keeping the error by which a closed pipe is told from a failure of git.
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
