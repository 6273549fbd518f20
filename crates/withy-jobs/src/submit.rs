//! Starting things: a manual tree, or a job.

use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_agents::{Access, Agent, Rule, Work};
use withy_os::Sharing;
use withy_store::{Id, JobStatus, Name, TreeRecord};
use withy_trees::{Context, Created, Naming, NewTree, Source, Warmed};

use crate::control::life_lock;
use crate::job::{Order, Spec};
use crate::setup::Setup;
use crate::{Error, Report, Result, Service};

/// Far more than any model takes as one message.
pub const MOST_TASK_BYTES: u64 = 1 << 20;

/// Where and how a new tree is made.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Placement {
    /// A folder in the repository, if not the caller's own.
    pub repo: Option<PathBuf>,
    pub name: Option<Name>,
    /// What to start from, if not the source's HEAD.
    pub base: Option<String>,
    pub detached: bool,
    /// Start from the source's uncommitted changes.
    pub carry: bool,
    /// Check out only these folders, which are relative to the one in the repository.
    pub sparse: Vec<PathBuf>,
    pub no_setup: bool,
}

/// A tree that is about to be made.
struct Plan {
    new: NewTree,
    setup: Option<Setup>,
    notes: Vec<String>,
}

/// The job to run.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewJob {
    pub work: Work,
    pub placement: Placement,
    pub access: Access,
    pub allow: Vec<Rule>,
    pub timeout: Option<Duration>,
    pub checkpoint: bool,
}

/// A job that is on its way.
#[derive(Debug)]
#[non_exhaustive]
pub struct Submitted {
    pub tree: TreeRecord,
    /// How many uncommitted paths of the source stay out of the tree, if that is known.
    pub left_behind: Option<usize>,
    /// What the user should know besides.
    pub notes: Vec<String>,
}

impl NewJob {
    pub fn new(work: Work, placement: Placement) -> Self {
        Self {
            work,
            placement,
            access: Access::default(),
            allow: Vec::new(),
            timeout: None,
            checkpoint: true,
        }
    }
}

impl Service {
    /// Makes a manual tree. `say` is told of each step that may take long.
    pub fn create(&self, placement: &Placement, say: impl Fn(&str)) -> Result<Created> {
        let Plan { new, setup, notes } = self.plan_tree(placement, "")?;
        let created =
            self.trees.create(&new, &|lease, tree| self.set_up(setup.as_ref(), lease, tree, &say));
        self.request_chores_if_any();
        let mut created = created?;
        created.notes.remarks.splice(..0, notes);
        created.notes.remarks.extend(self.trees.advice_on_including(&new.source.repository));
        Ok(created)
    }

    /// Makes the spares of the repository around the caller, and waits for them.
    pub fn warm(&self) -> Result<Warmed> {
        self.trees.warm(&self.source(None)?.repository)
    }

    /// The configured agent, or else the first one on PATH.
    pub fn default_agent(&self) -> Result<Agent> {
        let found = || Agent::ALL.iter().copied().find(|&agent| self.is_installed(agent));
        self.config.jobs.agent.or_else(found).ok_or_else(|| {
            Error::failed("no-agent", "no coding agent was found on PATH")
                .listing(
                    Agent::ALL
                        .iter()
                        .map(|agent| format!("{}: {}", agent.name(), agent.install_hint())),
                )
                .hint("or run a plain command, with `withy run -- COMMAND`")
        })
    }

    /// Records a job and has the keeper start it.
    pub fn submit(&self, job: NewJob) -> Result<Submitted> {
        self.check(&job)?;
        let order = Order::from(job.work);
        let title = match &order {
            Order::Task { text, .. } => text.clone(),
            Order::Command { program, .. } => {
                program.as_path().file_name().unwrap_or_default().display().to_string()
            }
        };
        let Plan { new, setup, mut notes } = self.plan_tree(&job.placement, &title)?;
        let spec = Spec {
            order,
            access: job.access,
            allow: job.allow,
            subfolder: new.source.subfolder.as_path().into(),
            timeout: job.timeout,
            checkpoint: job.checkpoint,
            cone: new.cone.clone(),
            setup,
        };
        let (id, convoy) = (Id::random().cannot("make an id")?, Id::random().cannot("make an id")?);
        let (home, store) = (self.trees.home(), self.trees.store());
        let _responsible = home.lock(&life_lock(&id), Sharing::Shared, &self.caller.cancel)?;
        let tree =
            self.trees.reserve_for_job(&id, &new, || Ok(store.add_job(&id, &convoy, &spec)?))?;
        withy_trees::crash::point("submit.recorded");

        if let Err(error) = self.hand_to_keeper(&id) {
            let mut report = Report::default();
            report.fail(&error.message, error.hint.clone());
            // A runner may have been started after all; this keeps it from going on.
            store.request_stop(&id)?;
            self.end_unless_claimed(
                &id,
                if error.code == "cancelled" { JobStatus::Cancelled } else { JobStatus::Failed },
                &report,
            )?;
            return Err(error.during(format_args!("{} was not started", tree.name)));
        }
        notes.extend(self.trees.advice_on_including(&new.source.repository));
        let left_behind =
            if job.placement.carry { Some(0) } else { self.trees.uncommitted(&new.source) };
        Ok(Submitted { tree, left_behind, notes })
    }

    /// Refuses, before anything is made, a job that could not run as asked.
    fn check(&self, job: &NewJob) -> Result<()> {
        match &job.work {
            Work::Task { text, .. } if text.trim().is_empty() => {
                Err(Error::usage("no-task", "the task is empty")
                    .hint("say what the agent is to do"))
            }
            Work::Task { text, .. } if text.len() as u64 > MOST_TASK_BYTES => {
                Err(Error::usage("too-large", "the task is larger than 1 MiB"))
            }
            Work::Task { agent, .. } if !self.is_installed(*agent) => {
                Err(Error::failed("no-agent", format!("{} was not found on PATH", agent.name()))
                    .hint(agent.install_hint()))
            }
            // A promise that nothing would keep is worse than none.
            Work::Command { .. } if job.access == Access::Read => {
                Err(Error::usage("unenforceable", "a plain command cannot be held to read access")
                    .hint("leave `--access read` out; the command still runs in a tree of its own"))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn is_installed(&self, agent: Agent) -> bool {
        which::which_in(agent.name(), self.caller.environment.get("PATH"), "/").is_ok()
    }

    /// The repository around `folder`, or else around the caller.
    pub(crate) fn source(&self, folder: Option<&Path>) -> Result<Source> {
        self.trees.source(folder.or(self.caller.cwd.as_deref()).ok_or_else(|| {
            Error::usage("not-a-repository", "the current folder no longer exists")
                .hint("change into a repository")
        })?)
    }

    /// Settles all about a new tree that could be refused, before anything is made.
    fn plan_tree(&self, placement: &Placement, title: &str) -> Result<Plan> {
        let source = self.source(placement.repo.as_deref())?;
        let base = self.trees.pin_base(&source, placement.base.as_deref())?;
        let mut notes = Vec::new();
        let setup = if placement.no_setup {
            None
        } else {
            self.plan_setup(&source.repository, &mut notes)?
        };
        let naming =
            placement.name.clone().map_or_else(|| Naming::After(title.into()), Naming::Exactly);
        let mut new = NewTree::new(source, base, naming);
        (new.on_branch, new.no_setup) = (!placement.detached, placement.no_setup);
        if placement.carry {
            notes.extend(self.trees.carry(&mut new)?);
        }
        new.cone = self.trees.cone(&new.source, &new.base, &placement.sparse)?;
        Ok(Plan { new, setup, notes })
    }
}
