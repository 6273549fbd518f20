//! The background processes. Each is the `withy` program, started with a hidden command.
//!
//! Uses every layer but `api`.

mod chores;
mod host;
mod keeper;
mod runner;
pub(crate) mod supervisor;

use std::io;
use std::path::PathBuf;

use withy_os::Environment;
use withy_store::Id;
use withy_trees::Result;

use crate::context::Context;
use crate::log::{keeper_log, runner_log};
use crate::model::Caller;
use crate::remote::sync::run_host_sync;
use crate::work::land::land_in_background;

/// Which background process to be.
#[derive(Debug)]
pub enum Role {
    Keeper,
    /// Starts the jobs whose limits the keeper cannot give, and may take its place.
    Standby,
    Runner {
        job: Id,
    },
    HostSync {
        host: String,
    },
    /// Answers another machine on the standard input and output.
    Host,
    Chores,
    /// Carries out one run of `land`.
    Land {
        id: Id,
    },
}

/// A background process that has opened its home.
#[derive(Debug)]
pub struct Daemon {
    cx: Context,
    role: Role,
}

impl Daemon {
    pub fn open(caller: Caller, role: Role) -> Result<Self> {
        Ok(Self { cx: Context::open(caller)?, role })
    }

    /// Its name in the lines of its log.
    pub fn name(&self) -> &'static str {
        match self.role {
            Role::Keeper | Role::Standby => "keeper",
            Role::Runner { .. } => "runner",
            Role::HostSync { .. } => "host-sync",
            Role::Host => "host",
            Role::Chores => "chores",
            Role::Land { .. } => "land",
        }
    }

    pub fn log_file(&self) -> PathBuf {
        match &self.role {
            Role::Runner { job } => runner_log(self.cx.home(), job),
            _ => keeper_log(self.cx.home()),
        }
    }

    /// Runs until there is nothing left to do. The keeper passes the environment of each submitter
    /// to `on_submit`.
    pub fn run(self, on_submit: impl Fn(&Environment)) -> Result<()> {
        let Self { cx, role } = self;
        match role {
            Role::Keeper => keeper::run(&cx, keeper::Duty::Keep, on_submit),
            Role::Standby => keeper::run(&cx, keeper::Duty::StandBy, on_submit),
            Role::Runner { job } => runner::run(cx, &job),
            Role::HostSync { host } => run_host_sync(&cx, &host),
            Role::Host => host::run(cx, io::stdin().lock(), io::stdout().lock()),
            Role::Chores => chores::run(&cx),
            Role::Land { id } => land_in_background(&cx, &id),
        }
    }
}
