//! Jobs, and the one [`Service`] that every front end calls.
//!
//! A submitter records a job and hands it to the *keeper*, which starts a detached *runner* for it
//! once there is a slot. Everyone else reads the store and the logs, so a slow reader never holds a
//! job up. A queued job is only a row. From then on, the process that is responsible for it holds
//! its *life lock*; an active job whose lock is free is lost.
//!
//! The crate is built in layers. Each uses only those listed before it:
//!
//! - `model`: the data that describes jobs, with no I/O
//! - `config`: the user's and the repository's config files
//! - `context`: the open home and its caller, which most functions take as `cx`
//! - `log`: bounded logs, and a job's activity
//! - `state`: a job's transitions, who may act on it, and its tree's lease
//! - `agent`: what a job's program is started with
//! - `check`: checks and setup scripts
//! - `schedule`: which queued job starts next, and the keeper's client
//! - `remote`: the host protocol, and the sync with each host
//! - `query`: resolving names, and reading records for display
//! - `work`: the steps of launching, stopping, landing and removing
//! - `api`: [`Service`], with the requests and responses of its operations
//! - `daemon`: the background processes

mod agent;
mod api;
mod check;
mod config;
mod context;
mod daemon;
mod log;
mod model;
mod query;
mod remote;
mod schedule;
mod state;
mod work;

pub use withy_trees::{
    Action, Argument, Code, Error, ErrorKind, Flag, Hint, HintPart, Result, Span, Verb, hint,
    read_text,
};

pub use agent::profile::Availability;
pub use api::*;
pub use check::request::CheckRequest;

pub use config::{Edited, Origin, Scope, Setting, settings};
pub use daemon::supervisor::supervise;
pub use daemon::{Daemon, Role};
pub use log::{
    Activity, ActivityKind, ActivityReader, Chunk, Cursor, LogReader, Transcript, Window,
};
pub use model::{
    CHORES_COMMAND, Caller, Check, CheckCommand, CheckState, Declined, Diffstat, Failure,
    HOST_COMMAND, HOST_SYNC_COMMAND, KEEPER_COMMAND, LAND_COMMAND, LOG_VARIABLE, LandError,
    LandOutcome, LandPlan, LandResult, LandedCommit, Launch, MAX_TASK_BYTES, ON_BEHALF_VARIABLE,
    Placement, RUNNER_COMMAND, RemoteEntry, Report, STANDBY_COMMAND, SUPERVISOR_COMMAND, Work,
};
pub use query::blocker::Blocker;
pub use query::board::{Board, BoardSection, Workload};
pub use query::choice::{Choice, Chosen, Pick, Selection};
pub use query::compare::{Compared, LandingStep};
pub use query::complete::{Suggestion, Topic, suggest};
pub use query::convoy::{ConvoyEntry, Tally};
pub use query::entry::{Entry, JobEntry, Recorded};
pub use query::paths::PathFilter;
pub use schedule::queue::{QueueState, WaitReason};
pub use schedule::relay::relay;
pub use state::follower::{Follower, Update};
pub use state::usage::{Totals, Turn};
pub use work::apply::{ApplyMode, ApplyRequest};
pub use work::approval::{Answer, ApprovalEntry};
pub use work::claude_settings::HookChange;
pub use work::claude_worktree::ClaudeWorktree;
pub use work::comment::{Comment, Side};
pub use work::doctor::{Diagnosis, FenceSupport, Program};
pub use work::group::{Added, Group, Member};
pub use work::land::{LandProgress, LandRequest};
pub use work::launch::Launched;
pub use work::launch::plan::{Plan, PlannedRepo, StartPoint};
pub use work::message::Editor;
pub use work::pull_request::{Forge, PrRequest, PullOutcome, PullRequest};
pub use work::restore::RestoreRequest;
pub use work::sync::{SyncOutcome, SyncReport, SyncRequest};
pub use work::template::Template;
pub use work::wait::WaitRequest;
