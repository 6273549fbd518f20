//! From a plan to its results: what `run` and `retry` have in common.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Code, Error, Launch, Plan, PlannedRepo, Result};
use withy_store::TreeRecord;

use super::Context;
use crate::term::summary::describe_start;
use crate::term::table::{Cell, table};
use crate::term::{self, ACCENT, BAD, DIM, PLAIN, Text, WARNING, count};

impl Context {
    /// Plans a convoy. On a terminal, prompts for each repository file that is not trusted yet.
    pub(super) fn plan(&self, launch: Launch) -> Result<Plan> {
        let plan = |launch: &Launch| self.service.plan(launch.clone());
        let first = launch.repos.first().map(|dir| dir.as_path());
        let planned = self.with_trust_prompt(first, || plan(&launch))?;
        let is_untrusted = |source: &&PlannedRepo| {
            source
                .start
                .as_ref()
                .is_err_and(|error| matches!(error.code, Code::Untrusted | Code::UntrustedPreset))
        };
        let mut has_changed = false;
        for source in planned.sources.iter().filter(is_untrusted).filter(|_| term::is_interactive())
        {
            let mut alone = launch.clone();
            alone.repos = vec![source.root.as_path().into()];
            has_changed |= self.with_trust_prompt(Some(&source.root), || plan(&alone)).is_ok();
        }
        if has_changed { plan(&launch) } else { Ok(planned) }
    }

    /// Obtains consent for direct jobs to work on uncommitted changes (`yes`) and on files that cannot
    /// be saved (`loss`), or else prompts for it.
    pub(super) fn with_consent(&self, mut plan: Plan, yes: bool, loss: &[PathBuf]) -> Result<Plan> {
        plan.accept_loss(loss)?;
        while let Err(unsaved) = plan.require_accepted_loss(&[]) {
            if !term::is_interactive() {
                return Err(unsaved);
            }
            term::say(&unsaved);
            let question = "The job could destroy them for good. Accept that?";
            if !term::confirm(question, &self.service.caller().cancel) {
                return Err(Error::refused(unsaved.code, "no job was started"));
            }
            let mut lists = plan.sources.iter().map(|source| plan.unsaved(source));
            let listed = lists.find(|list| !list.is_empty()).unwrap_or_default();
            plan.accept_loss(&Vec::from_iter(listed.iter().map(|(path, _)| path.as_path())))?;
        }
        match plan.require_consent() {
            Err(dirt) if yes || term::is_interactive() => {
                term::say(&dirt);
                let question = "They are saved first. Let the job work on them?";
                if !yes && !term::confirm(question, &self.service.caller().cancel) {
                    return Err(Error::refused(dirt.code, "no job was started"));
                }
                plan.consent();
            }
            other => other?,
        }
        Ok(plan)
    }

    /// Launches `plans`, and follows their jobs unless `background` is set.
    pub(super) fn launch(&self, plans: &[Plan], background: bool) -> Result<ExitCode> {
        let service = &self.service;
        let (mut trees, mut convoys, mut announcement) = (Vec::new(), Vec::new(), Text::default());
        for plan in plans {
            if plan.job_count() > 1 {
                describe(plan, &service.left_behind(plan)).narrate();
                service.caller().cancel.check()?;
                convoys.push(plan.convoy().to_string());
            }
            let launched =
                service.launch(plan).map_err(|error| note_started_jobs(error, &trees))?;
            // A single job starts first, so that it does not wait for the scan of its source.
            if let [tree] = &launched.trees[..] {
                announce(&mut announcement, plan, tree, service.left_behind(plan)[0]);
            }
            trees.extend(launched.trees);
        }
        if !background || service.caller().cancel.check().is_err() {
            return match &trees[..] {
                [tree] => {
                    let (activity, announce) =
                        (service.activity(&tree.id)?, move || announcement.narrate());
                    self.follow(&tree.id, activity, announce, |entry| json!([entry]))
                }
                _ => self.follow_all(trees, announcement),
            };
        }
        announcement.narrate();
        if self.json {
            term::print_json(&service.entries_of(&trees)?)?;
        } else if convoys.is_empty() {
            trees.iter().try_for_each(|tree| term::print(service.handle(&tree.id)))?;
        } else {
            convoys.iter().try_for_each(term::print)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn note_started_jobs(error: Error, started: &[TreeRecord]) -> Error {
    if started.is_empty() {
        return error;
    }
    error
        .after("These jobs were started before that:")
        .listing(started.iter().map(TreeRecord::handle))
}

/// Describes where a single job starts.
fn announce(text: &mut Text, plan: &Plan, tree: &TreeRecord, left_behind: Option<usize>) {
    let mut say = |line: &str| _ = text.labelled(ACCENT, "withy", line);
    say(&format!("{} starts {}{}", tree.name, describe_start(tree), at_host(plan)));
    match left_behind {
        Some(0) => {}
        Some(paths) => say(&format!(
            "your uncommitted changes ({}) stay out of it; `--carry` takes them along",
            count(paths, "file")
        )),
        None => say("any uncommitted changes of yours stay out of it"),
    }
    let starts = plan.sources.iter().flat_map(|source| &source.start);
    starts.flat_map(|start| start.notes()).chain(&plan.notes).for_each(|note| say(note));
}

fn at_host(plan: &Plan) -> String {
    plan.launch().host.as_ref().map(|host| format!(", on the host {host}")).unwrap_or_default()
}

/// Describes where the jobs of each repository start.
fn describe(plan: &Plan, left_behind: &[Option<usize>]) -> Text {
    let row = |(source, left_behind): (&PlannedRepo, &Option<usize>)| -> Vec<Cell> {
        let root = (PLAIN, source.root.display().to_string());
        let start = match &source.start {
            Ok(start) => start,
            Err(error) => return vec![root, (DIM, "none".into()), (BAD, error.message.clone())],
        };
        let dirt = match left_behind {
            Some(0) => None,
            Some(paths) => {
                Some(format!("uncommitted changes ({}) stay out", count(*paths, "file")))
            }
            None => Some("any uncommitted changes stay out".into()),
        };
        let notes: Vec<_> = dirt.iter().chain(start.notes()).map(String::as_str).collect();
        vec![root, (DIM, start.base().short().into()), (WARNING, notes.join("; "))]
    };
    let (mut text, launch) = (Text::default(), plan.launch());
    let agents = launch.agents.join(", ");
    let by = if agents.is_empty() { agents } else { format!(" by {agents}") };
    let jobs = count(plan.job_count(), "job");
    text.labelled(
        ACCENT,
        "withy",
        format_args!("the convoy {} has {jobs}{by}{}", plan.convoy(), at_host(plan)),
    );
    table(
        &mut text,
        &["REPO", "BASE", "NOTE"],
        plan.sources.iter().zip(left_behind).map(row).collect(),
    );
    for note in &plan.notes {
        text.labelled(ACCENT, "withy", note);
    }
    text
}
