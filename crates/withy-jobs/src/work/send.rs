//! Continuing a job's conversation.

use std::path::PathBuf;

use withy_agents::{Access, Reviewer};
use withy_os::Sharing;
use withy_store::{Id, TreeRecord};
use withy_trees::{Code, Error, Lease, Result, Verb, hint};

use super::location;
use super::queue::enqueue;
use super::restore::{RestoreRequest, restore};
use crate::agent::attachment;
use crate::agent::drives::resolve_drives;
use crate::context::Context;
use crate::model::{Job, JobKind, Message, validate_text};
use crate::state::authority::{
    calling_job, require_access, require_authority, require_room_for_child,
};
use crate::state::lease::lease_without_survivors;
use crate::state::transitions::reopen_job;

/// What to tell a job.
#[derive(Debug, Clone, Default)]
pub(crate) struct NewMessage {
    pub(crate) text: String,
    pub(crate) attach: Vec<PathBuf>,
    /// The access and the reviewer apply from the turn that takes the message.
    pub(crate) access: Option<Access>,
    pub(crate) reviewer: Option<Reviewer>,
}

/// Sends a job a message: in its running turn if the agent can take it there, else in the next.
/// A removed or closed tree is restored first, and `say` is told of that.
pub(crate) fn send(
    cx: &Context,
    tree: &TreeRecord,
    new: NewMessage,
    say: impl Fn(&str),
) -> Result<()> {
    let id = &tree.id;
    let job = cx.require_job(&tree.id)?;
    require_authority(cx, id)?;
    if matches!(job.spec.order, JobKind::Command { .. }) {
        return Err(Error::usage(
            Code::NoConversation,
            format!("{} is a plain command, and takes no messages", tree.name),
        )
        .hint(hint!["use ", Verb::Exec.on(tree.handle()).value("--").value("COMMAND")]));
    }
    validate_text(&new.text, "message")?;
    let attachments = attachment::attach(&new.attach, cx.caller.cwd.as_deref())?;
    let NewMessage { text, access, reviewer, .. } = new;
    let token = location::message_token(&job)?;
    let (text, mut drives) = resolve_drives(&cx.caller, &text);
    drives.retain(|drive| !job.spec.drives.contains(drive));
    let message =
        Message { text, attachments, access, reviewer, token, drives, ..Message::default() };
    if let Some(caller) = calling_job(cx)? {
        require_access(&caller, message.access.unwrap_or(job.spec.access))?;
        if job.status.has_ended() {
            require_room_for_child(cx, &caller)?;
        }
    }
    let prepare = |lease: Option<&Lease>| {
        lease.map_or(Ok(()), |lease| location::require_ready_for_turn(&cx.trees, &job, lease))
    };
    deliver_message(cx, tree, &message, say, prepare)
}

/// Queues a validated message. `prepare` gets the lease if the job has ended.
#[tracing::instrument(level = "debug", skip_all, fields(job = %tree.id))]
pub(crate) fn deliver_message(
    cx: &Context,
    tree: &TreeRecord,
    message: &Message,
    say: impl Fn(&str),
    prepare: impl FnOnce(Option<&Lease>) -> Result<()>,
) -> Result<()> {
    let id = &tree.id;
    // Of two messages at once, the second finds the tree that the first has restored.
    let lock = format!("{id}.send");
    let _sending = cx.home().lock(&lock, Sharing::Exclusive, &cx.caller.cancel)?;
    let tree = &cx.trees.record(id)?;
    let job = cx.require_job(id)?;
    if !tree.state.is_gone() {
        return queue_message(cx, id, &job, message, prepare);
    }
    let notes = restore(cx, tree, &RestoreRequest::default(), &say)?.notes;
    say(&format!("restored {}", tree.name));
    notes.remarks.iter().chain(&notes.warnings).for_each(|note| say(note));
    queue_message(cx, id, &job, message, prepare)
        .map_err(|error| error.after("Its tree was restored, and stays."))
}

fn queue_message(
    cx: &Context,
    id: &Id,
    job: &Job,
    message: &Message,
    prepare: impl FnOnce(Option<&Lease>) -> Result<()>,
) -> Result<()> {
    // Held until the job is queued, so that no cleanup takes the tree in between.
    let lease = job.status.has_ended().then(|| lease_without_survivors(cx, &cx.trees.record(id)?));
    let lease = match lease.transpose() {
        // The runner already has the lease, or is waiting for it.
        Err(error) if matches!(error.code, Code::Running | Code::Checking) => None,
        lease => lease?,
    };
    if lease.is_some() {
        cx.trees.require_idle(&cx.trees.record(id)?)?;
    }
    prepare(lease.as_ref())?;
    let store = cx.store();
    let needs_runner = store.transaction(|| {
        // A host gets a message again if its answer was lost.
        if let Some(token) = &message.token
            && !store.add_request(id, token)?
        {
            return Ok(false);
        }
        store.add_message(id, message)?;
        store.touch_tree(id)?;
        reopen_job(store, id)
    })?;
    drop(lease);
    if needs_runner || location::is_unreachable(job) {
        enqueue(cx, std::slice::from_ref(id))
    } else {
        Ok(())
    }
}
