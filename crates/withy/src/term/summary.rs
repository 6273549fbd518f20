//! Renders a job's result and its diffstat.

use anstyle::Style;
use jiff::Timestamp;
use unicode_width::UnicodeWidthStr;
use withy_agents::Usage;
use withy_jobs::{
    Blocker, Check, CheckState, Diffstat, Entry, Hint, JobEntry, Totals, Verb, WaitReason, hint,
};
use withy_store::{JobStatus, TreeRecord, TreeState};
use withy_trees::Changes;

use super::table::pad;
use super::{ACCENT, BAD, BOLD, DIM, GOOD, PLAIN, Text, WARNING, count};

/// Adds a job's result and the suggested next commands, which name it as `handle`.
pub(crate) fn result(text: &mut Text, entry: &Entry, handle: &str, with_answer: bool) {
    let Some(job) = &entry.job else { return };
    let report = &job.report;
    if with_answer && let Some(answer) = &report.answer {
        text.line(PLAIN, answer).line(PLAIN, "");
    }
    text.put(BOLD, &entry.name).put(PLAIN, " ").put(status_style(job.status), job.status.as_str());
    text.put(PLAIN, format_args!(", {}", changes(entry.changes_of_work())))
        .line(DIM, cost(job.totals));
    blockers(text, entry);
    if let Some(error) = job.remote.as_ref().and_then(|remote| remote.error.as_ref()) {
        text.labelled(WARNING, "cause", error);
    }
    if let Some(error) = &report.error {
        text.labelled(BAD, "cause", &error.message);
        if let Some(hint) = &error.hint {
            text.labelled(ACCENT, "hint", hint);
        }
    }
    for declined in &report.declined {
        let remedy = declined.remedy.as_ref().map(|flag| format!(" (`{flag}` allows this)"));
        let remedy = remedy.or(declined.reason.as_ref().map(|reason| format!(" ({reason})")));
        text.labelled(
            WARNING,
            "declined",
            format_args!("{}{}", declined.action, remedy.unwrap_or_default()),
        );
    }
    for note in &report.notes {
        text.labelled(WARNING, "note", note);
    }
    super::removal::links(text, &report.links);
    if entry.changes_of_work() == Changes::Changed
        && let Some(stat) = entry.diffstat.as_ref().or(report.diffstat.as_ref())
    {
        diffstat(text, stat);
    }
    entry.check.iter().for_each(|check| super::check::result(text, check, true));
    next_steps(text, entry, job, handle);
}

/// Adds what `entry` waits for. A check and a land have lines of their own.
pub(crate) fn blockers(text: &mut Text, entry: &Entry) {
    for blocker in &entry.blocked_on {
        if !matches!(blocker, Blocker::Check | Blocker::Land) {
            super::blocker::describe(text, "It", blocker);
        }
    }
}

fn next_steps(text: &mut Text, entry: &Entry, job: &JobEntry, handle: &str) {
    let has_failed = entry.check.as_ref().is_some_and(Check::has_failed);
    let has_passed = entry.check.as_ref().is_some_and(|check| check.state == CheckState::Passed);
    let has_open_merge = entry.blocked_on.iter().any(|it| matches!(it, Blocker::Merge { .. }));
    let steps: &[_] = match (entry.tree, entry.changes) {
        _ if !job.status.has_ended() => &[("logs -f", "follow it"), ("stop", "stop it")],
        _ if entry.restorable_until.is_some() => &[("restore", "bring its tree back")],
        (TreeState::Quarantined, _) => &[("stop", "end the processes that it left")],
        (TreeState::Ready, _) if has_open_merge => &[
            ("path", "find the conflicts, to resolve them"),
            ("checkpoint", "then conclude the merge"),
        ],
        (TreeState::Ready, _) if entry.landed => {
            &[("discard", "remove it, now that it has landed")]
        }
        (TreeState::Ready, Changes::Changed | Changes::Unknown) if has_failed => {
            &[("diff", "review the changes")]
        }
        (TreeState::Ready, Changes::Changed) if has_passed && entry.target.is_some() => &[
            ("diff", "review the changes"),
            ("apply", "bring them into your checkout"),
            ("land", "commit them to their branch"),
        ],
        (TreeState::Ready, Changes::Changed | Changes::Unknown) => {
            &[("diff", "review the changes"), ("apply", "bring them into your checkout")]
        }
        (TreeState::Direct, Changes::Changed | Changes::Unknown) => {
            &[("diff", "review the changes"), ("apply --undo", "take them out of your checkout")]
        }
        _ => &[("logs", "see what it did")],
    };
    let about_check = match entry.check.as_ref().map(|check| check.state) {
        _ if !job.status.has_ended() || entry.tree != TreeState::Ready => None,
        Some(CheckState::Failed) => Some(("logs --check", "see all that the check printed")),
        Some(CheckState::Stale | CheckState::Cancelled) => Some(("check", "check it again")),
        _ => None,
    };
    let steps: Vec<_> = about_check.iter().chain(steps).copied().collect();
    suggest(text, &steps, handle);
}

/// Adds suggested commands on `handle`, each with its purpose.
pub(crate) fn suggest(text: &mut Text, steps: &[(&str, &str)], handle: &str) {
    let width = steps.iter().map(|(command, _)| command.len()).max().unwrap_or_default();
    text.put(PLAIN, if steps.is_empty() { "" } else { "\n" });
    for (command, purpose) in steps {
        text.put(ACCENT, format_args!("  withy {command} {handle}"));
        text.line(DIM, format_args!("{:1$}  # {purpose}", "", width - command.len()));
    }
}

pub(crate) fn diffstat(text: &mut Text, stat: &Diffstat) {
    let paths: Vec<_> = stat.files.iter().map(|file| file.path.to_string()).collect();
    let width = paths.iter().map(|path| path.width()).max().unwrap_or_default().min(60);
    for (file, path) in stat.files.iter().zip(paths) {
        text.put(PLAIN, format_args!("  {} | ", pad(&path, width)));
        match file.lines {
            Some((added, removed)) => {
                text.put(GOOD, format_args!("+{added}")).line(BAD, format_args!(" -{removed}"))
            }
            None => text.line(DIM, "binary"),
        };
    }
    if stat.files_changed > stat.files.len() {
        text.line(DIM, "  …");
    }
    let files = count(stat.files_changed, "file");
    text.line(PLAIN, format_args!("  {files} changed, +{} -{}", stat.insertions, stat.deletions));
}

/// Formats the size of a change, as in "2 files, +3 -1".
pub(crate) fn size(stat: &Diffstat) -> String {
    format!("{}, +{} -{}", count(stat.files_changed, "file"), stat.insertions, stat.deletions)
}

pub(crate) fn status_style(status: JobStatus) -> Style {
    match status {
        JobStatus::Succeeded => GOOD,
        JobStatus::Failed | JobStatus::Lost => BAD,
        JobStatus::Cancelled | JobStatus::Waiting | JobStatus::Unknown => WARNING,
        _ => ACCENT,
    }
}

fn changes(changes: Changes) -> &'static str {
    match changes {
        Changes::Changed => "with changes",
        Changes::Unchanged => "without changes",
        Changes::Unknown => "changes unknown",
    }
}

/// Formats time, tokens and cost, in parentheses.
pub(crate) fn cost(totals: Totals) -> String {
    let parts: Vec<_> =
        totals.seconds.map(duration).into_iter().chain(totals.usage.map(usage_text)).collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join(", ")) }
}

pub(crate) fn usage_text(usage: Usage) -> String {
    usage_with_unit(usage, " tokens")
}

/// Like [`usage_text`], for a table whose heading may already name the unit.
pub(crate) fn usage_with_unit(usage: Usage, unit: &str) -> String {
    let Usage { input_tokens, output_tokens, cost_usd, partial, partial_cost, .. } = usage;
    let partial = if partial { " [partial]" } else { "" };
    let partial_cost = if partial_cost { " [partial]" } else { "" };
    let money = cost_usd.map(|usd| format!(", ${usd:.2}{partial_cost}")).unwrap_or_default();
    format!("{input_tokens}{unit} in, {output_tokens} out{partial}{money}")
}

/// Describes why a job is queued, to follow "it waits".
pub(crate) fn wait_reason(why: WaitReason) -> Hint {
    match why {
        WaitReason::Resume => {
            hint!["for ", Verb::Resume, ": the environment that it was to start with is lost"]
        }
        WaitReason::UsageLimit { until } => {
            format!("for a usage limit to reset, at {}", local_time(until)).into()
        }
        WaitReason::Quarantine => hint![
            "for quarantined jobs, whose processes may still run; ",
            Verb::Doctor,
            " names them, and ",
            Verb::Stop,
            " ends them"
        ],
        _ => "for its turn".into(),
    }
}

/// Formats the time between two timestamps in its largest unit.
pub(crate) fn elapsed(from: Timestamp, to: Timestamp) -> String {
    duration(to.duration_since(from).as_secs_f64())
}

/// Formats a duration in its largest unit.
pub(crate) fn duration(seconds: f64) -> String {
    match seconds as u64 {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Formats a timestamp in the user's time zone.
pub(crate) fn local_time(time: Timestamp) -> String {
    jiff::tz::TimeZone::system().to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string()
}

/// Describes where a tree starts, as in "on the branch withy/x, from 0123456789".
pub(crate) fn describe_start(tree: &TreeRecord) -> String {
    match &tree.branch {
        _ if tree.is_direct() => {
            format!("directly in {}, at {}", tree.path.display(), tree.base.short())
        }
        Some(branch) => format!("on the branch {branch}, from {}", tree.base.short()),
        None => format!("on a detached HEAD, from {}", tree.base.short()),
    }
}
