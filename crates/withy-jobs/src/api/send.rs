//! Sending a job a message.

use std::cell::RefCell;
use std::path::PathBuf;

use withy_agents::{Access, Reviewer};
use withy_store::TreeRecord;
use withy_trees::Result;

use super::consent::{Prompt, with_trust};
use crate::context::Context;
use crate::work::comment::Comment;
use crate::work::launch::direct::check_loss;
use crate::work::send::{self, NewMessage};

/// A message that continues a job's conversation.
#[derive(Debug, Clone, Default)]
pub struct SendRequest {
    pub text: String,
    /// Comments on the diff, which join the text in one message.
    pub comments: Vec<Comment>,
    pub attach: Vec<PathBuf>,
    /// The access and the reviewer apply from the turn that takes the message.
    pub access: Option<Access>,
    pub reviewer: Option<Reviewer>,
    /// The paths that a direct job may destroy, although they are too large to be saved.
    pub accept_loss: Vec<PathBuf>,
}

/// A message that has been queued.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sent {
    /// Every step that was reported as progress, such as restoring the tree.
    pub notes: Vec<String>,
}

pub(super) fn send(
    cx: &Context,
    tree: &TreeRecord,
    request: SendRequest,
    prompt: Prompt<'_>,
    progress: impl Fn(&str),
) -> Result<Sent> {
    let SendRequest { text, comments, attach, access, reviewer, accept_loss } = request;
    check_loss(cx, tree, &accept_loss)?;
    let message =
        NewMessage { text: Comment::into_message(comments, &text), attach, access, reviewer };
    let notes = RefCell::new(Vec::new());
    let report = |step: &str| {
        progress(step);
        notes.borrow_mut().push(step.into());
    };
    // Restoring a removed tree may run the setup script.
    with_trust(cx, Some(&tree.source), prompt, || send::send(cx, tree, message.clone(), report))?;
    Ok(Sent { notes: notes.into_inner() })
}
