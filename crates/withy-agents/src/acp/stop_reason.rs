//! Interprets the reply to a prompt, which says why the agent stopped.

use std::iter;

use agent_client_protocol_schema::v1::{Error, StopReason};
use serde_json::Value;

use crate::progress::Cause;

const AUTH_REQUIRED: i32 = -32000;
const NOT_FOUND: i32 = -32002;

const RATE_LIMITED: [&str; 3] = ["rate limit", "too many requests", "usage limit"];
const OUT_OF_QUOTA: [&str; 4] = ["exceeded", "exhausted", "insufficient", "no quota"];

/// How providers reject a key.
const BAD_KEY: [&str; 8] = [
    "invalid api key",
    "invalid x-api-key",
    "incorrect api key",
    "api key not valid",
    "api key is invalid",
    "api key is missing",
    "api key expired",
    "invalid authentication credentials",
];

/// These mean the agent's own login only if one of them is the error's whole first clause.
const NO_LOGIN: [&str; 6] = [
    "authentication required",
    "authentication failed",
    "authorization error",
    "not authenticated",
    "not logged in",
    "unauthorized",
];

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

/// Guesses the cause of an error, for agents that pass on only their provider's message. A mere
/// word is not enough: the error may be about a proxy, a git remote or the user's own code.
pub(super) fn cause_in(text: &str) -> Cause {
    let text = text.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let is_out_of_quota = says(&["quota"]) && says(&OUT_OF_QUOTA) && !says(&["disk quota"]);
    if has_status(&text, "429") || says(&RATE_LIMITED) || is_out_of_quota {
        Cause::RateLimited
    } else if has_status(&text, "401") || says(&BAD_KEY) || NO_LOGIN.contains(&headline(&text)) {
        Cause::Unauthorized
    } else {
        Cause::Other
    }
}

/// Whether `text` gives `status` as an HTTP status, rather than as a line number or in a name.
fn has_status(text: &str, status: &str) -> bool {
    let words =
        text.split_whitespace().map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()));
    let before = iter::once("error").chain(words.clone());
    before.zip(words).any(|(before, word)| {
        word == status && matches!(before, "http" | "status" | "code" | "error")
    })
}

/// The first clause of `text` that says more than that it is an error.
fn headline(text: &str) -> &str {
    let mut clauses = text.split([':', '.', ',', '(']).map(str::trim);
    let is_wrapper =
        |clause: &str| matches!(clause, "error" | "internal error" | "execution failed");
    clauses.find(|clause| !is_wrapper(clause)).unwrap_or_default()
}
