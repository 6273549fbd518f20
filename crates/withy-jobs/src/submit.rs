//! Starting things: a manual tree, or a job.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use withy_agents::{Access, Reviewer, Rule, Rules};
use withy_os::Sharing;
use withy_store::{Id, JobStatus, Name, TreeRecord};
use withy_trees::{Context, Created, Naming, NewTree, Source, Warmed};

use crate::attachment::Attached;
use crate::config::AgentTable;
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

/// What a new job is to run.
#[derive(Debug, Clone)]
pub enum NewWork {
    Task { agent: Option<String>, text: String, model: Option<String>, attach: Vec<PathBuf> },
    Command { program: OsString, args: Vec<OsString> },
}

/// The job to run. Where it has none, the config's value counts.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct NewJob {
    pub work: NewWork,
    pub placement: Placement,
    pub access: Option<Access>,
    pub allow: Vec<Rule>,
    pub reviewer: Option<Reviewer>,
    pub timeout: Option<Duration>,
    pub checkpoint: bool,
    pub fence: bool,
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
    pub fn new(work: NewWork, placement: Placement) -> Self {
        Self {
            work,
            placement,
            access: None,
            allow: Vec::new(),
            reviewer: None,
            timeout: None,
            checkpoint: true,
            fence: true,
        }
    }
}

impl Service {
    /// Makes a manual tree. `say` is told of each step that may take long.
    pub fn create(&self, placement: &Placement, say: impl Fn(&str)) -> Result<Created> {
        self.require_user("make a manual tree")?;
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
        self.require_user("make spares")?;
        self.trees.warm(&self.source(None)?.repository)
    }

    /// Records a job and has the keeper start it.
    pub fn submit(&self, job: NewJob) -> Result<Submitted> {
        let (order, defaults) = self.order(job.work)?;
        let title = match &order {
            Order::Task { text, .. } => text.clone(),
            Order::Command { program, .. } => {
                program.as_path().file_name().unwrap_or_default().display().to_string()
            }
        };
        let parent = self.calling_job()?;
        let most = parent.as_ref().map_or(Access::Full, |parent| parent.spec.access);
        let mut spec = Spec {
            order,
            access: job.access.unwrap_or(defaults.access.unwrap_or_default().min(most)),
            rules: Rules { allow: job.allow, deny: Vec::new() },
            reviewer: job.reviewer.or(defaults.reviewer).unwrap_or_default(),
            is_fenced: job.fence,
            timeout: job.timeout,
            checkpoint: job.checkpoint,
            subfolder: Default::default(),
            cone: Default::default(),
            setup: None,
            check: None,
            fixes: 0,
        };
        self.check_fence(&spec)?;
        if let Some(parent) = &parent {
            self.require_right_to_start(parent, &spec)?;
        }
        // The user's own rules count for every job, whoever has started it.
        spec.rules
            .allow
            .extend(defaults.allow.into_iter().chain(self.config.approvals.allow.clone()));

        let Plan { new, setup, mut notes } = self.plan_tree(&job.placement, &title)?;
        (spec.subfolder, spec.cone, spec.setup) =
            (new.source.subfolder.as_path().into(), new.cone.clone(), setup);
        let (id, convoy) = (Id::random().cannot("make an id")?, Id::random().cannot("make an id")?);
        let (home, store) = (self.trees.home(), self.trees.store());
        let _responsible = home.lock(&life_lock(&id), Sharing::Shared, &self.caller.cancel)?;
        let tree = self.trees.reserve_for_job(&id, &new, || {
            // Counted again here, where no other can be added meanwhile.
            parent.iter().try_for_each(|parent| self.require_room_for_child(parent))?;
            Ok(store.add_job(&id, &convoy, parent.as_ref().map(|parent| &parent.id), &spec)?)
        })?;
        withy_trees::crash::point("submit.recorded");
        self.start(&tree)?;

        notes.extend(self.trees.advice_on_including(&new.source.repository));
        let left_behind =
            if job.placement.carry { Some(0) } else { self.trees.uncommitted(&new.source) };
        Ok(Submitted { tree, left_behind, notes })
    }

    /// Has the keeper start the runner of a queued job, or else ends that job.
    pub(crate) fn start(&self, tree: &TreeRecord) -> Result<()> {
        let Err(error) = self.hand_to_keeper(&tree.id) else { return Ok(()) };
        let mut report = Report::default();
        report.fail(&error.message, error.hint.clone());
        // A runner may have been started after all; this keeps it from going on.
        self.trees.store().request_stop(&tree.id)?;
        let status =
            if error.code == "cancelled" { JobStatus::Cancelled } else { JobStatus::Failed };
        self.end_unless_claimed(&tree.id, status, &report)?;
        Err(error.during(format_args!("{} was not started", tree.name)))
    }

    /// Refuses work that could not run as asked. Also gives the defaults of its agent.
    fn order(&self, work: NewWork) -> Result<(Order, AgentTable)> {
        Ok(match work {
            NewWork::Task { agent, text, model, attach } => {
                check_text(&text, "task")?;
                let (profile, defaults) = self.choose_agent(agent.as_deref())?;
                let attachments = Attached::all(&attach, self.caller.cwd.as_deref())?;
                (
                    Order::Task {
                        profile,
                        text,
                        model: model.or(defaults.model.clone()),
                        attachments,
                    },
                    defaults,
                )
            }
            NewWork::Command { program, args } => {
                let args = args.iter().map(|arg| arg.as_os_str().into()).collect();
                (
                    Order::Command { program: program.as_os_str().into(), args },
                    AgentTable::default(),
                )
            }
        })
    }

    fn check_fence(&self, spec: &Spec) -> Result<()> {
        let why = match spec.order {
            _ if spec.is_fenced => return Ok(()),
            _ if self.config.fence.required => "`[fence] required` is set",
            // A promise that nothing would keep is worse than none.
            Order::Command { .. } if spec.access == Access::Read => {
                "only that holds a plain command to read access"
            }
            _ => return Ok(()),
        };
        Err(Error::usage("unenforceable", format!("the fence cannot be lifted: {why}"))
            .hint("leave `--no-fence` out"))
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

/// Refuses a task or a message, as `what` says, that no agent could take.
pub(crate) fn check_text(text: &str, what: &str) -> Result<()> {
    if text.trim().is_empty() {
        return Err(Error::usage("no-task", format!("the {what} is empty"))
            .hint("say what the agent is to do"));
    }
    if text.len() as u64 > MOST_TASK_BYTES {
        return Err(Error::usage("too-large", format!("the {what} is larger than 1 MiB")));
    }
    Ok(())
}
