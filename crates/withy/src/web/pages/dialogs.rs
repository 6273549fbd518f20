//! The dialogs that confirm an action.

use bytesize::ByteSize;
use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use withy_jobs::{Code, RemoveRequest, Result};
use withy_trees::{DroppedKind, Fingerprint, Preview};

use super::widgets::{action, api, dialog_button, dialog_footer, error, input, link, switch};
use super::{Call, NoQuery, launch};
use crate::term::convoy::repo_name;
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

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct RemovalQuery {
    discard: bool,
    drop_ignored: bool,
    /// The fingerprint that the previous dialog showed. None if the tree could not be inspected.
    shown: Option<Fingerprint>,
}

impl RemovalQuery {
    /// Returns the route's last segment and the button's label.
    fn verbs(&self) -> (&'static str, &'static str) {
        if self.discard { ("discard", "Discard") } else { ("remove", "Remove") }
    }

    fn body(&self) -> Value {
        json!({ "drop_ignored": self.drop_ignored, "expect": self.shown.as_ref().map(|it| [it]) })
    }
}

pub(super) fn remove(call: &Call, leaving: RemovalQuery) -> Result<Markup> {
    let tree = call.tree()?;
    let (route, verb) = leaving.verbs();
    let request = RemoveRequest {
        discard: leaving.discard,
        drop_ignored: leaving.drop_ignored,
        ..RemoveRequest::default()
    };
    let (id, again) =
        (&tree.id, |part: &str, leaving| link(format_args!("/parts/{part}/{}", tree.id), leaving));
    let closes = call.service.would_close(&tree, &request);
    // First, so that it is never newer than the preview.
    let shown = call.service.removal_fingerprint(&tree);
    let leaving = RemovalQuery { shown: shown.as_ref().ok().cloned(), ..leaving };
    let (preview, refusal) = match shown.and_then(|_| call.service.preview_removal(&tree, &request))
    {
        Ok(preview) => (Some(preview.removal), preview.refusal),
        Err(error) => (None, Some(error)),
    };
    Ok(html! {
        h2 { (verb) " " (tree.name) }
        @if tree.is_direct() { p { "Only its record goes. " code { (tree.source.display()) } " stays as it is." } }
        @else if let Some(preview) = &preview { (removal_preview(preview)) }
        @if closes { p.note { "It is closed instead: its history is pushed to origin first." } }
        @else if let Some(branch) = &tree.branch {
            p.muted { "The branch " code { (branch) } @if leaving.discard { " is deleted, and comes back with the tree." } @else { " stays." } }
        }
        @if let Some(refusal) = &refusal { (error(refusal)) }
        (dialog_footer(html! {
            @if let Some(refusal) = &refusal {
                @if refusal.code == Code::OverBudget { (dialog_button(again("remove", RemovalQuery { drop_ignored: true, ..leaving.clone() }), "Give the ignored files up…", "")) }
            }
            @if !closes { (dialog_button(again("force", leaving.clone()), "Force…", "quiet")) }
            @if refusal.is_none() {
                (action(format_args!("/trees/{id}/{route}"), verb).with(leaving.body()).done("Removed. It can be restored.").class("primary"))
            }
        }))
    })
}

fn removal_preview(preview: &Preview) -> Markup {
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

pub(super) fn force(call: &Call, leaving: RemovalQuery) -> Result<Markup> {
    let tree = call.tree()?;
    let (route, verb) = leaving.verbs();
    Ok(html! {
        h2 { (verb) " " (tree.name) " by force" }
        form method="post" action=(api(format_args!("/trees/{}/{route}", tree.id))) data-body=(leaving.body()) data-done="Removed." {
            p { "Withy still tries to save it. If that fails, it is removed all the same, and whatever is not on its branch is " strong { "lost for good" } "." }
            label.switch { input type="checkbox" name="force" required; span { "I accept losing its uncommitted and ignored files" } }
            (dialog_footer(html! { button.danger { (verb) " by force" } }))
        }
    })
}

pub(super) fn new_tree(call: &Call, _: NoQuery) -> Result<Markup> {
    let known = launch::repositories(call)?;
    Ok(html! {
        h2 { "New tree" }
        form method="post" action=(api("/trees")) data-then="/trees/{id}" data-bases {
            label.field { span { "Repository" } input name="repo" required list="known" value=[known.first()] autocomplete="off" spellcheck="false"; }
            datalist #known { @for repo in &known { option value=(repo) {} } }
            div.grid { (input("Name", "name", None::<&str>, "A generated one")) (launch::base_picker()) }
            (switch("Start from my uncommitted changes", "carry", false))
            (switch("Skip `.withy/setup.sh`", "no_setup", false))
            (dialog_footer(html! { button.primary { "Make the tree" } }))
        }
    })
}

pub(super) fn quit(call: &Call, _: NoQuery) -> Result<Markup> {
    let (stoppable, load) = (call.service.stoppable()?, call.service.workload()?);
    let has_jobs = load.preparing + load.running + load.queued > 0;
    let quit = |label, stop| {
        action("/quit", label)
            .with(json!({ "stop": stop }))
            .expecting(stoppable.iter().map(|tree| &tree.id))
    };
    Ok(html! {
        h2 { "Quit the dashboard" }
        @if has_jobs {
            dl.facts.large {
                @for (name, jobs) in [("Preparing", load.preparing), ("Running", load.running), ("Queued", load.queued)] { div { dt { (name) } dd { (jobs) } } }
            }
            ul.rows.picks.listing tabindex="0" aria-label="What a stop would end" {
                @for tree in &stoppable { li { (tree.name) span.muted.grow { (repo_name(&tree.source)) } } }
            }
            p.muted { "Jobs do not need the dashboard. Stopped ones keep their work." }
        } @else { p.muted { "No job is preparing or running." } }
        @if load.checks > 0 { p.note { "Checks that were started here end with it." } }
        (dialog_footer(html! {
            @if has_jobs { (quit("Stop them and quit", true).class("danger")) (quit("Leave them running", false).class("primary")) }
            @else { (quit("Quit", false).class("primary")) }
        }))
    })
}

pub(super) fn keys(_: &Call, _: NoQuery) -> Result<Markup> {
    Ok(html! {
        h2 { "Keyboard shortcuts" }
        dl.fields { @for (keys, purpose) in KEYS { dt { @for key in keys.split(' ') { kbd { (key) } " " } } dd { (purpose) } } }
        div.choices { button type="button" data-close { "Close" } }
    })
}
