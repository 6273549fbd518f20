//! The dialogs that apply or push a tree's work. Each lands only the diff that was shown.

use maud::{Markup, html};
use serde_json::json;
use withy_jobs::{Check, DiffRequest, DiffResponse, Entry, PathFilter, Result, Span};
use withy_store::TreeRecord;

use super::widgets::{action, api, dialog_footer, input, switch};
use super::{Call, NoQuery, facts};
use crate::term::{count, escape_controls, sanitize};

const MAX_LISTED: usize = 100;
pub(super) const WHAT_LANDS: DiffRequest =
    DiffRequest { span: Span::All, paths: PathFilter::NONE, part: None, local: true };

pub(super) fn apply(call: &Call, _: NoQuery) -> Result<Markup> {
    let tree = call.tree()?;
    let diff = call.service.diff(&tree, WHAT_LANDS)?;
    let entry = call.service.entry(&tree.id)?;
    Ok(html! {
        h2 { "Apply " (entry.name) }
        form method="post" action=(api(format_args!("/trees/{}/apply", entry.id))) data-done="Applied. “Undo apply” takes it back." data-proof="diffstat" {
            p.muted { "Its changes are merged into " code { (entry.repo.display()) } ", whole or not at all." }
            (changes(&tree, &entry, &diff)?)
            (modes())
            @if has_failed_check(&entry) { (switch("Apply it although its check has failed", "anyway", false)) }
            (dialog_footer(html! { button.primary { "Apply" } }))
        }
        div.for-conflicts { (action(format_args!("/trees/{}/sync", entry.id), "Sync with its target").done("Sync: {outcome}.")) }
    })
}

pub(super) fn pull_request(call: &Call, _: NoQuery) -> Result<Markup> {
    let tree = call.tree()?;
    let diff = call.service.diff(&tree, WHAT_LANDS)?;
    let entry = call.service.entry(&tree.id)?;
    let to = call.service.push_destination(&tree)?;
    Ok(html! {
        h2 { "Open a pull request for " (entry.name) }
        form method="post" action=(api(format_args!("/trees/{}/pr", entry.id))) data-body=(json!({ "remote": to.remote })) data-done="Pull request: {url}" {
            p.muted { "Its work is pushed to " code { (to.branch) } " on " code { (to.remote) } "." }
            @if let Ok(message) = call.service.commit_message(&tree) { pre.task { (sanitize(&message)) } }
            (changes(&tree, &entry, &diff)?)
            @if has_failed_check(&entry) { (switch("Push it although its check has failed", "anyway", false)) }
            (dialog_footer(html! { button.primary { "Push" } }))
        }
    })
}

pub(super) fn modes() -> Markup {
    let modes = [
        ("uncommitted", "As uncommitted changes"),
        ("commit", "As one commit, with your hooks"),
        ("merge", "By merging its history"),
    ];
    html! {
        fieldset.modes {
            legend.unseen { "How to apply" }
            @for (mode, words) in modes { label.switch { input type="radio" name="mode" value=(mode) checked[mode == "uncommitted"]; span { (words) } } }
            div.for-commits { (input("Commit message", "message", None::<&str>, "The agent's, or a description of the change")) }
        }
    }
}

/// Renders the hidden field with the fingerprint of `diff`. If the page shows that tree's diff, the
/// script substitutes the fingerprint of the diff shown.
pub(super) fn expectation(tree: &TreeRecord, diff: &DiffResponse) -> Markup {
    html! { input type="hidden" name="expect" value=(diff.fingerprint) data-list data-diff-of=(tree.id); }
}

/// Renders a banner that the script reveals if it had to replace an [`expectation`].
pub(super) fn outdated() -> Markup {
    html! {
        div data-outdated hidden {
            div.banner {
                p { "A tree has changed since its diff was drawn on this page, so it would be refused." }
                button type="button" data-close data-reload { "Show the new diff" }
            }
        }
    }
}

fn changes(tree: &TreeRecord, entry: &Entry, diff: &DiffResponse) -> Result<Markup> {
    let files = diff.diff.files()?;
    Ok(html! {
        (outdated())
        @if files.is_empty() { p.note { "It has no changes." } } @else {
            ul.rows.picks.listing tabindex="0" aria-label="Changed files" {
                @for file in files.iter().take(MAX_LISTED) {
                    li {
                        code.grow.clip { (escape_controls(&file.change.path.to_string())) }
                        @if let Some((added, removed)) = file.lines { (facts::lines(added, removed)) }
                    }
                }
                @if files.len() > MAX_LISTED { li.muted { "and " (count(files.len() - MAX_LISTED, "more file")) } }
            }
            @if entry.job.is_some() && !entry.is_success() { p.note { "Its job or its check has not succeeded, so its work may be partial." } }
        }
        (expectation(tree, diff))
    })
}

fn has_failed_check(entry: &Entry) -> bool {
    entry.check.as_ref().is_some_and(Check::has_failed)
}
