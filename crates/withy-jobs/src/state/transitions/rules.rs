//! Every legal change of a job's status, as a pure function.
//!
//! ```text
//!  local:  queued ──Dispatch──> preparing ──Claim, Start──> running <──Block, Unblock──> waiting
//!          any of these ──Requeue──> queued
//!  remote: queued ──HandToHost──> running, and the host's own status is shown meanwhile
//!  both:   any of these ──End──> succeeded, failed, cancelled or lost ──Reopen──> queued
//! ```

use jiff::Timestamp;
use withy_os::Mark;
use withy_store::JobStatus::{
    Cancelled, Failed, Lost, Preparing, Queued, Running, Succeeded, Unknown, Waiting,
};
use withy_store::{Id, JobState, JobStatus, Store};
use withy_trees::Result;

use self::Applies::{Anywhere, Local, Remote};

/// A change to the state of a job.
#[derive(Debug, Clone)]
pub(crate) enum Transition {
    /// The keeper gives a queued job a slot.
    Dispatch,
    /// The runner with this mark takes the job. Only one runner ever gets it.
    Claim(Mark),
    /// The runner starts the program of a turn.
    Start,
    /// The agent has nothing to do until a request is answered.
    Block,
    Unblock,
    /// The job gives up its slot, because it has no runner or waits for a usage limit.
    Requeue,
    /// The host sync takes a queued job. From then on, only the host can confirm a stop.
    HandToHost,
    /// The host reports the status of a job whose result is not back yet.
    HostReports {
        status: JobStatus,
        started_at: Option<Timestamp>,
    },
    /// The host cannot be reached, for this reason.
    HostUnreachable(String),
    /// After this the job is never dispatched, claimed, started or handed to a host.
    RequestStop,
    /// Only [`record_end`](super::record_end) makes this one, with the rest of an ending.
    End(JobStatus),
    /// A job that has ended is queued for another turn. See [`reopen_job`](super::reopen_job).
    Reopen,
}

/// Whether a transition was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "another process may have changed the job first"]
pub(crate) enum Outcome {
    Applied,
    /// Nothing was changed.
    Refused(Refusal),
}

/// Why a transition is not legal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Refusal {
    NoJob,
    /// It cannot be made from this status.
    From(JobStatus),
    /// It cannot lead to this status.
    To(JobStatus),
    /// It is for local jobs and this one is remote, or the reverse.
    Location,
    Stopping,
    Claimed,
    Unclaimed,
}

impl Outcome {
    pub(crate) fn is_applied(self) -> bool {
        self == Self::Applied
    }
}

impl Transition {
    /// Makes this transition if it is legal. The check, the write and the entry in the feed are one
    /// transaction: the caller's, or else one that does not wait for the disk.
    pub(crate) fn apply(self, store: &Store, id: &Id) -> Result<Outcome> {
        let _span = tracing::debug_span!("transition", job = %id, kind = self.name()).entered();
        let next = |job: Option<JobState>| self.next(job.ok_or(Refusal::NoJob)?, Timestamp::now());
        let outcome = match store.update_job_state(id, next)? {
            Ok(()) => Outcome::Applied,
            Err(refusal) => {
                tracing::debug!(?refusal);
                Outcome::Refused(refusal)
            }
        };
        Ok(outcome)
    }

    /// Like [`Self::apply`], where a refusal only means that the job has moved on.
    pub(crate) fn apply_if_legal(self, store: &Store, id: &Id) -> Result<()> {
        self.apply(store, id).map(drop)
    }

    /// The state that follows `job` at the time `now`.
    pub(super) fn next(self, mut job: JobState, now: Timestamp) -> Result<JobState, Refusal> {
        self.check(&job)?;
        match self {
            Self::Dispatch => (job.status, job.has_environment) = (Preparing, false),
            Self::Claim(mark) => (job.mark, job.started_at) = (Some(mark), Some(now)),
            Self::Start | Self::Unblock => job.status = Running,
            Self::Block => job.status = Waiting,
            Self::Requeue => (job.status, job.mark) = (Queued, None),
            Self::HandToHost => {
                (job.status, job.host_status, job.host_error) = (Running, Some(Queued), None);
            }
            Self::HostReports { status, started_at } => {
                (job.host_status, job.host_error) = (Some(status), None);
                job.started_at = started_at;
            }
            Self::HostUnreachable(error) => {
                (job.host_status, job.host_error) = (Some(Unknown), Some(error));
            }
            Self::RequestStop => job.stopping = true,
            Self::End(status) => {
                (job.status, job.ended_at) = (status, Some(now));
                (job.host_status, job.host_error) = (None, None);
            }
            Self::Reopen => {
                (job.status, job.ended_at, job.mark) = (Queued, None, None);
                (job.stopping, job.has_environment) = (false, false);
            }
        }
        Ok(job)
    }

    fn check(&self, job: &JobState) -> Result<(), Refusal> {
        let (from, location) = self.origin();
        let starts_work =
            matches!(self, Self::Dispatch | Self::Claim(_) | Self::Start | Self::HandToHost);
        Err(match self {
            _ if !from.contains(&job.status) => Refusal::From(job.status),
            _ if location == Local && job.is_remote => Refusal::Location,
            _ if location == Remote && !job.is_remote => Refusal::Location,
            _ if starts_work && job.stopping => Refusal::Stopping,
            Self::Claim(_) if job.mark.is_some() => Refusal::Claimed,
            Self::Start if job.mark.is_none() => Refusal::Unclaimed,
            Self::End(status) if !status.has_ended() => Refusal::To(*status),
            Self::HostReports { status, .. } if status.has_ended() => Refusal::To(*status),
            _ => return Ok(()),
        })
    }

    /// The name for the log. It leaves out the data, since a host's error can quote a command.
    fn name(&self) -> &'static str {
        match self {
            Self::Dispatch => "dispatch",
            Self::Claim(_) => "claim",
            Self::Start => "start",
            Self::Block => "block",
            Self::Unblock => "unblock",
            Self::Requeue => "requeue",
            Self::HandToHost => "hand to host",
            Self::HostReports { .. } => "host reports",
            Self::HostUnreachable(_) => "host unreachable",
            Self::RequestStop => "request stop",
            Self::End(status) => status.as_str(),
            Self::Reopen => "reopen",
        }
    }

    /// The statuses that this transition can come from, and the jobs that it is for.
    fn origin(&self) -> (&'static [JobStatus], Applies) {
        const UNFINISHED: &[JobStatus] = &[Queued, Preparing, Running, Waiting];
        match self {
            Self::Dispatch => (&[Queued], Local),
            Self::Claim(_) => (&[Preparing], Local),
            // A runner starts each later turn from where the last one left the job.
            Self::Start | Self::Requeue => (&[Preparing, Running, Waiting], Local),
            Self::Block | Self::Unblock => (&[Running, Waiting], Local),
            Self::HandToHost => (&[Queued], Remote),
            Self::HostReports { .. } | Self::HostUnreachable(_) => (UNFINISHED, Remote),
            Self::End(Succeeded) => (&[Running, Waiting], Anywhere),
            Self::End(_) | Self::RequestStop => (UNFINISHED, Anywhere),
            Self::Reopen => (&[Succeeded, Failed, Cancelled, Lost], Anywhere),
        }
    }
}

/// The jobs that a transition is for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Applies {
    Local,
    Remote,
    Anywhere,
}
