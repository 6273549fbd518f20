//! Handling an agent's approval requests: a rule decides one, or it waits for an answer.

use std::fmt::Write;
use std::time::Instant;

use withy_agents::{Choice, Decision, Remedy, Request, Subject};
use withy_store::{Approval, Id, NewApproval, Question, QuestionOption, Store, Verdict};
use withy_trees::{IoContext, Result, Verb};

use super::logs::Logs;
use crate::context::Context;
use crate::model::{Declined, Report, Spec};
use crate::schedule::keeper::wake_keeper;
use crate::state::notice::notify;
use crate::state::transitions::Transition;

const MAX_OPEN: usize = 100;

const MAX_DECLINED: usize = 100;

const MAX_ACTION_BYTES: usize = 4 << 10;

const NO_WORKAROUNDS: &str = "Do not retry it or work around it. Go on without it, and say in your \
answer what is left undone.";

const GO_ON: &str = "Do not ask it again. Go on by your own judgement, and say in your answer what \
you have assumed.";

/// A request that is waiting for its answer.
#[derive(Debug)]
struct PendingRequest {
    approval: Id,
    request: Request,
    since: Instant,
    /// Whether the agent is blocked on it.
    is_awaited: bool,
}

/// The approval requests of one run of an agent.
pub(super) struct Requests<'a> {
    cx: &'a Context,
    id: &'a Id,
    spec: &'a Spec,
    open: Vec<PendingRequest>,
}

impl<'a> Requests<'a> {
    pub(super) fn new(cx: &'a Context, id: &'a Id, spec: &'a Spec) -> Self {
        Self { cx, id, spec, open: Vec::new() }
    }

    /// Records `request`. Returns the decision if nobody needs to be asked.
    pub(super) fn handle(
        &mut self,
        request: &Request,
        logs: &mut Logs,
        report: &mut Report,
    ) -> Result<Option<Decision>> {
        let cx = self.cx;
        let store = self.cx.store();
        let id = Id::random().cannot("make an id")?;
        let automatic_verdict = self.automatic_verdict(request)?;
        tracing::debug!(approval = %id, is_automatic = automatic_verdict.is_some(), "the agent made a request");
        let Request { action, rationale, subject, .. } = request;
        let questions: Vec<_> = request.questions.iter().cloned().map(to_stored_question).collect();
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
            match &automatic_verdict {
                Some((verdict, reason)) => {
                    Ok(store.settle_approval(&id, *verdict, Some(reason)).map(drop)?)
                }
                None => {
                    set_blocked(store, self.id, request.is_blocking || self.is_waiting())?;
                    notify(cx, self.id, "approval", action, Some(&id), None)
                }
            }
        })?;
        if let Some((verdict, reason)) = automatic_verdict {
            return Ok(Some(self.conclude(request, verdict, Some(&reason), logs, report)));
        }
        // Its slot is free for another job meanwhile.
        wake_keeper(cx.home());
        let why = rationale
            .as_ref()
            .map(|why| format!("\nits own reviewer refused: {why}"))
            .unwrap_or_default();
        let accept = if questions.is_empty() {
            Verb::Approve.on(&id)
        } else {
            Verb::Answer.on(&id).value("TEXT")
        };
        logs.say(format!("waiting for {accept} or {}: {described}{why}", Verb::Deny.on(&id)));
        let since = Instant::now();
        let is_awaited = request.is_blocking;
        self.open.push(PendingRequest {
            approval: id,
            request: request.clone(),
            since,
            is_awaited,
        });
        Ok(None)
    }

    /// Records that the agent is blocked until one of its requests is answered.
    pub(super) fn wait_for_answers(&mut self) -> Result<()> {
        self.open.iter_mut().for_each(|open| open.is_awaited = true);
        set_blocked(self.cx.store(), self.id, self.is_waiting())?;
        wake_keeper(self.cx.home());
        Ok(())
    }

    fn is_waiting(&self) -> bool {
        self.open.iter().any(|open| open.is_awaited)
    }

    /// The verdict that needs no answer from anyone, with its reason. Deny rules take priority.
    fn automatic_verdict(&self, request: &Request) -> Result<Option<(Verdict, String)>> {
        let spec = self.spec;
        let subject = &request.subject;
        let repo = self.cx.trees.record(self.id)?.repo;
        let is_remembered =
            || self.cx.store().is_remembered(&repo, self.id, &request.action, spec.access as u8);
        Ok(if let Some(rule) = spec.rules.denying(subject) {
            Some((Verdict::Denied, format!("the rule `{rule}` forbids it")))
        } else if let Some(rule) = spec.rules.allowing(subject, spec.access) {
            Some((Verdict::Allowed, format!("the rule `{rule}` allows it")))
        } else if is_repeatable(subject) && is_remembered()? {
            Some((Verdict::Allowed, "it was allowed before".into()))
        } else if !self.cx.config.approvals.enabled {
            let verb = if request.questions.is_empty() { "approve" } else { "answer" };
            Some((Verdict::Denied, format!("this job runs unattended, and nobody can {verb} it")))
        } else {
            (self.open.len() >= MAX_OPEN)
                .then(|| (Verdict::Denied, "too many requests are waiting".into()))
        })
    }

    /// Takes the pending requests that have been answered or have timed out.
    pub(super) fn answers(
        &mut self,
        logs: &mut Logs,
        report: &mut Report,
    ) -> Result<Vec<(Request, Decision)>> {
        let store = self.cx.store();
        let limit = self.cx.config.approvals.timeout.0;
        let mut answers = Vec::new();
        for open in std::mem::take(&mut self.open) {
            if open.since.elapsed() >= limit {
                let reason =
                    format!("nobody answered within {}", humantime::format_duration(limit));
                store.settle_approval(&open.approval, Verdict::Denied, Some(&reason))?;
            }
            match store.approval(&open.approval)? {
                Some(Approval { verdict: Some(Verdict::Answered), answers: texts, .. }) => {
                    logs.say(format!("answered: {}", texts.join("\n")));
                    answers.push((open.request, Decision::Answer(texts)));
                }
                Some(Approval { verdict: Some(verdict), reason, .. }) => {
                    let decision =
                        self.conclude(&open.request, verdict, reason.as_deref(), logs, report);
                    answers.push((open.request, decision));
                }
                _ => self.open.push(open),
            }
        }
        if !answers.is_empty() {
            self.open.iter_mut().for_each(|open| open.is_awaited = open.request.is_blocking);
            set_blocked(store, self.id, self.is_waiting())?;
        }
        Ok(answers)
    }

    /// Withdraws the pending request with that id, or all of them if there is no id.
    pub(super) fn withdraw(&mut self, request: Option<u64>, logs: &mut Logs) -> Result<()> {
        let store = self.cx.store();
        let gone: Vec<_> = self
            .open
            .extract_if(.., |open| request.is_none_or(|id| id == open.request.id))
            .collect();
        for open in gone {
            store.settle_approval(&open.approval, Verdict::Withdrawn, None)?;
            set_blocked(store, self.id, self.is_waiting())?;
            logs.say(format!("no longer asked: {}", open.request.action));
        }
        Ok(())
    }

    fn conclude(
        &self,
        request: &Request,
        verdict: Verdict,
        reason: Option<&str>,
        logs: &mut Logs,
        report: &mut Report,
    ) -> Decision {
        let because = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
        if verdict == Verdict::Allowed {
            logs.say(format!("allowed: {}{because}", request.action));
            return Decision::Allow;
        }
        logs.say(format!("declined: {}{because}", request.action));
        let is_unattended = !self.cx.config.approvals.enabled
            && self.spec.rules.denying(&request.subject).is_none();
        let remedy = if is_unattended { request.remedy.map(Remedy::as_str) } else { None };
        decline(report, &request.action, reason, remedy);
        if !request.questions.is_empty() {
            let reason = reason.unwrap_or("the user leaves it to you").trim_end_matches('.');
            return Decision::Deny { reason: format!("Not answered: {reason}. {GO_ON}") };
        }
        let reason = reason.unwrap_or("the supervisor does not allow it").trim_end_matches('.');
        Decision::Deny { reason: format!("Declined: {reason}. {NO_WORKAROUNDS}") }
    }
}

/// Adds something that the agent was not allowed to do to the report.
pub(super) fn decline(
    report: &mut Report,
    action: &str,
    reason: Option<&str>,
    remedy: Option<&str>,
) {
    let clipped = |text: &str| text[..text.floor_char_boundary(MAX_ACTION_BYTES)].to_owned();
    let declined = Declined {
        action: clipped(action),
        reason: reason.map(clipped),
        remedy: remedy.map(clipped),
    };
    let all = &mut report.declined;
    if all.len() < MAX_DECLINED && !all.contains(&declined) {
        all.push(declined);
    }
}

/// Records whether the agent has nothing to do until a request is answered.
fn set_blocked(store: &Store, job: &Id, is_blocked: bool) -> Result<()> {
    let transition = if is_blocked { Transition::Block } else { Transition::Unblock };
    transition.apply_if_legal(store, job)
}

fn to_stored_question(
    withy_agents::Question { text, options, multiple }: withy_agents::Question,
) -> Question {
    let option = |Choice { label, description }| QuestionOption { label, description };
    Question { text, options: options.into_iter().map(option).collect(), multiple }
}

/// Describes a request for the activity: its action, or its questions with their options.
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
