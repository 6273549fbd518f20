use std::process::ExitCode;

use withy_jobs::{Caller, Diagnosis, Result, Service};

use crate::term::{self, ACCENT, DIM, GOOD, PLAIN, Text, WARNING};

/// Check the records, git's worktrees, the disk, the snapshots and the agents
///
/// Run it after a home, its database or a repository was restored from a backup, moved or cloned
/// again. For a moved tree or repository, run it in the new location. It also reports failures of
/// background processes. Exits with 1 if any problem remains.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Repair what can be repaired without loss, end quarantines, and resume queued jobs
    #[arg(short, long)]
    yes: bool,
}

pub(super) fn run(caller: Caller, args: Args, json: bool) -> Result<ExitCode> {
    let diagnosis = Service::examine_home(caller, args.yes)?;
    if json {
        term::print_json(&diagnosis)?;
    } else {
        describe(&diagnosis, args.yes).print()?;
    }
    let is_healthy = diagnosis.findings.iter().all(|finding| finding.repaired);
    Ok(if is_healthy { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn describe(diagnosis: &Diagnosis, has_tried: bool) -> Text {
    let mut text = Text::default();
    for program in &diagnosis.programs {
        text.put(DIM, format_args!("{:8} ", program.name))
            .line(PLAIN, program.version.as_deref().unwrap_or("not available"));
    }
    text.put(DIM, format_args!("{:8} ", "fence")).line(PLAIN, &diagnosis.fence.message);
    if let Some(hint) = &diagnosis.fence.hint {
        text.line(ACCENT, format_args!("  {hint}"));
    }
    text.line(PLAIN, "");
    for finding in &diagnosis.findings {
        text.labelled(WARNING, finding.kind.into(), &finding.message);
        match &finding.hint {
            _ if finding.repaired => text.line(GOOD, "  repaired"),
            _ if finding.repairable && !has_tried => {
                text.line(ACCENT, "  `withy doctor --yes` repairs this")
            }
            Some(hint) => text.line(ACCENT, format_args!("  {hint}")),
            None => continue,
        };
    }
    if diagnosis.findings.is_empty() {
        text.line(GOOD, "The records, git and the disk agree, and every snapshot is intact.");
    }
    text
}
