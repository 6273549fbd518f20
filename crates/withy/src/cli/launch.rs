//! From a plan to its results: what `run` and `retry` have in common.

use std::process::ExitCode;

use serde_json::json;
use withy_jobs::{Consent, Error, Plan, PlannedRepo, Result};
use withy_store::TreeRecord;

use super::Context;
use crate::term::summary::describe_start;
use crate::term::table::{Cell, table};
use crate::term::{self, ACCENT, BAD, DIM, PLAIN, Text, WARNING, count};

/// Refuses a plan that lacks the user's consent. Shows the uncommitted changes that `--yes` covers.
pub(super) fn require_consent(plan: &Plan, consent: &Consent) -> Result<()> {
    consent.require_enough_for(plan)?;
    if consent.uncommitted_changes
        && let Some(listing) = plan.uncommitted_changes()
    {
        term::say(listing);
    }
    Ok(())
}

/// Launches `plans`, and follows their jobs unless `background` is set.
pub(super) fn run(context: &Context, plans: &[Plan], background: bool) -> Result<ExitCode> {
    let service = &context.service;
    let mut trees = Vec::new();
    let mut convoys = Vec::new();
    let mut announcement = Text::default();
    for plan in plans {
        if plan.job_count() > 1 {
            describe(plan, &service.left_behind(plan)).eprint();
            service.cancel().check()?;
            convoys.push(plan.convoy().to_string());
        }
        let launched = service.launch(plan).map_err(|error| note_started_jobs(error, &trees))?;
        // A single job starts first, so that it does not wait for the scan of its source.
        if let [tree] = &launched.trees[..] {
            announce(&mut announcement, plan, tree, service.left_behind(plan)[0]);
        }
        trees.extend(launched.trees);
    }
    if !background || service.cancel().check().is_err() {
        return match &trees[..] {
            [tree] => {
                let activity = service.activity(&tree.id)?;
                let announce = move || announcement.eprint();
                super::follow::follow(context, &tree.id, activity, announce, |entry| json!([entry]))
            }
            _ => super::follow::follow_all(context, trees, announcement),
        };
    }
    announcement.eprint();
    if context.json {
        term::print_json(&service.entries_of(&trees)?)?;
    } else if convoys.is_empty() {
        trees.iter().try_for_each(|tree| term::print(service.handle(&tree.id)))?;
    } else {
        convoys.iter().try_for_each(term::print)?;
    }
    Ok(ExitCode::SUCCESS)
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
    plan.all_notes().for_each(|note| say(note));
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
        let uncommitted = match left_behind {
            Some(0) => None,
            Some(paths) => {
                Some(format!("uncommitted changes ({}) stay out", count(*paths, "file")))
            }
            None => Some("any uncommitted changes stay out".into()),
        };
        let notes: Vec<_> = uncommitted.iter().chain(start.notes()).map(String::as_str).collect();
        vec![root, (DIM, start.base().short().into()), (WARNING, notes.join("; "))]
    };
    let mut text = Text::default();
    let agents = plan.launch().agents.join(", ");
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
