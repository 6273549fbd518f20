//! Getting a commit message from the agent of a turn.

use withy_agents::{Access, Turn, Work};
use withy_os::LogFailure;
use withy_store::{Id, Store, TreeRecord};
use withy_trees::Trees;

use crate::model::{JobKind, Spec};
use crate::work::message::{instructions, take_block, validate};

/// Takes the commit message out of what an agent says.
#[derive(Debug)]
pub(super) struct MessageReader {
    /// What the message must not repeat.
    prompts: Vec<String>,
}

/// Whether the job's program is asked for a message. A direct job's work is the user's to commit.
fn is_asked(spec: &Spec) -> bool {
    matches!(spec.order, JobKind::Task { .. }) && spec.access != Access::Read && !spec.is_direct
}

/// Adds the request for a message to the `standing` instructions, if the job is to give one.
pub(super) fn add_request(standing: &str, trees: &Trees, tree: &TreeRecord, spec: &Spec) -> String {
    if !is_asked(spec) {
        return standing.into();
    }
    let subjects = trees.recent_subjects(tree).or_warn("cannot read the repository's log");
    format!("{standing} {}", instructions(&subjects.unwrap_or_default()))
}

impl MessageReader {
    /// Returns `None` for a job that never writes a message. One that has lost its write access
    /// may still follow the request of an earlier turn.
    pub(super) fn new(spec: &Spec, turn: &Turn) -> Option<Self> {
        let Work::Task { text, .. } = &turn.work else { return None };
        (!spec.is_direct).then(|| Self { prompts: vec![spec.order.text(), text.clone()] })
    }

    /// Notes a prompt that has joined the running turn.
    pub(super) fn add_prompt(&mut self, text: String) {
        self.prompts.push(text);
    }

    /// Removes the message from `text`, and stores it for the job `id`. Returns a note if that
    /// fails.
    pub(super) fn read(&self, text: &mut String, store: &Store, id: &Id) -> Option<String> {
        let prompts: Vec<_> = self.prompts.iter().map(String::as_str).collect();
        let problem = match validate(&take_block(text)?, &prompts) {
            Ok(message) => store.set_commit_message(id, &message?).err()?.to_string(),
            Err(problem) => problem.into(),
        };
        Some(format!("the agent's commit message was not taken: {problem}"))
    }
}

/// Removes the message from a turn's `answer`, unless the agent has said nothing else.
pub(super) fn strip_message(mut answer: String) -> String {
    match take_block(&mut answer) {
        Some(block) if answer.is_empty() => block.trim().into(),
        _ => answer,
    }
}
