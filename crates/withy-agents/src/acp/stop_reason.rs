//! Interprets the reply to a prompt, which says why the agent stopped.

use agent_client_protocol_schema::v1::{Error, StopReason};
use serde_json::Value;

use crate::progress::Cause;

const AUTH_REQUIRED: i32 = -32000;
const NOT_FOUND: i32 = -32002;

pub(super) fn describe(reason: StopReason) -> &'static str {
    match reason {
        StopReason::MaxTokens => "it reached the model's token limit",
        StopReason::MaxTurnRequests => "it reached its limit of model calls",
        StopReason::Refusal => "the model refused to go on",
        _ => "it stopped early",
    }
}

pub(super) fn explain(error: &Error) -> (String, Cause) {
    let data = error.data.as_ref().unwrap_or(&Value::Null);
    let text = match data.as_str().or(data["details"].as_str()) {
        Some(details) => format!("{}: {details}", error.message),
        None => error.message.clone(),
    };
    // Gemini uses the HTTP status as the code.
    let cause = match i32::from(error.code) {
        AUTH_REQUIRED | 401 => Cause::Unauthorized,
        429 => Cause::RateLimited,
        _ => cause_in(&text),
    };
    (text, cause)
}

/// Whether `error`, in reply to the loading of a session, means that there is no such session.
pub(super) fn is_session_missing(error: &Error) -> bool {
    let text = explain(error).0.to_lowercase();
    let phrases = ["not found", "invalid session", "unknown session", "no previous sessions"];
    i32::from(error.code) == NOT_FOUND
        || phrases.iter().any(|phrase| text.contains(phrase))
        // OpenCode names only the service that failed.
        || error.data.as_ref().is_some_and(|data| data["service"] == "session")
}

/// Guesses the cause of an error, for agents that pass on only their provider's message.
pub(super) fn cause_in(text: &str) -> Cause {
    let text = text.to_lowercase();
    let says = |status: &str, phrases: &[&str]| {
        text.split(|c: char| !c.is_alphanumeric()).any(|word| word == status)
            || phrases.iter().any(|phrase| text.contains(phrase))
    };
    if says("429", &["rate limit", "too many requests", "quota"]) {
        Cause::RateLimited
    } else if says("401", &["unauthorized", "authentication", "api key", "api-key"]) {
        Cause::Unauthorized
    } else {
        Cause::Other
    }
}
