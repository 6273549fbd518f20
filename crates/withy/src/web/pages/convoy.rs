//! A convoy's pages: its jobs, all their diffs, and the dialogs that apply or discard it.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::json;
use withy_jobs::{Check, Compared, RemoveRequest, Result, Tally};
use withy_os::LogFailure;
use withy_store::{Id, TreeRecord};

use super::patch::View;
use super::review::{self, DiffQuery};
use super::widgets::{
    Paging, action, api, dialog_button, dialog_footer, empty, link, switch, tabs,
};
use super::{Call, NoQuery, Page, Section, compare, facts, landing};
use crate::term::convoy::repo_name;
use crate::term::count;
use crate::term::summary::{duration, usage_text};

pub(super) struct Convoy {
    pub(super) id: Id,
    /// Oldest first.
    pub(super) jobs: Vec<Id>,
    ended: Vec<Id>,
    pub(super) tally: Tally,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ConvoyQuery {
    page: usize,
    view: View,
}

impl Convoy {
    pub(super) fn of(call: &Call) -> Result<Self> {
        let id = call.convoy()?;
        let outlines = call.service.outlines("")?.into_iter().rev();
        let members = outlines.filter_map(|it| Some((it.id, it.job.filter(|job| job.1 == id)?.0)));
        let (jobs, statuses): (Vec<_>, Vec<_>) = members.unzip();
        let ended = jobs.iter().zip(&statuses).filter(|(_, status)| status.has_ended());
        let ended = ended.map(|(job, _)| job.clone()).collect();
        Ok(Self { id, jobs, ended, tally: statuses.into_iter().collect() })
    }

    /// Wraps `content` in the convoy's header, with `current` as the selected tab.
    pub(super) fn frame(&self, call: &Call, current: &str, content: Markup) -> Result<Page> {
        let id = &self.id;
        let task = facts::first_line(&call.service.task_of(&self.id)?);
        let act = |verb: &str, label| action(format!("/convoys/{id}/{verb}"), label);
        let has_check = call.service.saved_launch(id).is_ok_and(|launch| launch.check.is_some());
        let totals = call.service.convoy_totals(id)?;
        let names = [("", "Jobs"), ("/compare", "Compare"), ("/review", "Review all")];
        let body = html! {
            header.head #head {
                div.grow {
                    h1 { (task) }
                    p.meta {
                        span { "convoy " code { (id) } }
                        span { (count(self.jobs.len(), "job")) }
                        @if let Some(seconds) = totals.seconds { span { (duration(seconds)) " in all" } }
                        @if let Some(usage) = totals.usage { span { (usage_text(usage)) } }
                    }
                }
                div.progress { (facts::tally(&self.tally)) }
                div.actions {
                    @if self.tally.ended() < self.jobs.len() { (act("stop", "Stop all").expecting(&self.jobs).done("Stopped. Their work is kept.").class("danger")) }
                    @if self.tally.ended() > 0 { (dialog_button(format_args!("/parts/apply-all/{id}"), "Apply…", "primary")) }
                    details.menu #more {
                        summary.button { "More" }
                        div {
                            (act("retry", "Retry where it failed").expecting(&self.ended).done("New attempts: {length}."))
                            @if has_check { (act("check", "Check all again").expecting(&self.ended).done("The checks have begun.")) }
                            a href=(link("/launch", [("from", id)])) { "Reuse for a new launch" }
                            (dialog_button(format_args!("/parts/discard-all/{id}"), "Discard…", ""))
                        }
                    }
                }
            }
            (tabs("Convoy", names.map(|(path, name)| (format!("/convoys/{id}{path}"), name)), current))
            div #content { (content) }
        };
        Ok(Page { title: task, section: Section::Overview, body })
    }
}

pub(super) fn jobs(call: &Call, ConvoyQuery { page, .. }: ConvoyQuery) -> Result<Page> {
    let convoy = Convoy::of(call)?;
    let paging = Paging { page, size: 100 };
    let content = html! {
        (facts::table(call, &call.entries(paging.of(&convoy.jobs), false)?))
        (paging.links(convoy.jobs.len(), |page| link("", [("page", page)])))
    };
    convoy.frame(call, "Jobs", content)
}

pub(super) fn review(call: &Call, ConvoyQuery { page, view }: ConvoyQuery) -> Result<Page> {
    let convoy = Convoy::of(call)?;
    let paging = Paging { page, size: 50 };
    let mut entries = call.entries(paging.of(&convoy.jobs), false)?;
    entries.sort_by(|a, b| a.repo.cmp(&b.repo));
    let (mut query, to) =
        (DiffQuery::default(), |view, page| link("", (("view", view), ("page", page))));
    (query.view, query.bare) = (view, true);
    let content = html! {
        div.toolbar { (review::views(view, |view| to(view, page))) }
        @for entry in &entries {
            section.pass id={ "pass-" (entry.id) } {
                header {
                    h2 { (repo_name(&entry.repo)) " / " a.row href={ "/trees/" (entry.id) } { (entry.name) } }
                    p.meta.grow { @if let Some(job) = &entry.job { (facts::status(job.status)) } span { (facts::changes(entry)) } (facts::check(entry)) }
                    (compare::apply_button(entry))
                }
                (review::embed(entry, query.clone()))
            }
        }
        (paging.links(convoy.jobs.len(), |page| to(view, page)))
        (review::comment_bar(&entries))
    };
    convoy.frame(call, "Review all", content)
}

pub(super) fn apply(call: &Call, _: NoQuery) -> Result<Markup> {
    let id = call.convoy()?;
    // Computed first, so that no fingerprint is newer than what is listed.
    let expectation = |tree: &TreeRecord| {
        let diff =
            call.service.diff(tree, landing::WHAT_LANDS).or_debug("cannot diff an attempt")?;
        Some(landing::expectation(tree, &diff))
    };
    let expectations: Vec<_> = live_trees(call)?.iter().filter_map(expectation).collect();
    let ranked = live_attempts(call, &id)?;
    let repositories = compare::by_repository(&ranked);
    Ok(html! {
        h2 { "Apply the convoy" }
        form method="post" action=(api(format_args!("/convoys/{id}/apply"))) data-body=(json!({ "only_chosen": true, "expect": [] })) data-done="Applied." data-proof="diffstat" {
            p.muted { "One attempt goes into each repository. A failure in one does not stop the others." }
            @if ranked.is_empty() { (nothing_left("apply")) }
            (landing::outdated())
            @for expectation in expectations { (expectation) }
            div.picks {
                @for attempts in &repositories {
                    label.field {
                        span { (attempts[0].entry.repo.display()) }
                        select name="chosen" data-list {
                            @let best = attempts.iter().find(|one| one.is_landable()).map(|one| &one.entry.id);
                            option value="" { @if best.is_some() { "Leave it as it is" } @else { "Leave it as it is: no attempt has succeeded with changes" } }
                            @for one in attempts { option value=(one.entry.id) selected[best == Some(&one.entry.id)] { (describe(one)) } }
                        }
                    }
                }
            }
            (landing::modes())
            @if ranked.iter().flat_map(|one| &one.entry.check).any(Check::has_failed) { (switch("Apply attempts whose check has failed, too", "anyway", false)) }
            (dialog_footer(html! { button.primary disabled[ranked.is_empty()] { "Apply" } }))
        }
    })
}

pub(super) fn discard(call: &Call, _: NoQuery) -> Result<Markup> {
    let id = call.convoy()?;
    let trees = live_trees(call)?;
    let service = &call.service;
    // A busy tree has no fingerprint. Sending its id lets the others proceed while it is refused.
    let identify = |tree: &TreeRecord| {
        service.removal_fingerprint(tree).map_or_else(|_| tree.id.to_string(), |it| it.to_string())
    };
    let shown: Vec<_> = trees.iter().map(identify).collect();
    let request = RemoveRequest { discard: true, ..RemoveRequest::default() };
    let closed = trees.iter().filter(|tree| service.would_close(tree, &request));
    let closed: Vec<_> = closed.map(|tree| &tree.id).collect();
    let ranked = live_attempts(call, &id)?;
    Ok(html! {
        h2 { "Discard the convoy" }
        form method="post" action=(api(format_args!("/convoys/{id}/discard"))) data-body=(json!({ "expect": shown })) data-done="Discarded. Each can be restored." {
            @if ranked.is_empty() { (nothing_left("discard")) }
            @else { p.muted { "Its trees and branches are saved, then removed. Tick those that you want to keep." } }
            @if !closed.is_empty() { p.note { "Closing is turned on, so the history of those that are marked is pushed to origin first." } }
            div.picks {
                @for one in &ranked {
                    label.switch { input type="checkbox" name="except" value=(one.entry.id) data-list; span { (repo_name(&one.entry.repo)) " / " (describe(one)) @if closed.contains(&&one.entry.id) { span.tag { "pushed" } } } }
                }
            }
            (dialog_footer(html! { button.danger disabled[ranked.is_empty()] { "Discard the others" } }))
        }
    })
}

fn live_trees(call: &Call) -> Result<Vec<TreeRecord>> {
    let mut trees = call.named_trees()?;
    trees.retain(|tree| !tree.state.is_gone());
    Ok(trees)
}

fn nothing_left(verb: &str) -> Markup {
    let next =
        html! { "Its trees are among the " a href="/trees?gone=true" { "restorable ones" } "." };
    empty(&format!("Nothing is left to {verb}"), next)
}

/// Returns the attempts whose trees exist, best first.
fn live_attempts(call: &Call, id: &Id) -> Result<Vec<Compared>> {
    let mut ranked = call.service.compare(&[id.to_string()])?;
    ranked.retain(|one| !one.entry.tree.is_gone());
    Ok(ranked)
}

fn describe(Compared { entry, diffstat, source_conflicts, .. }: &Compared) -> String {
    let facts = [
        entry.job.as_ref().map(|job| job.status.as_str().into()),
        entry.check.as_ref().map(|check| format!("check {}", check.state.as_str())),
        diffstat.as_ref().map(|stat| count(stat.files_changed, "file")),
        source_conflicts.as_ref().map(|_| "conflicts with the source".into()),
    ];
    format!("{} ({})", entry.name, facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}
