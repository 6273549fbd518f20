//! The routes for agents' approval requests and questions.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_jobs::{Answer, ApprovalEntry, Result};

use super::{Api, Call};

pub(super) fn add(api: &mut Api) {
    api.get("/approvals", "List the requests that wait for an answer", list);
    api.post("/approvals/{id}/approve", "Allow a request", approve);
    api.post("/approvals/{id}/deny", "Deny a request", deny);
    api.post("/approvals/{id}/answer", "Answer the questions of a request", answer);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ListQuery {
    /// Include those that have been answered or withdrawn.
    all: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct ApproveBody {
    scope: Scope,
}

/// Whether identical requests are allowed too: no, from this job, or from its whole repository.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Scope {
    #[default]
    Once,
    Job,
    Always,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DenyBody {
    /// The reason to give the agent.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerBody {
    /// One for each question, in their order: an option's label, several labels, or any other text.
    answers: Vec<String>,
}

fn list(call: &Call, ListQuery { all }: ListQuery) -> Result<Vec<ApprovalEntry>> {
    call.service.approvals(all)
}

fn approve(call: &Call, ApproveBody { scope }: ApproveBody) -> Result<ApprovalEntry> {
    let answer = match scope {
        Scope::Once => Answer::Once,
        Scope::Job => Answer::ForJob,
        Scope::Always => Answer::Always,
    };
    call.service.answer(&call.subject, &answer)
}

fn answer(call: &Call, AnswerBody { answers }: AnswerBody) -> Result<ApprovalEntry> {
    call.service.answer(&call.subject, &Answer::Reply(answers))
}

fn deny(call: &Call, DenyBody { reason }: DenyBody) -> Result<ApprovalEntry> {
    call.service.answer(&call.subject, &Answer::Deny(reason))
}
