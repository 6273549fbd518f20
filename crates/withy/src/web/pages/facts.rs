//! Renders a job's status, changes and check, alone and as a table of jobs.

use maud::{Markup, html};
use withy_jobs::{CheckState, Diffstat, Entry, JobEntry, Tally, WaitReason, hint};
use withy_os::LogFailure;
use withy_store::{JobStatus, TreeState};
use withy_trees::Changes;

use super::Call;
use super::widgets::{advice, ago, bar};
use crate::term::activity::headline;
use crate::term::convoy::repo_name;
use crate::term::summary::{self, wait_reason};
use crate::term::{count, sanitize};

const HEADLINE_CHARS: usize = 160;

pub(super) fn status(status: JobStatus) -> Markup {
    fact(tone(status), status.as_str())
}

pub(super) fn tree(state: TreeState) -> Markup {
    let tone = match state {
        TreeState::Ready | TreeState::Direct => "good",
        TreeState::Pending | TreeState::Removed | TreeState::Closed => "idle",
        _ => "bad",
    };
    fact(tone, state.as_str())
}

pub(super) fn changes(entry: &Entry) -> Markup {
    let stat = entry.job.as_ref().and_then(|job| job.report.diffstat.as_ref());
    html! {
        @match (entry.changes, stat.filter(|stat| stat.files_changed > 0)) {
            _ if entry.tree.is_gone() => span.muted { "tree " (entry.tree.as_str()) },
            (Changes::Changed, Some(stat)) => (size(stat)),
            (Changes::Changed, None) => "changed",
            (Changes::Unchanged, _) => span.muted { "unchanged" },
            _ if entry.tree == TreeState::Pending => span.muted { "no tree yet" },
            _ if matches!(entry.tree, TreeState::Ready | TreeState::Direct) => span.muted { "unknown" },
            _ => (tree(entry.tree)),
        }
        @if let Some(commit) = &entry.landed_as { " " span.tag title={ "As the commit " (commit) } { "landed" } }
    }
}

pub(super) fn size(stat: &Diffstat) -> Markup {
    html! { span.size { (count(stat.files_changed, "file")) " " (lines(stat.insertions, stat.deletions)) } }
}

pub(super) fn lines(added: u64, removed: u64) -> Markup {
    html! { span.lines { span.added { "+" (added) } " " span.removed { "−" (removed) } } }
}

pub(super) fn check(entry: &Entry) -> Markup {
    let Some(check) = &entry.check else { return html! { span.muted { "no check" } } };
    let tone = match check.state {
        CheckState::Passed => "good",
        CheckState::Failed => "bad",
        CheckState::Running => "busy",
        CheckState::Stale | CheckState::Unknown | CheckState::Cancelled => "warn",
    };
    fact(tone, check.state.as_str())
}

pub(super) fn tally(tally: &Tally) -> Markup {
    html! {
        (bar(tally.counts().collect::<Vec<_>>().into_iter().rev().map(|(status, jobs)| (tone(status), jobs as u64))))
        p.tally { @for (status, jobs) in tally.counts() { (fact(tone(status), &format!("{jobs} {}", status.as_str()))) } }
    }
}

/// Formats the total time of a job's turns so far.
pub(super) fn duration(job: &JobEntry) -> Option<String> {
    job.totals.seconds.map(summary::duration)
}

pub(super) fn first_line(text: &str) -> String {
    let line = text.trim_start().lines().next().unwrap_or_default();
    sanitize(&line[..line.floor_char_boundary(HEADLINE_CHARS)])
}

/// Renders a table with one row per job.
pub(super) fn table(call: &Call, entries: &[Entry]) -> Markup {
    html! {
        table.list.jobs {
            thead { tr { @for name in ["Job", "Repository", "Agent", "Status", "Changes", "Check", "When"] { th scope="col" { (name) } } } }
            tbody {
                @for (entry, job) in entries.iter().filter_map(|entry| Some((entry, entry.job.as_ref()?))) {
                    tr id={ "job-" (entry.id) } {
                        td.main {
                            a.row href={ "/trees/" (entry.id) } { (entry.name) }
                            @if entry.held { span.tag { "held" } }
                            span.summary-line { (summary_line(call, entry, job)) }
                        }
                        td.repo title=(entry.repo.display()) { (repo_name(&entry.repo)) }
                        td.agent { (job.agent) }
                        td.status { (status(job.status)) }
                        td.changes { (changes(entry)) }
                        td.check { (check(entry)) }
                        td.when {
                            @match (job.ended_at, duration(job)) {
                                (None, Some(so_far)) => { "for " (so_far) }
                                (ended, _) => (ago(ended.unwrap_or(entry.created_at))),
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Renders what a job is doing, or why it failed, or else its task.
fn summary_line(call: &Call, entry: &Entry, job: &JobEntry) -> Markup {
    let latest = || headline(&call.service.last_activity(&entry.id)?.what, HEADLINE_CHARS);
    let request = || {
        let open = call.service.open_requests().or_warn("cannot read the requests")?;
        open.into_iter().find(|approval| approval.job == entry.id).map(|it| {
            match it.questions.first() {
                Some(question) => format!("asks: {}", first_line(&question.text)),
                None => format!("asks to {}", first_line(&it.action)),
            }
        })
    };
    let status_line = match (job.status, job.queued_for) {
        (_, Some(why)) if why != WaitReason::Turn => {
            return advice(&hint!["waits ", wait_reason(why)]);
        }
        (JobStatus::Waiting, _) => request(),
        (JobStatus::Unknown, _) => {
            job.remote.as_ref().and_then(|it| it.error.as_deref()).map(first_line)
        }
        (JobStatus::Preparing | JobStatus::Running, _) => latest(),
        (JobStatus::Failed | JobStatus::Lost, _) => {
            job.report.error.as_ref().map(|it| first_line(&it.message))
        }
        _ => None,
    };
    html! { (status_line.unwrap_or_else(|| first_line(&job.task))) }
}

pub(super) fn fact(tone: &str, words: &str) -> Markup {
    html! { span class={ "fact " (tone) } { (words) } }
}

fn tone(status: JobStatus) -> &'static str {
    match status {
        JobStatus::Succeeded => "good",
        JobStatus::Failed | JobStatus::Lost => "bad",
        JobStatus::Waiting | JobStatus::Unknown => "warn",
        JobStatus::Preparing | JobStatus::Running => "busy",
        _ => "idle",
    }
}
