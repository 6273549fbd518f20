//! The tabs with a job's raw output and with its tree's check.

use maud::{Markup, html};
use withy_jobs::{CheckState, Cursor, Entry, Result, Transcript};

use super::activity::{earlier, later};
use super::widgets::{ago, api, empty, notes, prose};
use super::{Call, Page, facts, job};
use crate::term::summary::elapsed;
use crate::term::{count, sanitize};
use crate::web::api::LogQuery;

pub(super) fn raw(call: &Call, query: LogQuery) -> Result<Page> {
    let entry = call.entry()?;
    let chosen = query.stream.unwrap_or(Transcript::Stdout);
    let path = |stream| {
        format!(
            "/trees/{}/raw?stream={}",
            entry.id,
            if stream == Transcript::Stderr { "stderr" } else { "stdout" }
        )
    };
    let content = html! {
        nav.chips aria-label="Stream" {
            @for (stream, name) in [(Transcript::Stdout, "Standard output"), (Transcript::Stderr, "Standard error")] {
                a href=(path(stream)) aria-current=[(stream == chosen).then_some("page")] { (name) }
            }
        }
        (log(call, &entry, chosen, query.cursor(), &format!("{}&", path(chosen)))?)
    };
    job::frame(call, &entry, "Raw output", content)
}

pub(super) fn checks(call: &Call, query: LogQuery) -> Result<Page> {
    let entry = call.entry()?;
    let known = entry
        .job
        .as_ref()
        .and_then(|job| job.check.as_ref())
        .or(entry.check.as_ref().map(|check| &check.command));
    let is_idle = entry.job.as_ref().is_none_or(|job| job.status.has_ended())
        && entry.check.as_ref().is_none_or(|check| check.state != CheckState::Running);
    let content = html! {
        @if is_idle && !entry.tree.is_gone() {
            form.toolbar #check method="post" action=(api(format_args!("/trees/{}/check", entry.id))) data-reset {
                input.grow.mono name="command" required[known.is_none()] placeholder=(known.map_or("make test", String::as_str))
                    aria-label="Check command" autocomplete="off" spellcheck="false";
                button.primary { "Run check" }
            }
        }
        @if let Some(check) = &entry.check {
            div.verdict #verdict {
                p.meta {
                    (facts::check(&entry))
                    code { (sanitize(&check.command)) }
                    @if let Some(was) = check.was { span { "had " (was.as_str()) } }
                    @if let Some(end) = check.ended_at { span { "took " (elapsed(check.started_at, end)) } }
                    @if check.fixes > 0 { span { "after " (count(check.fixes, "request")) " to fix it" } }
                    span { (ago(check.started_at)) }
                }
                @if let Some(cause) = &check.cause { p { (prose(cause)) } }
                (notes(&check.notes))
            }
            (log(call, &entry, Transcript::Check, query.cursor(), &format!("/trees/{}/checks?", entry.id))?)
        } @else {
            (empty("It has not been checked", html! { "A check is a command, such as your tests. It runs in this tree, and its result holds until the files change." }))
        }
    };
    job::frame(call, &entry, "Checks", content)
}

fn log(
    call: &Call,
    entry: &Entry,
    which: Transcript,
    cursor: Cursor,
    path: &str,
) -> Result<Markup> {
    let window = call.service.transcript(&entry.id, which, cursor)?;
    Ok(html! {
        div #log data-follow=[(cursor == Cursor::END).then_some(&entry.id)] {
            (earlier(&window, path))
            @if window.content.is_empty() { p.muted { "Nothing was printed here." } }
            @else { pre.log #text { (sanitize(&String::from_utf8_lossy(&window.content))) } }
            (later(&window, path))
        }
    })
}
