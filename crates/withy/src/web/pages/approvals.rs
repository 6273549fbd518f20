//! The inbox of agents' approval requests and questions.

use maud::{Markup, html};
use serde_json::json;
use withy_jobs::{ApprovalEntry, Result};
use withy_store::{Approval, Verdict};

use super::widgets::{action, ago, api, empty};
use super::{Call, NoQuery, Page, Section, facts};
use crate::term::convoy::repo_name;
use crate::term::{escape_controls, sanitize};

const MAX_OPEN: usize = 100;
const MAX_ANSWERED: u32 = 15;

pub(super) fn page(call: &Call, _: NoQuery) -> Result<Page> {
    let open = call.service.approvals(false)?;
    let settled = call.service.settled_approvals(MAX_ANSWERED)?;
    let body = html! {
        div.narrow {
            h1 { "Approvals" }
            div.inbox #inbox {
                @for entry in open.iter().take(MAX_OPEN) { (request(call, entry)?) }
                @if open.len() > MAX_OPEN { p.muted { (open.len() - MAX_OPEN) " more follow as you answer these." } }
                @if open.is_empty() {
                    (empty("No request is waiting", html! { "When an agent has a question, or asks for more than its access allows, it shows here, and the tab’s title counts it." }))
                }
            }
            @if !settled.is_empty() {
                section #settled {
                    h2 { "Answered" }
                    ul.rows {
                        @for ApprovalEntry { approval, name, .. } in &settled {
                            @let verdict = approval.verdict.unwrap_or(Verdict::Withdrawn);
                            li {
                                (facts::fact(match verdict { Verdict::Allowed | Verdict::Answered => "good", Verdict::Denied => "bad", _ => "idle" }, verdict.as_str()))
                                a href={ "/trees/" (approval.job) } { (name) }
                                code.grow.clip { (facts::first_line(&approval.action)) }
                                span.muted { (ago(approval.settled_at.unwrap_or(approval.asked_at))) }
                            }
                        }
                    }
                }
            }
        }
    };
    Ok(Page { title: "Approvals".into(), section: Section::Approvals, body })
}

pub(super) fn request(
    call: &Call,
    ApprovalEntry { approval, name, .. }: &ApprovalEntry,
) -> Result<Markup> {
    let id = &approval.id;
    let jobs = call.service.entries_as_recorded(std::slice::from_ref(&approval.job))?;
    Ok(html! {
        article.card.request id={ "approval-" (id) } data-vacancy="This request no longer waits." {
            header {
                a.row href={ "/trees/" (approval.job) } { (name) }
                @for entry in &jobs {
                    span.muted.grow { @if let Some(job) = &entry.job { (job.agent) " in " } (repo_name(&entry.repo)) }
                }
                span.muted { (ago(approval.asked_at)) }
            }
            @if approval.questions.is_empty() { (permission(approval)) } @else { (questions(approval)) }
        }
    })
}

fn permission(approval: &Approval) -> Markup {
    let id = &approval.id;
    let allow = |label, scope| {
        action(format!("/approvals/{id}/approve"), label).with(json!({ "scope": scope }))
    };
    html! {
        pre.exact { (escape_controls(&approval.action)) }
        @if let Some(rationale) = &approval.rationale {
            p.rationale { strong { "Its own reviewer refused: " } (sanitize(rationale)) }
        }
        footer {
            (allow("Allow once", "once").class("primary"))
            @if approval.repeatable { (allow("For this job", "job")) (allow("Always in this repository", "always")) }
            form.deny method="post" action=(api(format_args!("/approvals/{id}/deny"))) {
                input name="reason" placeholder="Reason (optional)" aria-label="Reason for denying" autocomplete="off";
                button.danger { "Deny" }
            }
        }
    }
}

fn questions(Approval { id, questions, .. }: &Approval) -> Markup {
    html! {
        form.questions method="post" action=(api(format_args!("/approvals/{id}/answer"))) {
            @for (index, question) in questions.iter().enumerate() {
                fieldset data-question {
                    legend { (escape_controls(&question.text)) }
                    @for option in &question.options {
                        label.option {
                            input type=(if question.multiple { "checkbox" } else { "radio" }) name={ "_" (index) } value=(option.label);
                            span {
                                strong { (escape_controls(&option.label)) }
                                @if let Some(text) = &option.description { small.muted { (escape_controls(text)) } }
                            }
                        }
                    }
                    input type="text" placeholder="In your own words" aria-label="In your own words" autocomplete="off";
                }
            }
            div { button.primary { "Answer" } }
        }
        footer { (action(format!("/approvals/{id}/deny"), "Leave it to the agent")) }
    }
}
