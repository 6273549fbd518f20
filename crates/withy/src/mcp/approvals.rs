//! The tools for agents' approval requests and questions.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use withy_jobs::{Answer, Result};

use super::tool::{Arguments, Call, Effect, ToolEntry, entry};

pub(super) fn tools() -> Vec<ToolEntry> {
    vec![entry::<ListApprovals>(), entry::<AnswerApproval>(), entry::<AnswerQuestion>()]
}

/// List the requests of agents that wait for an answer, each with its exact action or its
/// `questions`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListApprovals {}

/// Allow one request of an agent once, or deny it. Only the first answer counts.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerApproval {
    /// The request's id.
    id: String,
    allow: bool,
    /// The reason to give the agent for a denial.
    reason: Option<String>,
}

/// Answer a request that has `questions`. To leave them to the agent, deny it with `answer_approval`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AnswerQuestion {
    /// The request's id.
    id: String,
    /// One for each question, in their order: an option's label, several labels, or any other text.
    answers: Vec<String>,
}

impl Arguments for ListApprovals {
    const NAME: &str = "list_approvals";
    const EFFECT: Effect = Effect::Reads;

    fn run(self, call: &Call) -> Result<Value> {
        Ok(json!({ "approvals": call.service.approvals(false)? }))
    }
}

impl Arguments for AnswerApproval {
    const NAME: &str = "answer_approval";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        let answer = if self.allow { Answer::Once } else { Answer::Deny(self.reason) };
        Ok(json!(call.service.answer(&self.id, &answer)?))
    }
}

impl Arguments for AnswerQuestion {
    const NAME: &str = "answer_question";
    const EFFECT: Effect = Effect::Starts;

    fn run(self, call: &Call) -> Result<Value> {
        Ok(json!(call.service.answer(&self.id, &Answer::Reply(self.answers))?))
    }
}
