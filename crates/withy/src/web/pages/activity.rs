//! A job's Activity tab, with the form that sends it a message.

use maud::{Markup, html};
use withy_agents::Event;
use withy_jobs::{Activity, ActivityKind, Cursor, Entry, Hint, JobEntry, Report, Result, Window};
use withy_store::TreeState;

use super::markdown::markdown;
use super::widgets::{advice, api, hints, select};
use super::{Call, NoQuery, Page, approvals, job, launch, review};
use crate::term::sanitize;
use crate::term::summary::local_time;
use crate::web::api::LogQuery;

pub(super) fn page(call: &Call, query: LogQuery) -> Result<Page> {
    let entry = call.entry()?;
    let Some(job) = &entry.job else { return job::settings(call, NoQuery {}) };
    let window = call.service.activity_at(&entry.id, query.cursor())?;
    let path = format!("/trees/{}", entry.id);
    let mut requests = call.service.approvals(false)?;
    requests.retain(|request| request.approval.job == entry.id);
    let content = html! {
        div.narrow.conversation data-follow=[(query.cursor() == Cursor::END).then_some(&entry.id)] {
            (earlier(&window, &format!("{path}?")))
            ol.activity #activity {
                @if !window.has_earlier { li.user #task { (user_message(&job.task)) } }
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

/// Renders the links to earlier output. `path` ends where a query parameter can follow.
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

/// Renders one line of activity, or a run of a command's output.
fn item(lines: &[(u64, Activity)]) -> Markup {
    let [(position, Activity { at, what, .. }), ..] = lines else { return html! {} };
    let action_line =
        |verb: &str, object: &str| html! { span.verb { (verb) } code { (sanitize(object)) } };
    let (class, content) = match what {
        ActivityKind::Withy(line) => match line.strip_prefix("message: ") {
            Some(message) => ("user", user_message(message)),
            None => (
                "own",
                html! { span.verb { "withy" } span { (advice(&crate::hints::read_activity(line))) } },
            ),
        },
        ActivityKind::Agent(event) => match event {
            Event::Message { text } => ("message", markdown(text)),
            Event::Output { .. } => {
                let text: String = lines.iter().filter_map(|(_, line)| output(line)).collect();
                ("output", html! { pre { (sanitize(&text)) } })
            }
            Event::Command { command } => ("agent-action", action_line("run", command)),
            Event::Edit { paths } => ("agent-action", action_line("edit", &paths.join(", "))),
            Event::Tool { name, detail } => {
                ("agent-action", action_line("tool", &format!("{name} {detail}")))
            }
            Event::Finished { ok: true, output } if output.trim().is_empty() => return html! {},
            Event::Finished { ok, output } => {
                ("finished", finished(*ok, &sanitize(output.trim_end())))
            }
            Event::Retry { reason, .. } => {
                ("agent-error", html! { span.verb { "retry" } span { (sanitize(reason)) } })
            }
            Event::Refused { action, reason } => (
                "agent-error",
                html! { span.verb { "refused" } span { (sanitize(action)) ": " (sanitize(reason)) } },
            ),
            Event::Warning { text } => {
                ("agent-error", html! { span.verb { "warning" } span { (sanitize(text)) } })
            }
        },
    };
    html! { li id={ "at-" (position) } class=(class) title=(local_time(*at)) { (content) } }
}

fn output(activity: &Activity) -> Option<&str> {
    if let ActivityKind::Agent(Event::Output { text }) = &activity.what { Some(text) } else { None }
}

fn user_message(text: &str) -> Markup {
    const FOLDED_FROM: usize = 1_500;
    let (start, rest) = text.split_at(text.floor_char_boundary(FOLDED_FROM));
    html! { pre { (sanitize(start.trim_end())) } @if !rest.is_empty() { details { summary { "The rest" } pre { (sanitize(rest)) } } } }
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
        (hints(&job.report.notes.iter().map(|note| Report::read_note(note)).collect::<Vec<_>>()))
        @for declined in &job.report.declined {
            p.note {
                "Declined: " code { (sanitize(&declined.action)) }
                @if let Some(remedy) = &declined.remedy { ". To allow this, use " (advice(&Hint::from_stored(&format!("`{remedy}`")))) "." }
            }
        }
        @for link in &job.report.links.leaving { p.note { "A link leads out of the tree: " code { (link) } } }
        @if job.report.diffstat.as_ref().is_some_and(|stat| stat.files_changed > 0) && !entry.tree.is_gone() {
            p.next { a.button href={ "/trees/" (entry.id) "/diff" } { "Review the changes" } }
        }
    }
}

fn composer(entry: &Entry, job: &JobEntry) -> Markup {
    let prompt = if !job.status.has_ended() {
        "Steer it, or queue a message for its next turn…"
    } else if entry.tree.is_gone() {
        "Restore its tree and continue the conversation…"
    } else {
        "Continue the conversation…"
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
