//! Continuing a job's conversation.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use withy_agents::{Access, Reviewer};
use withy_os::{Drive, Sharing};
use withy_store::{Id, TreeRecord};
use withy_trees::Lease;

use crate::attachment::Attached;
use crate::authority::require_access;
use crate::create::new_id;
use crate::job::{Job, JobKind};
use crate::launch::validate_text;
use crate::{Code, Error, RestoreOptions, Result, Service, Verb, hint};

/// What to tell a job.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct NewMessage {
    pub text: String,
    pub attach: Vec<PathBuf>,
    /// The access and the reviewer apply from the turn that takes the message.
    pub access: Option<Access>,
    pub reviewer: Option<Reviewer>,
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

impl Service {
    /// Sends a job a message: in its running turn if the agent can take it there, else in the next.
    /// A removed or closed tree is restored first, and `say` is told of that.
    pub fn send(&self, tree: &TreeRecord, new: NewMessage, say: impl Fn(&str)) -> Result<()> {
        let (id, job) = (&tree.id, self.require_job(&tree.id)?);
        self.require_authority(id)?;
        if matches!(job.spec.order, JobKind::Command { .. }) {
            return Err(Error::usage(
                Code::NoConversation,
                format!("{} is a plain command, and takes no messages", tree.name),
            )
            .hint(hint!["use ", Verb::Exec.on(tree.handle()).value("--").value("COMMAND")]));
        }
        validate_text(&new.text, "message")?;
        let attachments = Attached::all(&new.attach, self.caller.cwd.as_deref())?;
        let NewMessage { text, access, reviewer, .. } = new;
        let token = job.spec.abroad.as_ref().map(|_| new_id()).transpose()?;
        let (text, mut drives) = self.resolve_drives(&text);
        drives.retain(|drive| !job.spec.drives.contains(drive));
        let message =
            Message { text, attachments, access, reviewer, token, drives, ..Message::default() };
        if let Some(caller) = self.calling_job()? {
            require_access(&caller, message.access.unwrap_or(job.spec.access))?;
            if job.status.has_ended() {
                self.require_room_for_child(&caller)?;
            }
        }
        // The result of the turn will have to go into this tree.
        let prepare = |lease: Option<&Lease>| match lease.filter(|_| job.spec.abroad.is_some()) {
            Some(lease) => self.trees.require_mirrorable(lease),
            None => Ok(()),
        };
        self.deliver_message(tree, &message, say, prepare)
    }

    /// Queues a validated message. `prepare` gets the lease if the job has ended.
    #[tracing::instrument(level = "debug", skip_all, fields(job = %tree.id))]
    pub(crate) fn deliver_message(
        &self,
        tree: &TreeRecord,
        message: &Message,
        say: impl Fn(&str),
        prepare: impl FnOnce(Option<&Lease>) -> Result<()>,
    ) -> Result<()> {
        let id = &tree.id;
        // Of two messages at once, the second finds the tree that the first has restored.
        let lock = format!("{id}.send");
        let _sending = self.trees.home().lock(&lock, Sharing::Exclusive, &self.caller.cancel)?;
        let (tree, job) = (&self.trees.record(id)?, self.require_job(id)?);
        if !tree.state.is_gone() {
            return self.queue_message(id, &job, message, prepare);
        }
        let notes = self.restore(tree, &RestoreOptions::default(), &say)?.notes;
        say(&format!("restored {}", tree.name));
        notes.remarks.iter().chain(&notes.warnings).for_each(|note| say(note));
        self.queue_message(id, &job, message, prepare)
            .map_err(|error| error.after("Its tree was restored, and stays."))
    }

    fn queue_message(
        &self,
        id: &Id,
        job: &Job,
        message: &Message,
        prepare: impl FnOnce(Option<&Lease>) -> Result<()>,
    ) -> Result<()> {
        // Held until the job is queued, so that no cleanup takes the tree in between.
        let lease =
            job.status.has_ended().then(|| self.lease_without_survivors(&self.trees.record(id)?));
        let lease = match lease.transpose() {
            // The runner already has the lease, or is waiting for it.
            Err(error) if matches!(error.code, Code::Running | Code::Checking) => None,
            lease => lease?,
        };
        if lease.is_some() {
            self.trees.require_idle(&self.trees.record(id)?)?;
        }
        prepare(lease.as_ref())?;
        let store = self.trees.store();
        let needs_runner = store.transaction(|| {
            if job.spec.abroad.is_none()
                && let Some(token) = &message.token
                && !store.add_request(id, token)?
            {
                return Ok(false);
            }
            store.add_message(id, message)?;
            store.touch_tree(id)?;
            store.reopen_job(id)
        })?;
        drop(lease);
        if needs_runner || job.host_error.is_some() {
            self.enqueue(std::slice::from_ref(id))
        } else {
            Ok(())
        }
    }
}
