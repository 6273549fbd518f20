//! What becomes of an agent's requests: a rule settles one, or it waits for a supervisor.

use std::fmt::Write;
use std::time::Instant;

use withy_agents::{Choice, Decision, Request, Subject};
use withy_store::{Approval, Id, NewApproval, Question, QuestionOption, Verdict};
use withy_trees::IoContext;

use super::Runner;
use crate::{Declined, Result, Verb};

const MOST_OPEN: usize = 100;
const MOST_DECLINED: usize = 100;
const MOST_ACTION_BYTES: usize = 4 << 10;
const NO_DETOURS: &str = "Do not retry it or work around it. Go on without it, and say in your \
answer what is left undone.";
const GO_ON: &str = "Do not ask it again. Go on by your own judgement, and say in your answer what \
you have assumed.";

/// A request that waits for its answer.
#[derive(Debug)]
pub(super) struct Open {
    approval: Id,
    request: Request,
    since: Instant,
    /// Whether the agent has nothing to do meanwhile.
    is_awaited: bool,
}

impl Runner<'_> {
    /// Puts `request` on record. Gives the decision if nobody needs to be asked.
    pub(super) fn consider(&mut self, request: &Request) -> Result<Option<Decision>> {
        let (service, store) = (self.service, self.service.trees.store());
        let id = Id::random().cannot("make an id")?;
        let ruling = self.ruling(request)?;
        tracing::debug!(approval = %id, is_automatic = ruling.is_some(), "the agent made a request");
        let Request { action, rationale, subject, .. } = request;
        let questions: Vec<_> = request.questions.iter().cloned().map(for_the_record).collect();
        let described = describe(action, &questions);
        store.transaction(|| {
            store.add_approval(&NewApproval {
                id: &id,
                job: self.id,
                action,
                rationale: rationale.as_deref(),
                repeatable: is_repeatable(subject),
                questions: &questions,
            })?;
            match &ruling {
                Some((verdict, reason)) => {
                    Ok(store.settle_approval(&id, *verdict, Some(reason)).map(drop)?)
                }
                None => {
                    store.set_waiting(self.id, request.is_blocking || self.is_waiting())?;
                    service.notify(self.id, "approval", action, Some(&id), None)
                }
            }
        })?;
        if let Some((verdict, reason)) = ruling {
            return Ok(Some(self.conclude(request, verdict, Some(&reason))));
        }
        // Its slot is free for another job meanwhile.
        service.wake_keeper();
        let why = rationale
            .as_ref()
            .map(|why| format!("\nits own reviewer refused: {why}"))
            .unwrap_or_default();
        let accept = if questions.is_empty() {
            Verb::Approve.on(&id)
        } else {
            Verb::Answer.on(&id).value("TEXT")
        };
        self.logs.say(format!("waiting for {accept} or {}: {described}{why}", Verb::Deny.on(&id)));
        let (since, is_awaited) = (Instant::now(), request.is_blocking);
        self.open.push(Open { approval: id, request: request.clone(), since, is_awaited });
        Ok(None)
    }

    /// Notes that the agent has nothing left to do until one of its requests is settled.
    pub(super) fn wait_for_answers(&mut self) -> Result<()> {
        self.open.iter_mut().for_each(|open| open.is_awaited = true);
        self.service.trees.store().set_waiting(self.id, self.is_waiting())?;
        self.service.wake_keeper();
        Ok(())
    }

    fn is_waiting(&self) -> bool {
        self.open.iter().any(|open| open.is_awaited)
    }

    /// The answer that needs no supervisor, with its reason. A deny rule comes before all else.
    fn ruling(&self, request: &Request) -> Result<Option<(Verdict, String)>> {
        let (spec, subject) = (&self.spec, &request.subject);
        let repo = self.service.trees.record(self.id)?.repo;
        let is_remembered = || {
            self.service.trees.store().is_remembered(
                &repo,
                self.id,
                &request.action,
                spec.access as u8,
            )
        };
        Ok(if let Some(rule) = spec.rules.denying(subject) {
            Some((Verdict::Denied, format!("the rule `{rule}` forbids it")))
        } else if let Some(rule) = spec.rules.allowing(subject, spec.access) {
            Some((Verdict::Allowed, format!("the rule `{rule}` allows it")))
        } else if is_repeatable(subject) && is_remembered()? {
            Some((Verdict::Allowed, "it was allowed before".into()))
        } else if !self.service.config.approvals.enabled {
            let verb = if request.questions.is_empty() { "approve" } else { "answer" };
            Some((Verdict::Denied, format!("this job runs unattended, and nobody can {verb} it")))
        } else {
            (self.open.len() >= MOST_OPEN)
                .then(|| (Verdict::Denied, "too many requests are waiting".into()))
        })
    }

    /// The open requests that have been answered since the last look, or have waited too long.
    pub(super) fn answers(&mut self) -> Result<Vec<(Request, Decision)>> {
        let (store, limit) = (self.service.trees.store(), self.service.config.approvals.timeout.0);
        let mut answers = Vec::new();
        for open in std::mem::take(&mut self.open) {
            if open.since.elapsed() >= limit {
                let reason =
                    format!("nobody answered within {}", humantime::format_duration(limit));
                store.settle_approval(&open.approval, Verdict::Denied, Some(&reason))?;
            }
            match store.approval(&open.approval)? {
                Some(Approval { verdict: Some(Verdict::Answered), answers: texts, .. }) => {
                    self.logs.say(format!("answered: {}", texts.join("\n")));
                    answers.push((open.request, Decision::Answer(texts)));
                }
                Some(Approval { verdict: Some(verdict), reason, .. }) => {
                    let decision = self.conclude(&open.request, verdict, reason.as_deref());
                    answers.push((open.request, decision));
                }
                _ => self.open.push(open),
            }
        }
        if !answers.is_empty() {
            self.open.iter_mut().for_each(|open| open.is_awaited = open.request.is_blocking);
            store.set_waiting(self.id, self.is_waiting())?;
        }
        Ok(answers)
    }

    /// Closes the request with that id, or without one, all that are open.
    pub(super) fn withdraw(&mut self, request: Option<u64>) -> Result<()> {
        let store = self.service.trees.store();
        let gone: Vec<_> = self
            .open
            .extract_if(.., |open| request.is_none_or(|id| id == open.request.id))
            .collect();
        for open in gone {
            store.settle_approval(&open.approval, Verdict::Withdrawn, None)?;
            store.set_waiting(self.id, self.is_waiting())?;
            self.logs.say(format!("no longer asked: {}", open.request.action));
        }
        Ok(())
    }

    fn conclude(&mut self, request: &Request, verdict: Verdict, reason: Option<&str>) -> Decision {
        let because = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        if verdict == Verdict::Allowed {
            self.logs.say(format!("allowed: {}{because}", request.action));
            return Decision::Allow;
        }
        self.logs.say(format!("declined: {}{because}", request.action));
        let is_unattended = !self.service.config.approvals.enabled
            && self.spec.rules.denying(&request.subject).is_none();
        self.decline(&request.action, reason, request.remedy.filter(|_| is_unattended));
        if !request.questions.is_empty() {
            let reason = reason.unwrap_or("the user leaves it to you").trim_end_matches('.');
            return Decision::Deny { reason: format!("Not answered: {reason}. {GO_ON}") };
        }
        let reason = reason.unwrap_or("the supervisor does not allow it").trim_end_matches('.');
        Decision::Deny { reason: format!("Declined: {reason}. {NO_DETOURS}") }
    }

    /// Lists in the result something that the agent was not allowed to do.
    pub(super) fn decline(&mut self, action: &str, reason: Option<&str>, remedy: Option<&str>) {
        let clipped = |text: &str| text[..text.floor_char_boundary(MOST_ACTION_BYTES)].to_owned();
        let declined = Declined {
            action: clipped(action),
            reason: reason.map(clipped),
            remedy: remedy.map(clipped),
        };
        let all = &mut self.report.declined;
        if all.len() < MOST_DECLINED && !all.contains(&declined) {
            all.push(declined);
        }
    }
}

fn for_the_record(
    withy_agents::Question { text, options, multiple }: withy_agents::Question,
) -> Question {
    let option = |Choice { label, description }| QuestionOption { label, description };
    Question { text, options: options.into_iter().map(option).collect(), multiple }
}

/// A request for the log: its action, or its questions with their options.
fn describe(action: &str, questions: &[Question]) -> String {
    let mut text = if questions.is_empty() { action } else { "it asks" }.to_owned();
    for question in questions {
        let _ = write!(text, "\n{}", question.text);
        question.options.iter().for_each(|option| _ = write!(text, "\n- {}", option.label));
    }
    text
}

fn is_repeatable(subject: &Subject) -> bool {
    !matches!(subject, Subject::Review | Subject::Unique)
}
