//! Commands that take convoys, and act on the chosen attempt in each repository.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use withy_jobs::{Choice, Chosen, Pick, Result, Selection};
use withy_store::{JobStatus, TreeRecord};

use super::shared::combined_exit_code;
use super::{Context, error_json};
use crate::term;

/// The arguments that select the trees to check or land.
#[derive(Debug, clap::Args)]
pub(super) struct Attempts {
    /// Trees or convoys; a job named with its convoy is the attempt to use in its repository
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// For a convoy, use only this agent's attempts
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// For a convoy, use the attempt that `withy compare` ranks first in each repository
    #[arg(long)]
    best: bool,
}

impl Attempts {
    /// Resolves the arguments to trees. `default` applies unless `--best` is given.
    pub(super) fn choose(&self, context: &Context, default: Pick) -> Result<Selection> {
        let mut choice = Choice::default();
        (choice.agent, choice.pick) =
            (self.agent.clone(), if self.best { Pick::Best } else { default });
        context.service.choose(&self.names, &choice)
    }
}

impl Context {
    /// Runs `act` for each chosen tree, continues after errors, and lists the repositories that failed.
    ///
    /// With `--json`, prints an array of the results and errors, each with its `repo`.
    pub(super) fn for_each_chosen<T: Serialize>(
        &self,
        selection: Selection,
        mut act: impl FnMut(&TreeRecord) -> Result<T>,
    ) -> Result<ExitCode> {
        let (mut results, mut failures, mut done_in) = (Vec::new(), Vec::new(), Vec::new());
        for Chosen { repo, tree, .. } in selection.chosen {
            let (repo, id) =
                (repo.display().to_string(), tree.as_ref().ok().map(|tree| tree.id.clone()));
            let name = tree.as_ref().ok().map(|tree| tree.name.clone());
            let interrupted = self.service.caller().cancel.check();
            let mut result = match tree
                .and_then(|tree| Ok(interrupted.map(|()| tree)?))
                .and_then(|tree| act(&tree))
            {
                Ok(result) => {
                    done_in.push(repo.clone());
                    json!(result)
                }
                Err(error) if selection.is_single => return Err(error),
                Err(error) => {
                    if interrupted.is_ok() {
                        term::report(&error.clone().during(&repo));
                    }
                    let result = error_json(&error);
                    failures.push(((repo.clone(), name), error));
                    result
                }
            };
            (result["id"], result["repo"]) = (json!(id), json!(repo));
            results.push(result);
        }
        if self.json {
            term::print_json(&results)?;
        }
        let (places, errors): (Vec<_>, Vec<_>) = failures.into_iter().unzip();
        let done = results.len() - errors.len();
        if !errors.is_empty() {
            // The repository alone would suggest that nothing was done there.
            let place = |(repo, name)| match name {
                Some(name) if done_in.contains(&repo) => format!("{repo}, for {name}"),
                _ => repo,
            };
            let mut repos: Vec<String> = places.into_iter().map(place).collect();
            repos.dedup();
            term::say(format_args!(
                "{done} of {} done; not in\n{}",
                results.len(),
                repos.join("\n")
            ));
        }
        Ok(combined_exit_code(done, &errors))
    }

    /// Warns if the tree's job did not succeed, which is easy to overlook among many.
    pub(super) fn warn_of_failure(&self, tree: &TreeRecord) -> Result<()> {
        let entry = self.service.entry(&tree.id)?;
        let (name, source) = (&tree.name, tree.source.display());
        let status = entry.job.map(|job| job.status);
        if let Some(status) = status.filter(|&status| status != JobStatus::Succeeded) {
            term::warn(format_args!(
                "the status of {name} in {source} is `{}`, so its work may be partial",
                status.as_str()
            ));
        }
        Ok(())
    }
}
