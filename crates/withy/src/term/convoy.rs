//! Renders the summary of a convoy.

use std::collections::HashSet;
use std::path::Path;

use withy_jobs::{Check, ConvoyEntry, Entry, JobEntry, Tally, WaitReason};
use withy_store::{JobStatus, TreeState};
use withy_trees::Changes;

use super::summary::{cost, duration, status_style, suggest};
use super::table::{Cell, table};
use super::{ACCENT, BAD, BOLD, DIM, PLAIN, Text, WARNING, count};

const HEADINGS: &[&str] =
    &["NAME", "ID", "REPO", "AGENT", "JOB", "CHANGES", "CHECK", "TIME", "NOTE"];
const MAX_CAUSES: usize = 10;

/// Renders a row per job, the causes of failures, the totals, and the next steps.
pub(crate) fn summary(convoy: &ConvoyEntry) -> Text {
    let mut text = Text::default();
    let jobs = || convoy.jobs.iter().filter_map(|entry| Some((entry, entry.job.as_ref()?)));
    table(&mut text, HEADINGS, jobs().map(|(entry, job)| row(entry, job)).collect());
    text.line(PLAIN, "");

    let failed = jobs().filter(|(_, job)| job.status != JobStatus::Cancelled);
    let mut causes = failed.filter_map(|(entry, job)| Some((entry, job.report.error.as_ref()?)));
    for (entry, error) in causes.by_ref().take(MAX_CAUSES) {
        text.labelled(
            BAD,
            &format!("{} in {}", entry.name, repo_name(&entry.repo)),
            &error.message,
        );
        error.hint.iter().for_each(|hint| _ = text.labelled(ACCENT, "hint", hint));
    }
    if let more @ 1.. = causes.count() {
        text.line(DIM, format_args!("and {more} more; `withy show ID` gives the cause of each"));
    }
    text.put(BOLD, format_args!("convoy {}", convoy.id))
        .put(PLAIN, ": ")
        .append(&tally(&convoy.tally))
        .append(&super::check::tally(convoy.jobs.iter().flat_map(|entry| &entry.check)));
    text.line(DIM, cost(convoy.totals));

    let any = |fits: fn(&Entry, &JobEntry) -> bool| jobs().any(|(entry, job)| fits(entry, job));
    let has_changes = any(|entry, _| entry.changes == Changes::Changed);
    let can_apply = any(|entry, _| {
        let has_failed = entry.check.as_ref().is_some_and(Check::has_failed);
        entry.changes == Changes::Changed && (entry.tree == TreeState::Direct || !has_failed)
    });
    let is_under_way = any(|_, job| !job.status.has_ended());
    let mut repos = HashSet::new();
    let mut left = convoy.jobs.iter().filter(|entry| !entry.tree.is_gone());
    let (apply, purpose) = if any(|entry, _| entry.tree == TreeState::Direct) {
        ("apply --undo", "take the changes out of your checkouts")
    } else if left.all(|entry| repos.insert(&entry.repo)) {
        ("apply", "bring the changes into your checkouts")
    } else {
        ("apply --best", "bring the best attempts into your checkouts")
    };
    let steps = [
        (any(|_, job| job.queued_for == Some(WaitReason::Resume)), "resume", "let its queue go on"),
        (is_under_way, "wait", "wait for it"),
        (is_under_way, "stop", "stop it"),
        (has_changes, "compare", "rank the results, and predict conflicts"),
        (can_apply && !is_under_way, apply, purpose),
        (
            any(|entry, job| job.status.has_ended() && !entry.is_success()),
            "retry",
            "try again where it failed",
        ),
    ];
    let steps: Vec<_> =
        steps.iter().filter(|step| step.0).map(|&(_, command, why)| (command, why)).collect();
    suggest(&mut text, &steps, convoy.id.as_str());
    text
}

/// Counts jobs by status, as in "3 running, 1 failed".
pub(crate) fn tally(tally: &Tally) -> Text {
    let mut text = Text::default();
    for (place, (status, jobs)) in tally.counts().enumerate() {
        text.put(PLAIN, if place == 0 { "" } else { ", " });
        text.put(status_style(status), format_args!("{jobs} {}", status.as_str()));
    }
    text
}

pub(crate) fn repo_name(source: &Path) -> String {
    source.file_name().unwrap_or(source.as_os_str()).display().to_string()
}

fn row(entry: &Entry, job: &JobEntry) -> Vec<Cell> {
    let changes = match (entry.changes, &job.report.diffstat) {
        (Changes::Changed, Some(stat)) => {
            let files = count(stat.files_changed, "file");
            (PLAIN, format!("{files}, +{} -{}", stat.insertions, stat.deletions))
        }
        (changes, _) => (DIM, changes.as_str().into()),
    };
    let notes = [
        entry.blocked_on.first().map(|it| format!("waits {}", super::blocker::purpose(it))),
        (!matches!(entry.tree, TreeState::Ready | TreeState::Direct)
            && job.status.has_ended()
            && entry.base.is_some())
        .then(|| format!("tree {}", entry.tree.as_str())),
        (!job.report.declined.is_empty())
            .then(|| format!("{} declined", job.report.declined.len())),
        (!job.report.notes.is_empty()).then(|| count(job.report.notes.len(), "note")),
    ];
    vec![
        (BOLD, entry.name.to_string()),
        (DIM, entry.id.to_string()),
        (PLAIN, repo_name(&entry.repo)),
        (PLAIN, job.agent.clone()),
        (status_style(job.status), job.status.as_str().into()),
        changes,
        super::check::cell(entry.check.as_ref()),
        (DIM, job.totals.seconds.map(duration).unwrap_or_default()),
        (WARNING, notes.into_iter().flatten().collect::<Vec<_>>().join(", ")),
    ]
}
