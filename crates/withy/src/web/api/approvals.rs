//! Answering what agents ask.

use schemars::JsonSchema;
use serde::Deserialize;
use withy_jobs::{Answer, ApprovalEntry, Result};

use super::{Api, Call};

pub(super) fn add(api: &mut Api) {
    api.get("/approvals", "List the requests that wait for an answer", list);
    api.post("/approvals/{id}/approve", "Let an agent do what it asks for", approve);
    api.post("/approvals/{id}/deny", "Refuse a request", deny);
    api.post("/approvals/{id}/answer", "Answer the questions of a request", answer);
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Listing {
    /// Include those that are settled.
    all: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Approving {
    scope: Scope,
}

/// Whether the very same is allowed again: never, for this job, or for all of its repository.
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
struct Denying {
    /// What to tell the agent.
    reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answering {
    /// One for each question, in their order: an option's label, several labels, or any other text.
    answers: Vec<String>,
}

fn list(call: &Call, Listing { all }: Listing) -> Result<Vec<ApprovalEntry>> {
    call.service.approvals(all)
}

fn approve(call: &Call, Approving { scope }: Approving) -> Result<ApprovalEntry> {
    let answer = match scope {
        Scope::Once => Answer::Once,
        Scope::Job => Answer::ForJob,
        Scope::Always => Answer::Always,
    };
    call.service.answer(&call.subject, &answer)
}

fn answer(call: &Call, Answering { answers }: Answering) -> Result<ApprovalEntry> {
    call.service.answer(&call.subject, &Answer::Reply(answers))
}

fn deny(call: &Call, Denying { reason }: Denying) -> Result<ApprovalEntry> {
    call.service.answer(&call.subject, &Answer::Deny(reason))
}
