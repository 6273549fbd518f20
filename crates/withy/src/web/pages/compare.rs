//! The Compare tab: attempts side by side, with their predicted conflicts.

use std::collections::BTreeMap;

use maud::{Markup, html};
use withy_jobs::{Compared, Entry, Result};
use withy_os::raw::Bytes;
use withy_store::{Id, TreeState};

use super::convoy::Convoy;
use super::review::{self, DiffQuery};
use super::widgets::{action, dialog_button, lazy, link, prose};
use super::{Call, NoQuery, Page, facts};
use crate::term::convoy::repo_name;
use crate::term::summary::usage_text;

const MAX_PATHS: usize = 5;

pub(super) fn page(call: &Call, _: NoQuery) -> Result<Page> {
    let convoy = Convoy::of(call)?;
    let entries = call.service.entries_as_recorded(&convoy.jobs[..convoy.jobs.len().min(100)])?;
    let stamp =
        entries.iter().map(review::stamp).fold(convoy.tally.ended() as u64, u64::wrapping_add);
    let content = html! {
        div.toolbar {
            p.muted.grow { "Best first: by check, then status, then the size of the change. Conflicts come from trial merges, which touch no checkout." }
            button type="button" data-reload { "Refresh" }
        }
        (lazy("attempts", link(format_args!("/parts/compare/{}", convoy.id), [("stamp", stamp)])))
        (review::comment_bar(&entries))
    };
    convoy.frame(call, "Compare", content)
}

pub(super) fn attempts(call: &Call, _: NoQuery) -> Result<Markup> {
    let ranked = call.service.compare(&[call.convoy()?.to_string()])?;
    let mut query = DiffQuery::default();
    query.bare = true;
    Ok(html! {
        @for attempts in by_repository(&ranked) {
            section.comparison {
                h2 title=(attempts[0].entry.repo.display()) { (repo_name(&attempts[0].entry.repo)) }
                div.attempts {
                    @for one in &attempts { article { (summary(one, &attempts)) (review::embed(&one.entry, query.clone())) } }
                }
            }
        }
    })
}

/// Renders one tree's conflicts with its source, and with other trees of its repository.
pub(super) fn conflicts(call: &Call, _: NoQuery) -> Result<Markup> {
    let tree = call.tree()?;
    let ranked = call.service.conflicts(&tree)?;
    let all: Vec<_> = ranked.iter().collect();
    Ok(
        html! { @for one in ranked.iter().filter(|one| one.entry.id == tree.id) { (predicted_conflicts(one, &all)) } },
    )
}

/// Groups ranked attempts by repository, keeping their order. No group is empty.
pub(super) fn by_repository(ranked: &[Compared]) -> Vec<Vec<&Compared>> {
    let mut groups: BTreeMap<_, Vec<_>> = BTreeMap::new();
    ranked.iter().for_each(|one| groups.entry(&one.entry.repo).or_default().push(one));
    groups.into_values().collect()
}

pub(super) fn apply_button(entry: &Entry) -> Markup {
    let has_ended = entry.job.as_ref().is_none_or(|job| job.status.has_ended());
    html! { @if has_ended && entry.tree == TreeState::Ready { (dialog_button(format_args!("/parts/apply/{}", entry.id), "Apply…", "")) } }
}

fn summary(one: &Compared, all: &[&Compared]) -> Markup {
    let entry = &one.entry;
    let job = one.entry.job.as_ref();
    html! {
        div.card.attempt {
            header {
                span.rank.best[one.landing.is_some()] { (one.rank) }
                a.row.grow.clip href={ "/trees/" (entry.id) } { (entry.name) }
                @if entry.landed { span.tag { "landed" } } @else if one.landing.is_some() && all.len() > 1 { span.tag { "suggested" } }
                (apply_button(entry))
            }
            dl.facts {
                @if let Some(job) = job { div { dt { "Status" } dd { (facts::status(job.status)) } } }
                div { dt { "Changes" } dd { @match &one.diffstat { Some(stat) => (facts::size(stat)), None => (facts::changes(entry)) } } }
                div { dt { "Check" } dd { (facts::check(entry)) } }
            }
            @if let Some(job) = job {
                p.meta {
                    span { (job.agent) }
                    @if let Some(time) = facts::duration(job) { span { (time) } }
                    @if let Some(usage) = job.totals.usage { span { (usage_text(usage)) } }
                }
            }
            @if let Some(problem) = &one.problem { p.note { "Not compared: " (prose(problem)) } }
            (predicted_conflicts(one, all))
        }
    }
}

fn predicted_conflicts(one: &Compared, all: &[&Compared]) -> Markup {
    let other = |id: &Id| {
        html! {
            @for other in all.iter().filter(|other| other.entry.id == *id) { a href={ "/trees/" (id) "/diff" } { (other.entry.name) } }
        }
    };
    html! {
        @if let Some(paths) = &one.source_conflicts {
            div.banner {
                p { "Conflicts with " (one.onto.as_deref().unwrap_or("the source")) " in " (format_paths(paths)) }
                (action(format_args!("/trees/{}/sync", one.entry.id), "Sync").done("Sync: {outcome}."))
            }
        }
        @if !one.conflict_files.is_empty() {
            div.note { @for (id, paths) in &one.conflict_files { p { "Conflicts with " (other(id)) " in " (format_paths(paths)) } } }
        }
        @for id in &one.identical { p.note.neutral { "The very same change as " (other(id)) } }
    }
}

fn format_paths(paths: &[Bytes]) -> Markup {
    html! {
        @for (nth, path) in paths.iter().take(MAX_PATHS).enumerate() { @if nth > 0 { ", " } code { (path) } }
        @if paths.len() > MAX_PATHS { " and " (paths.len() - MAX_PATHS) " more" }
    }
}
