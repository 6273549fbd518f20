//! The state of a conversation, and the steps that its caller has yet to take.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, RandomState};
use std::mem;

use serde_json::Value;

use crate::answer::Answer;
use crate::question::{self, Question};
use crate::text::{self, MAX_DETAIL_BYTES, MAX_MESSAGE_BYTES};
use crate::{Agent, Event, Failure, Outcome, Remedy, Request, Step, Subject, Usage, UsageLimit};

/// An expired token is refreshed after one 401. Agents retry any other 401 for minutes.
const MAX_UNAUTHORIZED: u32 = 3;

/// Why a model call failed, as far as that affects what to do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cause {
    Unauthorized,
    RateLimited,
    Other,
}

impl Cause {
    pub(crate) fn from_http_status(status: Option<u64>) -> Self {
        match status {
            Some(401) => Self::Unauthorized,
            Some(429) => Self::RateLimited,
            _ => Self::Other,
        }
    }
}

/// The state of one turn. `T` is what a protocol needs to reply to a request.
#[derive(Debug)]
pub(crate) struct Progress<T> {
    agent: Agent,
    steps: Vec<Step>,
    open_requests: BTreeMap<u64, T>,
    requests_made: u64,
    unauthorized_in_a_row: u32,
    limit: Option<UsageLimit>,
    failed_mcp_servers: BTreeSet<String>,
    /// The id and text of each steering message that has not reached the model yet.
    pending_steering: Vec<(String, String)>,
    is_message_truncated: bool,
    is_stopping: bool,
    has_acted: bool,
    answer: Answer,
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
            limit: None,
            failed_mcp_servers: BTreeSet::new(),
            pending_steering: Vec::new(),
            is_message_truncated: false,
            is_stopping: false,
            has_acted: false,
            answer: Answer::default(),
            outcome: Outcome::default(),
            over: false,
        }
    }

    pub(crate) fn send(&mut self, message: Value) {
        self.steps.push(Step::Send(format!("{message}\n").into_bytes()));
    }

    /// Sends plain text, and ends the program's input.
    pub(crate) fn send_last(&mut self, text: String) {
        self.steps.extend([Step::Send(text.into_bytes()), Step::CloseInput]);
    }

    pub(crate) fn report(&mut self, event: Event) {
        if !matches!(event, Event::Retry { .. } | Event::Warning { .. }) {
            self.unauthorized_in_a_row = 0;
            self.has_acted = true;
        }
        if matches!(
            event,
            Event::Command { .. }
                | Event::Edit { .. }
                | Event::Tool { .. }
                | Event::Finished { .. }
        ) {
            self.answer.mark_commentary();
        }
        self.steps.push(Step::Report(event.truncated()));
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.report(Event::Warning { text });
    }

    /// Warns that an MCP server has not started, but only once: each sub-agent reports it again.
    pub(crate) fn warn_of_mcp_server(&mut self, name: &str, reason: &str) {
        if self.failed_mcp_servers.insert(name.to_owned()) {
            self.warn(format!(
                "the MCP server {name} did not start, so its tools are missing: {reason}"
            ));
        }
    }

    pub(crate) fn session(&mut self, id: String) {
        self.steps.push(Step::Session(id));
    }

    /// Reports a message, which is part of the answer unless the agent then uses a tool.
    pub(crate) fn report_message(&mut self, mut text: String) {
        if !text.trim().is_empty() {
            text::truncate(&mut text, MAX_MESSAGE_BYTES);
            self.answer.add(text.trim());
            self.report(Event::Message { text });
        }
    }

    pub(crate) fn answer(&mut self) -> &mut Answer {
        &mut self.answer
    }

    pub(crate) fn set_usage(&mut self, usage: Usage) {
        self.outcome.usage = Some(usage);
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        self.outcome.usage
    }

    pub(crate) fn ask(
        &mut self,
        ticket: T,
        action: String,
        mut subject: Subject,
        mut remedy: Option<Remedy>,
    ) {
        // The truncated part could be anything.
        if (action.len() > MAX_MESSAGE_BYTES || self.is_message_truncated)
            && subject != Subject::Review
        {
            (subject, remedy) = (Subject::Unique, None);
        }
        self.open(ticket, Request { remedy, ..request(action, subject) });
    }

    /// Asks about an action that the agent's own reviewer has refused.
    pub(crate) fn ask_about_review(&mut self, ticket: T, action: String, rationale: String) {
        let rationale = Some(rationale);
        self.open(ticket, Request { rationale, ..request(action, Subject::Review) });
    }

    /// Asks questions that block the agent.
    pub(crate) fn ask_questions(&mut self, ticket: T, questions: Vec<Question>) {
        self.open(ticket, request_for_answers(questions));
    }

    /// Asks questions while the agent keeps working.
    pub(crate) fn ask_questions_async(&mut self, ticket: T, questions: Vec<Question>) {
        self.open(ticket, Request { is_blocking: false, ..request_for_answers(questions) });
    }

    /// Reports that the agent is idle until its open requests are answered.
    pub(crate) fn wait(&mut self) {
        self.steps.push(Step::Wait);
    }

    fn open(&mut self, ticket: T, mut request: Request) {
        text::truncate(&mut request.action, MAX_MESSAGE_BYTES);
        self.requests_made += 1;
        request.id = self.requests_made;
        self.open_requests.insert(request.id, ticket);
        self.steps.push(Step::Ask(request));
    }

    /// Takes a request's ticket. Returns `None` the second time, or once the turn is over.
    pub(crate) fn take_ticket(&mut self, request: &Request) -> Option<T> {
        let ticket = self.open_requests.remove(&request.id);
        if self.over { None } else { ticket }
    }

    pub(crate) fn set_message_truncated(&mut self, is_truncated: bool) {
        self.is_message_truncated = is_truncated;
    }

    /// Whether a string in the current message was truncated.
    pub(crate) fn is_message_truncated(&self) -> bool {
        self.is_message_truncated
    }

    /// Records a steering message and returns a UUID for it. Unless it is [marked as
    /// delivered](Self::mark_delivered) before the turn ends, the caller gets it back.
    pub(crate) fn track_steering(&mut self, text: &str) -> String {
        let [a, b] = [0, 1].map(|_| RandomState::new().hash_one(text));
        let c = (a >> 16) & 0xffff;
        let d = a & 0xfff;
        let e = b >> 52;
        let id = format!("{:08x}-{c:04x}-4{d:03x}-8{e:03x}-{:012x}", a >> 32, b << 16 >> 16);
        self.pending_steering.push((id.clone(), text.to_owned()));
        id
    }

    /// Marks as delivered the first pending message whose id and text satisfy `matches`.
    pub(crate) fn mark_delivered(&mut self, matches: impl Fn(&str, &str) -> bool) {
        if let Some(index) = self.pending_steering.iter().position(|(id, text)| matches(id, text)) {
            self.pending_steering.remove(index);
        }
    }

    pub(crate) fn mark_undelivered(&mut self, id: &str) {
        let lost = self.pending_steering.extract_if(.., |(other, _)| other == id);
        self.steps.extend(lost.map(|(_, text)| Step::Undelivered(text)));
    }

    pub(crate) fn count_pending_steering(&self) -> usize {
        self.pending_steering.len()
    }

    /// Takes the pending steering messages, for a driver that sends them again.
    pub(crate) fn take_pending_steering(&mut self) -> Vec<String> {
        self.pending_steering.drain(..).map(|(_, text)| text).collect()
    }

    pub(crate) fn return_pending_steering(&mut self) {
        self.steps.extend(self.pending_steering.drain(..).map(|(_, text)| Step::Undelivered(text)));
    }

    pub(crate) fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// Whether the caller has asked for the turn to end.
    pub(crate) fn is_stopping(&self) -> bool {
        self.is_stopping
    }

    pub(crate) fn try_instead(&mut self, agent: Agent) {
        self.outcome.try_instead = Some(agent);
    }

    /// Withdraws the open requests that `is_obsolete` selects, and returns their tickets.
    pub(crate) fn withdraw(&mut self, is_obsolete: impl Fn(&T) -> bool) -> Vec<T> {
        let obsolete =
            self.open_requests.extract_if(.., |_, ticket| !self.over && is_obsolete(ticket));
        let (ids, tickets): (Vec<_>, _) = obsolete.unzip();
        self.steps.extend(ids.into_iter().map(Step::Withdraw));
        tickets
    }

    /// Reports a retry. Returns false if it is not worth waiting for.
    pub(crate) fn retry(&mut self, reason: String, cause: Cause) -> bool {
        self.unauthorized_in_a_row =
            if cause == Cause::Unauthorized { self.unauthorized_in_a_row + 1 } else { 0 };
        let worthwhile = self.unauthorized_in_a_row < MAX_UNAUTHORIZED;
        if worthwhile {
            self.report(Event::Retry { reason, rate_limited: cause == Cause::RateLimited });
        }
        worthwhile
    }

    /// Records the usage limit that is reached, or that none is.
    pub(crate) fn set_limit(&mut self, limit: Option<UsageLimit>) {
        self.limit = limit;
    }

    pub(crate) fn limit(&self) -> Option<UsageLimit> {
        self.limit
    }

    pub(crate) fn succeed(&mut self) {
        self.end(None);
    }

    /// Succeeds if the agent has said or done anything. Some give no other sign of a blocked prompt.
    pub(crate) fn succeed_unless_idle(&mut self) {
        if self.has_acted {
            self.succeed();
        } else {
            self.fail_blocked("it ended the turn without a word or an action");
        }
    }

    /// Ends the turn because the prompt has not reached the model, or seems not to have.
    pub(crate) fn fail_blocked(&mut self, detail: &str) {
        let name = self.agent.name();
        let hint = format!("see whether a hook in the settings of {name} blocks this prompt");
        self.fail_with(format!("{name} did not take the prompt: {}", detail.trim()), Some(&hint));
    }

    /// Ends the turn because the conversation that it was to continue is gone.
    pub(crate) fn fail_lost_session(&mut self, detail: &str) {
        self.outcome.is_session_lost |= !self.over;
        let name = self.agent.name();
        self.fail_with(format!("{name} cannot continue the conversation: {detail}"), None);
    }

    /// Ends the turn with the agent's own description of the error.
    pub(crate) fn fail(&mut self, detail: &str, cause: Cause) {
        if cause == Cause::RateLimited && !self.over {
            self.outcome.limit = self.limit;
        }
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

    /// Ends the turn because the agent does not speak the protocol as this driver expects.
    pub(crate) fn fail_protocol(&mut self, detail: &str) {
        let name = self.agent.name();
        self.fail_with(format!("{name} {detail}"), Some(&format!("update {name} and Withy")));
    }

    pub(crate) fn interrupted(&mut self) {
        self.fail_with(format!("{} was interrupted", self.agent.name()), None);
    }

    pub(crate) fn fail_with(&mut self, mut message: String, hint: Option<&str>) {
        // There is room for a sentence and the end of stderr.
        text::truncate(&mut message, 2 * MAX_DETAIL_BYTES);
        self.end(Some(Failure { message, hint: hint.map(str::to_owned) }));
    }

    fn end(&mut self, failure: Option<Failure>) {
        if !mem::replace(&mut self.over, true) {
            self.outcome.failure = failure;
            self.return_pending_steering();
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
        Outcome { answer: self.answer.into_text(), ..self.outcome }
    }
}

/// Builds a request that has no id yet.
fn request(action: String, subject: Subject) -> Request {
    Request {
        id: 0,
        action,
        subject,
        rationale: None,
        remedy: None,
        questions: Vec::new(),
        is_blocking: true,
    }
}

fn request_for_answers(questions: Vec<Question>) -> Request {
    let action = format!("ask: {}", question::headline(&questions));
    let questions = questions.into_iter().map(Question::truncated).collect();
    Request { questions, ..request(action, Subject::Unique) }
}
