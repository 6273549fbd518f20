//! The list of live and restorable trees.

use bytesize::ByteSize;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use withy_jobs::{Entry, Result};
use withy_store::{Outline, TreeState};

use super::widgets::{Paging, action, ago, dialog_button, empty, expiry, lazy, link};
use super::{Call, Page, Section, facts, overview};
use crate::term::convoy::repo_name;

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Filter {
    #[serde(skip_serializing_if = "String::is_empty")]
    q: String,
    gone: bool,
    page: usize,
}

pub(super) fn page(call: &Call, Filter { q, gone, page }: Filter) -> Result<Page> {
    let mut outlines = call.service.outlines(&q)?;
    outlines.sort_by_key(|it| std::cmp::Reverse(it.used_at));
    let ids = |fits: fn(&Outline) -> bool| {
        outlines.iter().filter(|it| fits(it)).map(|it| it.id.clone()).collect::<Vec<_>>()
    };
    let live = ids(|it| !it.tree.is_gone() && it.tree != TreeState::Pending);
    let restorable = ids(|it| it.tree.is_gone() && it.has_removal);
    let shown = if gone { &restorable } else { &live };
    let paging = Paging { page, size: 50 };
    let to = |gone, page| link("/trees", Filter { q: q.clone(), gone, page });
    let body = html! {
        header.head {
            h1.grow { "Trees" }
            div.actions { (dialog_button("/parts/gc", "Collect…", "")) (dialog_button("/parts/doctor", "Doctor…", "")) (dialog_button("/parts/new-tree", "New tree…", "primary")) }
        }
        (lazy("disk", link("/parts/disk", [("trees", q.is_empty().then_some(live.len()))])))
        div.toolbar #filters {
            nav.chips aria-label="Filter" {
                a href=(to(false, 0)) aria-current=[(!gone).then_some("page")] { "Live" span.count { (live.len()) } }
                a href=(to(true, 0)) aria-current=[gone.then_some("page")] { "Restorable" span.count { (restorable.len()) } }
            }
            (overview::search(&q, ("gone", gone.then_some("true")), "Search by name, repository or owner"))
        }
        @if !shown.is_empty() {
            table.list.trees #trees {
                thead { tr {
                    @for name in ["Tree", "Repository", "Owner", "State", "Size", "Last used", "Expires"] { th scope="col" { (name) } }
                    th scope="col" { span.unseen { "Action" } }
                } }
                tbody { @for entry in call.entries(paging.of(shown), true)? { (row(call, &entry)) } }
            }
            (paging.links(shown.len(), |page| to(gone, page)))
        } @else if !q.is_empty() {
            (empty("No tree matches", html! { "Try fewer words." }))
        } @else if gone {
            (empty("Nothing to restore", html! { "A tree that is removed is saved first, and waits here until it expires." }))
        } @else {
            (empty("No trees yet", html! { "Each " a href="/launch" { "job" } " gets one. “New tree” makes one to work in by hand." }))
        }
    };
    Ok(Page { title: "Trees".into(), section: Section::Trees, body })
}

fn row(call: &Call, entry: &Entry) -> Markup {
    let id = &entry.id;
    let is_busy = entry.job.as_ref().is_some_and(|job| !job.status.has_ended());

    let bytes = if entry.tree.is_gone() { call.service.saved_bytes(id) } else { entry.disk_bytes };
    html! {
        tr id={ "tree-" (id) } {
            td.main { a.row href={ "/trees/" (id) } { (entry.name) } }
            td.repo title=(entry.repo.display()) { (repo_name(&entry.repo)) }
            td.agent { (entry.job.as_ref().map_or("you", |job| &job.agent)) }
            td.status { (facts::tree(entry.tree)) }
            td.bytes { @match bytes { Some(bytes) => (ByteSize(bytes)), None => span.muted { "–" } } }
            td.when { (ago(entry.used_at)) }
            td.expiry {
                @match entry.restorable_until {
                    Some(until) => (expiry(until)),
                    None if entry.tree.is_gone() => "expired",
                    None if entry.held => "held",
                    None if is_busy => "in use",
                    None if entry.job.is_none() || entry.tree != TreeState::Ready => "kept",
                    None => span title="Then gc removes it, restorably; sooner once it has landed" { (ago(call.service.idle_from(entry.used_at))) },
                }
            }
            td.act {
                @if entry.restorable_until.is_some() { (action(format_args!("/trees/{id}/restore"), "Restore").done("Restored.")) }
                @else if !entry.tree.is_gone() && !is_busy { (dialog_button(format_args!("/parts/remove/{id}"), "Remove…", "")) }
            }
        }
    }
}
