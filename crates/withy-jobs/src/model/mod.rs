//! The data that describes jobs: specs, reports, messages and checks.
//!
//! Most of it is stored as JSON or sent to hosts, so its serialised names are frozen. It does no
//! I/O, and uses no other layer.

mod caller;
mod check;
mod check_plan;
#[cfg(test)]
pub(crate) mod formats;
mod land;
mod launch;
mod message;
mod remote;
mod report;
mod role;
mod spec;

pub use caller::{Caller, LOG_VARIABLE, ON_BEHALF_VARIABLE};
pub(crate) use check::CheckRun;
pub use check::{Check, CheckState};
pub use check_plan::CheckCommand;
pub(crate) use check_plan::{CheckPlan, DEFAULT_CHECK_TIMEOUT};
pub(crate) use land::{LandCheck, Member, Queue};
pub use land::{LandError, LandOutcome, LandPlan, LandResult, LandedCommit};
pub use launch::{Launch, Placement, Work};
pub use message::MAX_TASK_BYTES;
pub(crate) use message::{Attached, Message, Repeat, validate_text};
pub use remote::RemoteEntry;
pub(crate) use remote::{Location, RemoteJob, SenderPolicy};
pub use report::{Declined, Diffstat, Failure, Report};
pub use role::{
    CHORES_COMMAND, HOST_COMMAND, HOST_SYNC_COMMAND, KEEPER_COMMAND, LAND_COMMAND, RUNNER_COMMAND,
    STANDBY_COMMAND, SUPERVISOR_COMMAND,
};
pub(crate) use spec::{Job, JobKind, Profile, Setup, Spec};
use withy_store::Id;
use withy_trees::{IoContext, Result};

pub(crate) fn new_id() -> Result<Id> {
    Id::random().cannot("make an id")
}
