//! What a conversation has come to, and the steps that its caller has yet to take.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::mem;
use std::time::{Duration, SystemTime};

use serde_json::Value;

use crate::answer::Answer;
use crate::question::{self, Question};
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
    limit_resets_at: Option<SystemTime>,
    /// The id and text of each added message that has not reached the model yet.
    unheard: Vec<(String, String)>,
    is_message_cut: bool,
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
            limit_resets_at: None,
            unheard: Vec::new(),
            is_message_cut: false,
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
        self.steps.push(Step::Report(event.shortened()));
    }

    pub(crate) fn warn(&mut self, text: String) {
        self.report(Event::Warning { text });
    }

    pub(crate) fn session(&mut self, id: String) {
        self.steps.push(Step::Session(id));
    }

    /// Reports a message, which is part of the answer unless the agent then uses a tool.
    pub(crate) fn say(&mut self, mut text: String) {
        if !text.trim().is_empty() {
            text::clip(&mut text, PROSE);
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
        mut remedy: Option<&'static str>,
    ) {
        // What is cut off could be anything.
        if (action.len() > PROSE || self.is_message_cut) && subject != Subject::Review {
            (subject, remedy) = (Subject::Unique, None);
        }
        self.open(ticket, Request { remedy, ..request(action, subject) });
    }

    /// Asks about an action that the agent's own reviewer has refused.
    pub(crate) fn ask_about_review(&mut self, ticket: T, action: String, rationale: String) {
        let rationale = Some(rationale);
        self.open(ticket, Request { rationale, ..request(action, Subject::Review) });
    }

    /// Asks questions whose answers the agent waits for.
    pub(crate) fn ask_questions(&mut self, ticket: T, questions: Vec<Question>) {
        self.open(ticket, request_for_answers(questions));
    }

    /// Asks questions while the agent works on.
    pub(crate) fn ask_questions_async(&mut self, ticket: T, questions: Vec<Question>) {
        self.open(ticket, Request { is_blocking: false, ..request_for_answers(questions) });
    }

    /// Says that the agent has nothing left to do until the open requests are settled.
    pub(crate) fn wait(&mut self) {
        self.steps.push(Step::Wait);
    }

    fn open(&mut self, ticket: T, mut request: Request) {
        text::clip(&mut request.action, PROSE);
        self.requests_made += 1;
        request.id = self.requests_made;
        self.open_requests.insert(request.id, ticket);
        self.steps.push(Step::Ask(request));
    }

    /// Gives a request's ticket, once, and only while an answer can still matter.
    pub(crate) fn claim(&mut self, request: &Request) -> Option<T> {
        self.open_requests.remove(&request.id).filter(|_| !self.over)
    }

    pub(crate) fn set_message_cut(&mut self, is_cut: bool) {
        self.is_message_cut = is_cut;
    }

    /// Whether a string in the message at hand has been cut short.
    pub(crate) fn is_message_cut(&self) -> bool {
        self.is_message_cut
    }

    /// Notes a message that is added to the turn, and gives it a UUID. Unless it is
    /// [`heard`](Self::heard) before the turn ends, the caller gets it back.
    pub(crate) fn steered(&mut self, text: &str) -> String {
        let [a, b] = [0, 1].map(|_| RandomState::new().hash_one(text));
        let (c, d, e) = ((a >> 16) & 0xffff, a & 0xfff, b >> 52);
        let id = format!("{:08x}-{c:04x}-4{d:03x}-8{e:03x}-{:012x}", a >> 32, b << 16 >> 16);
        self.unheard.push((id.clone(), text.to_owned()));
        id
    }

    /// Notes that the first message that `is_it`, by its id or text, has reached the model.
    pub(crate) fn heard(&mut self, is_it: impl Fn(&str, &str) -> bool) {
        if let Some(index) = self.unheard.iter().position(|(id, text)| is_it(id, text)) {
            self.unheard.remove(index);
        }
    }

    pub(crate) fn not_heard(&mut self, id: &str) {
        let lost = self.unheard.extract_if(.., |(other, _)| other == id);
        self.steps.extend(lost.map(|(_, text)| Step::Undelivered(text)));
    }

    pub(crate) fn count_unheard(&self) -> usize {
        self.unheard.len()
    }

    /// The added messages that have not reached the model, for a driver that sends them again.
    pub(crate) fn take_unheard(&mut self) -> Vec<String> {
        self.unheard.drain(..).map(|(_, text)| text).collect()
    }

    pub(crate) fn return_unheard(&mut self) {
        self.steps.extend(self.unheard.drain(..).map(|(_, text)| Step::Undelivered(text)));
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

    /// Takes back the open requests that `is_moot` picks, and gives their tickets.
    pub(crate) fn withdraw(&mut self, is_moot: impl Fn(&T) -> bool) -> Vec<T> {
        let moot = self.open_requests.extract_if(.., |_, ticket| !self.over && is_moot(ticket));
        let (ids, tickets): (Vec<_>, _) = moot.unzip();
        self.steps.extend(ids.into_iter().map(Step::Withdraw));
        tickets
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

    /// Notes the Unix time until which a usage limit is reached, or that none is.
    pub(crate) fn set_limit_reset(&mut self, seconds: Option<u64>) {
        // No caller need cope with a date after 2106.
        let seconds = seconds.filter(|seconds| u32::try_from(*seconds).is_ok());
        self.limit_resets_at = seconds.map(|it| SystemTime::UNIX_EPOCH + Duration::from_secs(it));
    }

    pub(crate) fn succeed(&mut self) {
        self.end(None);
    }

    /// Succeeds if the agent has said or done anything. Some give no other sign of a blocked prompt.
    pub(crate) fn succeed_unless_idle(&mut self) {
        if self.has_acted {
            self.succeed();
        } else {
            self.blocked("it ended the turn without a word or an action");
        }
    }

    /// Ends the turn because the prompt has not reached the model, or seems not to have.
    pub(crate) fn blocked(&mut self, detail: &str) {
        let name = self.agent.name();
        let hint = format!("see whether a hook in the settings of {name} blocks this prompt");
        self.fail_with(format!("{name} did not take the prompt: {}", detail.trim()), Some(&hint));
    }

    /// Ends the turn because the conversation that it was to continue is gone.
    pub(crate) fn lose_session(&mut self, detail: &str) {
        self.outcome.is_session_lost |= !self.over;
        let name = self.agent.name();
        self.fail_with(format!("{name} cannot continue the conversation: {detail}"), None);
    }

    /// Ends the turn with the agent's own account of what went wrong.
    pub(crate) fn fail(&mut self, detail: &str, cause: Cause) {
        if cause == Cause::RateLimited && !self.over {
            self.outcome.limit_resets_at = self.limit_resets_at;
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
            self.return_unheard();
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

/// A request that has yet to get its id.
fn request(action: String, subject: Subject) -> Request {
    let (rationale, remedy, questions) = (None, None, Vec::new());
    Request { id: 0, action, subject, rationale, remedy, questions, is_blocking: true }
}

fn request_for_answers(questions: Vec<Question>) -> Request {
    let action = format!("ask: {}", question::headline(&questions));
    let questions = questions.into_iter().map(Question::shortened).collect();
    Request { questions, ..request(action, Subject::Unique) }
}
