//! What a job has done, and the way to talk to it.

use maud::{Markup, html};
use withy_agents::Event;
use withy_jobs::{Activity, Cursor, Entry, Happening, JobEntry, Result, Window};
use withy_store::TreeState;

use super::markdown::markdown;
use super::widgets::{api, notes, prose, select};
use super::{Call, Page, Plain, approvals, job, launch, review};
use crate::term::printable;
use crate::term::summary::moment;
use crate::web::api::Place;

pub(super) fn page(call: &Call, place: Place) -> Result<Page> {
    let entry = call.entry()?;
    let Some(job) = &entry.job else { return job::settings(call, Plain {}) };
    let window = call.service.activity_at(&entry.id, place.cursor())?;
    let (path, mut requests) = (format!("/trees/{}", entry.id), call.service.approvals(false)?);
    requests.retain(|request| request.approval.job == entry.id);
    let content = html! {
        div.narrow.conversation data-follow=[(place.cursor() == Cursor::END).then_some(&entry.id)] {
            (earlier(&window, &format!("{path}?")))
            ol.activity #activity {
                @if !window.has_earlier { li.user #task { (said(&job.task)) } }
                @for lines in window.content.chunk_by(|(_, a), (_, b)| output(a).and(output(b)).is_some()) { (item(lines)) }
            }
            (later(&window, &format!("{path}?")))
            div #result { (result(&entry, job)) }
            div #requests { @for request in &requests { (approvals::request(call, request)?) } }
            @if review::has_agent(&entry) { (composer(&entry, job)) }
        }
    };
    job::frame(call, &entry, "Activity", content)
}

/// `path` ends where a parameter can follow.
pub(super) fn earlier<T>(window: &Window<T>, path: &str) -> Markup {
    html! {
        @if window.has_earlier {
            p.paging #earlier {
                @if window.follows_gap { span.muted { "Output is left out here, to bound the log." } }
                a.button href={ (path) "after=0" } { "Beginning" }
                a.button href={ (path) "before=" (window.start) } { "Earlier" }
            }
        }
    }
}

pub(super) fn later<T>(window: &Window<T>, path: &str) -> Markup {
    html! {
        @if window.has_later {
            p.paging #later {
                a.button href={ (path) "after=" (window.end) } { "Later" }
                a.button href=(path.trim_end_matches(['?', '&'])) { "End" }
            }
        }
    }
}

/// One line of activity, or a run of a command's output.
fn item(lines: &[(u64, Activity)]) -> Markup {
    let [(position, Activity { at, what, .. }), ..] = lines else { return html! {} };
    let deed =
        |verb: &str, object: &str| html! { span.verb { (verb) } code { (printable(object)) } };
    let (class, content) = match what {
        Happening::Withy(line) => match line.strip_prefix("message: ") {
            Some(message) => ("user", said(message)),
            None => ("own", html! { span.verb { "withy" } span { (prose(line)) } }),
        },
        Happening::Agent(event) => match event {
            Event::Message { text } => ("message", markdown(text)),
            Event::Output { .. } => {
                let text: String = lines.iter().filter_map(|(_, line)| output(line)).collect();
                ("output", html! { pre { (printable(&text)) } })
            }
            Event::Command { command } => ("deed", deed("run", command)),
            Event::Edit { paths } => ("deed", deed("edit", &paths.join(", "))),
            Event::Tool { name, detail } => ("deed", deed("tool", &format!("{name} {detail}"))),
            Event::Finished { ok: true, output } if output.trim().is_empty() => return html! {},
            Event::Finished { ok, output } => {
                ("finished", finished(*ok, &printable(output.trim_end())))
            }
            Event::Retry { reason, .. } => {
                ("trouble", html! { span.verb { "retry" } span { (printable(reason)) } })
            }
            Event::Refused { action, reason } => (
                "trouble",
                html! { span.verb { "refused" } span { (printable(action)) ": " (printable(reason)) } },
            ),
            Event::Warning { text } => {
                ("trouble", html! { span.verb { "warning" } span { (printable(text)) } })
            }
        },
    };
    html! { li id={ "at-" (position) } class=(class) title=(moment(*at)) { (content) } }
}

fn output(activity: &Activity) -> Option<&str> {
    if let Happening::Agent(Event::Output { text }) = &activity.what { Some(text) } else { None }
}

fn said(text: &str) -> Markup {
    const FOLDED_FROM: usize = 1_500;
    let (start, rest) = text.split_at(text.floor_char_boundary(FOLDED_FROM));
    html! { pre { (printable(start.trim_end())) } @if !rest.is_empty() { details { summary { "The rest" } pre { (printable(rest)) } } } }
}

fn finished(is_ok: bool, output: &str) -> Markup {
    let lines = output.lines().count();
    html! {
        @if lines > 3 {
            details open[!is_ok] { summary { @if !is_ok { span.removed { "failed" } ", " } (lines) " lines of output" } pre { (output) } }
        } @else {
            pre { @if !is_ok { span.removed { "failed " } } (output) }
        }
    }
}

fn result(entry: &Entry, job: &JobEntry) -> Markup {
    html! {
        (notes(&job.report.notes))
        @for declined in &job.report.declined {
            p.note {
                "Declined: " code { (printable(&declined.action)) }
                @if let Some(remedy) = &declined.remedy { ". " code { (printable(remedy)) } " allows this." }
            }
        }
        @for link in &job.report.links.leaving { p.note { "A link leads out of the tree: " code { (link) } } }
        @if job.report.diffstat.as_ref().is_some_and(|stat| stat.files_changed > 0) && !entry.tree.is_gone() {
            p.next { a.button href={ "/trees/" (entry.id) "/diff" } { "Review the changes" } }
        }
    }
}

fn composer(entry: &Entry, job: &JobEntry) -> Markup {
    let prompt = match job.status.has_ended() {
        true if entry.tree.is_gone() => "Restore its tree and continue the conversation…",
        true => "Continue the conversation…",
        false => "Steer it, or queue a message for its next turn…",
    };
    html! {
        form.card.composer #composer method="post" action=(api(format_args!("/trees/{}/send", entry.id))) data-reset {
            textarea name="text" rows="2" required placeholder=(prompt) aria-label="Message" {}
            footer {
                details.grow {
                    summary { "Options" }
                    div.grid {
                        (select("Access", "access", &[("", "As before"), ("read", "Read"), ("write", "Write"), ("full", "Full")], ""))
                        (select("Reviewer (Codex)", "reviewer", &[("", "As before"), ("auto_review", "Automatic"), ("user", "You")], ""))
                        label.field { span { "Attachments" } input type="file" name="attach" multiple; }
                    }
                    @if entry.tree == TreeState::Direct {
                        (launch::lines("Files that it may destroy for good, a path on each line", "accept_loss", None::<&str>, "None"))
                    }
                }
                button.primary { "Send" }
            }
        }
    }
}
