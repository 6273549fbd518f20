//! The state that every command receives, and the ways in which commands loop over trees and end.

use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use withy_jobs::{Chosen, Code, Entry, Result, Selection, Service};
use withy_store::TreeRecord;
use withy_trees::IoContext;

use super::exit::combined_exit_code;
use super::{error_json, prompt};
use crate::term::{self, PLAIN, Text, count, summary};

#[derive(Debug)]
pub(super) struct Context {
    pub(super) service: Service,
    pub(super) json: bool,
}

impl Context {
    /// Makes Ctrl-C cancel the current operation, which then cleans up, instead of killing the process.
    pub(super) fn catch_interrupts(&self) -> Result<()> {
        self.service.caller().cancel.on_signals().cannot("handle signals")
    }

    /// Prints one tree's result as text. With `--json` it prints nothing, as one array follows at the
    /// end. A closed pipe does not stop the work on the remaining trees.
    pub(super) fn print_unless_json(&self, text: &Text) -> Result<()> {
        match if self.json { Ok(()) } else { text.print() } {
            Err(error) if error.code == Code::ClosedPipe => Ok(()),
            printed => printed,
        }
    }

    /// Runs `act` for each tree, continues after errors, and lists the trees that failed.
    ///
    /// With `--json`, prints an array with each tree's result or error.
    pub(super) fn for_each<T: Serialize>(
        &self,
        trees: &[TreeRecord],
        mut act: impl FnMut(&TreeRecord) -> Result<T>,
    ) -> Result<ExitCode> {
        self.conclude_each(trees.iter().map(|tree| (tree, act(tree))))
    }

    /// Like [`Self::for_each`], for an operation that has returned one result for each of `trees`.
    pub(super) fn report_each<R, T: Serialize>(
        &self,
        trees: &[TreeRecord],
        results: Vec<Result<R>>,
        report: impl Fn(&TreeRecord, R) -> T,
    ) -> Result<ExitCode> {
        let reported = trees
            .iter()
            .zip(results)
            .map(|(tree, result)| (tree, result.map(|value| report(tree, value))));
        self.conclude_each(reported)
    }

    fn conclude_each<'a, T: Serialize>(
        &self,
        outcomes: impl ExactSizeIterator<Item = (&'a TreeRecord, Result<T>)>,
    ) -> Result<ExitCode> {
        let total = outcomes.len();
        let mut results = Vec::new();
        let mut errors = Vec::new();
        let mut left = Vec::new();
        for (tree, outcome) in outcomes {
            results.push(match outcome {
                Ok(result) => json!(result),
                Err(error) if total == 1 => return Err(error),
                Err(error) => {
                    term::report(&error);
                    let result = error_json(&error);
                    left.push(self.service.handle(&tree.id));
                    errors.push(error);
                    result
                }
            });
        }
        if self.json {
            term::print_json(&results)?;
        }
        let done = total - errors.len();
        if !errors.is_empty() {
            term::say(format_args!("{done} of {total} done; not {}", left.join(", ")));
        }
        Ok(combined_exit_code(done, &errors))
    }

    /// Prints the results of jobs. The exit code says whether all of them succeeded.
    pub(super) fn conclude(
        &self,
        entries: &[Entry],
        json: &impl Serialize,
        with_answers: bool,
    ) -> Result<ExitCode> {
        let printed = if self.json {
            term::print_json(json)
        } else {
            let mut text = Text::default();
            for (position, entry) in entries.iter().enumerate() {
                if position > 0 {
                    text.line(PLAIN, "");
                }
                let handle = self.service.handle(&entry.id);
                summary::result(&mut text, entry, &handle, with_answers);
            }
            text.print()
        };
        self.exit_code_of_jobs(entries, printed)
    }

    /// Returns the exit code for jobs whose results have been `printed`.
    pub(super) fn exit_code_of_jobs(
        &self,
        entries: &[Entry],
        printed: Result<()>,
    ) -> Result<ExitCode> {
        match printed {
            Err(error) if error.code != Code::ClosedPipe => Err(error),
            _ if entries.iter().all(Entry::is_success) => Ok(ExitCode::SUCCESS),
            _ => Ok(ExitCode::FAILURE),
        }
    }

    /// Runs `act` for each chosen tree, continues after errors, and lists the repositories that failed.
    ///
    /// With `--json`, prints an array of the results and errors, each with its `repo`.
    pub(super) fn for_each_chosen<T: Serialize>(
        &self,
        selection: Selection,
        mut act: impl FnMut(&TreeRecord) -> Result<T>,
    ) -> Result<ExitCode> {
        let mut results = Vec::new();
        let mut failures = Vec::new();
        let mut done_in = Vec::new();
        for Chosen { repo, tree, .. } in selection.chosen {
            let repo = repo.display().to_string();
            let id = tree.as_ref().ok().map(|tree| tree.id.clone());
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

    /// Warns if some queued jobs will not start without `withy resume`.
    pub(super) fn warn_if_stranded(&self) -> Result<()> {
        if let jobs @ 1.. = self.service.jobs_without_environment()?.len() {
            let jobs = count(jobs, "queued job");
            term::warn(format_args!("{jobs} cannot start until you run `withy resume`"));
        }
        Ok(())
    }

    /// Runs `attempt`. If it fails on an untrusted file of the repository at `dir`, prompts on a
    /// terminal to trust that file, and tries again.
    pub(super) fn with_trust_prompt<T>(
        &self,
        dir: Option<&Path>,
        attempt: impl Fn() -> Result<T>,
    ) -> Result<T> {
        prompt::if_interactive(self, |prompt| self.service.with_trust(dir, prompt, attempt))
    }
}
