//! Jobs, and the one [`Service`] that every front end calls.
//!
//! A submitter records a job and hands it to the *keeper*, which in the job's turn starts a
//! detached *runner* for it. Everyone else reads the store and the logs, so a slow reader never
//! holds a job up. A queued job is only a row. From then on, the process that is responsible for it
//! holds its *life lock*; a job that is under way and whose lock is free is lost.

mod activity;
mod approval;
mod attachment;
mod authority;
mod board;
mod check;
mod choice;
mod chores;
mod claude_settings;
mod cleanup;
mod collected;
mod comment;
mod compare;
mod config;
mod control;
mod convoy;
mod create;
mod doctor;
mod drives;
mod entry;
mod environment;
#[cfg(test)]
mod formats;
mod group;
mod guest;
mod job;
mod keeper;
mod launch;
mod log;
mod notify;
mod profile;
mod pull_request;
mod queue;
mod remote;
mod resolve;
mod rewrite;
mod runner;
mod schedule;
mod send;
mod setup;
mod suggest;
mod supervise;
mod sync;
mod template;
mod trust;
mod upload;
mod usage;
mod window;
mod work;

use std::cell::Cell;
use std::path::PathBuf;
use std::time::Instant;

use withy_git::Git;
use withy_os::{Cancel, Environment};
use withy_store::Id;
pub use withy_trees::{
    Action, Argument, Code, Error, ErrorKind, Flag, Hint, HintPart, Result, Verb, hint, read_text,
};
use withy_trees::{Home, Trees};

pub use activity::{Activity, ActivityKind, ActivityReader};
pub use approval::{Answer, ApprovalEntry};
pub use board::{Board, BoardSection, Workload};
pub use check::{Check, CheckCommand, CheckState, NewCheck};
pub use choice::{Choice, Chosen, Pick, Selection};
pub use claude_settings::HookChange;
pub use cleanup::RestoreOptions;
pub use comment::{Comment, Side};
pub use compare::{Compared, LandingStep};
pub use config::{Edited, Origin, Scope, Setting, settings};
pub use convoy::{ConvoyEntry, Tally};
pub use create::Placement;
pub use doctor::{Diagnosis, Program};
pub use entry::{Entry, JobEntry, Recorded};
pub use group::{Added, Group, Member};
pub use guest::ClaudeWorktree;
pub use job::{Declined, Diffstat, Failure, Report};
pub use keeper::relay;
pub use launch::{Launch, Launched, MAX_TASK_BYTES, Plan, PlannedRepo, StartPoint, Work};
pub use log::{Chunk, LogReader};
pub use profile::Availability;
pub use pull_request::{Forge, NewPullRequest, PullOutcome, PullRequest};
pub use queue::{QueueState, WaitReason};
pub use remote::RemoteEntry;
pub use send::NewMessage;
pub use suggest::{Suggestion, Topic, suggest};
pub use supervise::supervise;
pub use sync::{NewSync, SyncOutcome, SyncReport};
pub use template::Template;
pub use usage::{Totals, Turn};
pub use window::{Cursor, Transcript, Window};
pub use work::{ApplyMode, NewApply};

use config::Config;
use job::Job;
use rewrite::rewrite;

/// The hidden commands that start the `withy` program as a background process.
pub const KEEPER_COMMAND: &str = "__keeper";
pub const CHORES_COMMAND: &str = "__chores";
pub const HOST_SYNC_COMMAND: &str = "__courier";
pub const HOST_COMMAND: &str = "__host";
pub const RUNNER_COMMAND: &str = "__runner";
pub const SUPERVISOR_COMMAND: &str = "__supervisor";

/// Names the level of the log, such as `debug`.
pub const LOG_VARIABLE: &str = "WITHY_LOG";

/// The environment variable in which the keeper names the job that a relayed command runs for.
pub const ON_BEHALF_VARIABLE: &str = "WITHY_ON_BEHALF_OF";

/// The process and user that a front end acts for.
#[derive(Debug, Clone)]
pub struct Caller {
    pub home: PathBuf,
    pub config_file: PathBuf,
    /// `None` if the current directory has been deleted.
    pub cwd: Option<PathBuf>,
    pub environment: Environment,
    /// The `withy` program.
    pub program: PathBuf,
    /// The job that the keeper started this process for.
    pub on_behalf_of: Option<Id>,
    /// Interrupts whatever the service is waiting for.
    pub cancel: Cancel,
}

/// Withy's operations, for one caller.
#[derive(Debug)]
pub struct Service {
    caller: Caller,
    config: Config,
    trees: Trees,
    /// When the caller last asked for jobs to stop.
    last_stop: Cell<Instant>,
}

impl Service {
    /// Opens the caller's home. Call [`Self::recover`] before relying on its records.
    pub fn open(caller: Caller) -> Result<Self> {
        let config = Config::load(&caller.config_file, &caller.environment)?;
        Self::with_config(caller, config)
    }

    #[tracing::instrument(level = "debug", skip_all)]
    fn with_config(caller: Caller, config: Config) -> Result<Self> {
        let git = Git::new(&caller.environment, caller.cancel.clone());
        let trees = Trees::open(Home::open(&caller.home)?, git, config.tree_settings())?;
        Ok(Self { caller, config, trees, last_stop: Instant::now().into() })
    }

    /// Finishes or undoes the operations of killed processes. Returns the errors of those that it
    /// could not recover.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn recover(&self) -> Result<Vec<Error>> {
        let mut errors = self.recover_jobs()?;
        // The turn of a direct job stays in the journal until its quarantine has been lifted.
        for id in self.trees.store().trees_with_intent()? {
            errors.extend(
                self.trees
                    .store()
                    .tree(&id)?
                    .and_then(|tree| self.lift_quarantine_if_clear(tree).err()),
            );
        }
        errors.extend(self.trees.settle()?);
        errors.extend(self.restart_host_syncs().err());
        errors.extend(self.trees.lost_records()?);
        Ok(errors)
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn trees(&self) -> &Trees {
        &self.trees
    }

    fn job(&self, id: &Id) -> Result<Option<Job>> {
        Ok(self.trees.store().job(id)?)
    }

    fn require_job(&self, id: &Id) -> Result<Job> {
        self.job(id)?.ok_or_else(|| match self.trees.record(id) {
            Ok(tree) => {
                Error::usage(Code::NoJob, format!("{} is a manual tree, and has no job", tree.name))
            }
            Err(error) => error,
        })
    }
}
