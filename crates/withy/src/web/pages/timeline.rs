//! A tree's Snapshots tab: a timeline of its snapshots and events.

use bytesize::ByteSize;
use maud::{Markup, html};
use serde_json::json;
use withy_jobs::{Entry, Hint, RestoreRequest, Result, SnapshotEntry, SnapshotList};
use withy_trees::{Fingerprint, Reason};

use super::widgets::{action, advice, ago, api, empty, error, expiry};
use super::{Call, NoQuery, Page, job};
use crate::term::count;

pub(super) fn page(call: &Call, _: NoQuery) -> Result<Page> {
    // First, so that it is never newer than the entry.
    let shown = RestoreRequest::fingerprint(&call.tree()?);
    let entry = call.entry()?;
    let is_idle = entry.job.as_ref().is_none_or(|job| job.status.has_ended());
    let SnapshotList { snapshots, errors, .. } = call.service.snapshots(Some(&call.tree()?))?;
    let mut items: Vec<_> =
        snapshots.iter().map(|it| (it.created_at, snapshot(&entry, it, is_idle, &shown))).collect();
    for event in call.service.events(&entry.id)? {
        let kind = event.kind.as_str().replace('_', " ");
        items.push((event.at, html! { li.event { p { strong { (kind) } " " span.muted { (advice(&Hint::from_stored(&event.text))) } } p.meta { (ago(event.at)) } } }));
    }
    items.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
    let content = html! {
        div.narrow {
            div.toolbar {
                p.muted.grow { "A rewind saves the present first, so it can be taken back too." }
                @if is_idle && !entry.tree.is_gone() { (action(format_args!("/trees/{}/snapshots", entry.id), "Take a snapshot").done("Saved.")) }
            }
            @for unreadable in &errors { (error(unreadable)) }
            @if items.is_empty() { (empty("No snapshots yet", html! { "One is taken after each turn and before each removal, or whenever you ask." })) }
            @else { ol.timeline #timeline { @for (_, item) in items { (item) } } }
        }
    };
    job::frame(call, &entry, "Snapshots", content)
}

fn snapshot(entry: &Entry, snapshot: &SnapshotEntry, is_idle: bool, shown: &Fingerprint) -> Markup {
    let restore = format!("/trees/{}/restore", entry.id);
    let body = json!({ "snapshot": snapshot.id });
    let reason = match snapshot.reason {
        Reason::Manual => "On request".into(),
        Reason::Turn => "After a turn".into(),
        Reason::Start => "Before a turn".into(),
        Reason::Rm => "Before removal".into(),
        reason => format!("Before {}", reason.as_str()),
    };
    html! {
        li.snapshot id={ "snapshot-" (snapshot.id) } {
            div.grow {
                p { strong { (reason) } " " code.muted { (snapshot.id) } }
                p.meta {
                    span { (ago(snapshot.created_at)) }
                    span { (count(snapshot.files, "changed file")) ", " (ByteSize(snapshot.bytes)) }
                    @if let Some(head) = &snapshot.head { span { "at " code { (head.short()) } } }
                    @if !snapshot.dropped.is_empty() { span { (count(snapshot.dropped.len(), "path")) " left out" } }
                    span { "expires " (expiry(snapshot.expires_at)) }
                }
            }
            @if is_idle {
                (action(&restore, if entry.tree.is_gone() { "Restore this" } else { "Rewind" }).with(body.clone()).expecting([shown]).done("The tree is as it was then."))
            }
            details.menu {
                summary.button { "Fork" }
                form method="post" action=(api(&restore)) data-body=(body) data-then="/trees/{id}" {
                    label.field { span { "Name of the new tree" } input name="as" required value={ (entry.name) "-fork" } autocomplete="off"; }
                    button.primary { "Make the fork" }
                }
            }
        }
    }
}
