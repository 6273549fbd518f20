//! The widgets that many pages share.

use std::fmt::Display;

use jiff::Timestamp;
use maud::{Markup, Render, html};
use serde::Serialize;
use serde_json::{Value, json};
use withy_jobs::{Error, Hint};

use super::Buttons;
use crate::hints::Wording;
use crate::term::sanitize;
use crate::term::summary::{elapsed, local_time};
use crate::web::api::ROOT;

/// A button that calls the API.
pub(super) struct Action<'a> {
    path: String,
    label: &'a str,
    body: Value,
    done: Option<&'a str>,
    then: Option<&'a str>,
    open: Option<&'a str>,
    class: &'a str,
}

/// The part of a long list that one page shows.
pub(super) struct Paging {
    pub(super) page: usize,
    pub(super) size: usize,
}

pub(super) fn api(path: impl Display) -> String {
    format!("{ROOT}{path}")
}

pub(super) fn action(path: impl Display, label: &str) -> Action<'_> {
    Action {
        path: api(path),
        label,
        body: json!({}),
        done: None,
        then: None,
        open: None,
        class: "",
    }
}

impl<'a> Action<'a> {
    pub(super) fn with(self, body: Value) -> Self {
        Self { body, ..self }
    }

    /// Sends the ids or fingerprints of what is shown, so that the button acts on nothing else.
    pub(super) fn expecting(mut self, shown: impl IntoIterator<Item: Serialize>) -> Self {
        self.body["expect"] = json!(Vec::from_iter(shown));
        self
    }

    /// Sets the notice to show on success.
    pub(super) fn done(self, text: &'a str) -> Self {
        Self { done: Some(text), ..self }
    }

    /// Sets the page to go to on success.
    pub(super) fn then(self, path: &'a str) -> Self {
        Self { then: Some(path), ..self }
    }

    /// Sets the part to show in the dialog on success.
    pub(super) fn open(self, path: &'a str) -> Self {
        Self { open: Some(path), ..self }
    }

    pub(super) fn class(self, class: &'a str) -> Self {
        Self { class, ..self }
    }
}

impl Render for Action<'_> {
    fn render(&self) -> Markup {
        html! {
            form.action method="post" action=(self.path) data-body=(self.body) data-done=[self.done] data-then=[self.then] data-open=[self.open] {
                button class=(self.class) { (self.label) }
            }
        }
    }
}

impl Paging {
    pub(super) fn of<'a, T>(&self, items: &'a [T]) -> &'a [T] {
        items.chunks(self.size).nth(self.index(items.len())).unwrap_or_default()
    }

    /// Renders the Previous and Next links. `link` returns the address of a page.
    pub(super) fn links(&self, total: usize, link: impl Fn(usize) -> String) -> Markup {
        let (page, first) = (self.index(total), self.index(total) * self.size);
        html! {
            @if total > self.size {
                p.paging {
                    span.muted { (first + 1) "–" (total.min(first + self.size)) " of " (total) }
                    @if page > 0 { a.button href=(link(page - 1)) { "Previous" } }
                    @if first + self.size < total { a.button href=(link(page + 1)) { "Next" } }
                }
            }
        }
    }

    /// Returns the page number, clamped because the list may have shrunk.
    fn index(&self, total: usize) -> usize {
        self.page.min(total.saturating_sub(1) / self.size)
    }
}

/// Returns `path` with an escaped `query`.
pub(super) fn link(path: impl Display, query: impl Serialize) -> String {
    match serde_urlencoded::to_string(query).unwrap_or_default() {
        query if query.is_empty() => path.to_string(),
        query => format!("{path}?{query}"),
    }
}

/// Renders a button that shows the part at `path` in the dialog.
pub(super) fn dialog_button(path: impl Display, label: &str, class: &str) -> Markup {
    html! { button type="button" class=(class) data-dialog=(path) { (label) } }
}

/// Renders a placeholder for the part at `path`, loaded when it nears the viewport or `path` changes.
pub(super) fn lazy(id: impl Display, path: impl Display) -> Markup {
    html! { div.part id=(id) data-load=(path) { p.loading { "Loading…" } } }
}

pub(super) fn error(error: &Error) -> Markup {
    problem(&error.message, error.hint.as_ref())
}

/// Renders a problem: the next step, then the cause in one line, with the rest folded.
pub(super) fn problem(message: &str, hint: Option<&Hint>) -> Markup {
    let message = sanitize(message);
    // A sentence may end in a list of indented lines.
    let listed = message.replacen("\n  ", " ", 1).replace("\n  ", ", ");
    let cause = listed.split('\n').next().unwrap_or_default();
    let short = &cause[..cause.floor_char_boundary(200)];
    html! {
        div.problem {
            p.lead { (hint.map_or_else(|| prose(short), advice)) }
            @if hint.is_some() { p { (prose(short)) } }
            @if short != message { details { summary { "Details" } pre { (message) } } }
        }
    }
}

/// Renders a hint in terms of the dashboard's pages and buttons.
pub(super) fn advice(hint: &Hint) -> Markup {
    prose(&Buttons::render(hint))
}

/// Renders one of Withy's own messages, with text in backticks as code.
pub(super) fn prose(text: &str) -> Markup {
    let text = sanitize(text);
    html! {
        @if !text.matches('`').count().is_multiple_of(2) { (text) } @else {
            @for (nth, piece) in text.split('`').enumerate() {
                @if nth % 2 == 1 { code { (piece) } } @else { (piece) }
            }
        }
    }
}

pub(super) fn notes(notes: &[String]) -> Markup {
    html! { @for note in notes { p.note { (prose(note)) } } }
}

/// Renders notes that may suggest an action.
pub(super) fn hints(notes: &[Hint]) -> Markup {
    html! { @for note in notes { p.note { (advice(note)) } } }
}

/// Renders an empty state that says what to do next.
pub(super) fn empty(title: &str, next: Markup) -> Markup {
    html! { div.empty { p.lead { (title) } div.muted { (next) } } }
}

pub(super) fn tabs<'a>(
    label: &str,
    tabs: impl IntoIterator<Item = (String, &'a str)>,
    current: &str,
) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (path, name) in tabs { a href=(path) aria-current=[(name == current).then_some("page")] { (name) } }
        }
    }
}

pub(super) fn ago(then: Timestamp) -> Markup {
    let now = Timestamp::now();
    html! {
        time datetime=(then) title=(local_time(then)) {
            @match now.duration_since(then).as_secs() {
                ..-1 => { "in " (elapsed(now, then)) }
                -1..60 => "just now",
                60..120 => "1m ago",
                _ => { (elapsed(then, now)) " ago" }
            }
        }
    }
}

/// Renders when a snapshot expires. One that is past that time may be kept indefinitely.
pub(super) fn expiry(from: Timestamp) -> Markup {
    if from > Timestamp::now() {
        ago(from)
    } else {
        html! { "once it is not the only copy" }
    }
}

/// Renders a stacked bar of `shares`. Attributes size them, since the CSP allows no inline style.
pub(super) fn bar<'a>(shares: impl IntoIterator<Item = (&'a str, u64)>) -> Markup {
    let mut total = 0;
    let mut pieces = Vec::new();
    for (class, share) in shares {
        pieces.push((class, total, share));
        total += share;
    }
    let percent = |part: u64| format!("{:.2}%", part as f64 * 100.0 / total.max(1) as f64);
    html! {
        svg.bar aria-hidden="true" {
            @for (class, start, share) in pieces { rect class=(class) x=(percent(start)) width=(percent(share)) height="100%" {} }
        }
    }
}

/// Renders a labelled select. Each option is a value and its label.
pub(super) fn select(
    label: &str,
    name: &str,
    options: &[(&str, &str)],
    chosen: impl Serialize,
) -> Markup {
    let chosen = json!(chosen);
    html! {
        label.field {
            span { (label) }
            select name=(name) { @for (value, words) in options { option value=(value) selected[chosen == *value] { (words) } } }
        }
    }
}

pub(super) fn input(
    label: &str,
    name: &str,
    value: Option<impl Display>,
    placeholder: &str,
) -> Markup {
    html! {
        label.field {
            span { (label) }
            input name=(name) value=[value.map(|value| value.to_string())] placeholder=(placeholder) autocomplete="off" spellcheck="false";
        }
    }
}

pub(super) fn switch(label: &str, name: &str, is_on: bool) -> Markup {
    html! { label.switch { input type="checkbox" name=(name) checked[is_on]; span { (prose(label)) } } }
}

/// Renders the buttons at the foot of a dialog, after a Cancel button.
pub(super) fn dialog_footer(others: Markup) -> Markup {
    html! { div.choices { button type="button" data-close { "Cancel" } (others) } }
}
