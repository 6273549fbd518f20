//! The settings that a convoy is launched with.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_agents::{Access, Reviewer, Rule};
use withy_os::raw::Bytes;
use withy_store::{Id, Name};
use withy_trees::Naming;

use super::check_plan::CheckCommand;

/// Where and how a new tree is created.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub name: Option<Name>,
    /// What to start from, if not the repository's default or else the source's HEAD.
    pub base: Option<String>,
    pub detached: bool,
    /// Start from the source's uncommitted changes.
    pub carry: bool,
    /// Check out only these directories, relative to the current one in the repository.
    pub sparse: Vec<Bytes>,
    pub no_setup: bool,
}

/// What each job of a convoy is to run.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Task(String),
    Command { program: Bytes, args: Vec<Bytes> },
}

/// The settings of a convoy. The config supplies whatever is not set.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    pub work: Work,
    /// A directory in each repository. If empty, the caller's directory.
    pub repos: Vec<Bytes>,
    pub agents: Vec<String>,
    pub attempts: u32,
    /// How many of its jobs may run at once.
    pub limit: Option<u32>,
    pub placement: Placement,
    pub model: Option<String>,
    pub attach: Vec<Bytes>,
    pub access: Option<Access>,
    pub allow: Vec<Rule>,
    pub reviewer: Option<Reviewer>,
    pub timeout: Option<Duration>,
    pub checkpoint: bool,
    pub fence: bool,
    /// Whether its jobs work in their source checkouts.
    pub direct: bool,
    /// The check to run after each successful turn.
    #[serde(default)]
    pub check: Option<CheckCommand>,
    /// Whether to leave out the repository's default check.
    #[serde(default)]
    pub no_check: bool,
    #[serde(default)]
    pub check_timeout: Option<Duration>,
    /// How many times in a row an agent is asked to fix a failing check.
    #[serde(default)]
    pub fixes: u32,
    /// The `[hosts.NAME]` on which its jobs run, if not here.
    #[serde(default)]
    pub host: Option<String>,
}

impl Placement {
    /// The requested name, or else a free one derived from `title`.
    pub(crate) fn naming(&self, title: &str, seed: &Id) -> Naming {
        self.name.clone().map_or_else(|| Naming::after(title, seed), Naming::Exactly)
    }
}

impl Launch {
    pub fn new(work: Work) -> Self {
        Self {
            work,
            repos: Vec::new(),
            agents: Vec::new(),
            attempts: 1,
            limit: None,
            placement: Placement::default(),
            model: None,
            attach: Vec::new(),
            access: None,
            allow: Vec::new(),
            reviewer: None,
            timeout: None,
            checkpoint: true,
            fence: true,
            direct: false,
            check: None,
            no_check: false,
            check_timeout: None,
            fixes: 0,
            host: None,
        }
    }
}
