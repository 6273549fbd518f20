//! Launching a convoy: one task over repositories × agents × attempts.
//!
//! Planning makes every check that could refuse the launch, and freezes the settings and bases. A
//! front end can show the [`Plan`]. Launching then records all of its jobs, or none.

mod again;
mod direct;
mod order;
mod plan;

use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use withy_agents::{Access, Reviewer, Rule};
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::{Id, JobStatus, NewJob, TreeRecord};
use withy_trees::Naming;

pub use order::MAX_TASK_BYTES;
pub(crate) use order::validate_text;
pub use plan::{Plan, PlannedRepo, StartPoint};

use crate::create::new_id;
use crate::job::Spec;
use crate::{CheckCommand, Error, Placement, Report, Result, Service};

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
    #[serde(default)]
    pub check_timeout: Option<Duration>,
    /// How many times in a row an agent is asked to fix a failing check.
    #[serde(default)]
    pub fixes: u32,
    /// The `[hosts.NAME]` on which its jobs run, if not here.
    #[serde(default)]
    pub host: Option<String>,
}

/// A convoy that has been launched.
#[derive(Debug)]
#[non_exhaustive]
pub struct Launched {
    pub convoy: Id,
    /// The trees of its new jobs, including those that have already failed.
    pub trees: Vec<TreeRecord>,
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
            check_timeout: None,
            fixes: 0,
            host: None,
        }
    }
}

impl Launched {
    pub fn jobs(&self) -> Vec<Id> {
        self.trees.iter().map(|tree| tree.id.clone()).collect()
    }
}

impl Service {
    /// Records the jobs of `plan` and queues them.
    #[tracing::instrument(level = "debug", skip_all, fields(convoy = %plan.convoy, jobs = plan.job_count()))]
    pub fn launch(&self, plan: &Plan) -> Result<Launched> {
        plan.require_accepted_loss(&[])?;
        plan.require_consent()?;
        let store = self.trees.store();
        let trees = store.transaction(|| {
            if !plan.is_retry {
                store.add_convoy(&plan.convoy, &plan.launch, plan.launch.limit)?;
            }
            let mut trees = Vec::new();
            // All repositories have their first attempt before any has its second.
            for attempt in 1..=plan.launch.attempts {
                for source in &plan.sources {
                    for spec in &plan.specs {
                        let naming = plan.naming(spec, attempt)?;
                        trees.push(self.record_job(plan, source, spec.clone(), &naming)?);
                    }
                }
            }
            for source in &plan.sources {
                let Ok(start) = &source.start else { continue };
                let own = trees.iter().filter(|tree| tree.has_base() && tree.source == source.root);
                start.included.keep_for(self.trees.home(), own.map(|tree| &tree.id))?;
            }
            Ok::<_, Error>(trees)
        })?;
        // The reflog of the source's HEAD keeps the default base, but any other base may lose its
        // last ref.
        let is_named = plan.launch.placement.base.is_some();
        for tree in trees.iter().filter(|tree| tree.carried || (is_named && tree.has_base())) {
            // Creating the tree pins it again, and fails only that job if it cannot.
            self.trees.pin_reserved(tree).or_warn("cannot pin the base of a new job");
        }
        withy_trees::crash::point("launch.recorded");
        let launched = Launched { convoy: plan.convoy.clone(), trees };
        self.enqueue(&launched.jobs())?;
        Ok(launched)
    }

    /// Records one job as queued. If its repository is unusable and there are others, records it as
    /// failed.
    fn record_job(
        &self,
        plan: &Plan,
        source: &PlannedRepo,
        mut spec: Spec,
        naming: &Naming,
    ) -> Result<TreeRecord> {
        // Counted inside the transaction, so that no other child can be added meanwhile.
        plan.parent.iter().try_for_each(|parent| self.require_room_for_child(parent))?;
        let id = new_id()?;
        let reserved = source.start.as_ref().map_err(Error::clone).and_then(|start| {
            start.complete(&mut spec);
            if let (Some(host), Some(repo)) = (&plan.launch.host, &start.repo_on_host) {
                spec.abroad = Some(self.abroad(host, repo)?);
            }
            self.trees.reserve_for_job(&id, &start.tree.new, &start.site, naming)
        });
        let (tree, failure) = match reserved {
            Ok(tree) => (tree, None),
            Err(error) if plan.sources.len() == 1 => return Err(error),
            Err(error) => (self.trees.reserve_placeholder(&id, &source.root, naming)?, Some(error)),
        };
        self.trees.store().add_job(&NewJob {
            id: &id,
            convoy: &plan.convoy,
            parent: plan.parent.as_ref().map(|parent| &parent.id),
            agent: spec.order.agent_name(),
            is_direct: spec.is_direct,
            spec: &spec,
        })?;
        if spec.is_direct {
            plan.accepted.write(self.trees.home(), &id)?;
        }
        if let Some(abroad) = &spec.abroad {
            self.trees.store().set_host(&id, &abroad.host)?;
        }
        tracing::debug!(job = %id, is_failed = failure.is_some(), "recorded a job");
        if let Some(error) = failure {
            let mut report = Report::default();
            report.fail(error.message, error.hint);
            self.record_end(&id, JobStatus::Failed, &report, true)?;
        }
        Ok(tree)
    }

    /// Resolves `path` against the caller's directory.
    fn absolute(&self, path: &Bytes) -> PathBuf {
        self.caller.cwd.as_deref().unwrap_or("/".as_ref()).join(path.as_path())
    }
}
