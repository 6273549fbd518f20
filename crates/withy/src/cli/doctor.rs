use std::process::ExitCode;

use withy_jobs::{Diagnosis, Result};

use super::Context;
use crate::term::{self, DIM, GOOD, NOTABLE, OWN, PLAIN, Text};

/// Check the records, git's worktrees, the disk, the snapshots and the agents
///
/// If a tree or a repository was moved, run this in its new place. Exits with 1 while anything is
/// wrong.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Mend what can be proven; without this, only report
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let diagnosis = context.service.doctor(args.yes)?;
    match context.json {
        true => term::print_json(&diagnosis)?,
        false => describe(&diagnosis, args.yes).print()?,
    }
    let is_sound = diagnosis.findings.iter().all(|finding| finding.mended);
    Ok(if is_sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(diagnosis: &Diagnosis, has_tried: bool) -> Text {
    let mut text = Text::default();
    for program in &diagnosis.programs {
        text.put(DIM, format_args!("{:8} ", program.name))
            .line(PLAIN, program.version.as_deref().unwrap_or("not available"));
    }
    text.line(PLAIN, "");
    for finding in &diagnosis.findings {
        text.labelled(NOTABLE, finding.kind, &finding.message);
        match &finding.hint {
            _ if finding.mended => text.line(GOOD, "  mended"),
            _ if finding.mendable && !has_tried => {
                text.line(OWN, "  `withy doctor --yes` mends this")
            }
            Some(hint) => text.line(OWN, format_args!("  {hint}")),
            None => continue,
        };
    }
    if diagnosis.findings.is_empty() {
        text.line(GOOD, "The records, git and the disk agree, and every snapshot is whole.");
    }
    text
}
