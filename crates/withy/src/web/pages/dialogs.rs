//! Questions that come before an action.

use bytesize::ByteSize;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::json;
use withy_jobs::{Check, Result};
use withy_trees::{Changes, DroppedKind, Preview, Removal};

use super::widgets::{action, api, choices, error, input, link, opener, switch};
use super::{Call, Plain, launch};
use crate::term::count;

const KEYS: [(&str, &str); 11] = [
    ("g o", "Overview"),
    ("g a", "Approvals"),
    ("g t", "Trees"),
    ("n", "Launch"),
    ("/", "Search"),
    ("j k", "Next and previous row or file"),
    ("[ ]", "Previous and next tab"),
    ("↓ ↑", "From a file’s name, through its lines; Enter comments"),
    ("Ctrl Enter", "Send the form that you are in"),
    ("Esc", "Leave a field, a menu or a dialog"),
    ("?", "This list"),
];

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Leaving {
    discard: bool,
    drop_ignored: bool,
}

impl Leaving {
    /// The route, and the word for it.
    fn verbs(self) -> (&'static str, &'static str) {
        if self.discard { ("discard", "Discard") } else { ("remove", "Remove") }
    }
}

pub(super) fn apply(call: &Call, _: Plain) -> Result<Markup> {
    let entry = call.service.entry(&call.tree()?.id)?;
    Ok(html! {
        h2 { "Apply " (entry.name) }
        form method="post" action=(api(format_args!("/trees/{}/apply", entry.id))) data-done="Applied. “Undo apply” takes it back." data-proof="diffstat" {
            p.muted { "Its changes are merged into " code { (entry.repo.display()) } ", whole or not at all." }
            @if entry.changes == Changes::Unchanged { p.note { "It has no changes." } }
            @else if entry.job.is_some() && !entry.is_success() { p.note { "Its job or its check has not succeeded, so its work may be partial." } }
            (modes())
            @if entry.check.as_ref().is_some_and(Check::has_failed) { (switch("Apply it although its check has failed", "anyway", false)) }
            (choices(html! { button.primary { "Apply" } }))
        }
        div.for-conflicts { (action(format_args!("/trees/{}/sync", entry.id), "Sync with the source").done("Sync: {outcome}.")) }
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
            div.for-commits { (input("Commit message", "message", None::<&str>, "Made from the task")) }
        }
    }
}

pub(super) fn remove(call: &Call, leaving: Leaving) -> Result<Markup> {
    let (tree, mut options, (route, verb)) = (call.tree()?, Removal::default(), leaving.verbs());
    (options.discard, options.drop_ignored) = (leaving.discard, leaving.drop_ignored);
    let (id, again) =
        (&tree.id, |part: &str, leaving| link(format_args!("/parts/{part}/{}", tree.id), leaving));
    let (preview, refusal) = match call.service.preview_removal(&tree, &options) {
        Ok((preview, refusal)) => (Some(preview), refusal),
        Err(error) => (None, Some(error)),
    };
    Ok(html! {
        h2 { (verb) " " (tree.name) }
        @if tree.is_direct() { p { "Only its record goes. " code { (tree.source.display()) } " stays as it is." } }
        @else if let Some(preview) = &preview { (foreseen(preview)) }
        @if leaving.discard && call.service.discard_closes(&tree) { p.note { "It is closed instead: its history is pushed to origin first." } }
        @else if let Some(branch) = &tree.branch {
            p.muted { "The branch " code { (branch) } @if leaving.discard { " is deleted, and comes back with the tree." } @else { " stays." } }
        }
        @if let Some(refusal) = &refusal { (error(refusal)) }
        (choices(html! {
            @if let Some(refusal) = &refusal {
                @if refusal.code == "over-budget" { (opener(again("remove", Leaving { drop_ignored: true, ..leaving }), "Give the ignored files up…", "")) }
            }
            (opener(again("force", leaving), "Force…", "quiet"))
            @if refusal.is_none() {
                (action(format_args!("/trees/{id}/{route}"), verb).with(json!({ "drop_ignored": leaving.drop_ignored })).done("Removed. It can be restored.").class("primary"))
            }
        }))
    })
}

fn foreseen(preview: &Preview) -> Markup {
    html! {
        dl.fields {
            dt { "Saves" } dd { (count(preview.saved_files, "changed file")) " (" (ByteSize(preview.saved_bytes)) "), with the index, HEAD and history" }
            @for dropped in preview.dropped.iter().take(20) {
                dt { "Drops" }
                dd { code { (dropped.path) } " (" (match dropped.kind { DroppedKind::Cache => "a cache", DroppedKind::Ignored => "ignored", _ => "a socket or device" }) ", " (ByteSize(dropped.bytes)) ")" }
            }
            @if preview.dropped.len() > 20 { dt { "Drops" } dd { (preview.dropped.len() - 20) " more" } }
            dt { "Frees" } dd { (ByteSize(preview.freed_bytes)) }
            @for link in preview.links.leaving.iter().take(20) { dt { "Link out" } dd { code { (link) } } }
        }
    }
}

pub(super) fn force(call: &Call, leaving: Leaving) -> Result<Markup> {
    let (tree, (route, verb)) = (call.tree()?, leaving.verbs());
    Ok(html! {
        h2 { (verb) " " (tree.name) " by force" }
        form method="post" action=(api(format_args!("/trees/{}/{route}", tree.id))) data-body=(json!({ "drop_ignored": leaving.drop_ignored })) data-done="Removed." {
            p { "Withy still tries to save it. If that fails, it is removed all the same, and whatever is not on its branch is " strong { "lost for good" } "." }
            label.switch { input type="checkbox" name="force" required; span { "I accept losing its uncommitted and ignored files" } }
            (choices(html! { button.danger { (verb) " by force" } }))
        }
    })
}

pub(super) fn new_tree(call: &Call, _: Plain) -> Result<Markup> {
    let known = launch::repositories(call)?;
    Ok(html! {
        h2 { "New tree" }
        form method="post" action=(api("/trees")) data-then="/trees/{id}" data-bases {
            label.field { span { "Repository" } input name="repo" required list="known" value=[known.first()] autocomplete="off" spellcheck="false"; }
            datalist #known { @for repo in &known { option value=(repo) {} } }
            div.grid { (input("Name", "name", None::<&str>, "A generated one")) (launch::base_picker()) }
            (switch("Start from my uncommitted changes", "carry", false))
            (switch("Skip `.withy/setup.sh`", "no_setup", false))
            (choices(html! { button.primary { "Make the tree" } }))
        }
    })
}

pub(super) fn quit(call: &Call, _: Plain) -> Result<Markup> {
    let load = call.service.workload()?;
    let has_jobs = load.preparing + load.running + load.queued > 0;
    let quit = |label, stop| action("/quit", label).with(json!({ "stop": stop }));
    Ok(html! {
        h2 { "Quit the dashboard" }
        @if has_jobs {
            dl.facts.large {
                @for (name, jobs) in [("Preparing", load.preparing), ("Running", load.running), ("Queued", load.queued)] { div { dt { (name) } dd { (jobs) } } }
            }
            p.muted { "Jobs do not need the dashboard. Stopped ones keep their work." }
        } @else { p.muted { "No job is preparing or running." } }
        @if load.checks > 0 { p.note { "Checks that were started here end with it." } }
        (choices(html! {
            @if has_jobs { (quit("Stop them and quit", true).class("danger")) (quit("Leave them running", false).class("primary")) }
            @else { (quit("Quit", false).class("primary")) }
        }))
    })
}

pub(super) fn keys(_: &Call, _: Plain) -> Result<Markup> {
    Ok(html! {
        h2 { "Keyboard shortcuts" }
        dl.fields { @for (keys, purpose) in KEYS { dt { @for key in keys.split(' ') { kbd { (key) } " " } } dd { (purpose) } } }
        div.choices { button type="button" data-close { "Close" } }
    })
}
