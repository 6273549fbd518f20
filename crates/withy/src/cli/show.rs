use std::fmt::Display;
use std::process::ExitCode;

use withy_jobs::{Entry, Result};

use super::Context;
use super::shared::Target;
use crate::term::{self, DIM, PLAIN, Text, summary};

/// Show a tree and its job
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    target: Target,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let entry = context.service.entry(&args.target.resolve(context)?.id)?;
    match context.json {
        true => term::print_json(&entry)?,
        false => describe(&entry, &context.service.handle(&entry.id, &entry.name)).print()?,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe(entry: &Entry, handle: &str) -> Text {
    let mut text = Text::default();
    let mut field = |label: &str, value: &dyn Display| {
        let value =
            term::printable(&value.to_string()).trim_end().replace('\n', &format!("\n{:9}", ""));
        text.put(DIM, format_args!("{label:9}")).line(PLAIN, value);
    };
    field("name", &entry.name);
    field("id", &entry.id);
    field("repo", &entry.repo.display());
    field("path", &entry.path.display());
    field("branch", &entry.branch.as_deref().unwrap_or("none (detached)"));
    field("base", &entry.base);
    field("tree", &entry.tree.as_str());
    field("changes", &entry.changes.as_str());
    field("created", &summary::moment(entry.created_at));
    if let Some(job) = &entry.job {
        field("agent", &job.agent);
        field("task", &job.task);
        text.line(PLAIN, "");
        summary::result(&mut text, entry, handle, true);
    }
    text
}
