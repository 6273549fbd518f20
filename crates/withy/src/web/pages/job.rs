//! The header of a tree's pages, and the tab with its task and settings.

use maud::{Markup, html};
use serde_json::json;
use withy_jobs::{Check, CheckState, Entry, JobEntry, Result, UndoState, WaitReason, hint};
use withy_store::{JobStatus, TreeState};
use withy_trees::Changes;

use super::widgets::{action, advice, ago, dialog_button, expiry, link, problem, tabs};
use super::{Call, NoQuery, Page, Section, facts};
use crate::term::convoy::repo_name;
use crate::term::sanitize;
use crate::term::summary::{usage_text, wait_reason};

/// Each tab's label and path, and whether a manual tree has it.
const TABS: [(&str, &str, bool); 6] = [
    ("Activity", "", false),
    ("Raw output", "/raw", false),
    ("Diff", "/diff", true),
    ("Checks", "/checks", true),
    ("Task and settings", "/task", true),
    ("Snapshots", "/snapshots", true),
];

/// Wraps `content` in the header of `entry`, with `current` as the selected tab.
pub(super) fn frame(call: &Call, entry: &Entry, current: &str, content: Markup) -> Result<Page> {
    let id = &entry.id;
    let job = entry.job.as_ref();
    let shown = TABS.iter().filter(|(.., for_all)| *for_all || job.is_some());
    let body = html! {
        div #summary {
            header.head #head {
                div.grow {
                    h1 { (entry.name) @if entry.held { span.tag { "held" } } }
                    p.meta {
                        span title=(entry.repo.display()) { (repo_name(&entry.repo)) }
                        span { (job.map_or("made by hand", |job| &job.agent)) }
                        @if entry.tree == TreeState::Direct { span { "in your checkout" } }
                        @if let Some(job) = job {
                            @if let Some(time) = facts::duration(job) { span { (time) } }
                            span { a href={ "/convoys/" (job.convoy) } { "convoy " (job.convoy) } }
                        }
                    }
                }
                dl.facts {
                    @if let Some(job) = job { div { dt { "Status" } dd { (facts::status(job.status)) } } }
                    @if let Some(target) = &entry.target { div { dt { "Target" } dd { code { (target) } } } }
                    div { dt { "Changes" } dd { (facts::changes(entry)) } }
                    div { dt { "Check" } dd { (facts::check(entry)) } }
                }
                (actions(call, entry)?)
            }
            div #alerts { (alerts(entry)) }
            (tabs("Job", shown.map(|(name, path, _)| (format!("/trees/{id}{path}"), *name)), current))
        }
        div #content { (content) }
    };
    let section = if job.is_some() { Section::Overview } else { Section::Trees };
    Ok(Page { title: entry.name.to_string(), section, body })
}

fn actions(call: &Call, entry: &Entry) -> Result<Markup> {
    let id = &entry.id;
    let job = entry.job.as_ref();
    let act = |verb: &str, label| action(format!("/trees/{id}/{verb}"), label);
    let is_busy = job.is_some_and(|job| !job.status.has_ended())
        || entry.check.as_ref().is_some_and(|check| check.state == CheckState::Running);
    let (is_ready, is_direct) = (entry.tree == TreeState::Ready, entry.tree == TreeState::Direct);
    // A direct job's retry first shows the changes in the checkout, and needs consent.
    let retry = |label| {
        if entry.path == entry.repo {
            act("plan", "Retry…").open("/parts/plans/{id}")
        } else {
            act("retry", label).then("/trees/{0.id}")
        }
    };
    let has_failed = job.is_some_and(|job| job.status != JobStatus::Succeeded);
    let has_failed_check = entry.check.as_ref().is_some_and(Check::has_failed);
    let tree = call.tree()?;
    let UndoState { is_applied: has_landing, fingerprint: applies, .. } =
        call.service.undo_state(&tree)?;
    Ok(html! {
        div.actions {
            @if is_busy || entry.tree == TreeState::Quarantined {
                (act("stop", "Stop").done("Stopped. Its work is kept.").class("danger"))
            } @else if entry.tree.is_gone() {
                @if entry.restorable_until.is_some() || entry.path == entry.repo { (act("restore", "Restore").done("Restored.").class("primary")) }
            } @else {
                @if has_failed { (retry("Retry").class("primary")) }
                @if is_ready && entry.changes != Changes::Unchanged {
                    (dialog_button(format_args!("/parts/apply/{id}"), "Apply…", if has_failed || has_failed_check || has_landing { "" } else { "primary" }))
                }
                @if has_landing || is_direct { (act("undo", if is_direct { "Undo its work" } else { "Undo apply" }).expecting([&applies]).done("Taken back out of your checkout.")) }
                (dialog_button(format_args!("/parts/remove/{id}?discard=true"), "Discard…", ""))
            }
            details.menu #more {
                summary.button { "More" }
                div {
                    @if let Some(job) = job {
                        (retry("Retry in a fresh tree"))
                        a href=(link("/launch", [("from", &job.convoy)])) { "Reuse for a new launch" }
                    }
                    @if entry.held { (act("release", "Release").done("It is no longer held.")) }
                    @else { (act("hold", "Hold").done("Held: gc and close leave it alone.")) }
                    @if is_ready && !is_busy {
                        (act("sync", "Sync with its target").done("Sync: {outcome}."))
                        (dialog_button(format_args!("/parts/pr/{id}"), "Push, and open a pull request…", ""))
                    }
                    @if !is_busy && !entry.tree.is_gone() { (dialog_button(format_args!("/parts/remove/{id}"), "Remove, and keep the branch…", "")) }
                }
            }
        }
    })
}

fn alerts(entry: &Entry) -> Markup {
    let job = entry.job.as_ref();
    html! {
        @if let Some(error) = job.and_then(|job| job.report.error.as_ref()) { (problem(&error.message, error.hint.as_ref())) }
        @if let Some(why) = job.and_then(|job| job.queued_for).filter(|&why| why != WaitReason::Turn) {
            div.banner { p { (advice(&hint!["It waits ", wait_reason(why), "."])) } @if why.is_resumable() { (action("/resume", "Resume now").with(json!({ "jobs": [entry.id] })).done("Resumed.")) } }
        }
        @if entry.tree.is_gone() {
            div.banner.neutral { p {
                "Its tree is " (entry.tree.as_str()) ". "
                @if let Some(until) = entry.restorable_until { "It can be restored exactly; that expires " (expiry(until)) "." }
            } }
        }
    }
}

pub(super) fn settings(call: &Call, _: NoQuery) -> Result<Page> {
    let entry = call.entry()?;
    let content = html! {
        div.columns {
            @if let Some(job) = &entry.job { section { h2 { "Task" } pre.task { (sanitize(&job.task)) } } }
            @if let Some(message) = entry.job.as_ref().and_then(|job| job.commit_message.as_ref()) {
                section { h2 { "Commit message" } pre.task { (sanitize(message)) } }
            }
            section {
                h2 { "Settings" }
                dl.fields {
                    @if let Some(job) = &entry.job { (job_fields(call, &entry, job)) }
                    dt { "Source" } dd { code { (entry.repo.display()) } }
                    dt { "Tree" } dd { (facts::tree(entry.tree)) " " code { (entry.path.display()) } }
                    dt { "Branch" } dd { @match &entry.branch { Some(branch) => code { (branch) }, None => "none" } }
                    @if let Some(base) = &entry.base { dt { "Base" } dd { code { (base) } } }
                    @for kept in &entry.kept { dt { "Only in this tree" } dd { (sanitize(&kept.description)) } }
                    @if let Some(port) = entry.port { dt { "Ports" } dd { (port) " to " (port + 9) } }
                    dt { "Id" } dd { code { (entry.id) } }
                    dt { "Made" } dd { (ago(entry.created_at)) }
                }
            }
        }
    };
    frame(call, &entry, "Task and settings", content)
}

fn job_fields(call: &Call, entry: &Entry, job: &JobEntry) -> Markup {
    let word = |value: serde_json::Value| value.as_str().unwrap_or_default().replace('_', " ");
    let open = job
        .open_command
        .as_ref()
        .and_then(|words| shlex::try_join(words.iter().map(String::as_str)).ok());
    html! {
        dt { "Agent" } dd { (job.agent) }
        @if let Some(host) = &job.host { dt { "Machine" } dd { (host) } }
        dt { "Access" } dd { (word(json!(job.access))) }
        @if job.agent == "codex" { dt { "Reviewer" } dd { (word(json!(job.reviewer))) } }
        @if let Some(check) = &job.check { dt { "Check" } dd { code { (sanitize(check)) } } }
        @if let Ok(launch) = call.service.saved_launch(&job.convoy) {
            @if let Some(model) = &launch.model { dt { "Model" } dd { (model) } }
            @if launch.fixes > 0 { dt { "Fixes" } dd { "up to " (launch.fixes) } }
            @if let Some(limit) = launch.timeout { dt { "Timeout" } dd { (humantime::format_duration(limit)) } }
            @for rule in &launch.allow { dt { "Allowed" } dd { code { (rule) } } }
            @for path in &launch.attach { dt { "Attached" } dd { code { (path) } } }
            dt { "Fence" } dd { (if launch.fence { "on" } else { "lifted" }) }
        }
        @if let Some(parent) = &job.parent { dt { "Started by" } dd { a href={ "/trees/" (parent) } { (parent) } } }
        @if let Some(usage) = job.totals.usage { dt { "Used" } dd { (usage_text(usage)) } }
        @if let Some(open) = open { dt { "Open it" } dd { code { "withy exec " (entry.id) " -- " (sanitize(&open)) } } }
    }
}
