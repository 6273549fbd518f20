//! Listing and answering agents' approval requests.

use schemars::JsonSchema;
use serde::Serialize;
use withy_store::{Approval, Id, Name, Verdict};
use withy_trees::{Code, Error, Result, Trees, Verb, hint};

use crate::context::Context;
use crate::state::authority::{require_authority, require_user};
use crate::state::transitions::recover_job;

const MAX_REASON_BYTES: usize = 16 << 10;

/// An approval as front ends show it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct ApprovalEntry {
    #[serde(flatten)]
    pub approval: Approval,
    /// The name of its job.
    pub name: Name,
}

/// An answer to an approval request.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Once,
    /// Allow it, and whenever this job asks for exactly the same.
    ForJob,
    /// Allow it, and whenever any job of this repository asks for exactly the same.
    Always,
    Deny(Option<String>),
    /// A text for each of the request's questions, in their order.
    Reply(Vec<String>),
}

/// The requests that are waiting for an answer; with `all`, the decided ones too.
pub(crate) fn approvals(cx: &Context, all: bool) -> Result<Vec<ApprovalEntry>> {
    cx.store()
        .approvals(all)?
        .into_iter()
        .map(|approval| approval_entry(&cx.trees, approval))
        .collect()
}

pub(crate) fn find_approval(cx: &Context, id: &str) -> Result<ApprovalEntry> {
    let found = id.parse::<Id>().ok().map(|id| cx.store().approval(&id)).transpose()?;
    approval_entry(&cx.trees, found.flatten().ok_or_else(|| unknown_approval(cx, id))?)
}

/// A job's name is not accepted for an id: the job may by now be asking for something that the
/// user has not seen.
fn unknown_approval(cx: &Context, word: &str) -> Error {
    let error = Error::usage(Code::UnknownApproval, format!("there is no request `{word}`"));
    let mut open = approvals(cx, false).unwrap_or_default();
    open.retain(|open| [open.name.as_str(), open.approval.job.as_str()].contains(&word));
    let told = open.iter().map(|open| format!("{}: {}", open.approval.id, open.approval.action));
    if open.is_empty() {
        error.hint(hint![Verb::Approvals, " lists them"])
    } else {
        error.listing(told).hint("that is a job; give the id of one of these requests")
    }
}

/// The last `count` requests that were decided, newest first.
pub(crate) fn settled_approvals(cx: &Context, count: u32) -> Result<Vec<ApprovalEntry>> {
    let settled = cx.store().settled_approvals(count)?;
    settled.into_iter().map(|approval| approval_entry(&cx.trees, approval)).collect()
}

/// Answers a pending request. Only the first answer counts.
#[tracing::instrument(level = "debug", skip_all, fields(approval = id))]
pub(crate) fn answer(cx: &Context, id: &str, answer: &Answer) -> Result<ApprovalEntry> {
    let store = cx.store();
    let approval = find_approval(cx, id)?.approval;
    require_authority(cx, &approval.job)?;
    recover_job(cx, &approval.job)?;
    let (verdict, reason) = match answer {
        Answer::Deny(Some(reason)) if reason.len() > MAX_REASON_BYTES => {
            return Err(Error::usage(Code::TooLarge, "the reason is longer than 16 KiB")
                .hint(hint!["shorten it, and say the rest with ", Verb::Send]));
        }
        Answer::Deny(reason) => (Verdict::Denied, reason.as_deref()),
        Answer::Reply(texts) => {
            check_reply(&approval, texts).map(|()| (Verdict::Answered, None))?
        }
        _ if !approval.questions.is_empty() => {
            return Err(Error::usage(
                Code::IsAQuestion,
                format!("the request {id} is a question, and cannot be allowed"),
            )
            .hint(hint![
                "run ",
                Verb::Answer.on(id).value("TEXT"),
                ", or ",
                Verb::Deny.on(id),
                " to leave it to the agent"
            ]));
        }
        Answer::ForJob | Answer::Always if !approval.repeatable => {
            return Err(Error::usage(Code::OnceOnly, "this request can be allowed only once")
                .hint("approve it without an option"));
        }
        Answer::Always => {
            require_user(cx, "allow something for good").map(|()| (Verdict::Allowed, None))?
        }
        Answer::Once | Answer::ForJob => (Verdict::Allowed, None),
    };
    let job = cx.require_job(&approval.job)?;
    let tree = cx.trees.record(&approval.job)?;
    store.transaction(|| {
        if !store.settle_approval(&approval.id, verdict, reason)? {
            let verdict =
                find_approval(cx, id)?.approval.verdict.map_or("settled", Verdict::as_str);
            return Err(Error::refused(
                Code::Settled,
                format!("the request {id} has already been {verdict}"),
            ));
        }
        if let Answer::Reply(texts) = answer {
            store.set_answers(&approval.id, texts)?;
        }
        if matches!(answer, Answer::ForJob | Answer::Always) {
            let only = (*answer == Answer::ForJob).then_some(&job.id);
            store.remember_answer(&tree.repo, only, &approval.action, job.spec.access as u8)?;
        }
        Ok(())
    })?;
    find_approval(cx, id)
}

/// Forgets the remembered answers of the caller's repository, and returns their actions.
pub(crate) fn forget_answers(cx: &Context) -> Result<Vec<String>> {
    let repo = cx.source(None)?.repository.common_dir;
    let store = cx.store();
    Ok(store.transaction(|| store.forget_answers(&repo))?)
}

fn approval_entry(trees: &Trees, approval: Approval) -> Result<ApprovalEntry> {
    Ok(ApprovalEntry { name: trees.record(&approval.job)?.name, approval })
}

fn check_reply(approval: &Approval, texts: &[String]) -> Result<()> {
    let Approval { id, questions, .. } = approval;
    if questions.is_empty() {
        let message = format!("the request {id} asks for permission, and is not a question");
        Err(Error::usage(Code::NotAQuestion, message).hint(hint![
            "run ",
            Verb::Approve.on(id),
            " or ",
            Verb::Deny.on(id)
        ]))
    } else if texts.len() != questions.len() || texts.iter().any(|text| text.trim().is_empty()) {
        Err(Error::usage(
            Code::BadAnswer,
            format!("the request {id} needs one answer for each of these:"),
        )
        .listing(questions.iter().map(|question| question.text.clone()))
        .hint("give them in this order, and quote one that has several words"))
    } else if texts.iter().any(|text| text.len() > MAX_REASON_BYTES) {
        Err(Error::usage(Code::TooLarge, "an answer is longer than 16 KiB")
            .hint(hint!["shorten it, and say the rest with ", Verb::Send]))
    } else {
        Ok(())
    }
}
