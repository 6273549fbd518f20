//! A tree's diff: the list of its files, and their patches a batch at a time.
//!
//! A batch is a range of paths, so that batches still fit together when the tree changes between them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use maud::{Markup, html};
use serde::{Deserialize, Serialize};
use withy_jobs::{DiffPart, DiffRequest, DiffResponse, Entry, Hint, Result};
use withy_store::TreeState;
use withy_trees::{Diff, FileChange, Fingerprint};

use super::patch::{Patch, View};
use super::widgets::{empty, hints, lazy, link};
use super::{Call, Page, facts, job};
use crate::term::{count, escape_controls};

const BATCH_FILES: usize = 40;
const BATCH_LINES: u64 = 1_500;
/// A larger change is folded, and is shown on request up to `MAX_LINES`.
const FOLDED_LINES: u64 = 800;
const MAX_LINES: u64 = 20_000;
const MAX_FILE_BYTES: u64 = 2 << 20;
const MAX_LISTED: usize = 10_000;
const HIGHLIGHT_TIMEOUT: Duration = Duration::from_millis(400);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct DiffQuery {
    pub(super) view: View,
    /// Leave the list of files out.
    pub(super) bare: bool,
    /// Of a direct job, only what it has committed, staged or left unstaged.
    part: Option<DiffPart>,
    from: Option<String>,
    until: Option<String>,
    /// This file alone, however large.
    only: Option<String>,
    /// Changes when the tree has, so that an open page fetches its diff again.
    stamp: Option<u64>,
}

/// A tree's changes as of one moment.
struct Review {
    entry: Entry,
    diff: Diff,
    /// The fingerprint of the whole diff, even if only a part is shown.
    fingerprint: Fingerprint,
    notes: Vec<Hint>,
    /// Sorted by path.
    files: Vec<(String, FileChange)>,
}

pub(super) fn page(call: &Call, query: DiffQuery) -> Result<Page> {
    let entry = call.entry()?;
    let path = format!("/trees/{}/diff", entry.id);
    let to = |view: View, part: Option<DiffPart>| link(&path, (("view", view), ("part", part)));
    let content = html! {
        div.toolbar {
            (views(query.view, |view| to(view, query.part)))
            @if entry.tree == TreeState::Direct {
                nav.chips aria-label="Part" {
                    @for part in [None].into_iter().chain(DiffPart::ALL.map(Some)) {
                        a href=(to(query.view, part)) aria-current=[(part == query.part).then_some("page")] { (part.map_or("all", DiffPart::as_str)) }
                    }
                }
            }
            span.grow {}
            @if has_agent(&entry) { span.muted.wide { "Click a line’s number to comment on it." } }
            @if !entry.tree.is_gone() { button type="button" data-reload { "Refresh" } }
        }
        @if entry.tree == TreeState::Ready && entry.job.as_ref().is_none_or(|job| job.status.has_ended()) {
            div.part #conflicts data-load=(link(format_args!("/parts/conflicts/{}", entry.id), [("stamp", stamp(&entry))])) {}
        }
        (embed(&entry, query.clone()))
        (comment_bar([&entry]))
    };
    job::frame(call, &entry, "Diff", content)
}

pub(super) fn views(current: View, to: impl Fn(View) -> String) -> Markup {
    html! {
        nav.chips aria-label="Layout" {
            @for (view, name) in [(View::Unified, "Unified"), (View::Split, "Side by side")] {
                a href=(to(view)) aria-current=[(view == current).then_some("page")] { (name) }
            }
        }
    }
}

/// Renders a placeholder that loads the diff of `entry`.
pub(super) fn embed(entry: &Entry, query: DiffQuery) -> Markup {
    match entry.tree {
        state if state.is_gone() && entry.restorable_until.is_none() => {
            empty("Its tree is not on the disk", html! { "No snapshot of it is left." })
        }
        TreeState::Pending if entry.job.as_ref().is_some_and(|job| job.host.is_some()) => empty(
            "It works on another machine",
            html! { "Its changes show here when its turn has ended." },
        ),
        TreeState::Pending => {
            empty("It has no tree yet", html! { "Its changes show here once it has started." })
        }
        _ => {
            let query = DiffQuery { stamp: Some(stamp(entry)), ..query };
            lazy(
                format_args!("diff-{}", entry.id),
                link(format_args!("/parts/diff/{}", entry.id), query),
            )
        }
    }
}

/// Renders the bar that sends the comments on `entries`. It is hidden until there is one.
pub(super) fn comment_bar<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Markup {
    let ids: Vec<_> = entries.into_iter().map(|entry| entry.id.as_str()).collect();
    html! {
        form.card #comments data-jobs=(ids.join(" ")) data-keep hidden {
            strong {}
            input.grow name="text" placeholder="Anything to add (optional)" aria-label="Anything to add" autocomplete="off";
            button type="reset" { "Drop all" }
            button.primary { "Send to the agent" }
        }
    }
}

pub(super) fn has_agent(entry: &Entry) -> bool {
    entry.job.as_ref().is_some_and(|job| job.agent != "command")
}

pub(super) fn stamp(entry: &Entry) -> u64 {
    hash((entry.used_at, entry.job.as_ref().map(|job| job.ended_at)))
}

pub(super) fn diff(call: &Call, query: DiffQuery) -> Result<Markup> {
    let review = Review::new(call, &query)?;
    let id = &review.entry.id;
    let files = &review.files[..review.files.len().min(MAX_LISTED)];
    if files.is_empty() {
        return Ok(
            html! { (hints(&review.notes)) div data-drawn=(id) data-fingerprint=(review.fingerprint) { (empty("No changes", html! { "The tree is just as its base." })) } },
        );
    }
    let batches = batches(files);
    let counts = review.files.iter().filter_map(|(_, file)| file.lines);
    let (added, removed) = counts.fold((0, 0), |sum, lines| (sum.0 + lines.0, sum.1 + lines.1));
    Ok(html! {
        (hints(&review.notes))
        div.review data-drawn=(id) data-fingerprint=(review.fingerprint) {
            @if !query.bare {
                nav.index aria-label="Files" {
                    p { strong { (count(review.files.len(), "file")) } (facts::lines(added, removed)) }
                    @if files.len() > 10 { input type="search" placeholder="Filter files" aria-label="Filter files" data-filter-links; }
                    div.names {
                        @for (nth, batch) in batches.iter().enumerate() {
                            div data-batch={ "batch-" (id) "-" (nth) } {
                                @for (path, file) in *batch { a href={ "#" (anchor(&review.entry, path)) } class=(kind(file)) title=(escape_controls(path)) { bdi { (escape_controls(path)) } } }
                            }
                        }
                    }
                }
            }
            div.files {
                (review.patches(batches[0], &query)?)
                @for (nth, batch) in batches.iter().enumerate().skip(1) {
                    @let until = batches.get(nth + 1).map(|next| &next[0]).or(review.files.get(MAX_LISTED));
                    @let range = DiffQuery { from: Some(batch[0].0.clone()), until: until.map(|(path, _)| path.clone()), ..query.clone() };
                    div.batch { (lazy(format_args!("batch-{id}-{nth}"), link(format_args!("/parts/files/{id}"), range))) }
                }
                @if review.files.len() > MAX_LISTED { p.note { "Only the first " (MAX_LISTED) " files are shown; " code { "withy diff" } " has all." } }
            }
        }
    })
}

pub(super) fn files(call: &Call, query: DiffQuery) -> Result<Markup> {
    let mut review = Review::new(call, &query)?;
    review.files.retain(|(path, _)| {
        query.only.as_ref().is_none_or(|only| only == path)
            && query.from.as_ref().is_none_or(|from| from <= path)
            && query.until.as_ref().is_none_or(|until| path < until)
    });
    review.patches(&review.files, &query)
}

impl Review {
    fn new(call: &Call, query: &DiffQuery) -> Result<Self> {
        let tree = call.tree()?;
        let request = DiffRequest { part: query.part, local: true, ..DiffRequest::default() };
        let DiffResponse { diff, fingerprint, notes, .. } = call.service.diff(&tree, request)?;
        let mut files: Vec<_> =
            diff.files()?.into_iter().map(|file| (file.change.path.to_string(), file)).collect();
        files.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(Self { entry: call.entry()?, diff, fingerprint, notes, files })
    }

    fn patches(&self, files: &[(String, FileChange)], query: &DiffQuery) -> Result<Markup> {
        let max_lines = if query.only.is_some() { MAX_LINES } else { FOLDED_LINES };
        // A batch may have grown since the list was made.
        let is_open =
            |nth: usize, file: &FileChange| size(file) <= max_lines && nth < 2 * BATCH_FILES;
        let open = files
            .iter()
            .enumerate()
            .filter(|(nth, (_, file))| file.lines.is_some() && is_open(*nth, file));
        let contents = self
            .diff
            .contents(&open.map(|(_, (_, file))| file).collect::<Vec<_>>(), MAX_FILE_BYTES)?;
        let id = &self.entry.id;
        let deadline = Instant::now() + HIGHLIGHT_TIMEOUT;
        Ok(html! {
            @for (nth, (path, file)) in files.iter().enumerate() {
                @let can_comment = has_agent(&self.entry);
                section.file id=(anchor(&self.entry, path)) data-job=[can_comment.then_some(id)] data-path=(path) {
                    details open {
                        summary {
                            span class={ "path " (kind(file)) } { @if let Some(old) = &file.moved_from { span.muted { (escape_controls(&old.to_string())) " → " } } (escape_controls(path)) }
                            @if let Some((added, removed)) = file.lines { (facts::lines(added, removed)) }
                        }
                        @if is_open(nth, file) || size(file) > MAX_LINES {
                            (Patch { path, file, contents: &contents, view: query.view, can_comment, deadline })
                        } @else {
                            @let only = DiffQuery { only: Some(path.clone()), from: None, until: None, ..query.clone() };
                            p.instead { button type="button" data-unfold=(link(format_args!("/parts/files/{id}"), only)) { "Show " (count(size(file), "changed line")) } }
                        }
                    }
                }
            }
        })
    }
}

fn batches(mut files: &[(String, FileChange)]) -> Vec<&[(String, FileChange)]> {
    let mut batches = Vec::new();
    while !files.is_empty() {
        let mut lines = 0;
        let fits = |(_, file): &&(_, FileChange)| {
            lines += Some(size(file)).filter(|&size| size <= FOLDED_LINES).unwrap_or(0);
            lines <= BATCH_LINES
        };
        let batch;
        (batch, files) =
            files.split_at(files.iter().take(BATCH_FILES).take_while(fits).count().max(1));
        batches.push(batch);
    }
    batches
}

fn size(file: &FileChange) -> u64 {
    file.lines.map_or(0, |(added, removed)| added + removed)
}

fn kind(file: &FileChange) -> &'static str {
    match (&file.change.before, &file.change.after, &file.moved_from) {
        (None, ..) => "new",
        (_, None, _) => "deleted",
        (.., Some(_)) => "moved",
        _ => "edited",
    }
}

fn anchor(entry: &Entry, path: &str) -> String {
    format!("file-{}-{:x}", entry.id, hash(path))
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
