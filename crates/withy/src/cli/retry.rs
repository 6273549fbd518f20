use std::path::PathBuf;
use std::process::ExitCode;

use withy_jobs::{Code, Consent, Result};

use super::exit::combined_exit_code;
use super::{Context, launch, prompt};
use crate::term;

/// Run a job again, in a fresh tree
///
/// The new attempt joins the job's convoy and starts from the same commit. For a convoy, each
/// repository and agent without a successful attempt gets another.
#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Jobs or convoys [default: the current tree]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Print the new jobs' names and return at once
    #[arg(short = 'd', long)]
    background: bool,
    /// Let a direct job work on your uncommitted changes, without asking
    #[arg(short, long)]
    yes: bool,
    /// Let a direct job run although this path is too large to be saved; may be repeated
    #[arg(long, value_name = "PATH")]
    accept_loss: Vec<PathBuf>,
}

pub(super) fn run(context: &Context, args: Args) -> Result<ExitCode> {
    let service = &context.service;
    let trees = service.jobs_to_retry(&args.names)?;
    context.catch_interrupts()?;
    let consent = Consent { uncommitted_changes: args.yes, loss: args.accept_loss };
    let mut plans = Vec::new();
    let mut errors = Vec::new();
    for tree in &trees {
        let plan =
            prompt::if_interactive(context, |prompt| service.plan_retry(tree, &consent, prompt));
        match plan.and_then(|plan| launch::require_consent(&plan, &consent).map(|()| plan)) {
            Ok(plan) => plans.push(plan),
            Err(error) if trees.len() == 1 || error.code == Code::Cancelled => return Err(error),
            Err(error) => {
                term::report(&error.clone().during(format_args!("{} was not retried", tree.id)));
                errors.push(error);
            }
        }
    }
    if trees.is_empty() {
        term::say("there is nothing to retry: no job has failed without a good attempt beside it");
    }
    let code = launch::run(context, &plans, args.background || plans.is_empty())?;
    Ok(if errors.is_empty() { code } else { combined_exit_code(plans.len(), &errors) })
}
