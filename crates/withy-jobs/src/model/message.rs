//! Messages to a job, and their attachments.

use serde::{Deserialize, Serialize};
use withy_agents::{Access, Reviewer};
use withy_os::Drive;
use withy_os::raw::Bytes;
use withy_store::Id;
use withy_trees::{Code, Error, Result};

/// The size limit of a task or message. It is far more than any model accepts.
pub const MAX_TASK_BYTES: u64 = 1 << 20;

/// A file as it was when it was attached.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Attached {
    pub(crate) path: Bytes,
    pub(crate) digest: String,
}

/// A message on its way to a runner.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Message {
    pub(crate) text: String,
    pub(crate) attachments: Vec<Attached>,
    pub(crate) access: Option<Access>,
    pub(crate) reviewer: Option<Reviewer>,
    /// The number of this request to fix a failed check. Such a message is never stored.
    #[serde(skip)]
    pub(crate) fix: Option<u32>,
    /// Set if it repeats a turn that a usage limit interrupted. An empty text then means the task.
    #[serde(default)]
    pub(crate) repeat: Option<Repeat>,
    /// Lets a host recognise a message that it has already received.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) token: Option<Id>,
    /// The `subst` drives that the job has not been told of.
    #[serde(default)]
    pub(crate) drives: Vec<Drive>,
}

/// The counters of a job that is waiting for a usage limit.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Repeat {
    /// How many times in a row it has waited, including this one.
    pub(crate) waits: u32,
    pub(crate) fixes: u32,
}

/// Refuses an empty or oversized text. `what` names it, such as "task".
pub(crate) fn validate_text(text: &str, what: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::usage(Code::NoTask, format!("the {what} is empty"))
            .hint("say what the agent is to do"));
    }
    if text.len() as u64 > MAX_TASK_BYTES {
        return Err(Error::usage(Code::TooLarge, format!("the {what} is larger than 1 MiB"))
            .hint("put the bulk into a file, and name or attach that"));
    }
    Ok(())
}

impl Message {
    /// Whether it can be delivered during a running turn.
    pub(crate) fn can_steer(&self) -> bool {
        self.attachments.is_empty()
            && self.access.is_none()
            && self.reviewer.is_none()
            && self.repeat.is_none()
            && self.drives.is_empty()
    }

    /// How many fixes in a row the agent has been asked for, including this one.
    pub(crate) fn fixes(&self) -> u32 {
        self.fix.or(self.repeat.map(|repeat| repeat.fixes)).unwrap_or_default()
    }
}
