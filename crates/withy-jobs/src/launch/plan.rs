//! The plan of a convoy: its repositories, each with its base or the reason why it has none.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use withy_git::Oid;
use withy_os::LogFailure;
use withy_os::raw::Bytes;
use withy_store::Id;
use withy_trees::{AcceptedLoss, Dirt, Included, Naming, Site, Source, Unsaved};

use super::{Launch, Work};
use crate::create::{TreePlan, new_id};
use crate::job::{Job, Spec};
use crate::{Code, Error, Placement, Result, Service, check};

const MOST_JOBS: usize = 10_000;
/// Each job keeps the task for itself.
const MOST_BYTES_OF_TASKS: usize = 256 << 20;

/// A convoy, frozen and ready to be launched. Nothing of it is on record yet.
#[derive(Debug)]
pub struct Plan {
    pub sources: Vec<Planned>,
    /// What the user should know besides.
    pub notes: Vec<String>,
    /// With absolute paths, and the agents that were chosen.
    pub(super) launch: Launch,
    pub(super) specs: Vec<Spec>,
    pub(super) parent: Option<Job>,
    pub(super) convoy: Id,
    pub(super) naming: Naming,
    /// Its jobs join a convoy that is on record.
    pub(super) is_retry: bool,
    pub(super) has_consent: bool,
    pub(super) accepted: AcceptedLoss,
}

/// One repository of a [`Plan`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Planned {
    pub root: PathBuf,
    /// With an error, its jobs fail, and the others go on.
    pub start: Result<Start>,
}

/// Where the trees of one repository start.
#[derive(Debug)]
pub struct Start {
    pub(super) tree: TreePlan,
    pub(super) site: Site,
    pub(super) included: Included,
    pub(super) check: Option<check::Plan>,
    /// For a direct job.
    pub(super) dirt: Option<Dirt>,
    pub(super) unsaved: Unsaved,
    pub(super) repo_on_host: Option<Bytes>,
}

impl Plan {
    pub fn launch(&self) -> &Launch {
        &self.launch
    }

    pub fn convoy(&self) -> &Id {
        &self.convoy
    }

    pub fn job_count(&self) -> usize {
        self.sources.len() * self.specs.len() * self.launch.attempts as usize
    }

    /// Tells the jobs of one repository apart.
    pub(super) fn naming(&self, spec: &Spec, attempt: u32) -> Result<Naming> {
        let mut naming = self.naming.clone();
        if self.specs.len() > 1 {
            naming = naming.with_suffix(spec.order.agent_name())?;
        }
        if self.launch.attempts > 1 { naming.with_suffix(&attempt.to_string()) } else { Ok(naming) }
    }
}

impl Start {
    pub fn base(&self) -> &Oid {
        &self.tree.new.base
    }

    pub fn notes(&self) -> &[String] {
        &self.tree.notes
    }

    /// The uncommitted paths that a direct job would work on, as `git status --short` has them.
    pub fn dirt(&self) -> &[String] {
        self.dirt.as_ref().map_or(&[], |dirt| &dirt.lines)
    }

    /// Adds to `spec` what depends on the repository.
    pub(super) fn complete(&self, spec: &mut Spec) {
        let TreePlan { new, setup, .. } = &self.tree;
        spec.check = self.check.clone();
        spec.subfolder = new.source.subfolder.as_path().into();
        (spec.cone, spec.setup) = (new.cone.clone(), setup.clone());
        spec.baseline = self.dirt.as_ref().map(|dirt| dirt.baseline);
    }
}

impl Service {
    /// Settles all about a convoy that could be refused. With one repository, so is a bad one.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn plan(&self, mut launch: Launch) -> Result<Plan> {
        let parent = self.calling_job()?;
        let mut inquiry = self.inquire(&mut launch)?;
        let specs = self.specs(&launch, parent.as_ref())?;
        check_size(&launch, &specs)?;
        self.check_direct(&launch, specs.len())?;
        let sources = self.select(&launch)?;

        launch.repos = sources.iter().map(|(folder, _)| folder.as_path().into()).collect();
        launch.attach =
            launch.attach.iter().map(|path| self.absolute(path).as_path().into()).collect();
        if parent.is_some() {
            // Its parent has capped the default, and whoever launches it again may have more.
            launch.access = specs.iter().map(|spec| spec.access).min();
        }
        let title = match &launch.work {
            Work::Task(text) => {
                launch.agents = specs.iter().map(|spec| spec.order.agent_name().into()).collect();
                text.clone()
            }
            Work::Command { program, .. } => {
                (launch.agents, launch.attach, launch.model) = Default::default();
                program.as_path().file_name().unwrap_or_default().display().to_string()
            }
        };
        let convoy = new_id()?;
        let naming = launch.placement.naming(&title, &convoy);

        let starts = self.in_parallel(&sources, |service, (_, source)| {
            service.plan_start(source.clone()?, &launch, &naming)
        });
        self.caller.cancel.check()?;
        let planned = |((folder, source), start): ((_, Result<Source>), _)| Planned {
            root: source.map_or(folder, |source| source.repository.root().into()),
            start,
        };
        let mut sources: Vec<_> = sources.into_iter().zip(starts).map(planned).collect();
        for source in &mut sources {
            if let (Some(inquiry), Ok(start)) = (&mut inquiry, &mut source.start) {
                match inquiry.find(self, &start.tree.new, launch.placement.no_setup)? {
                    Ok(repo) => start.repo_on_host = Some(repo),
                    Err(error) => source.start = Err(error),
                }
            }
        }
        if let [Planned { start: Err(error), .. }] = &sources[..] {
            return Err(error.clone());
        }
        if let [Planned { start: Ok(start), .. }] = &mut sources[..]
            && !launch.direct
        {
            let TreePlan { new, notes, .. } = &mut start.tree;
            self.trees.check_supplies(new, &start.included)?;
            notes.extend(self.trees.advice_on_including(&new.source.repository));
        }
        let global = self.config.limits().global;
        let notes = launch.limit.filter(|&limit| limit > global && launch.host.is_none()).map(|_| {
            format!("at most {global} jobs run at once in all; `[jobs] limit` in the config changes that")
        });
        let notes = notes.into_iter().collect();
        Ok(Plan {
            sources,
            notes,
            launch,
            specs,
            parent,
            convoy,
            naming,
            is_retry: false,
            has_consent: false,
            accepted: AcceptedLoss::default(),
        })
    }

    /// For each source of `plan`, how many uncommitted paths stay out of its trees, if that is known.
    #[tracing::instrument(level = "debug", skip_all)]
    pub fn left_behind(&self, plan: &Plan) -> Vec<Option<usize>> {
        let counts = self.in_parallel(&plan.sources, |service, source| {
            Ok(match &source.start {
                Ok(start) if !plan.launch.placement.carry && !plan.launch.direct => {
                    service.trees.uncommitted(&start.tree.new.source)
                }
                _ => Some(0),
            })
        });
        counts
            .into_iter()
            .map(|count| count.or_warn("cannot count uncommitted changes").flatten())
            .collect()
    }

    #[tracing::instrument(level = "debug", skip_all, fields(repo = %source.repository.root().display()))]
    fn plan_start(&self, source: Source, launch: &Launch, naming: &Naming) -> Result<Start> {
        let plan_check =
            |command| self.plan_check(&source.repository, command, launch.check_timeout);
        let check = launch.check.as_ref().map(plan_check).transpose()?;
        if launch.direct {
            return self.plan_direct(source, naming, check);
        }
        // A host runs its own copy of the script, if that is trusted there.
        let no_setup = launch.placement.no_setup || launch.host.is_some();
        let placement = Placement { no_setup, ..launch.placement.clone() };
        let tree = self.plan_tree(source, &placement, naming.clone())?;
        let site = self.trees.site(&tree.new.source.repository)?;
        let included = Included::freeze(&self.trees, &tree.new.source.repository)?;
        Ok(Start {
            site,
            tree,
            included,
            check,
            dirt: None,
            unsaved: Unsaved::default(),
            repo_on_host: None,
        })
    }

    /// Each chosen folder with its repository, and no repository twice.
    fn select(&self, launch: &Launch) -> Result<Vec<(PathBuf, Result<Source>)>> {
        if launch.repos.is_empty() {
            let source = self.source(None)?;
            return Ok(vec![(source.repository.root().join(&source.subfolder), Ok(source))]);
        }
        self.trees.git().check_version()?;
        let folders: Vec<_> = launch.repos.iter().map(|folder| self.absolute(folder)).collect();
        let found = self.in_parallel(&folders, |service, folder| service.trees.discover(folder));
        let (mut sources, mut seen): (Vec<_>, _) =
            (folders.into_iter().zip(found).collect(), HashSet::new());
        sources.retain(|(folder, source)| {
            seen.insert(
                source.as_ref().map_or(folder, |source| &source.repository.common_dir).clone(),
            )
        });
        let good = sources.iter().filter_map(|(_, source)| source.as_ref().ok());
        refuse_nesting(&good.map(|source| source.repository.root()).collect())?;
        Ok(sources)
    }

    /// Does `work` for each of `items`, several at a time. A service belongs to one thread.
    pub(crate) fn in_parallel<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&Self, &T) -> Result<R> + Sync,
    ) -> Vec<Result<R>> {
        if let [only] = items {
            return vec![work(self, only)];
        }
        let caller = &self.caller;
        let each =
            |service: &mut Result<Self>, item| work(service.as_ref().map_err(Error::clone)?, item);
        items.par_iter().map_init(|| Self::open(caller.clone()), each).collect()
    }
}

fn check_size(launch: &Launch, specs: &[Spec]) -> Result<()> {
    if launch.attempts == 0 || launch.limit == Some(0) {
        return Err(Error::usage(Code::Usage, "the attempts and the limit must be at least 1"));
    }
    let jobs = (launch.repos.len().max(1) * specs.len()).saturating_mul(launch.attempts as usize);
    let task = specs.first().map_or(0, |spec| spec.order.text().len());
    let problem = if jobs > MOST_JOBS {
        format!("a convoy has at most {MOST_JOBS} jobs, and this would have {jobs}")
    } else if jobs * task > MOST_BYTES_OF_TASKS {
        format!("{jobs} copies of this task would take more than 256 MiB")
    } else {
        return Ok(());
    };
    Err(Error::usage(Code::TooLarge, problem).hint("split it into several convoys"))
}

/// Work on a repository and on one inside it could not be landed side by side.
fn refuse_nesting(roots: &BTreeSet<&Path>) -> Result<()> {
    // In the order of paths, what lies inside a folder follows it directly.
    match roots.iter().zip(roots.iter().skip(1)).find(|(outer, next)| next.starts_with(outer)) {
        Some((outer, inner)) => {
            let message =
                format!("{} is inside the repository {}", inner.display(), outer.display());
            Err(Error::usage(Code::Nested, message).hint("choose one of the two"))
        }
        None => Ok(()),
    }
}
