use std::process::ExitCode;

use withy_jobs::{Caller, Diagnosis, Result, Service};

use crate::term::{self, DIM, GOOD, NOTABLE, OWN, PLAIN, Text};

/// Check the records, git's worktrees, the disk, the snapshots and the agents
///
/// Run it after a home, its database or a repository has come back from a backup, been moved or been
/// cloned again; for a moved tree or repository, in its new place. It also shows what has failed in
/// the background. Exits with 1 while anything is wrong.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Mend what can be mended without loss, end quarantines, and resume queued jobs
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(caller: Caller, args: Args, json: bool) -> Result<ExitCode> {
    let diagnosis = Service::examine_home(caller, args.yes)?;
    match json {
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
