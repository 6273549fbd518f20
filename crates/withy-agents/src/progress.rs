//! What a conversation has come to, and the steps that its caller has yet to take.

use std::collections::BTreeMap;
use std::mem;

use serde_json::Value;

use crate::text::{self, DETAIL, PROSE};
use crate::{Agent, Event, Failure, Outcome, Request, Step, Subject, Usage};

/// A token that has expired is refreshed after one 401. Agents retry the others for minutes.
const MAX_UNAUTHORIZED: u32 = 3;

/// Why a model call failed, as far as it changes what to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Unauthorized,
    RateLimited,
    Other,
}

impl Cause {
    pub(crate) fn of_http(status: Option<u64>) -> Self {
        match status {
            Some(401) => Self::Unauthorized,
            Some(429) => Self::RateLimited,
            _ => Self::Other,
        }
    }
}

/// `T` is what a protocol needs to answer a request.
#[derive(Debug)]
pub(crate) struct Progress<T> {
    agent: Agent,
    steps: Vec<Step>,
    open_requests: BTreeMap<u64, T>,
    requests_made: u64,
    unauthorized_in_a_row: u32,
    outcome: Outcome,
    over: bool,
}

impl<T> Progress<T> {
    pub(crate) fn new(agent: Agent) -> Self {
        Self {
            agent,
            steps: Vec::new(),
            open_requests: BTreeMap::new(),
            requests_made: 0,
            unauthorized_in_a_row: 0,
            outcome: Outcome::default(),
            over: false,
        }
    }

    pub(crate) fn send(&mut self, message: Value) {
        self.steps.push(Step::Send(format!("{message}\n").into_bytes()));
    }

    pub(crate) fn report(&mut self, event: Event) {
        if !matches!(event, Event::Retry { .. } | Event::Warning { .. }) {
            self.unauthorized_in_a_row = 0;
        }
        self.steps.push(Step::Report(event.shortened()));
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.report(Event::Warning { text });
    }

    pub(crate) fn session(&mut self, id: String) {
        self.steps.push(Step::Session(id));
    }

    /// Reports a message, which is the answer until another one comes.
    pub(crate) fn say(&mut self, mut text: String) {
        if !text.trim().is_empty() {
            text::clip(&mut text, PROSE);
            self.outcome.answer = Some(text.trim().to_owned());
            self.report(Event::Message { text });
        }
    }

    /// Takes back the open requests that `is_moot` picks, and gives their tickets.
    pub(crate) fn take_back(&mut self, is_moot: impl Fn(&T) -> bool) -> Vec<T> {
        let moot = self.open_requests.extract_if(.., |_, ticket| !self.over && is_moot(ticket));
        let (ids, tickets): (Vec<_>, _) = moot.unzip();
        self.steps.extend(ids.into_iter().map(Step::Withdraw));
        tickets
    }

    pub(crate) fn has_answer(&self) -> bool {
        self.outcome.answer.is_some()
    }

    pub(crate) fn set_usage(&mut self, usage: Usage) {
        self.outcome.usage = Some(usage);
    }

    pub(crate) fn ask(
        &mut self,
        ticket: T,
        mut action: String,
        mut subject: Subject,
        remedy: Option<&'static str>,
    ) {
        // What is cut off could be anything.
        if action.len() > PROSE && subject != Subject::Review {
            subject = Subject::Unique;
        }
        text::clip(&mut action, PROSE);
        self.requests_made += 1;
        let id = self.requests_made;
        self.open_requests.insert(id, ticket);
        self.steps.push(Step::Ask(Request { id, action, subject, rationale: None, remedy }));
    }

    /// Gives a request's ticket, once, and only while an answer can still matter.
    pub(crate) fn claim(&mut self, request: &Request) -> Option<T> {
        self.open_requests.remove(&request.id).filter(|_| !self.over)
    }

    /// Reports a retry, and says whether it is worth waiting for.
    pub(crate) fn retry(&mut self, reason: String, cause: Cause) -> bool {
        self.unauthorized_in_a_row =
            if cause == Cause::Unauthorized { self.unauthorized_in_a_row + 1 } else { 0 };
        let worthwhile = self.unauthorized_in_a_row < MAX_UNAUTHORIZED;
        if worthwhile {
            self.report(Event::Retry { reason, rate_limited: cause == Cause::RateLimited });
        }
        worthwhile
    }

    pub(crate) fn succeed(&mut self) {
        self.end(None);
    }

    /// Ends the turn with the agent's own account of what went wrong.
    pub(crate) fn fail(&mut self, detail: &str, cause: Cause) {
        let name = self.agent.name();
        let (what, hint) = match cause {
            Cause::Unauthorized => ("is not logged in", Some(self.agent.login_hint())),
            Cause::RateLimited => {
                ("reached a rate or usage limit", Some("run the task again when the limit resets"))
            }
            Cause::Other => ("failed", None),
        };
        self.fail_with(format!("{name} {what}: {detail}"), hint);
    }

    /// Ends the turn because the agent does not speak the protocol as this driver knows it.
    pub(crate) fn misunderstand(&mut self, detail: &str) {
        let name = self.agent.name();
        self.fail_with(format!("{name} {detail}"), Some(&format!("update {name} and Withy")));
    }

    pub(crate) fn interrupted(&mut self) {
        self.fail_with(format!("{} was interrupted", self.agent.name()), None);
    }

    pub(crate) fn fail_with(&mut self, mut message: String, hint: Option<&str>) {
        // There is room for a sentence and the end of stderr.
        text::clip(&mut message, 2 * DETAIL);
        self.end(Some(Failure { message, hint: hint.map(str::to_owned) }));
    }

    fn end(&mut self, failure: Option<Failure>) {
        if !mem::replace(&mut self.over, true) {
            self.outcome.failure = failure;
            self.steps.push(Step::Done);
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.over
    }

    pub(crate) fn take_steps(&mut self) -> Vec<Step> {
        mem::take(&mut self.steps)
    }

    pub(crate) fn into_outcome(self) -> Outcome {
        self.outcome
    }
}
